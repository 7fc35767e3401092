"""One run of the host: from the turns that it covers to a request in `outbox/`, or a failure."""

import asyncio
import logging
import math
import re
import time
from typing import TYPE_CHECKING

from bridge.agents.answers import Answers, Result
from bridge.agents.clis.errors import is_providers
from bridge.agents.deeds import Deeds
from bridge.agents.events import ANSWER_LIMIT, Prompt, SessionTooLong, StaleSession
from bridge.agents.failures import GuestsRefused
from bridge.agents.media import files_in
from bridge.agents.memory import StoredSession
from bridge.agents.owner import NOBODY
from bridge.agents.pace import Pace
from bridge.agents.prompts import Prompts, RunPrompt
from bridge.agents.usage import Used
from bridge.basics.running import Changes, log
from bridge.basics.untrusted import one_line
from bridge.formats.turn import Trust
from bridge.port import Move, TurnRecord
from bridge.programs.process import HostFailed, ProviderRefused, TimedOut, UsageLimit
from bridge.rules.silence import answer_text, is_marker, marks_errand
from bridge.rules.trust import may_be_errand

if TYPE_CHECKING:
    from bridge.agents.conversation import Conversation


SYNC_DELAY = 0.02
PASS_ON_SECONDS = 5
QUEUEING_SECONDS = 0.5  # A CLI needs a moment to queue steering, and does not say when it has.
# An answer waits this long for its run to end, so that it usually goes out in the step that finishes the turns.
ANSWER_DELAY = 1
SCHEDULED_TIMEOUTS = 4  # Nobody is watching a scheduled run, so it ends after this many however busy it is.
MOST_RETRIED = 200
LIMIT_MARGIN = 2  # The provider's clock may be a little behind.

_ABOUT_PICTURES = re.compile(r"(?i)image|picture|vision|modal|media")


class Run:
    """Asks a conversation's host about some turns, and moves those turns by what comes of it.

    Read it from `carry_out` downwards: the attempts, what happens meanwhile, and then the end.
    """

    def __init__(self, conversation: "Conversation", records: list[TurnRecord]) -> None:
        self._conversation = conversation
        self._port = port = conversation.port
        self._memory = conversation.memory
        self._failures = conversation.failures
        self._settings = conversation.settings.now
        self.chat = port.chat(conversation.chat_id)
        place = conversation.place
        takes_errands = conversation.errands.takes_guests
        self._prompts = prompts = Prompts(
            place, conversation.cli, self._settings.timezone, port, takes_errands
        )
        self._records = prompts.that_fit(records)
        self.first_turn = first = self._records[0]
        self._is_scheduled = first.is_scheduled
        self._command = prompts.command_in(first)
        self._is_private = conversation.access.has_tools  # Only the owner reads its chat.
        self.project = first.project if self._is_private else None
        self.is_live = conversation.place.is_live
        self.session = conversation.session_now
        self.owner = conversation.new_owner(self)
        self._has_agreed_to = self.owner.has_agreed_to
        self.deeds = Deeds(place.folder)
        self.answers = Answers(
            self.chat, conversation.place, port, conversation.voice, prompts.errand_in(first)
        )
        self.pace = Pace(self.chat, port, conversation.voice, self.answers)
        # These messages could be an errand. They are noted now, so that a recall cannot make an older one the last.
        is_elsewhere = self.chat.id != port.owner_chat and not self._is_private
        lines = prompts.new_messages(self._records) if is_elsewhere else []
        self._calls = [line for line in lines if may_be_errand(line["sender"]["kind"], line["addressed_by"])]
        self.refused_tools: list[str] = []
        self.is_accepted = False  # The CLI has put our prompt in its session.
        self.is_listening = False  # The host is at work on our prompt, so its events are ours.

        self._unsent: list[Result] = []
        self._shown = RunPrompt("", False, [], "")
        self._work: asyncio.Task[None] | None = None
        self._steering = asyncio.Lock()
        self._writing = asyncio.Lock()
        self._changes = Changes()
        self._has_acted = False  # It has called a tool or given an answer, so it must not be repeated.
        self._answered = 0
        self._has_new_answer = False  # how many of its turns are done with
        self._is_deaf = False  # It was cut short, so whatever the CLI says as it winds up is dropped.
        self.is_concluded = False  # Its turns have their fate, which a `/stop` must not change.
        self._was_command = False
        self._has_spoken = self._chose_silence = self._is_stopped = self._is_ending = False

    @property
    def turn_ids(self) -> list[str]:
        return [record.id for record in self._records]

    @property
    def is_over(self) -> bool:
        """Whether all that is left is to close the CLI or to send the answer."""
        return self._is_stopped or self._is_ending

    def files(self) -> list[str]:
        files = files_in(self._prompts.new_messages(self._records), self._conversation.place.home.downloads)
        return [file["path"] or "" for file in files]

    async def carry_out(self) -> None:
        voice = self._conversation.voice
        spawn = self._conversation.spawn
        await self._port.turns.move_each(dict.fromkeys(self.turn_ids, Move.RUN_STARTS), synced=False)
        is_watched = self._is_private and self._settings.preset and not self._is_scheduled
        gap = self._settings.progress_seconds if is_watched else 0
        notes = spawn(self.pace.report_progress(gap, self._conversation.disk))
        try:
            with voice.watching(self.chat.id):
                self._work = spawn(self._work_to_the_end())
                # The commit above is synced once the host is under way, so that no power cut repeats the run.
                await asyncio.wait([self._work], timeout=SYNC_DELAY)
                if not self._work.done():
                    spawn(self._conversation.disk.sync())
                    await asyncio.wait([self._work])
                if self._is_private and (self._has_spoken or any(self._own_sends())):
                    spawn(voice.bring_question_forward(self.chat))
        finally:
            self._is_ending = True
            self._changes.announce()
            voice.show_typing(self.chat, False)
            notes.cancel()
        if self.is_listening:  # It was stopped.
            await self._conversation.host.cancel()
            await self._conversation.disk.commit(self._note_seen)
            self._note_early_end()
        await self._conversation.leave_nothing_unless_kept()
        if self._conversation.new_guarded:
            await self._conversation.new_guarded.after_run(self._has_agreed_to, may_ask=not self._is_stopped)
        if self._conversation.checkpoints:
            await self._conversation.checkpoints.after_run(self.chat.id, self.deeds)

    def _note_early_end(self) -> None:
        if not self._conversation.cli.reports_every_call:
            self.deeds.note_unreported(is_certain=False)

    async def _work_to_the_end(self) -> None:
        began = time.monotonic()
        failure: HostFailed | None = None
        try:
            await self._attempt()
        except GuestsRefused as refusal:  # No model can mark the owner's errands, so each is taken for one.
            owners = [line for line in self._calls if line["sender"]["is_owner"]]
            failure = None if owners else refusal
            await self._conversation.errands.carry(self.chat.id, owners)
        except (OSError, UnicodeError) as error:
            failure = HostFailed(f"its files could not be prepared: {error}")
        except HostFailed as error:
            failure = error
        async with self._steering:
            self.is_listening = False
        if failure:
            self._note_early_end()
            await self._conversation.voice.note_secrets(self.project)
        outcome = await self._fail(failure) if failure else await self._finish()
        summary = f"Turn {', '.join(self.turn_ids)} in {self.chat.id}, after {time.monotonic() - began:.1f} s"
        log.log(logging.WARNING if failure else logging.INFO, "%s: %s", summary, outcome)

    # The attempts. A second is made if the cause was the session or a picture, but never after work half done.

    async def _attempt(self) -> None:
        had_session = self.session.stored is not None
        await self._conversation.voice.note_secrets(
            self.project
        )  # The run could quote one, and then delete it.
        await self._conversation.leave_nothing_unless_kept()  # A crash may have left the last one's files.
        if self._settings.preset_guests:
            await self._prompts.read_documents(self._records)
        try:
            await self._prompt_in_a_session_that_works()
        except GuestsRefused:
            raise
        except HostFailed as failure:
            had_pictures = bool(self._shown.pictures)
            self._prompts.with_pictures = False
            blames_earlier_ones = self.session.has_pictures and _ABOUT_PICTURES.search(failure.detail)
            if not ((had_pictures or blames_earlier_ones) and self._may_repeat(failure)):
                raise
            cause = one_line(str(failure))
            log.info("A run in %s failed, since %s. Trying without pictures.", self.chat.id, cause)
            if not (had_pictures and had_session and await self._works_now()):
                await self._prompt_in_a_new_session(self.session.stored if had_session else None)

    async def _prompt_in_a_session_that_works(self) -> None:
        had_session = self.session.stored is not None
        try:
            await self._prompt()
        except StaleSession:
            log.info("The CLI no longer knows the session of %s. Starting a new one.", self.chat.id)
            await self._conversation.disk.commit(self.session.put, None)
            await self._prompt()
        except SessionTooLong:
            await self._conversation.disk.commit(self.session.put, None)
            if not had_session or self._has_acted:
                raise
            await self._failures.report_new_session(self.chat.id, "had outgrown the model")
            await self._prompt()

    async def _prompt(self) -> None:
        conversation = self._conversation
        turn_file = self._port.turns.path(self.turn_ids[-1])
        shown = self._shown = self._prompts.build(self._records, self.session.seen)
        if not shown.text or self._is_stopped:
            return
        conversation.require_host()
        if conversation.checkpoints and not self.is_listening:
            conversation.place.prepare()
            await conversation.checkpoints.before_run(self.chat.id)
        if conversation.new_guarded and not self.is_listening:
            await conversation.new_guarded.before_run()
        checkpoints = conversation.checkpoints if conversation.access.is_owners else None
        news = checkpoints.news(self.chat.id) if checkpoints else ""
        is_awaited = (shown.addressed or self._is_private) and not self._is_scheduled
        self._conversation.voice.show_typing(self.chat, is_awaited)
        if not self.is_listening:  # A second attempt is not another run.
            conversation.used(Used(runs=1))
        self.is_accepted = False
        self.session.prompted(shown.first_words, bool(shown.pictures))
        self.is_listening = True
        self._changes.announce()
        text = f"{shown.text}\n\n{news}" if news else shown.text
        trust: Trust = "owner" if all(it.trust == "owner" for it in self._records) else "guest"
        prompt = Prompt(text, turn_file, trust, shown.pictures, shown.rules, self._command)

        seconds = self._settings.host_timeout
        # A program that is started for one prompt has its own limit, which can quote what it printed.
        silence = math.inf
        in_all = seconds if conversation.cli.uses_channel(conversation.place) else math.inf
        if self.is_live:
            silence = seconds
            in_all = SCHEDULED_TIMEOUTS * seconds if self._is_scheduled else math.inf
        try:
            async with self.pace.time_limit(silence=silence, in_all=in_all):
                await conversation.prompt(prompt, self.session)
        except TimedOut as timed_out:
            timed_out.detail = timed_out.detail or self.pace.trouble
            self.owner = NOBODY
            self._is_deaf = True
            await conversation.host.cancel()
            raise

    async def _works_now(self) -> bool:
        try:
            await self._prompt_in_a_session_that_works()
        except HostFailed as failure:
            if not self._may_repeat(failure):
                raise
            return False
        return True

    async def _prompt_in_a_new_session(self, old: StoredSession | None) -> None:
        """Leaves a session that still holds the picture. If a new one fails too, the old was not to blame."""
        await self._conversation.disk.commit(self.session.put, None)
        try:
            await self._prompt()
        except HostFailed:
            if not self._has_acted:
                await self._conversation.disk.commit(self.session.put, old)
            raise
        if old:
            await self._failures.report_new_session(self.chat.id, "held a picture that the model refuses")

    def _may_repeat(self, failure: HostFailed) -> bool:
        is_beyond_us = isinstance(failure, TimedOut | ProviderRefused) or is_providers(failure.detail)
        return not (self._has_acted or is_beyond_us)

    # What the CLI reports meanwhile

    def commanded(self) -> None:
        self.deeds.note_unreported(is_certain=False)  # A command's own shell lines are no tool calls.
        self._was_command = True
        self._shown = self._shown._replace(seen=self.session.seen)

    def tool(self, step: str) -> None:
        self._has_acted = True
        self.pace.heard()
        self.pace.step = step or self.pace.step
        if self.answers.has_code_block and self._is_private and not (self._is_scheduled or self._is_deaf):
            self._unsent += self.answers.take_prose(only_code=True)
            self._conversation.spawn(self.send_unsent())

    async def send_prose(self) -> None:
        """Sends what the model has written since its last message, as it is about to ask something."""
        self._unsent += [] if self._is_deaf else self.answers.take_prose()
        await self.send_unsent()

    def answer(self, text: str) -> None:
        if self._is_deaf:
            return
        if len(text.encode(errors="replace")) > ANSWER_LIMIT:
            raise HostFailed(f"its answer was over {ANSWER_LIMIT >> 10} KiB")
        self._has_acted = self._has_new_answer = True
        self.pace.heard()
        self._unsent.append(self.answers.result(text))
        self._conversation.spawn(self.send_unsent(ANSWER_DELAY))

    def dealt_with(self, turn_id: str) -> None:
        """Notes that the turns up to that one have their answer, so that a later failure does not repeat them."""
        if self._has_new_answer and turn_id in self.turn_ids:
            self._answered = self.turn_ids.index(turn_id) + 1
            self._has_new_answer = False

    async def send_unsent(self, delay: float = 0) -> None:
        await asyncio.sleep(delay)
        if self._unsent:
            await self._conversation.voice.claim_now(await self._write_answers())

    async def _write_answers(self, *, is_last: bool = False) -> list[str]:
        """Writes the answers so far in `outbox/`, and returns the names of their files."""
        async with self._writing:
            answers = self._unsent
            self._unsent = []
            requests = await self.answers.new_requests(answers)
            if self._is_stopped or self._port.all_recalled(self._shown.message_ids):
                self._chose_silence = True
                return []
            may_pass_on = self._settings.preset and not self._is_private
            if may_pass_on and any(marks_errand(it.text) for it in answers):
                # This comes first, as the answer may promise it.
                await self._conversation.errands.carry(self.chat.id, self._calls[-1:])
            self._chose_silence |= any(is_marker(it.text) for it in answers)
            is_sent = any(self.answers.is_on_its_way(answer_text(it.text)) for it in answers)
            self._has_spoken |= bool(requests) or is_sent
            # A reply would mark a later turn as answered, though that may yet fail.
            turn_id = self.turn_ids[-1 if is_last else self._answered - 1]
            return await self.answers.write(turn_id, requests, is_last)

    # What the owner can do meanwhile

    def stop(self) -> None:
        """Ends the run without an answer. The caller moves its turns."""
        was_stopped = self._is_stopped
        self._is_stopped = True
        self.owner = NOBODY
        self._is_deaf = True
        if self._work and not (self._is_ending or was_stopped):
            self._work.cancel()

    async def takes_steering(self) -> bool:
        """Waits until the host is at work, and returns whether it can be steered."""
        await self._changes.until(lambda: self.is_listening or self._is_ending)
        return self.is_listening and self.is_live

    def wants(self, record: TurnRecord) -> bool:
        """Returns whether a turn is meant for this run. One that runs alone hears only what refuses its question."""
        is_meant = not self.first_turn.runs_alone or self._conversation.voice.has_refused(
            record.last_message_id
        )
        return is_meant and not record.runs_alone and record.project == self.project

    async def steer(self, records: list[TurnRecord]) -> list[str]:
        """Adds the oldest of these turns to the run. Returns the ids of those that it took."""
        turns = self._port.turns
        async with self._steering:
            records = self._prompts.that_fit(records)
            if not (self.is_listening and self.session.is_kept and self._conversation.accepts(records)):
                return []
            command = self._prompts.command_in(records[0])
            is_compacting = self._command and self._command.is_compact
            if is_compacting or (command and self._conversation.host.may_have(command)):
                return []
            try:
                added = self._prompts.build(records, self._shown.seen, is_steering=True)
            except HostFailed:
                return []  # It gets a run of its own, which reports the failure.
            turn_ids = [record.id for record in records]
            if self._is_stopped or not added.text:
                return []
            await turns.move(turn_ids, Move.RUN_STARTS)
            steering = Prompt(added.text, turns.path(turn_ids[-1]), pictures=added.pictures)
            if not self._conversation.host.steer(steering):
                await turns.move(turn_ids, Move.RUN_HANDS_BACK)
                return []
            self._records = [*self._records, *records]
            self._shown = self._shown.steered_by(added)
            self.session.shown(bool(added.pictures))
            self._changes.announce()
        for record in records:
            self._conversation.spawn(self.answers.react(record.last_message_id, "👀"))
        return turn_ids

    async def pass_on(self, message_id: str) -> None:
        """Waits until that message of the owner's has reached the CLI as steering."""

        def has_it() -> bool:
            return message_id in self._shown.message_ids

        newest = self._port.last_message_number()
        # A voice note or a file can take minutes to become a turn.
        while not await self._changes.until(has_it, 1) and self._port.has_batch(self.chat.id, newest):
            continue
        await self._changes.until(has_it, PASS_ON_SECONDS)
        await asyncio.sleep(QUEUEING_SECONDS)

    # Its end

    def _own_sends(self) -> list[str | None]:
        """Returns what the run has sent to its chat by itself, with None for a silence marker."""
        replies = self._conversation.voice.replies(self.chat.id)
        return [reply.speech for reply in replies if reply.from_run or reply.turn_id in self.turn_ids]

    async def _finish(self) -> str:
        written = await self._write_answers(is_last=True)
        own_sends = self._own_sends()
        answered = self._has_spoken or any(speech is not None for speech in own_sends)
        moves = dict.fromkeys(self.turn_ids, Move.RUN_ANSWERED if answered else Move.RUN_SILENT)
        if written and not self.first_turn.errand:  # An errand's answer is for another chat.
            moves[self.turn_ids[-1]] = Move.RUN_LEAVES_REPLY
        cli = self._conversation.cli

        def record() -> None:
            self._failures.forget()
            if self.project and self._conversation.access.is_owners:
                self._memory.of(self.chat.id).succeeded_in.mark(self.project, True)
            is_remembered = self._has_spoken or self._chose_silence or not cli.forgets_unanswered_prompt
            if self._shown.text and is_remembered:
                self._put_seen()
            if self._is_private:
                self._failures.report_refusals(self.chat.id, self.refused_tools, cli.how_to_allow)
            if self._is_private and not (answered or own_sends or self._chose_silence or self._is_scheduled):
                if self._was_command and self._command:
                    self._conversation.voice.notice(f"{self._command.name} is done.", self.chat.id)
                else:
                    self._failures.report_empty_answer(self.chat.id, was_refused=self.owner.has_said_no)

        self._is_ending = self.is_concluded = True  # From here on, `/stop` must not cut the steps short.
        # This commit is synced by the record of the send, or by the next run.
        await self._port.turns.move_each(moves, record, synced=False)
        await self._conversation.voice.claim_now(written)
        return "answered" if answered else "silent"

    async def _fail(self, failure: HostFailed) -> str:
        # A result that the CLI gave before it failed is still a result.
        await self._conversation.voice.claim_now(await self._write_answers())
        done = self.turn_ids[: min(self._answered, len(self._records) - 1)]
        turn_ids = self.turn_ids[len(done) :]
        is_told = True
        is_news = self._failures.is_news(failure, has_acted=self._has_acted)
        waiting = None
        ends_at = failure.ends_at if isinstance(failure, UsageLimit) else 0
        if self._conversation.access.is_owners and ends_at > self._port.clock.server():
            waiting = self._conversation.limited_until(ends_at)
            schedule = self._port.turns.schedule_of(self.first_turn.id)
            # Each time of a schedule would otherwise be told, asked about and run.
            is_told = schedule not in waiting
            waiting |= {schedule or turn_id: turn_id for turn_id in turn_ids if is_told}

        def record() -> None:
            if is_told:
                self._failures.report(self.first_turn, failure, has_acted=self._has_acted)
            if isinstance(failure, SessionTooLong):
                self.session.put(None)
            self._note_seen()

        self._is_ending = self.is_concluded = True
        if done:
            await self._port.turns.move(done, Move.RUN_ANSWERED)
        await self._failures.fail(self._records[len(done) :], record)
        if waiting and is_told:
            await self.answers.offer_retry([*waiting.values()][-MOST_RETRIED:], ends_at + LIMIT_MARGIN)
        elif self._is_private and not (is_news or self.first_turn.runs_alone):
            await self.answers.react(self._records[-1].last_message_id, "⚠️")
        return f"host_failed, since {one_line(str(failure))}."

    def _note_seen(self) -> None:
        """Notes that the session has the prompt of a run that did not finish, if the CLI is known to have kept it."""
        if self.is_accepted and not self._conversation.cli.forgets_unanswered_prompt:
            self._put_seen()

    def _put_seen(self) -> None:
        self.session.put_seen(self._shown.seen)
        if self._conversation.checkpoints and self._conversation.access.is_owners and not self._was_command:
            self._conversation.checkpoints.forget_news(self.chat.id)
