"""One run of the host: from the turns that it covers to a request in `outbox/`, or a failure."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from bridge.basics.tasks import Tasks
from bridge.basics.text import one_line
from bridge.basics.waiting import Changes
from bridge.hosts.answers import Answers
from bridge.hosts.attempts import Attempts
from bridge.hosts.failures import Failures
from bridge.hosts.host import Host, HostFailed, Owner, Prompt, SessionTooLong, TimedOut
from bridge.hosts.kinds import Hosts
from bridge.hosts.pace import Pace
from bridge.hosts.prompts import Prompts, RunPrompt
from bridge.hosts.report import Report
from bridge.hosts.sessions import RunSession, Sessions
from bridge.outbound.queues import Queues
from bridge.outbound.typing_signal import TypingSignal
from bridge.rules.values import Chat
from bridge.store.disk import Disk
from bridge.store.usage import Used
from bridge.turns.records import TurnRecord, lowest_trust
from bridge.turns.states import Move
from bridge.turns.turns import Turns

log = logging.getLogger(__name__)

SYNC_DELAY = 0.02
PASS_ON_SECONDS = 5
QUEUEING_SECONDS = 0.5  # A CLI needs a moment to queue steering, and does not say when it has.

NewOwner = Callable[[Callable[[str], Awaitable[None]]], Owner]
NewReport = Callable[
    [Chat, Owner, Callable[[str], None], Callable[[], None], Callable[[], str | None]], Report
]


class Run:
    """Asks the host about some turns of one chat, and moves those turns by what comes of it."""

    def __init__(
        self,
        chat: Chat,
        records: list[TurnRecord],
        *,
        owner_chat: str,
        hosts: Hosts,
        new_owner: NewOwner,
        new_report: NewReport,
        prompts: Prompts,
        answers: Answers,
        sessions: Sessions,
        failures: Failures,
        pace: Pace,
        recent_sends: Queues,
        typing: TypingSignal,
        turns: Turns,
        disk: Disk,
        tasks: Tasks,
    ) -> None:
        self.chat = chat
        self._hosts = hosts
        self._prompts = prompts
        self._answers = answers
        self._failures = failures
        self._pace = pace
        self._recent_sends = recent_sends
        self._typing = typing
        self._turns = turns
        self._disk = disk
        self._tasks = tasks

        self._records = prompts.that_fit(chat, records, chat.id == owner_chat)
        self._is_scheduled = self._records[0].is_scheduled
        self._trust = lowest_trust(self._records)
        self._has_tools = chat.id == owner_chat and self._trust == "owner"
        # Nobody else's words may enter the session that has tools.
        self._session = RunSession(sessions, chat.id, is_kept=self._has_tools or chat.id != owner_chat)
        self._with_pictures = hosts.takes_pictures(self._has_tools)
        owner = new_owner(self._await_steering)
        self._report = new_report(chat, owner, self._on_session, self._on_compaction, self._reply_to)
        self.activity = self._report.activity

        self._host: Host | None = None  # while it works on our prompt
        self._work: asyncio.Task[None] | None = None
        self._shown = RunPrompt("", False, [], "")
        self._steering = asyncio.Lock()
        self._changes = Changes()
        self._is_stopped = self._is_ending = False

    @property
    def turn_ids(self) -> list[str]:
        return [record.id for record in self._records]

    @property
    def is_over(self) -> bool:
        """Whether all that is left is to close the CLI or to send the answer."""
        return self._is_stopped or self._is_ending

    # What the owner can do

    def stop(self) -> None:
        """Ends the run without an answer. The caller moves its turns."""
        self._is_stopped = True
        if self._work and not self._is_ending:
            self._work.cancel()

    def forget_session(self) -> None:
        self._session.is_kept = False

    async def takes_steering(self) -> bool:
        """Waits until the host is at work, and returns whether it is a live one."""
        await self._changes.until(lambda: self._host or self._is_ending)
        return bool(self._host and self._host.is_live and not self._is_scheduled)

    async def steer(self, records: list[TurnRecord]) -> list[str]:
        """Adds the oldest of these turns to the run. Returns the ids of those that it took."""
        async with self._steering:
            host, records = self._host, self._prompts.that_fit(self.chat, records, self._has_tools)
            if not (host and self._session.is_kept and lowest_trust(records) == "owner"):
                return []
            try:
                added = self._prompts.build(
                    self.chat,
                    records,
                    self._has_tools,
                    self._shown.seen,
                    with_pictures=self._with_pictures,
                    is_steering=True,
                )
            except HostFailed:
                return []  # It gets a run of its own, which reports the failure.
            turn_ids = [record.id for record in records]
            if self._is_stopped or not added.text:
                return []
            await self._turns.move(turn_ids, Move.RUN_STARTS)
            if not host.steer(
                Prompt(added.text, self._turns.path(turn_ids[-1]), "owner", pictures=added.pictures)
            ):
                await self._turns.move(turn_ids, Move.RUN_HANDS_BACK)
                return []
            self._records = [*self._records, *records]
            self._shown = self._shown.steered_by(added)
            self._note_pictures()
            self._changes.announce()
        for record in records:
            self._tasks.spawn(self._answers.react(self.chat, record.last_message_id, "👀"))
        return turn_ids

    async def _await_steering(self, message_id: str) -> None:
        await self._changes.until(lambda: message_id in self._shown.message_ids, PASS_ON_SECONDS)
        await asyncio.sleep(QUEUEING_SECONDS)

    # The run itself

    async def carry_out(self) -> None:
        await self._turns.move_each(dict.fromkeys(self.turn_ids, Move.RUN_STARTS), synced=False)
        notes = self._tasks.spawn(self._pace.report_progress(self.activity)) if self._has_tools else None
        try:
            with self._recent_sends.watching(self.chat.id):
                self._work = self._tasks.spawn(self._work_to_the_end())
                # The commit above is synced once the host is under way, so that no power cut repeats the run.
                await asyncio.wait([self._work], timeout=SYNC_DELAY)
                if not self._work.done():
                    await self._disk.sync()
                    await asyncio.wait([self._work])
        finally:
            self._is_ending = True
            self._changes.announce()
            self._typing.stop(self.chat.id, "run")
            if notes:
                notes.cancel()
        if self._host:  # It was stopped.
            await self._host.cancel()

    async def _work_to_the_end(self) -> None:
        began, failure = time.monotonic(), None
        try:
            attempts = Attempts(self.chat, self._session, self._report, self._failures, self._disk)
            await attempts.make(self._prompt, self._drop_pictures)
        except (OSError, UnicodeError) as error:
            failure = HostFailed(f"its files could not be prepared: {error}")
        except HostFailed as error:
            failure = error
        async with self._steering:
            self._host = None
        outcome = await self._fail(failure) if failure else await self._finish()
        summary = f"Turn {', '.join(self.turn_ids)} in {self.chat.id}, after {time.monotonic() - began:.1f} s"
        log.log(logging.WARNING if failure else logging.INFO, "%s: %s", summary, outcome)

    async def _prompt(self) -> None:
        host, session = self._hosts.for_chat(self.chat.id, self._has_tools), self._session
        shown = self._shown = self._prompts.build(
            self.chat, self._records, self._has_tools, session.seen, with_pictures=self._with_pictures
        )
        if not shown.text or self._is_stopped:
            return
        if shown.addressed and not self._is_scheduled:
            self._typing.start(self.chat, "run")
        if not self._host:  # A repeat is not another run.
            self._report.used(Used(runs=1))
        turn_file, model = self._turns.path(self.turn_ids[-1]), self._hosts.model_for(self._has_tools)
        prompt = Prompt(
            shown.text, turn_file, self._trust, model=model, pictures=shown.pictures, rules=shown.rules
        )
        session.first_words = shown.first_words
        if session.stored:
            prompt = prompt._replace(session=session.stored.id, earlier_model=session.stored.model)
            self._note_pictures()
        self._host = host
        self._changes.announce()
        if not host.is_live:
            await host.prompt(prompt, self._report)
            return
        try:
            async with self._pace.time_limit():
                await host.prompt(prompt, self._report)
        except TimeoutError:
            await host.cancel()
            raise TimedOut(self._pace.limit) from None

    def _drop_pictures(self) -> bool:
        self._with_pictures = False
        return bool(self._shown.pictures)

    def _note_pictures(self) -> None:
        if self._shown.pictures and self._session.stored:
            self._on_session(self._session.stored.id)

    def _on_session(self, session_id: str) -> None:
        """Stores the session at once, so that it outlasts a stop, a failure or a crash."""
        if self._session.named(
            session_id, self._hosts.model_for(self._has_tools), bool(self._shown.pictures)
        ):
            self._tasks.spawn(self._disk.commit_unsynced(self._session.store))

    def _on_compaction(self) -> None:
        self._session.compacted()
        self._tasks.spawn(self._disk.commit_unsynced(self._session.store))

    def _reply_to(self) -> str | None:
        is_wanted = not self._is_stopped and not self._prompts.all_recalled(self._shown.message_ids)
        return self.turn_ids[-1] if is_wanted else None

    # Its end

    async def _finish(self) -> str:
        report = self._report
        written = await report.write_answers(is_last=True)
        own_sends = [
            it.speech
            for it in self._recent_sends.replies(self.chat.id)
            if it.from_run or it.turn_id in self.turn_ids
        ]
        answered = report.said_something or any(speech is not None for speech in own_sends)
        moves = dict.fromkeys(self.turn_ids, Move.RUN_ANSWERED if answered else Move.RUN_SILENT)
        if written:
            moves[self.turn_ids[-1]] = Move.RUN_LEAVES_REPLY
        has_replied = report.said_something or report.chose_silence

        def record() -> None:
            self._failures.forget()
            if self._shown.text and (has_replied or not self._hosts.forgets_unanswered_prompt):
                self._session.put_seen(self._shown.seen)
            if self._has_tools:
                self._failures.report_refusals(report.refused_tools)
            if self._has_tools and not (answered or own_sends or report.chose_silence or self._is_scheduled):
                self._failures.report_empty_answer()

        self._is_ending = True  # From here on, `/stop` must not cut the steps short.
        # This commit is synced by the record of the send, or by the next run.
        await self._turns.move_each(moves, record, synced=False)
        await self._answers.send(written)
        return "answered" if answered else "silent"

    async def _fail(self, failure: HostFailed) -> str:
        # A result that the CLI gave before it failed is still a result.
        await self._answers.send(await self._report.write_answers())
        is_news = self._failures.is_news(failure)

        def record() -> None:
            self._failures.report(self.chat, failure)
            if isinstance(failure, SessionTooLong):
                self._session.put(None)

        self._is_ending = True
        await self._turns.move(self.turn_ids, Move.RUN_FAILS, record)
        if self._has_tools and not (is_news or self._is_scheduled):
            await self._answers.react(self.chat, self._records[-1].last_message_id, "⚠️")
        return f"host_failed, since {one_line(str(failure))}."
