"""Time that can be trusted when the machine's clock is wrong or jumps."""

import math
import time
from datetime import UTC, datetime
from functools import lru_cache

DAY = 86_400
JUMP_SECONDS = 10


@lru_cache  # A message is context for several turns in a row.
def timestamp(seconds: float) -> str:
    """Writes a time in UTC, as the file formats give it."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_timestamp(text: str) -> float | None:
    """Reads an ISO 8601 time. Returns None if it is not one, or has no offset and so could mean any zone."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.timestamp() if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


class Clock:
    """Tells two times that a jump of the machine's clock does not move: a steady one, and the server's."""

    def __init__(self) -> None:
        self._origin = self._last_origin = time.time() - time.monotonic()
        self._server_origin: float | None = None
        self.is_set = False  # Until the server has been heard, its time may fire or delete nothing.

    def steady(self) -> float:
        """Returns the time to use for delays. It never jumps while we run, and stays comparable across a restart."""
        return self._origin + time.monotonic()

    def server(self) -> float:
        """Returns the server's time, to use for the age of messages, tokens and approvals."""
        return time.time() if self._server_origin is None else self._server_origin + time.monotonic()

    def seconds_until(self, moment: float) -> float:
        """Returns how long it is until a time by the server's clock. Nothing is due before that is known."""
        return moment - self.server() if self.is_set else math.inf

    def set_server(self, now: float | None) -> None:
        self.is_set = True
        self._server_origin = None if now is None else now - time.monotonic()
        self.jumped()

    def jumped(self) -> bool:
        """Returns whether the machine slept, or its clock was set, since the last call."""
        before = self._last_origin
        self._last_origin = time.time() - time.monotonic()
        return abs(self._last_origin - before) > JUMP_SECONDS
