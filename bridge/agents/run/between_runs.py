"""What a live CLI does while no run has it: background work, and the follow-up when that ends."""

from dataclasses import dataclass

from bridge.agents import events
from bridge.agents.answers import Answers, Result
from bridge.agents.events import ANSWER_LIMIT, Event, Listener
from bridge.agents.failures import Failures
from bridge.agents.memory import Memory
from bridge.agents.owner import NOBODY, Owner, OwnerInChat
from bridge.agents.workplace import Workplace
from bridge.basics.language import phrase
from bridge.basics.running import Tasks
from bridge.port import Port, Voice
from bridge.rules.silence import answer_text
from bridge.rules.trust import Access
from bridge.store.disk import Disk


@dataclass(kw_only=True, repr=False, eq=False)
class BetweenRuns(Listener):
    """Sends the CLI's late words, and tells the owner if its background work is lost. Only their own CLI has any."""

    place: Workplace
    memory: Memory
    failures: Failures
    port: Port
    voice: Voice
    disk: Disk
    tasks: Tasks

    def __post_init__(self) -> None:
        self._chat = self.port.chat(self.place.chat_id)
        self._answers = Answers(self._chat, self.place, self.port, self.voice)
        self._has_background = False
        self._owner = NOBODY
        self.expects_closing = False  # Whoever closes the CLI now tells the owner what that has ended.
        self.end_follow_up()

    @property
    def owner(self) -> Owner:
        return self._owner

    def end_follow_up(self) -> None:
        """Forgets the prose, and any `all`, of what the CLI has done since the last run."""
        self._answers.forget_prose()
        if self.place.is_live and self.place.access is Access.OWNER:
            self._owner = OwnerInChat(place=self.place, voice=self.voice, memory=self.memory, disk=self.disk)

    def hear(self, event: Event) -> None:
        if self.place.access is not Access.OWNER:
            return
        match event:
            case events.StepBegun() if due := self._answers.take_due_prose():
                self.tasks.spawn(self._answers.send_late(due))
            case events.ProseWritten(text, message_ids):
                self._answers.note_prose(text, message_ids)
            case events.ProseWithdrawn(message_ids):
                self._answers.withdraw(message_ids)
            case events.Answered(text):
                self.tasks.spawn(self._send(self._answers.result(text[:ANSWER_LIMIT])))
                self.end_follow_up()
            case events.FollowUpFailed(failure):
                self.end_follow_up()
                report = self.failures.report_lost_follow_up
                self.disk.commit_soon(report, self._chat.id, self.place.project_key, failure)
            case events.BackgroundWork(is_at_work):
                self._note_background(is_at_work)
            case events.Closed():
                self.end_follow_up()
                self._note_closing()

    async def send_prose(self) -> None:
        await self._answers.send_late(self._answers.take_prose())

    async def _send(self, result: Result) -> None:
        await self._answers.send_late([result])
        if answer_text(result.text):
            await self.voice.bring_question_forward(self._chat)

    def _note_background(self, is_at_work: bool) -> None:
        if is_at_work != self._has_background:
            self._has_background = is_at_work
            projects = self.memory.of(self._chat.id).background_in
            self.disk.commit_soon(projects.mark, self.place.project_key, is_at_work)

    def _note_closing(self) -> None:
        if self.expects_closing:
            self._note_background(False)
        elif self._has_background:
            self._has_background = False
            report = self.failures.report_lost_background
            self.disk.commit_soon(report, self._chat.id, self.place.project_key, phrase("The CLI has closed"))
