"""The end of a run's work: its last words go out, and its turns get their fate."""

from dataclasses import dataclass, field

from bridge.agents.answers import Answers
from bridge.agents.checkpoints.keeper import Checkpoints
from bridge.agents.clis.cli import Cli
from bridge.agents.events import SessionTooLong
from bridge.agents.failures import Failures
from bridge.agents.memory import ChatMemory, Session
from bridge.agents.owner import Owner
from bridge.agents.run.phases import Cue
from bridge.agents.run.replies import Replies
from bridge.agents.run.so_far import SoFar
from bridge.agents.workplace import Workplace
from bridge.basics.clock import Clock
from bridge.basics.language import tr
from bridge.port import Move, Turns, Voice
from bridge.programs.process import HostFailed, UsageLimit
from bridge.rules.commands import Command
from bridge.rules.trust import Access

MOST_RETRIED = 200
LIMIT_MARGIN = 2  # The provider's clock may be a little behind.
SAME_LIMIT = 120  # A CLI may give the end of one limit a little differently each time.


@dataclass
class LimitWait:
    """The failed turns of a conversation that wait for a usage limit to end."""

    ends_at: float = 0
    turn_ids: dict[str, str] = field(default_factory=dict)  # A schedule has one, under its id.

    def until(self, ends_at: float) -> dict[str, str]:
        """Returns the turns that wait for that limit, to be added to."""
        if abs(self.ends_at - ends_at) >= SAME_LIMIT:
            self.ends_at = ends_at
            self.turn_ids = {}
        return self.turn_ids


@dataclass(kw_only=True, repr=False, eq=False)
class Conclusion:
    """Takes a run from CONCLUDING to CLEARING_UP. Once it has given the cue SETTLE, no stop cuts its steps short."""

    so_far: SoFar
    place: Workplace
    cli: Cli
    session: Session
    command: Command | None
    owner: Owner
    replies: Replies
    answers: Answers
    limit_wait: LimitWait
    checkpoints: Checkpoints | None
    chat_memory: ChatMemory
    failures: Failures
    turns: Turns
    voice: Voice
    clock: Clock

    async def succeed(self) -> bool:
        """Returns whether the run has answered, as opposed to staying silent."""
        written = await self.replies.write(is_last=True)
        own_sends = self.replies.own_sends()
        has_answered = self.replies.has_spoken or any(speech is not None for speech in own_sends)
        turn_ids = self.so_far.turn_ids
        moves = dict.fromkeys(turn_ids, Move.RUN_ANSWERED if has_answered else Move.RUN_SILENT)
        if written and not self.so_far.records[0].errand:  # An errand's answer is for another chat.
            moves[turn_ids[-1]] = Move.RUN_LEAVES_REPLY

        def record() -> None:
            self._note_success()
            if self.place.has_tools:
                self.failures.report_refusals(
                    self.place.chat_id, self.so_far.refused_tools, self.cli.how_to_allow
                )
                if not (has_answered or own_sends or self.replies.chose_silence):
                    self._explain_silence()

        self.so_far.cue(Cue.SETTLE)
        # This commit is synced by the record of the send, or by the next run.
        await self.turns.move_each(moves, record, synced=False)
        await self.voice.claim_now(written)
        return has_answered

    def _note_success(self) -> None:
        self.failures.forget()
        if (project := self.so_far.records[0].project) and self.place.is_owners:
            self.chat_memory.succeeded_in.mark(project, True)
        has_replied = self.replies.has_spoken or self.replies.chose_silence
        if self.so_far.shown.text and (has_replied or not self.cli.forgets_unanswered_prompt):
            self._put_seen()

    def _explain_silence(self) -> None:
        if self.so_far.records[0].is_scheduled:
            return
        if self.so_far.was_command and self.command:
            self.voice.notice(tr("{command} is done.", command=self.command.name), self.place.chat_id)
        else:
            self.failures.report_empty_answer(self.place.chat_id, was_refused=self.owner.has_said_no)

    async def fail(self, failure: HostFailed) -> None:
        # A result from before the failure is still one.
        await self.voice.claim_now(await self.replies.write())
        records = self.so_far.records
        done = self.so_far.turn_ids[: min(self.replies.turns_answered, len(records) - 1)]
        failed = records[len(done) :]
        has_acted = self.so_far.has_acted
        is_news = self.failures.is_news(records[0], failure, has_acted=has_acted)
        is_told = True
        waiting = None
        ends_at = failure.ends_at if isinstance(failure, UsageLimit) else 0
        if self.place.is_owners and ends_at > self.clock.server():
            waiting = self.limit_wait.until(ends_at)
            schedule = self.turns.schedule_of(records[0].id)
            # Each time of a schedule would otherwise be told, asked about and run.
            is_told = schedule not in waiting
            waiting |= {schedule or record.id: record.id for record in failed if is_told}

        def record() -> None:
            if is_told:
                self.failures.report(records[0], failure, has_acted=has_acted)
            if isinstance(failure, SessionTooLong):
                self.session.put(None)
            self.note_unfinished()

        self.so_far.cue(Cue.SETTLE)
        if done:
            await self.turns.move(done, Move.RUN_ANSWERED)
        await self.failures.fail(failed, record)
        if waiting and is_told:
            await self.answers.offer_retry([*waiting.values()][-MOST_RETRIED:], ends_at + LIMIT_MARGIN)
        elif self.place.has_tools and not (is_news or records[0].runs_alone):
            await self.answers.react(records[-1].last_message_id, "⚠️")

    def note_unfinished(self) -> None:
        """Notes that the session has the prompt of a run that did not finish, if the CLI is known to have kept it."""
        if self.so_far.is_accepted and not self.cli.forgets_unanswered_prompt:
            self._put_seen()

    def _put_seen(self) -> None:
        self.session.put_seen(self.so_far.shown.seen)
        if self.checkpoints and self.place.access is Access.OWNER and not self.so_far.was_command:
            self.checkpoints.forget_news(self.place.chat_id)
