"""The two clocks of a run: when to report progress, and when to give up. Neither runs while the owner is asked."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from functools import partial

from bridge.agents.memory import Memory
from bridge.basics.text import one_line
from bridge.port import Port
from bridge.rules.values import Chat

LONGEST_GAP = 600
STEP_LIMIT = 200


class Pace:
    """Knows what one run is doing, and since when. `str` of it says so."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self._voice = port.voice
        self._began = time.monotonic()
        self._is_asking = partial(port.voice.is_run_asking, port.clock.server())
        self.step = ""

    def __str__(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
        spent = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
        return f"{spent}, {one_line(self._voice.masked(self.step), STEP_LIMIT) or 'thinking'}"

    async def report_progress(self, chat: Chat, gap: int, memory: Memory) -> None:
        """Sends a note after each long silence, and doubles the gap each time, until it is cancelled."""
        voice, now = self._voice, self._port.clock.steady
        quiet_since = now()
        while gap:
            if await voice.question_changes.until(
                lambda: voice.open_questions()[0], quiet_since + gap - now()
            ):
                await voice.question_changes.until(lambda: not voice.open_questions()[0])
                quiet_since = now()
            elif (spoken := voice.last_spoken(chat)) and quiet_since < spoken.arrived_at <= now():
                quiet_since = spoken.arrived_at
            else:
                if self._port.is_connected:  # A note that had to wait would be out of date.
                    await memory.commit(lambda: voice.notice(f"Still working: {self}"))
                gap, quiet_since = max(gap, min(2 * gap, LONGEST_GAP)), now()

    @contextlib.asynccontextmanager
    async def time_limit(self, seconds: float | None) -> AsyncIterator[None]:
        """Raises TimeoutError after that long, not counting the time spent waiting for the owner."""
        async with asyncio.timeout(seconds) as timeout:
            pausing = asyncio.ensure_future(self._pause_while_asking(timeout))
            try:
                yield
            finally:
                pausing.cancel()

    async def _pause_while_asking(self, timeout: asyncio.Timeout) -> None:
        changes, now = self._voice.question_changes, asyncio.get_running_loop().time
        while await changes.until(self._is_asking) and (deadline := timeout.when()) and not timeout.expired():
            left = deadline - now()
            timeout.reschedule(None)
            await changes.until(lambda: not self._is_asking())
            timeout.reschedule(now() + left)
