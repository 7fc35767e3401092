"""The two clocks of a run: when to report progress, and when to give up. Neither runs while the owner is asked."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator
from functools import partial

from bridge.agents.answers import Answers
from bridge.basics.language import local, tr
from bridge.basics.untrusted import one_line
from bridge.port import Port, Voice
from bridge.programs.process import TimedOut
from bridge.rules.values import Chat
from bridge.store.disk import Disk

LONGEST_GAP = 600
STEP_LIMIT = 200
PROSE_LIMIT = 120
THINKING_SECONDS = 20  # A model that has been heard this recently is at work. Of any other we cannot know.
LAST_LOOK = 0.5  # After a sleep the timer can fire before a waiting answer has been read.


class Pace:
    """Knows what one run is doing, and when it was last heard. `str` of it says so, for a chat."""

    def __init__(self, chat: Chat, port: Port, voice: Voice, answers: Answers) -> None:
        self._chat = chat
        self._port = port
        self._voice = voice
        self._answers = answers
        self._began = self._heard_at = time.monotonic()
        self._is_asking = partial(voice.is_run_asking, chat.id, port.clock.server())
        self.has_heard = False
        self.step = ""
        self.trouble = ""  # why the CLI is trying again

    def heard(self, step: str = "") -> None:
        self.step = step or self.step
        self._heard_at = time.monotonic()
        self.has_heard = True
        self.trouble = ""

    def __str__(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
        spent = (
            tr("{minutes} min {seconds} s", minutes=minutes, seconds=seconds)
            if minutes
            else tr("{seconds} s", seconds=seconds)
        )
        is_thinking = self.has_heard and time.monotonic() - self._heard_at < THINKING_SECONDS
        doing = tr("trying again, since {cause}", cause=self.trouble) if self.trouble else local(self.step)
        doing = one_line(self._voice.masked(doing), STEP_LIMIT)
        doing = doing or (tr("thinking") if is_thinking else tr("no word from the model"))
        prose = one_line(self._voice.masked(self._answers.latest_prose).replace("`", ""), PROSE_LIMIT)
        if prose:
            return tr('{spent}, {doing} — "{words}"', spent=spent, doing=doing, words=prose)
        return tr("{spent}, {doing}", spent=spent, doing=doing)

    async def report_progress(self, gap: int, disk: Disk) -> None:
        """Sends a note after each long silence, and doubles the gap each time, until it is cancelled."""
        voice = self._voice
        chat = self._chat
        now = self._port.clock.steady
        needs_attention = partial(voice.needs_attention, chat.id)
        quiet_since = now()
        while gap:
            if await voice.question_changes.until(needs_attention, quiet_since + gap - now()):
                await voice.question_changes.until(lambda: not needs_attention())
                quiet_since = now()
            elif (spoken := voice.last_spoken(chat.id)) and quiet_since < spoken.arrived_at <= now():
                quiet_since = spoken.arrived_at
            else:
                if self._port.is_connected:  # A note that had to wait would be out of date.
                    await disk.commit(
                        lambda: voice.notice(tr("Still working: {progress}", progress=str(self)), chat.id)
                    )
                gap = max(gap, min(2 * gap, LONGEST_GAP))
                quiet_since = now()

    @contextlib.asynccontextmanager
    async def time_limit(self, *, silence: float = math.inf, in_all: float = math.inf) -> AsyncIterator[None]:
        """Raises TimedOut after a silence of that length, or that much work in all."""
        timed_out: TimedOut | None = None

        async def end_it(timeout: asyncio.Timeout) -> None:
            nonlocal timed_out
            timed_out = await self._watch(silence, in_all)
            timeout.reschedule(0)

        try:
            async with asyncio.timeout(None) as timeout:
                watch = asyncio.ensure_future(end_it(timeout))
                try:
                    yield
                finally:
                    watch.cancel()
        except TimeoutError as error:
            raise timed_out or error from None

    async def _watch(self, silence: float, in_all: float) -> TimedOut:
        changes = self._voice.question_changes
        now = time.monotonic
        began = self._heard_at = now()
        has_looked = False
        while True:
            left = min(self._heard_at + silence, began + in_all) - now()
            if self._is_asking():
                asked_at = now()
                await changes.until(lambda: not self._is_asking())
                waited = now() - asked_at
                began = began + waited
                self._heard_at = min(now(), self._heard_at + waited)
            elif left <= 0 and has_looked:
                return TimedOut(in_all) if began + in_all <= now() else TimedOut(silence, of_silence=True)
            else:
                await changes.until(self._is_asking, min(left, LONGEST_GAP) if left > 0 else LAST_LOOK)
            has_looked = left <= 0
