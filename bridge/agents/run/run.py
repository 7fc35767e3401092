"""Taking one run through its phases, and hearing its CLI meanwhile."""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from bridge.agents import events
from bridge.agents.answers import Answers
from bridge.agents.checkpoints.keeper import Checkpoints
from bridge.agents.clis.cli import Cli
from bridge.agents.deeds import Deeds, ToolUse
from bridge.agents.errands import ErrandDesk
from bridge.agents.events import Event, Listener, Prompt
from bridge.agents.failures import Failures, GuestsRefused
from bridge.agents.host import Host
from bridge.agents.memory import Memory, Session
from bridge.agents.new_guarded import NewGuardedFiles
from bridge.agents.owner import NOBODY, Owner, OwnerForGuest, OwnerInChat
from bridge.agents.pace import Pace
from bridge.agents.prompts import Prompts
from bridge.agents.run.attempts import Attempts
from bridge.agents.run.conclusion import Conclusion, LimitWait
from bridge.agents.run.phases import Cue, Duty, Phase
from bridge.agents.run.replies import Replies
from bridge.agents.run.so_far import SoFar
from bridge.agents.workplace import Workplace
from bridge.basics.language import phrase
from bridge.basics.running import Tasks, in_own_thread, log
from bridge.basics.untrusted import one_line
from bridge.config.settings import Settings
from bridge.port import Move, Port, Seen, TurnRecord, Turns, Voice
from bridge.programs.process import HostFailed
from bridge.rules.silence import ErrandMark
from bridge.rules.trust import Access, Candidate, errand_among
from bridge.store.disk import Disk

SYNC_DELAY = 0.02
PASS_ON_SECONDS = 5
QUEUEING_SECONDS = 0.5  # A CLI needs a moment to queue steering, and does not say when it has.


@dataclass(kw_only=True, repr=False, eq=False)
class Run(Listener):
    """Asks a host about the oldest of the `offered` turns, and moves those turns by what comes of it."""

    offered: list[TurnRecord]
    accepts: Callable[[Sequence[TurnRecord]], bool]  # whether later turns may be added to it
    count_run: Callable[[], None]  # It is called once, when the CLI gets the prompt.
    place: Workplace
    cli: Cli
    host: Host
    session: Session
    model: str
    limit_wait: LimitWait
    checkpoints: Checkpoints | None
    new_guarded: NewGuardedFiles | None
    settings: Settings
    memory: Memory
    failures: Failures
    errands: ErrandDesk
    turns: Turns
    port: Port
    voice: Voice
    disk: Disk
    tasks: Tasks

    def __post_init__(self) -> None:
        self.chat = self.port.chat(self.place.chat_id)
        self.began_at = self.port.clock.server()
        self._prompts = Prompts(
            self.place, self.cli, self.settings.timezone, self.port, self.voice, self.errands
        )
        self._so_far = SoFar(records=self._prompts.that_fit(self.offered))
        self.first_turn = self._so_far.records[0]
        self.project = self.first_turn.project if self.place.has_tools else None
        self._command = self._prompts.command_in(self.first_turn)
        self._owner = self._new_owner()
        self._deeds = Deeds(self.place.folder)
        self._work: asyncio.Task[None] | None = None
        self._steering = asyncio.Lock()
        self._answers = Answers(
            self.chat, self.place, self.port, self.voice, self._prompts.errand_in(self.first_turn)
        )
        self.pace = Pace(self.chat, self.port, self.voice, self._answers)
        self._replies = Replies(
            so_far=self._so_far,
            place=self.place,
            answers=self._answers,
            could_be_errand=errand_among(self._candidates(), has_door=self.settings.agent_door),
            errands=self.errands,
            port=self.port,
            voice=self.voice,
            tasks=self.tasks,
        )
        self._attempts = Attempts(
            so_far=self._so_far,
            chat=self.chat,
            place=self.place,
            settings=self.settings,
            cli=self.cli,
            host=self.host,
            session=self.session,
            model=self.model,
            takes_errands=self.errands.takes_guests,
            count_run=self.count_run,
            prompts=self._prompts,
            pace=self.pace,
            checkpoints=self.checkpoints,
            new_guarded=self.new_guarded,
            failures=self.failures,
            turns=self.turns,
            voice=self.voice,
            disk=self.disk,
        )
        self._conclusion = Conclusion(
            so_far=self._so_far,
            place=self.place,
            cli=self.cli,
            session=self.session,
            command=self._command,
            owner=self._owner,
            replies=self._replies,
            answers=self._answers,
            limit_wait=self.limit_wait,
            checkpoints=self.checkpoints,
            chat_memory=self.memory.of(self.chat.id),
            failures=self.failures,
            turns=self.turns,
            voice=self.voice,
            clock=self.port.clock,
        )

    def _new_owner(self) -> Owner:
        """Returns whom the CLI may ask. Each run has its own, since `all` lasts for one."""
        place = self.place
        if not place.is_live:
            return Owner(self._so_far.refused_tools.append)
        if place.access is Access.ERRAND:
            files = self._prompts.files(self._so_far.records, Seen())
            brought = [file["path"] or "" for file in files]
            return OwnerForGuest(
                place=place, voice=self.voice, memory=self.memory, disk=self.disk, brought_files=brought
            )
        return OwnerInChat(
            place=place, voice=self.voice, memory=self.memory, disk=self.disk, pass_on=self._pass_on
        )

    def _candidates(self) -> list[Candidate]:
        """Returns the messages that the model may mark. They are noted now, since a recall could change the last."""
        lines = self._prompts.new_messages(self._so_far.records) if self.place.access is Access.GUEST else []
        return [Candidate(line["id"], line["sender"]["kind"], line["addressed_by"]) for line in lines]

    # What others may know of it

    @property
    def turn_ids(self) -> list[str]:
        return self._so_far.turn_ids

    @property
    def message_ids(self) -> list[str]:
        """The messages in its prompts. Until the first is built, a recall simply leaves its message out."""
        return self._so_far.shown.message_ids

    @property
    def has_the_cli(self) -> bool:
        """Whether what the CLI reports now is about this run's prompt."""
        return self._so_far.duty_on(Cue.ANSWER) is not Duty.NOT_OURS

    @property
    def can_be_stopped(self) -> bool:
        return self._so_far.duty_on(Cue.STOP) is Duty.DISCARD

    @property
    def is_ending(self) -> bool:
        """Whether it will soon be over, with no more work by the model and no word from the owner."""
        return not (self.can_be_stopped or (self.new_guarded and self.new_guarded.is_asking))

    # From its start to its end

    async def carry_out(self) -> None:
        await self.turns.move_each(dict.fromkeys(self.turn_ids, Move.RUN_STARTS), synced=False)
        is_watched = self.place.has_tools and self.settings.preset and not self.first_turn.is_scheduled
        gap = self.settings.progress_seconds if is_watched else 0
        progress = self.tasks.spawn(self.pace.report_progress(gap, self.disk))
        try:
            with self.voice.watching(self.chat.id):
                if self._so_far.phase is Phase.PREPARING:
                    await self._wait_for_the_work()
                if self.place.has_tools and (self._replies.has_spoken or any(self._replies.own_sends())):
                    self.tasks.spawn(self.voice.bring_question_forward(self.chat))
        finally:
            self.voice.show_typing(self.chat, False)
            progress.cancel()
        await self._clear_up()

    async def _wait_for_the_work(self) -> None:
        self._work = self.tasks.spawn(self._work_to_the_end())
        # The start is synced once the host is under way, so that no power cut repeats the run.
        await asyncio.wait([self._work], timeout=SYNC_DELAY)
        if not self._work.done():
            self.tasks.spawn(self.disk.sync())
            await asyncio.wait([self._work])

    async def _work_to_the_end(self) -> None:
        began = time.monotonic()
        failure = await self._attempt()
        async with self._steering:
            duty = self._so_far.cue(Cue.FAILURE if failure else Cue.SUCCESS)
        if failure and duty is Duty.FAIL:
            self._note_early_end()
            await self.voice.note_secrets(self.project)
            await self._conclusion.fail(failure)
            outcome = f"host_failed, since {one_line(str(failure))}."
        elif duty is Duty.GO_ON:
            outcome = "answered" if await self._conclusion.succeed() else "silent"
        else:
            return
        summary = f"Turn {', '.join(self.turn_ids)} in {self.chat.id}, after {time.monotonic() - began:.1f} s"
        log.log(logging.WARNING if failure else logging.INFO, "%s: %s", summary, outcome)

    async def _attempt(self) -> HostFailed | None:
        try:
            await self.voice.note_secrets(self.project)  # The run could quote one, and then delete it.
            await self._leave_nothing_of_an_errand()  # A crash may have left the last one's files.
            await self._attempts.make()
        except GuestsRefused as refusal:  # No model can mark the owner's errands, so each is taken for one.
            lines = self._prompts.new_messages(self._so_far.records)
            by_owner = {line["id"] for line in lines if line["sender"]["is_owner"]}
            owners = [it for it in self._candidates() if it.calls_us and it.message_id in by_owner]
            for candidate in owners:
                await self.errands.carry(self.chat.id, candidate, ErrandMark(0 if owners[1:] else None))
            return None if owners else refusal
        except (OSError, UnicodeError) as error:
            return HostFailed(phrase("its files could not be prepared: {error}", error=str(error)))
        except HostFailed as failure:
            return failure
        return None

    async def _clear_up(self) -> None:
        was_stopped = self._so_far.phase in (Phase.STOPPING, Phase.CALLED_OFF)
        if self._so_far.phase is Phase.STOPPING:
            await self.host.cancel()
            await self.disk.commit(self._conclusion.note_unfinished)
            self._note_early_end()
        self._so_far.cue(Cue.SETTLE)
        await self._leave_nothing_of_an_errand()
        if self.new_guarded:
            await self.new_guarded.after_run(self._owner.has_agreed_to, may_ask=not was_stopped)
        if self.checkpoints:
            await self.checkpoints.after_run(self.chat.id, self._deeds)
        self._so_far.cue(Cue.END)

    def _note_early_end(self) -> None:
        if not self.cli.reports_every_call:
            self._deeds.note_unreported(is_certain=False)

    async def _leave_nothing_of_an_errand(self) -> None:
        """Ends every process of an errand, and deletes its session if it is a guest's."""
        if self.place.access.is_errand:
            await self.host.close()
        if self.place.access is Access.ERRAND:
            await in_own_thread(partial(shutil.rmtree, self.place.private, ignore_errors=True))

    # What its CLI reports

    @property
    def _is_heeded(self) -> bool:
        return self._so_far.duty_on(Cue.ANSWER) is Duty.SEND

    @property
    def owner(self) -> Owner:
        return self._owner if self._is_heeded else NOBODY

    def hear(self, event: Event) -> None:
        so_far = self._so_far
        match event:
            case events.SessionNamed(session_id):
                self.session.named(session_id, self.model)
            case events.Compacted():
                self.session.compacted()
            case events.Commanded():
                # A command's own shell lines are no tool calls.
                self._deeds.note_unreported(is_certain=False)
                so_far.was_command = True
                so_far.shown = so_far.shown._replace(seen=self.session.seen)
            case events.Accepted():
                so_far.is_accepted = True
            case events.Active():
                self.pace.heard()
            case events.Retrying(cause):
                self.pace.trouble = cause
            case events.StepBegun(step):
                so_far.has_acted = True
                self.pace.heard(step)
                if self._is_heeded:
                    self._replies.send_due_prose()
            case ToolUse():
                self._deeds.note(event)
            case events.ToolEnded(call_id, ending):
                self._deeds.note_end(call_id, ending)
            case events.Unreported(is_certain):
                self._deeds.note_unreported(is_certain=is_certain)
            case events.ToolRefused(tool):
                so_far.refused_tools.append(tool)
            case events.ProseWritten(text, message_ids):
                self._answers.note_prose(text, message_ids)
            case events.ProseWithdrawn(message_ids):
                self._answers.withdraw(message_ids)
            case events.Answered(text, drawings) if self._is_heeded:
                self._replies.take_answer(text, drawings)
                so_far.has_acted = True
                self.pace.heard()
            case events.DealtWith(prompt):
                self._replies.note_dealt_with(prompt.turn_file.stem)

    async def send_prose(self) -> None:
        """Sends what the model has written since its last message, as it is about to ask something."""
        await (self._replies.send_prose() if self._is_heeded else self.send_unsent())

    async def send_unsent(self) -> None:
        """Sends any answer that is waiting for the run's end."""
        await self._replies.send_unsent()

    # What the owner can do meanwhile

    def stop(self, cue: Cue = Cue.STOP) -> bool:
        """Ends the run without an answer, unless it is too late. If it returns True, the caller moves the turns."""
        if self._so_far.cue(cue) is not Duty.DISCARD:
            return False
        self._replies.discard()
        if self._work:
            self._work.cancel()
        return True

    def wants(self, record: TurnRecord) -> bool:
        """Returns whether a turn is meant for this run. One that runs alone hears only what refuses its question."""
        has_refused = (
            self.voice.has_refused_an_errand if self.place.access.is_errand else self.voice.has_refused
        )
        is_meant = not self.first_turn.runs_alone or has_refused(record.last_message_id)
        return is_meant and not record.runs_alone and record.project == self.project

    async def takes_steering(self) -> bool:
        """Waits until the host is at work, and returns whether it can be steered."""
        so_far = self._so_far
        await so_far.changes.until(lambda: so_far.duty_on(Cue.STEERING) is not Duty.WAIT)
        return so_far.duty_on(Cue.STEERING) is Duty.PASS_ON and self.place.is_live

    async def steer(self, records: list[TurnRecord]) -> list[str]:
        """Adds the oldest of these turns to the run. Returns the ids of those that it took."""
        so_far = self._so_far
        async with self._steering:
            records = self._prompts.that_fit(records)
            if so_far.cue(Cue.STEERING) is not Duty.PASS_ON or not self._may_add(records):
                return []
            try:
                added = self._prompts.build(records, so_far.shown.seen, is_steering=True)
            except HostFailed:
                return []  # It gets a run of its own, which reports the failure.
            if not added.text:
                return []
            turn_ids = [record.id for record in records]
            await self.turns.move(turn_ids, Move.RUN_STARTS)
            if not self.host.steer(
                Prompt(added.text, self.turns.path(turn_ids[-1]), pictures=added.pictures)
            ):
                await self.turns.move(turn_ids, Move.RUN_HANDS_BACK)
                return []
            so_far.records = [*so_far.records, *records]
            so_far.shown = so_far.shown.steered_by(added)
            self._answers.expect_reply()
            self.session.shown(bool(added.pictures))
            so_far.changes.announce()
        for record in records:
            self.tasks.spawn(self._answers.react(record.last_message_id, "👀"))
        return turn_ids

    def _may_add(self, records: list[TurnRecord]) -> bool:
        """Returns False for turns of another session, and wherever one of the CLI's own commands is involved."""
        command = self._prompts.command_in(records[0])
        is_compacting = self._command and self._command.is_compact
        if is_compacting or (command and self.host.may_have(command)):
            return False
        if self.place.access is Access.OWNERS_ERRAND:  # Only words that refuse its request are offered to it.
            return all(record.trust == "owner" for record in records)
        return self.session.is_kept and self.accepts(records)

    async def _pass_on(self, message_id: str) -> None:
        """Waits until that message of the owner's has reached the CLI as steering."""
        so_far = self._so_far

        def has_it() -> bool:
            return message_id in so_far.shown.message_ids

        newest = self.port.last_message_number()
        # A voice note or a file can take minutes to become a turn.
        while not await so_far.changes.until(has_it, 1) and self.port.has_batch(self.chat.id, newest):
            continue
        await so_far.changes.until(has_it, PASS_ON_SECONDS)
        await asyncio.sleep(QUEUEING_SECONDS)
