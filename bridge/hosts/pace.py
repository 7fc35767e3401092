"""The two clocks of a run in the owner's chat: when to report progress, and when to give up."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from bridge.basics.clock import Clock
from bridge.basics.text import one_line
from bridge.clawchat.catchup import CatchUp
from bridge.config.live import LiveSettings
from bridge.store.disk import Disk
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.store.questions import Questions

LONGEST_GAP = 600
STEP_LIMIT = 200


class Activity:
    """What a run is doing now, and since when."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self.step = ""

    def __str__(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
        spent = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
        return f"{spent}, {one_line(self.step, STEP_LIMIT) or 'thinking'}"


class Pace:
    """Watches runs in the owner's direct chat. Neither clock runs while the owner is being asked something."""

    def __init__(
        self,
        owner_chat: str,
        settings: LiveSettings,
        questions: Questions,
        history: History,
        notices: Notices,
        catchup: CatchUp,
        clock: Clock,
        disk: Disk,
    ) -> None:
        self._owner_chat = owner_chat
        self._settings = settings
        self._questions = questions
        self._history = history
        self._notices = notices
        self._catchup = catchup
        self._clock = clock
        self._disk = disk

    @property
    def limit(self) -> int:
        return self._settings.now.host_timeout

    async def report_progress(self, activity: Activity) -> None:
        """Sends a note after each long silence, and doubles the gap each time, until it is cancelled."""
        settings, changes, now = self._settings.now, self._questions.changes, self._clock.steady
        gap, quiet_since = settings.progress_seconds, now()
        while gap and settings.preset:
            if await changes.until(self._questions.waiting, quiet_since + gap - now()):
                await changes.until(lambda: not self._questions.waiting())
                quiet_since = now()
            elif (
                quiet_since
                < (
                    spoke_at := last.arrived_at
                    if (last := self._history.last_spoken(self._owner_chat))
                    else 0
                )
                <= now()
            ):
                quiet_since = spoke_at
            else:
                if self._catchup.connected:  # A note that had to wait would be out of date.
                    await self._disk.commit(
                        lambda: self._notices.add(f"Still working: {activity}", is_context=False)
                    )
                gap, quiet_since = max(gap, min(2 * gap, LONGEST_GAP)), now()

    @contextlib.asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        """Raises TimeoutError after CLAW_HOST_TIMEOUT, not counting the time spent waiting for the owner."""
        async with asyncio.timeout(self.limit) as timeout:
            pausing = asyncio.ensure_future(self._pause_while_asking(timeout))
            try:
                yield
            finally:
                pausing.cancel()

    async def _pause_while_asking(self, timeout: asyncio.Timeout) -> None:
        changes, now = self._questions.changes, asyncio.get_running_loop().time
        while await changes.until(self._run_is_asking) and not timeout.expired():
            left = (timeout.when() or 0) - now()
            timeout.reschedule(None)
            await changes.until(lambda: not self._run_is_asking())
            timeout.reschedule(now() + left)

    def _run_is_asking(self) -> bool:
        return self._questions.is_run_waiting(0)
