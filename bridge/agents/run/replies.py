"""What a run says in its chat, and when."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from bridge.agents.answers import Answers, Result
from bridge.agents.drawings import Drawing
from bridge.agents.errands import ErrandDesk
from bridge.agents.events import ANSWER_LIMIT
from bridge.agents.run.so_far import SoFar
from bridge.agents.workplace import Workplace
from bridge.basics.language import phrase
from bridge.basics.running import Tasks
from bridge.port import Port, Voice
from bridge.programs.process import HostFailed
from bridge.rules.silence import answer_text, is_marker
from bridge.rules.trust import Access, Candidate

# An answer waits this long for its run to end, so that it usually goes out in the step that finishes the turns.
ANSWER_DELAY = 1


@dataclass(kw_only=True, repr=False, eq=False)
class Replies:
    """Holds a run's words until they are due, and knows which of its turns they have answered."""

    so_far: SoFar
    place: Workplace
    answers: Answers
    could_be_errand: Candidate | None
    errands: ErrandDesk
    port: Port
    voice: Voice
    tasks: Tasks

    def __post_init__(self) -> None:
        self._unsent: list[Result] = []
        self._writing = asyncio.Lock()
        self._has_new_answer = False
        self._is_discarded = False
        self.turns_answered = 0  # how many of the run's turns are done with
        self.has_spoken = False
        self.chose_silence = False

    def take_answer(self, text: str, drawings: Sequence[Drawing]) -> None:
        if len(text.encode(errors="replace")) > ANSWER_LIMIT:
            raise HostFailed(phrase("its answer was over {size} KiB", size=ANSWER_LIMIT >> 10))
        self._has_new_answer = True
        self._unsent.append(self.answers.result(text, drawings))
        self.tasks.spawn(self.send_unsent(ANSWER_DELAY))

    def note_dealt_with(self, turn_id: str) -> None:
        """Notes that the turns up to that one have their answer, so that a later failure does not repeat them."""
        if self._has_new_answer and turn_id in self.so_far.turn_ids:
            self.turns_answered = self.so_far.turn_ids.index(turn_id) + 1
            self._has_new_answer = False

    def send_due_prose(self) -> None:
        """Sends the prose that should not wait for the end, if the owner is there to read it."""
        is_watched = self.place.has_tools and not self.so_far.records[0].is_scheduled
        if is_watched and (due := self.answers.take_due_prose()):
            self._unsent += due
            self.tasks.spawn(self.send_unsent())

    async def send_prose(self) -> None:
        """Sends what the model has written since its last message."""
        self._unsent += self.answers.take_prose()
        await self.send_unsent()

    async def send_unsent(self, delay: float = 0) -> None:
        await asyncio.sleep(delay)
        if self._unsent:
            await self.voice.claim_now(await self.write())

    def discard(self) -> None:
        """Has nothing more written, not even what is on its way."""
        self._is_discarded = True

    async def write(self, *, is_last: bool = False) -> list[str]:
        """Writes the answers so far in `outbox/`, and returns the names of their files."""
        async with self._writing:
            results = self._unsent
            self._unsent = []
            requests = await self.answers.new_requests(results)
            if self._is_discarded or self.port.all_recalled(self.so_far.shown.message_ids):
                self.chose_silence = True
                return []
            if results and (
                excuse := await self._pass_on()
            ):  # This comes first, as the answer may promise it.
                requests = [{"text": excuse}]
            if self.place.access is Access.OWNERS_ERRAND and any(it.is_final for it in results):
                await self.errands.note_answer(self.so_far.records[0], self.answers.errands_answer)
            self.chose_silence |= any(is_marker(it.text) for it in results)
            is_sent = any(self.answers.is_on_its_way(answer_text(it.text)) for it in results)
            self.has_spoken |= bool(requests) or is_sent
            # A reply would mark a later turn as answered, though that may yet fail.
            turn_id = self.so_far.turn_ids[-1 if is_last else max(self.turns_answered - 1, 0)]
            return await self.answers.write(turn_id, requests, is_last)

    async def _pass_on(self) -> str:
        """Carries the errand that the model has marked, if any. Returns what to say instead if that cannot be."""
        if self.place.has_tools or not (self.place.settings.preset and self.answers.mark):
            return ""
        return await self.errands.carry(self.place.chat_id, self.could_be_errand, self.answers.mark)

    def own_sends(self) -> list[str | None]:
        """Returns what the run has sent to its chat by itself, with None for a silence marker."""
        replies = self.voice.replies(self.place.chat_id)
        return [reply.speech for reply in replies if reply.from_run or reply.turn_id in self.so_far.turn_ids]
