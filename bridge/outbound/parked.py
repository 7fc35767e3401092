"""Files that stay in `outbox/` for now: reminders, and files that may be half written."""

import math
import time
from collections.abc import KeysView
from typing import NamedTuple

from bridge.basics.clock import Clock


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
    send_at: float = math.inf  # for a reminder, by the server's clock


class ParkedFiles:
    """Remembers the parked files by name. It knows the nearest deadline, so thousands cost no more than one."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_name: dict[str, Parked] = {}
        self._nearest = (math.inf, math.inf)  # Either may be too early, but neither is too late.

    @property
    def names(self) -> KeysView[str]:
        return self._by_name.keys()

    @property
    def seconds_left(self) -> float:
        return min(self._nearest[0] - time.monotonic(), self._clock.seconds_until(self._nearest[1]))

    def is_due(self, send_at: float) -> bool:
        return self._clock.seconds_until(send_at) <= 0

    def is_ready(self, parked: Parked) -> bool:
        return parked.until_steady <= time.monotonic() or self.is_due(parked.send_at)

    def get(self, name: str) -> Parked | None:
        return self._by_name.get(name)

    def put(self, name: str, parked: Parked) -> None:
        self._by_name[name] = parked
        self._nearest = (min(self._nearest[0], parked.until_steady), min(self._nearest[1], parked.send_at))

    def pop(self, name: str) -> Parked | None:
        return self._by_name.pop(name, None)

    def due(self) -> set[str]:
        if self.seconds_left > 0:
            return set()
        files = self._by_name.values()
        self._nearest = (
            min((parked.until_steady for parked in files), default=math.inf),
            min((parked.send_at for parked in files), default=math.inf),
        )
        return {name for name, parked in self._by_name.items() if self.is_ready(parked)}
