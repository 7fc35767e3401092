"""What a running bridge says about itself, for `status`, `why` and `doctor`."""

import contextlib
import json
import os
from typing import Any

from bridge import __version__
from bridge.config.home import Home
from bridge.store.files import encode


class Status:
    """Keeps `status.json` up to date. A problem stays listed under its topic until it is resolved."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.problems: dict[str, str] = {}
        self._facts: dict[str, object] = {
            "pid": os.getpid(),
            "version": __version__,
            "connected": False,
            "problems": self.problems,
        }

    def update(self, **facts: object) -> None:
        self._facts |= facts
        # A failed write is not repeated, because the log has the same news.
        with contextlib.suppress(OSError):
            draft = self._home.scratch / "status"
            draft.write_bytes(encode(self._facts))
            draft.rename(self._home.status)

    def report(self, topic: str, problem: str) -> None:
        self.problems[topic] = problem
        self.update()

    def resolve(self, topic: str) -> bool:
        if reported := topic in self.problems:
            del self.problems[topic]
            self.update()
        return reported


def read_status(home: Home) -> dict[str, Any]:
    """Returns what the last bridge wrote. Only the lock says whether it still runs."""
    try:
        return dict(json.loads(home.status.read_bytes()))
    except (OSError, ValueError):
        return {}
