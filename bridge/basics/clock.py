"""Time that can be trusted when the machine's clock is wrong or jumps."""

import time
from datetime import UTC, datetime

DAY = 86_400
JUMP_SECONDS = 10


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Clock:
    def __init__(self) -> None:
        self._origin = self._last_origin = time.time() - time.monotonic()
        self._server_origin: float | None = None

    def steady(self) -> float:
        """For delays. It never jumps while we run, and stays comparable across a restart."""
        return self._origin + time.monotonic()

    def server(self) -> float:
        """For the age of anything that the server stamped: messages, tokens, approvals."""
        return time.time() if self._server_origin is None else self._server_origin + time.monotonic()

    def set_server(self, now: float | None) -> None:
        self._server_origin = None if now is None else now - time.monotonic()
        self.jumped()

    def jumped(self) -> bool:
        """Whether the machine slept, or its clock was set, since the last call."""
        before, self._last_origin = self._last_origin, time.time() - time.monotonic()
        return abs(self._last_origin - before) > JUMP_SECONDS
