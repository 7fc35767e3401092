"""The one door from `agents/` into the running core. Beside it, they use only stored values and their own tables.

It has a side for each folder. `Port` gives what has come in: turns, chats, prompts and the owner's commands.
Its `voice` takes what goes out: requests, typing, questions and notices. Whatever passes through the voice has
its secrets masked. The types that those methods take and give are exported here too.
"""

from collections.abc import Awaitable, Callable, Iterable

from bridge.basics.ids import new_id
from bridge.basics.running import Part
from bridge.basics.untrusted import Json
from bridge.clawchat.connection import CatchUp
from bridge.directory import Directory, WorkRooms
from bridge.formats.turn import ErrandSource, Line, Turn
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer, Seen
from bridge.outbound.actions.scheduling import Scheduled, Scheduling
from bridge.outbound.asker import Asker
from bridge.outbound.delivery import TypingSignal
from bridge.outbound.job import Queues
from bridge.outbound.outbox import Outbox
from bridge.outbound.secrets import Secrets
from bridge.rules.values import Chat, Reason, Stored
from bridge.store.disk import Store
from bridge.store.history import log_decisions
from bridge.store.questions import Asked, Question
from bridge.turns import outcomes
from bridge.turns.states import Move, State
from bridge.turns.turns import TurnRecord, Turns, last_answer_name

__all__ = ["Move", "Port", "Seen", "State", "TurnRecord", "Voice", "last_answer_name", "outcomes"]


class Voice(Part):
    """Speaks for a run. An answer is an ordinary request in `outbox/`, so it gets every guarantee of one."""

    _outbox: Outbox
    _queues: Queues
    _typing: TypingSignal
    _asker: Asker
    _scheduling: Scheduling
    _secrets: Secrets
    _store: Store

    def __post_init__(self) -> None:
        secrets = self._secrets
        queues = self._queues
        self._questions = self._store.questions
        # A text is masked before it is shortened, as half of a secret would no longer be recognised. The secrets are
        # noted before a run, which could otherwise quote one and then delete it.
        self.masked = secrets.in_words
        self.masked_diff = secrets.in_diff
        self.masked_failure = secrets.in_failure
        self.note_secrets = secrets.look_in
        self.keep_secrets_of = secrets.watch
        # These have files claimed now, without waiting for the watcher, so that they go before what is written next.
        self.claim_now = self._outbox.take
        self.collect = self._outbox.scan
        self.drain = queues.drain
        self.watching = queues.watching
        self.replies = queues.replies
        self.last_spoken = self._store.history.last_spoken
        self.clear_typing = self._typing.clear
        self.cancel_scheduled = self._scheduling.cancel
        self.question_changes = self._questions.changes
        self.has_refused = self._questions.was_refused_by
        self.is_run_asking = self._questions.is_run_waiting

    # Requests

    async def write(self, name: str, chat: Chat, request: Json) -> None:
        await self._outbox.write(name, {"run_in": chat.id} | request)

    async def submit(self, label: str, chat: Chat, request: Json) -> None:
        """Writes a request for the chat that answers no turn, and has it claimed at once."""
        await self.write(name := f"{label}-{new_id()}.json", chat, {"chat_id": chat.id} | request)
        await self.claim_now([name])

    async def scheduled(self, chat_id: str) -> list[Scheduled]:
        entries = await self._scheduling.entries()
        return [it._replace(text=self.masked(it.text)) for it in entries if it.chat_id == chat_id]

    def cancel_retries(self, chat_id: str, project: str | None, now: float) -> None:
        """Ends a chat's wait for a usage limit, in that project or in all, and any question about it."""
        self._store.schedules.end_retries(chat_id, project)
        if (first := self._questions.first(chat_id)) and project in (None, first.question.project):
            self._questions.make_way(chat_id, now)

    def show_typing(self, chat: Chat, on: bool) -> None:
        if on:
            self._typing.start(chat, "run")
        else:
            self._typing.stop(chat.id, "run")

    # The owner

    def notice(self, text: str, about: str | None = None, **traits: bool) -> None:
        """Stores a notice about a chat for the owner. Called during a commit, it becomes part of that commit."""
        self._store.notices.add(self.masked(text), about, **traits)

    async def ask(self, question: Question, *, shows_command: bool = False) -> Asked:
        masked = self._secrets.in_command if shows_command else self._secrets.in_question
        form = question.form._replace(choices=tuple(map(masked, question.form.choices)))
        return await self._asker.ask(question._replace(text=masked(question.text), form=form))

    def before_each_question(self, send_prose: Callable[[str], Awaitable[None]]) -> None:
        self._asker.before_runs_question = send_prose

    def open_questions(self, chat_id: str) -> tuple[int, str]:
        """Returns how many questions wait in a chat, and how the first begins."""
        first = self._questions.first(chat_id)
        return self._questions.waiting(chat_id), first.question.brief if first else ""

    def needs_attention(self, chat_id: str) -> bool:
        """Returns whether a question waits that other words would bury. One that gives way does not count."""
        first = self._questions.first(chat_id)
        return bool(first and self._questions.waiting(chat_id) and not first.question.form.gives_way)

    async def bring_question_forward(self, chat: Chat) -> None:
        """Once a run's words have gone, shows the owner again any open question that they have buried."""
        await self.drain(chat)
        if last := self.last_spoken(chat.id):
            await self._asker.bring_forward(chat.id, last.message.text)


class Port(Part):
    """Gives the agents their turns, and all that they may know about a chat."""

    turns: Turns
    rooms: WorkRooms
    _directory: Directory
    _composer: Composer
    commands: CommandQueue
    catchup: CatchUp
    voice: Voice
    _store: Store

    def __post_init__(self) -> None:
        history = self._store.history
        composer = self._composer
        self.projects = self._store.projects
        self.clock = self.catchup.clock
        self.me = self._directory.me
        self.owner_chat = self._directory.owner_chat
        self.chat = self._directory.chat
        self.members = self._store.chats.members
        self.render = composer.prompt_now
        self.standing_text = composer.standing_text
        self.new_messages = composer.new_messages
        self.last_message_number = history.last_n
        self.number_of = history.number_of
        self.who = self._directory.who
        self.owner = self._directory.owner
        self.problems = self._store.status.problems.values()

    async def caught_up(self) -> None:
        """Waits for the end of any replay and for the commands before it, since a recall or a /stop may be there."""
        await self.catchup.wait()
        await self.commands.emptied()

    # Chats

    def name_of(self, chat_id: str, here: str | None = None) -> str:
        """Names a chat for a sentence to the owner, which they read `here`, or else in their direct chat."""
        chat = self._store.chats.get(chat_id)
        return self._directory.place(chat, here) if chat else "an unknown chat"

    def has_guest_spoken(self, chat_id: str, after: int) -> bool:
        speakers = self._store.history.first_lines_since(chat_id, after)
        return bool(speakers.keys() - {self._directory.owner, self._directory.me})

    def closed_to_us(self, chat_id: str) -> Reason | None:
        return self._directory.closed_to_us(self.chat(chat_id))

    # Messages

    def all_recalled(self, message_ids: Iterable[str]) -> bool:
        return all(self._store.history.reason(message_id) is Reason.RECALLED for message_id in message_ids)

    def message(self, message_id: str) -> Line | None:
        """Returns a stored message whole, unless it has been recalled or forgotten."""
        stored = self._store.history.whole(message_id)
        return self._composer.line(stored) if stored else None

    def errand_turn(self, errand: ErrandSource, n: int) -> Turn | None:
        stored = self._store.history.whole(errand["message_id"])
        turn_id = self.turns.next_id()
        chat = self.chat(self.owner_chat)
        return stored and self._composer.turn(turn_id, chat, [stored._replace(n=n)], errand)

    # Commands

    async def conclude(self, command: Stored, reply: str) -> None:
        await self.commands.conclude(command, self.voice.masked(reply))

    def has_batch(self, chat_id: str, before: int) -> bool:
        """Returns whether a message from before that one has yet to become a turn."""
        return bool(self._store.history.still_batched(chat_id, before))

    async def drop_batch(self, chat_id: str, before: int) -> int:
        """Discards the messages from before that one which have yet to become a turn, and counts them."""
        drop = self._store.history.drop_batch
        dropped = await self._store.commit(drop, chat_id, Reason.STOPPED, lambda it: it.n < before)
        log_decisions(dropped)
        return len(dropped)
