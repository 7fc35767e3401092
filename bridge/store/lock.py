"""One bridge for each home. The kernel drops an flock with its process, so none is ever stale."""

import fcntl
import os
import time
from pathlib import Path

from bridge.basics.faults import NeedsPerson
from bridge.config.home import Home

_held: dict[Path, int] = {}


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def hold(home: Home) -> None:
    """Takes the lock until `release`, or until this process ends."""
    descriptor = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    for _ in range(25):  # `is_running` takes it for an instant
        if try_lock(descriptor):
            _held[home.root] = descriptor
            return
        time.sleep(0.02)
    raise NeedsPerson(
        f"A bridge is already running in {home.root}. Stop it with `claw-bridge stop`, or use another --home."
    )


def release(home: Home) -> None:
    os.close(_held.pop(home.root))


def is_running(home: Home) -> bool:
    try:
        with home.lock.open("rb") as file:
            return not try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
