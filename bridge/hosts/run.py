"""One run of the host: from the turns that it covers to a request in `outbox/`, or a failure."""

import asyncio
import logging
from functools import partial

from bridge.basics.tasks import Tasks
from bridge.basics.text import one_line, storable
from bridge.formats.turn import Trust
from bridge.hosts.answers import Answers
from bridge.hosts.failures import Failures
from bridge.hosts.host import HostFailed, Prompt, StaleSession
from bridge.hosts.kinds import Hosts
from bridge.hosts.prompts import Prompts
from bridge.hosts.sessions import Sessions
from bridge.hosts.single_run import ANSWER_LIMIT
from bridge.outbound.recent_sends import RecentSends
from bridge.outbound.typing_signal import TypingSignal
from bridge.rules.silence import spoken_part
from bridge.rules.values import Chat
from bridge.store.disk import Disk
from bridge.turns.records import TurnRecord
from bridge.turns.states import Move
from bridge.turns.turns import Turns

log = logging.getLogger(__name__)

SYNC_DELAY = 0.02


class Run:
    """Asks the host about some turns of one chat, and moves those turns by what comes of it."""

    def __init__(
        self,
        chat: Chat,
        records: list[TurnRecord],
        *,
        owner_chat: str,
        hosts: Hosts,
        prompts: Prompts,
        answers: Answers,
        sessions: Sessions,
        failures: Failures,
        recent_sends: RecentSends,
        typing: TypingSignal,
        turns: Turns,
        disk: Disk,
        tasks: Tasks,
    ) -> None:
        self._chat = chat
        self._records = records
        self._hosts = hosts
        self._prompts = prompts
        self._answers = answers
        self._sessions = sessions
        self._failures = failures
        self._recent_sends = recent_sends
        self._typing = typing
        self._turns = turns
        self._disk = disk
        self._tasks = tasks

        self.turn_ids = [record.id for record in records]
        self._trust: Trust = "owner" if {record.trust for record in records} == {"owner"} else "guest"
        self._has_tools = chat.id == owner_chat and self._trust == "owner"
        # Nobody else's words may enter the session that has tools.
        self._keeps_session = self._has_tools or chat.id != owner_chat
        self._work: asyncio.Task[HostFailed | None] | None = None
        self._stopped = False
        self._text = ""
        self._session: str | None = None
        self._refused: list[str] = []

    # What the owner can do

    def stop(self) -> None:
        """Ends the run without an answer. The caller moves its turns."""
        self._stopped = True
        if self._work:
            self._work.cancel()

    def forget_session(self) -> None:
        self._keeps_session = False

    # What the host reports

    def session(self, session_id: str) -> None:
        self._session = session_id

    def answer(self, text: str) -> None:
        self._text = text

    def refused(self, tool: str) -> None:
        self._refused.append(tool)

    # The run itself

    async def carry_out(self) -> None:
        await self._turns.move_each(dict.fromkeys(self.turn_ids, Move.RUN_STARTS), synced=False)
        try:
            with self._recent_sends.watching(self._chat.id):
                self._work = self._tasks.spawn(self._ask_the_host())
                # The commit above is synced once the host is under way, so that no power cut repeats the run.
                await asyncio.wait([self._work], timeout=SYNC_DELAY)
                if not self._work.done():
                    await self._disk.sync()
                    await asyncio.wait([self._work])
                spoke = bool(self._recent_sends.texts(self._chat.id))
        finally:
            self._typing.stop(self._chat.id, "run")
        if self._stopped:
            return
        if failure := self._work.result():
            await self._turns.move(
                self.turn_ids, Move.RUN_FAILS, partial(self._failures.report, self._chat, failure)
            )
            log.warning("Turn %s: host_failed, since %s.", ", ".join(self.turn_ids), one_line(str(failure)))
        else:
            await self._finish(spoke)

    async def _ask_the_host(self) -> HostFailed | None:
        failure = None
        try:
            await self._prompt()
            if len(self._text.encode(errors="replace")) > ANSWER_LIMIT:
                raise HostFailed(f"its answer was over {ANSWER_LIMIT >> 10} KiB")
        except HostFailed as error:
            failure = error
        except (OSError, UnicodeError) as error:
            failure = HostFailed(f"its files could not be prepared: {error}")
        self._text = "" if failure else spoken_part(storable(self._text)).lstrip("\r\n").rstrip()
        if await self._answers.already_sent(self._chat, self._text):
            self._text = ""
        return failure

    async def _prompt(self) -> None:
        host = self._hosts.for_chat(self._chat.id, self._has_tools)
        text, addressed = self._prompts.build(self._chat, self._records, self._has_tools)
        if not text or self._stopped:
            return
        if addressed:
            self._typing.start(self._chat, "run")
        session = self._sessions.get(self._chat.id) if self._keeps_session else None
        prompt = Prompt(text, self._turns.path(self.turn_ids[-1]), self._trust, session)
        try:
            await host.prompt(prompt, self)
        except StaleSession:
            log.info("The CLI no longer knows the session of %s. Starting a new one.", self._chat.id)
            await self._disk.commit(partial(self._sessions.put, self._chat.id, None))
            await host.prompt(prompt._replace(session=None), self)

    async def _finish(self, spoke: bool) -> None:
        answered = spoke or bool(self._text)
        moves = dict.fromkeys(self.turn_ids, Move.RUN_ANSWERED if answered else Move.RUN_SILENT)
        if self._text:
            await self._answers.write(self._chat, self.turn_ids[-1], self._text)
            moves[self.turn_ids[-1]] = Move.RUN_LEAVES_REPLY
        # This commit is synced by the record of the send, or by the next run.
        await self._turns.move_each(moves, self._record_success, synced=False)
        await self._answers.send_written()
        log.info("Turn %s: %s", ", ".join(self.turn_ids), "answered" if answered else "silent")

    def _record_success(self) -> None:
        if self._session and self._keeps_session:
            self._sessions.put(self._chat.id, self._session)
        self._failures.forget()
        if self._has_tools:
            self._failures.report_refusals(self._refused)
