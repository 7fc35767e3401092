"""Whether a home's bridge runs, and what it says about itself for `status`, `why` and `doctor`.

A lock keeps each home to one bridge. The kernel drops an flock with its process, so none is ever stale.
"""

import contextlib
import fcntl
import os
import time
from pathlib import Path
from typing import Any

from bridge import __version__
from bridge.basics.faults import NeedsPerson
from bridge.basics.untrusted import Json, object_at
from bridge.config.home import Home
from bridge.store.files import encode

_held: dict[Path, int] = {}


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def hold_lock(home: Home) -> None:
    """Takes the lock until `release_lock`, or until this process ends."""
    descriptor = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    for _ in range(25):  # `is_running` takes it for an instant
        if try_lock(descriptor):
            _held[home.root] = descriptor
            return
        time.sleep(0.02)
    raise NeedsPerson(
        f"A bridge is already running in {home.root}. Stop it with `claw-bridge stop`, or use another --home."
    )


def release_lock(home: Home) -> None:
    os.close(_held.pop(home.root))


def is_running(home: Home) -> bool:
    try:
        with home.lock.open("rb") as file:
            return not try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


class Status:
    """Keeps `status.json` up to date. A problem stays listed under its topic until it is resolved."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.problems: dict[str, str] = {}
        self._facts: Json = {"pid": os.getpid(), "version": __version__, "connected": False}

    def update(self, **facts: object) -> None:
        self._facts |= facts
        # A failed write is not repeated, because the log has the same news.
        with contextlib.suppress(OSError):
            draft = self._home.scratch / "status"
            draft.write_bytes(encode(self._facts | {"problems": self.problems}))
            draft.rename(self._home.status)

    def report(self, topic: str, problem: str) -> None:
        """Lists a problem, which should be a phrase, as /status shows it in a chat too."""
        self.problems[topic] = problem
        self.update()

    def resolve(self, topic: str) -> bool:
        if reported := topic in self.problems:
            del self.problems[topic]
            self.update()
        return reported


def read_status(home: Home) -> dict[str, Any]:
    """Returns what the last bridge wrote. Only the lock says whether it still runs."""
    return object_at(home.status)
