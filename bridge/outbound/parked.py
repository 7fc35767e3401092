"""The files that stay in `outbox/` for now: reminders, and what may be only half written."""

import math
import time
from typing import NamedTuple

from bridge.basics.clock import Clock

# With more parked files than this, listing the folder costs more than an answer. The watcher's word on which
# files changed is then trusted between rescans, and only every twelfth rescan looks at the parked files.
CROWDED = 200


class Signature(NamedTuple):
    """Enough about a file to tell that it has changed."""

    mtime_ns: int
    ctime_ns: int
    size: int
    inode: int
    is_plain_file: bool


class Parked(NamedTuple):
    """One file, and when to look at it again even if it has not changed."""

    signature: Signature
    until_steady: float = math.inf  # for a file that does not parse
    send_at: float = math.inf  # for a reminder, by the server's clock


class ParkedFiles(dict[str, Parked]):
    """Remembers the parked files by name. It knows the nearest deadline, so thousands cost no more than one."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._nearest = (math.inf, math.inf)  # Either may be too early, but neither is too late.

    @property
    def seconds_left(self) -> float:
        return min(self._nearest[0] - time.monotonic(), self._clock.seconds_until(self._nearest[1]))

    @property
    def is_crowded(self) -> bool:
        return len(self) > CROWDED

    def is_due(self, send_at: float) -> bool:
        return self._clock.seconds_until(send_at) <= 0

    def is_ready(self, parked: Parked) -> bool:
        return parked.until_steady <= time.monotonic() or self.is_due(parked.send_at)

    def put(self, name: str, parked: Parked) -> None:
        self[name] = parked
        self._nearest = (min(self._nearest[0], parked.until_steady), min(self._nearest[1], parked.send_at))

    def due(self) -> set[str]:
        if self.seconds_left > 0:
            return set()
        steady_at = min((parked.until_steady for parked in self.values()), default=math.inf)
        send_at = min((parked.send_at for parked in self.values()), default=math.inf)
        self._nearest = steady_at, send_at
        return {name for name, parked in self.items() if self.is_ready(parked)}
