"""What a host has reported during one run, and sending its answers."""

import asyncio
from collections.abc import Callable

from bridge.basics.tasks import Tasks
from bridge.hosts.answers import Answers
from bridge.hosts.host import ANSWER_LIMIT, Answer, HostFailed, Owner
from bridge.hosts.meter import Meter
from bridge.hosts.pace import Activity
from bridge.rules.silence import is_marker
from bridge.rules.values import Chat
from bridge.store.usage import Used

# An answer waits this long for its run to end, so that it usually goes out in the step that finishes the turns.
ANSWER_DELAY = 1


class Report:
    """Takes a host's events for one run.

    `reply_to` gives the turn that an answer should name, or None if the answer must no longer be sent.
    """

    def __init__(
        self,
        chat: Chat,
        owner: Owner,
        on_session: Callable[[str], None],
        on_compaction: Callable[[], None],
        reply_to: Callable[[], str | None],
        *,
        answers: Answers,
        meter: Meter,
        tasks: Tasks,
    ) -> None:
        self._chat = chat
        self._on_session = on_session
        self._on_compaction = on_compaction
        self._reply_to = reply_to
        self._answers = answers
        self._meter = meter
        self._tasks = tasks
        self._unsent: list[Answer] = []
        self._writing = asyncio.Lock()
        self._texts_written = 0

        self.owner = owner
        self.activity = Activity()
        self.refused_tools: list[str] = []
        self.has_acted = False  # It has called a tool or given an answer, so the run must not be repeated.
        self.said_something = False
        self.chose_silence = False

    def session(self, session_id: str) -> None:
        self._on_session(session_id)

    def compacted(self) -> None:
        self._on_compaction()

    def tool(self, step: str) -> None:
        self.has_acted = True
        self.activity.step = step or self.activity.step

    def answer(self, answer: Answer) -> None:
        if len(answer.text.encode(errors="replace")) > ANSWER_LIMIT:
            raise HostFailed(f"its answer was over {ANSWER_LIMIT >> 10} KiB")
        self.has_acted = True
        self._unsent.append(answer)
        self._tasks.spawn(self._send_early())

    def refused(self, tool: str) -> None:
        self.refused_tools.append(tool)

    def used(self, used: Used) -> None:
        self._meter.add(self._chat.id, used)

    async def write_answers(self, *, is_last: bool = False) -> list[str]:
        """Writes the answers so far in `outbox/`, and returns the names of their files."""
        async with self._writing:
            answers, self._unsent = self._unsent, []
            texts = await self._answers.new_texts(self._chat, answers)
            if (turn_id := self._reply_to()) is None:
                self.chose_silence = True
                return []
            self.chose_silence |= any(is_marker(answer.text) for answer in answers)
            self.said_something |= bool(texts) or any(
                self._answers.was_sent(self._chat, it) for it in answers
            )
            first, self._texts_written = self._texts_written, self._texts_written + len(texts)
            return await self._answers.write(self._chat, turn_id, texts, first, is_last)

    async def _send_early(self) -> None:
        await asyncio.sleep(ANSWER_DELAY)
        if self._unsent:
            await self._answers.send(await self.write_answers())
