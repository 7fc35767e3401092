"""Files that stay in `outbox/` for now: reminders, and files that may be half written."""

import math
import time
from collections.abc import KeysView
from typing import NamedTuple


class Signature(NamedTuple):
    """Enough about a file to tell that it has changed."""

    mtime_ns: int
    size: int
    inode: int
    is_plain_file: bool


class Parked(NamedTuple):
    """One file, and when to look at it again even if it has not changed."""

    signature: Signature
    until_steady: float = math.inf  # for a file that does not parse
    until_wall: float = math.inf  # for a reminder

    @property
    def seconds_left(self) -> float:
        return min(self.until_steady - time.monotonic(), self.until_wall - time.time())


class ParkedFiles:
    """Remembers the parked files by name. It knows the nearest deadline, so thousands cost no more than one."""

    def __init__(self) -> None:
        self._by_name: dict[str, Parked] = {}
        self._nearest = (math.inf, math.inf)  # Either may be too early, but neither is too late.

    @property
    def names(self) -> KeysView[str]:
        return self._by_name.keys()

    @property
    def seconds_left(self) -> float:
        return min(self._nearest[0] - time.monotonic(), self._nearest[1] - time.time())

    def get(self, name: str) -> Parked | None:
        return self._by_name.get(name)

    def put(self, name: str, parked: Parked) -> None:
        self._by_name[name] = parked
        self._nearest = (min(self._nearest[0], parked.until_steady), min(self._nearest[1], parked.until_wall))

    def pop(self, name: str) -> Parked | None:
        return self._by_name.pop(name, None)

    def due(self) -> set[str]:
        if self.seconds_left > 0:
            return set()
        files = self._by_name.values()
        self._nearest = (
            min((parked.until_steady for parked in files), default=math.inf),
            min((parked.until_wall for parked in files), default=math.inf),
        )
        return {name for name, parked in self._by_name.items() if parked.seconds_left <= 0}
