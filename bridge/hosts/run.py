"""One run of the host: from the turns that it covers to a request in `outbox/`, or a failure."""

import asyncio
import logging
from functools import partial

from bridge.basics.tasks import Tasks
from bridge.basics.text import one_line
from bridge.hosts.answers import Answers
from bridge.hosts.failures import Failures
from bridge.hosts.host import ANSWER_LIMIT, Answer, HostFailed, Prompt, SessionTooLong, StaleSession
from bridge.hosts.kinds import Hosts
from bridge.hosts.prompts import Prompts
from bridge.hosts.sessions import Sessions
from bridge.outbound.recent_sends import RecentSends
from bridge.outbound.typing_signal import TypingSignal
from bridge.rules.silence import is_marker
from bridge.rules.values import Chat
from bridge.store.disk import Disk
from bridge.store.facts import StoredSession
from bridge.turns.records import TurnRecord, lowest_trust
from bridge.turns.states import Move
from bridge.turns.turns import Turns

log = logging.getLogger(__name__)

SYNC_DELAY = 0.02
# An answer waits this long for its run to end, so that it usually goes out in the step that finishes the turns.
ANSWER_DELAY = 1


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

        self._records = prompts.that_fit(chat, records, chat.id == owner_chat)
        self.turn_ids = [record.id for record in self._records]
        self._trust = lowest_trust(self._records)
        self._has_tools = chat.id == owner_chat and self._trust == "owner"
        # Nobody else's words may enter the session that has tools.
        self._keeps_session = self._has_tools or chat.id != owner_chat
        self._work: asyncio.Task[None] | None = None
        self._stopped = self._is_ending = False
        self._message_ids: list[str] = []
        self._unsent: list[Answer] = []
        self._sending = asyncio.Lock()
        self._texts_written = 0
        self._said_something = self._chose_silence = self._used_tool = False
        self._refused: list[str] = []

    # What the owner can do

    def stop(self) -> None:
        """Ends the run without an answer. The caller moves its turns."""
        self._stopped = True
        self._unsent.clear()
        if self._work and not self._is_ending:
            self._work.cancel()

    def forget_session(self) -> None:
        self._keeps_session = False

    # What the host reports

    def session(self, session_id: str) -> None:
        """Stores the session at once, so that it outlasts a stop, a failure or a crash."""
        session = StoredSession(session_id, self._hosts.model_for(self._has_tools))
        if session != self._sessions.get(self._chat.id):
            self._tasks.spawn(self._disk.commit_unsynced(partial(self._store_session, session)))

    def tool(self, step: str) -> None:
        self._used_tool = True

    def answer(self, answer: Answer) -> None:
        if len(answer.text.encode(errors="replace")) > ANSWER_LIMIT:
            raise HostFailed(f"its answer was over {ANSWER_LIMIT >> 10} KiB")
        if not self._stopped:
            self._unsent.append(answer)
            self._tasks.spawn(self._send_early())

    def refused(self, tool: str) -> None:
        self._refused.append(tool)

    # The run itself

    async def carry_out(self) -> None:
        await self._turns.move_each(dict.fromkeys(self.turn_ids, Move.RUN_STARTS), synced=False)
        try:
            with self._recent_sends.watching(self._chat.id):
                self._work = self._tasks.spawn(self._work_to_the_end())
                # The commit above is synced once the host is under way, so that no power cut repeats the run.
                await asyncio.wait([self._work], timeout=SYNC_DELAY)
                if not self._work.done():
                    await self._disk.sync()
                    await asyncio.wait([self._work])
        finally:
            self._typing.stop(self._chat.id, "run")

    async def _work_to_the_end(self) -> None:
        try:
            await self._ask_the_host()
        except (OSError, UnicodeError) as error:
            await self._fail(HostFailed(f"its files could not be prepared: {error}"))
        except HostFailed as failure:
            await self._fail(failure)
        else:
            await self._finish()

    async def _ask_the_host(self) -> None:
        """Prompts the host, and does so once more in a new session if the old one is lost or too long."""
        session = self._sessions.get(self._chat.id) if self._keeps_session else None
        try:
            await self._prompt(session)
        except StaleSession:
            log.info("The CLI no longer knows the session of %s. Starting a new one.", self._chat.id)
            await self._disk.commit(partial(self._store_session, None))
            await self._prompt(None)
        except SessionTooLong:
            await self._disk.commit(partial(self._store_session, None))
            if not session or self._used_tool or self._said_something or self._unsent:
                raise  # Work that is half done is never repeated unasked.
            await self._disk.commit(partial(self._failures.report_new_session, self._chat))
            await self._prompt(None)

    async def _prompt(self, session: StoredSession | None) -> None:
        host = self._hosts.for_chat(self._chat.id, self._has_tools)
        text, addressed, self._message_ids = self._prompts.build(self._chat, self._records, self._has_tools)
        if not text or self._stopped:
            return
        if addressed:
            self._typing.start(self._chat, "run")
        prompt = Prompt(
            text,
            self._turns.path(self.turn_ids[-1]),
            self._trust,
            model=self._hosts.model_for(self._has_tools),
        )
        if session:
            prompt = prompt._replace(session=session.id, earlier_model=session.model)
        await host.prompt(prompt, self)

    def _store_session(self, session: StoredSession | None) -> None:
        if self._keeps_session:
            self._sessions.put(self._chat.id, session)

    # Its end

    async def _send_early(self) -> None:
        await asyncio.sleep(ANSWER_DELAY)
        if self._unsent:
            await self._answers.send(await self._write_answers())

    async def _write_answers(self, *, is_last: bool = False) -> list[str]:
        """Writes the answers so far in `outbox/`, and returns the names of their files."""
        async with self._sending:
            answers, self._unsent = self._unsent, []
            texts = await self._answers.new_texts(self._chat, answers)
            if self._stopped or self._prompts.all_recalled(self._message_ids):
                self._chose_silence = True
                return []
            self._chose_silence |= any(is_marker(answer.text) for answer in answers)
            self._said_something |= bool(texts) or any(
                self._answers.was_sent(self._chat, it) for it in answers
            )
            first, self._texts_written = self._texts_written, self._texts_written + len(texts)
            return await self._answers.write(self._chat, self.turn_ids[-1], texts, first, is_last)

    async def _finish(self) -> None:
        written = await self._write_answers(is_last=True)
        own_sends = self._recent_sends.by_run(self._chat.id, self.turn_ids)
        answered = self._said_something or any(speech is not None for speech in own_sends)
        moves = dict.fromkeys(self.turn_ids, Move.RUN_ANSWERED if answered else Move.RUN_SILENT)
        if written:
            moves[self.turn_ids[-1]] = Move.RUN_LEAVES_REPLY

        def record() -> None:
            self._failures.forget()
            if self._has_tools:
                self._failures.report_refusals(self._refused)
            if self._has_tools and not (answered or own_sends or self._chose_silence):
                self._failures.report_empty_answer()

        self._is_ending = True  # From here on, `/stop` must not cut the steps short.
        # This commit is synced by the record of the send, or by the next run.
        await self._turns.move_each(moves, record, synced=False)
        await self._answers.send(written)
        log.info("Turn %s: %s", ", ".join(self.turn_ids), "answered" if answered else "silent")

    async def _fail(self, failure: HostFailed) -> None:
        # A result that the CLI gave before it failed is still a result.
        await self._answers.send(await self._write_answers())
        is_news = self._failures.is_news(failure)

        def record() -> None:
            self._failures.report(self._chat, failure)
            if isinstance(failure, SessionTooLong):
                self._store_session(None)

        self._is_ending = True
        await self._turns.move(self.turn_ids, Move.RUN_FAILS, record)
        if self._has_tools and not is_news:
            await self._answers.react(self._chat, self._records[-1].last_message_id, "⚠️")
        log.warning("Turn %s: host_failed, since %s.", ", ".join(self.turn_ids), one_line(str(failure)))
