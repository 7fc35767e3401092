"""All that the agents may say or ask."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bridge.basics.ids import new_id
from bridge.basics.language import local
from bridge.basics.running import Changes
from bridge.basics.untrusted import Json
from bridge.outbound.actions.scheduling import Scheduled, Scheduling
from bridge.outbound.asker import Asker
from bridge.outbound.guest_calls import GuestCalls
from bridge.outbound.outbox import Outbox
from bridge.outbound.queues import Queues, Reply
from bridge.outbound.secrets import Secrets
from bridge.outbound.typing_signal import TypingSignal
from bridge.rules.commands import has_question_mark
from bridge.rules.guest_tools import GuestRun
from bridge.rules.values import Chat, Stored
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.store.questions import Asked, Question, Questions
from bridge.store.schedules import Schedules


@dataclass(kw_only=True, repr=False, eq=False)
class Voice:
    """Speaks for a run. An answer is an ordinary request in `outbox/`, so it gets every guarantee of one."""

    outbox: Outbox
    queues: Queues
    typing: TypingSignal
    asker: Asker
    scheduling: Scheduling
    guest_calls: GuestCalls
    secrets: Secrets
    history: History
    notices: Notices
    questions: Questions
    schedules: Schedules

    # Secrets. A text is masked before it is shortened, as half of a secret would no longer be recognised.

    def masked(self, text: str) -> str:
        return self.secrets.in_words(text)

    def masked_diff(self, diff: str) -> str:
        return self.secrets.in_diff(diff)

    def masked_failure(self, text: str) -> str:
        return self.secrets.in_failure(text)

    async def note_secrets(self, project: str | None) -> None:
        """Reads what the project's `.env` files hold now."""
        await self.secrets.look_in(project)

    async def note_new_projects(self) -> None:
        await self.secrets.look_in_new_projects()

    def keep_secrets_of(self, env_files: Iterable[Path]) -> None:
        self.secrets.watch(env_files)

    # Requests

    async def write(self, name: str, chat: Chat, request: Json) -> None:
        """Writes a request of that chat's run in `outbox/`."""
        await self.outbox.write(name, {"run_in": chat.id} | request)

    async def claim_now(self, names: Iterable[str]) -> None:
        """Has these requests claimed without waiting for the watcher, so that they go before what is written next."""
        await self.outbox.take(names)

    async def collect(self) -> None:
        """Has every request claimed that waits in `outbox/`, such as one that a model's tool has just written."""
        await self.outbox.scan()

    async def submit(self, label: str, chat: Chat, request: Json) -> None:
        """Writes a request for the chat that answers no turn, and has it claimed at once."""
        name = f"{label}-{new_id()}.json"
        await self.write(name, chat, {"chat_id": chat.id} | request)
        await self.claim_now([name])

    async def drain(self, chat: Chat, seconds: float | None = None) -> None:
        """Waits until the chat's claimed requests have ended, or for that long."""
        await self.queues.drain(chat, seconds)

    def watching(self, chat_id: str) -> AbstractContextManager[None]:
        """Has `replies` note all that goes to the chat until the block ends."""
        return self.queues.watching(chat_id)

    def replies(self, chat_id: str) -> list[Reply]:
        return self.queues.replies(chat_id)

    def last_spoken(self, chat_id: str) -> Stored | None:
        """Returns the last thing that we said there and that is context."""
        return self.history.last_spoken(chat_id)

    def show_typing(self, chat: Chat, on: bool) -> None:
        if on:
            self.typing.start(chat, "run")
        else:
            self.typing.stop(chat.id, "run")

    def clear_typing(self, chat: Chat) -> None:
        """Ends the typing that a killed bridge may have left showing."""
        self.typing.clear(chat)

    async def guests_call(self, tool: str, arguments: Json, run: GuestRun) -> Json:
        """Decides a call of a guest's run, and carries it out. A result with `error` is a refusal."""
        return await self.guest_calls.call(tool, arguments, run)

    # Schedules

    async def scheduled(self, chat_id: str) -> list[Scheduled]:
        """Returns what is scheduled in one of the owner's own chats. The direct chat has guests' reminders last."""
        entries = [it for it in await self.scheduling.entries() if it.chat_id == chat_id]
        if chat_id == self.history.projects.owner_chat:
            entries += await self.scheduling.guests_reminders()
        return [it._replace(text=self.masked(local(it.text))) for it in entries]

    async def cancel_scheduled(self, entry_id: str) -> bool:
        """Returns False if it has already run, or was cancelled."""
        return await self.scheduling.cancel(entry_id)

    def cancel_retries(self, chat_id: str, project: str | None, now: float) -> None:
        """Ends a chat's wait for a usage limit, in that project or in all, and any question about it."""
        self.schedules.end_retries(chat_id, project)
        if (first := self.questions.first(chat_id)) and project in (None, first.question.project):
            self.questions.make_way(chat_id, now)

    # The owner

    def notice(
        self,
        text: str,
        about: str | None = None,
        *,
        is_context: bool = False,
        interrupts: bool = False,
        notice_id: str = "",
    ) -> None:
        """Stores a notice about a chat for the owner. Called during a commit, it becomes part of that commit."""
        self.notices.add(
            self.masked(text), about, is_context=is_context, interrupts=interrupts, notice_id=notice_id
        )

    async def ask(self, question: Question, *, shows_command: bool = False) -> Asked:
        """Waits until the question is settled. If the caller is cancelled, it is withdrawn."""
        masked = self.secrets.in_command if shows_command else self.secrets.in_question
        form = question.form._replace(
            choices=tuple(map(masked, question.form.choices)),
            descriptions=tuple(map(masked, question.form.descriptions)),
        )
        return await self.asker.ask(question._replace(text=masked(question.text), form=form))

    @property
    def question_changes(self) -> Changes:
        return self.questions.changes

    def open_questions(self, chat_id: str) -> tuple[int, str]:
        """Returns how many questions wait in a chat, and how the first begins."""
        first = self.questions.first(chat_id)
        return self.questions.waiting(chat_id), first.question.brief if first else ""

    def needs_attention(self, chat_id: str) -> bool:
        """Returns whether a question waits that other words would bury. One that gives way does not count."""
        first = self.questions.first(chat_id)
        return bool(first and self.questions.waiting(chat_id) and not first.question.form.gives_way)

    def is_run_asking(self, chat_id: str, since: float) -> bool:
        """Returns whether a question is unsettled that a run has asked since then, or that holds up a CLI."""
        return self.questions.is_run_waiting(chat_id, since)

    def has_refused_an_errand(self, message_id: str) -> bool:
        form = self.questions.form_refused_by(message_id)
        return bool(form and form.is_apart)

    def has_refused(self, message_id: str) -> bool:
        """Returns whether that message ended a CLI's question without answering it."""
        return self.questions.was_refused_by(message_id)

    async def bring_question_forward(self, chat: Chat) -> None:
        """Once a run's words have gone, shows again any question that they have buried, unless they ask one too."""
        await self.drain(chat)
        if (last := self.last_spoken(chat.id)) and not has_question_mark(last.message.text):
            await self.asker.bring_forward(chat.id)

    def withdraw_questions(self, chat_id: str, since: float, now: float) -> None:
        """Withdraws what the chat's run has asked since then."""
        self.questions.withdraw_runs(chat_id, since, now)
