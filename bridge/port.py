"""The one door from `agents/` into the running core. Beside it, they use only stored values and their own tables.

It has a side for each folder. `Port` gives what has come in: turns, chats, prompts and the owner's commands.
Its `voice` takes what goes out: requests, typing, questions and notices. Whatever passes through the voice has
its secrets masked. The types that those methods take and give are exported here too.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from bridge.basics.loose import Json
from bridge.basics.part import Part
from bridge.basics.waiting import Changes
from bridge.clawchat.catchup import CatchUp
from bridge.directory.directory import Directory
from bridge.directory.rooms import WorkRooms
from bridge.formats.prompt import Reader, Rendered
from bridge.formats.turn import Errand, Line, Turn
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer, Seen
from bridge.outbound.actions.scheduling import Entry, Scheduling
from bridge.outbound.asker import Asker
from bridge.outbound.outbox import Outbox
from bridge.outbound.queues import Queues, Reply
from bridge.outbound.secrets import Secrets
from bridge.outbound.typing_signal import TypingSignal
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat, Person, Stored
from bridge.store.disk import Disk
from bridge.store.history import History, log_decisions
from bridge.store.questions import Asked, Question
from bridge.turns import outcomes
from bridge.turns.records import TurnRecord, last_answer_name, lowest_trust
from bridge.turns.states import Move, State
from bridge.turns.turns import Turns

__all__ = [
    "Move",
    "Port",
    "Seen",
    "State",
    "TurnRecord",
    "Voice",
    "last_answer_name",
    "lowest_trust",
    "outcomes",
]


class Voice(Part):
    """Speaks for a run. An answer is an ordinary request in `outbox/`, so it gets every guarantee of one."""

    _outbox: Outbox
    _queues: Queues
    _typing: TypingSignal
    _asker: Asker
    _scheduling: Scheduling
    _secrets: Secrets
    _history: History

    # Secrets

    def keep_secrets_of(self, env_files: Iterable[Path]) -> None:
        self._secrets.env_files += env_files

    def note_secrets(self) -> None:
        """Reads the secrets before a run, which could otherwise quote one and then delete it."""
        self._secrets.refresh()

    def masked(self, text: str) -> str:
        """Masks a text that is about to be shortened, as half of a secret would no longer be recognised."""
        return self._secrets.in_words(text)

    def masked_diff(self, diff: str) -> str:
        return self._secrets.in_diff(diff)

    def masked_failure(self, text: str) -> str:
        return self._secrets.in_failure(text)

    # Requests

    async def write(self, name: str, chat: Chat, request: Json) -> None:
        await self._outbox.write(name, {"run_in": chat.id} | request)

    async def claim_now(self, names: Iterable[str]) -> None:
        """Has these files claimed now, without waiting for the watcher to notice them."""
        await self._outbox.take(names)

    async def collect(self) -> None:
        """Has all that is in `outbox/` claimed now, so that it goes before whatever is written next."""
        await self._outbox.scan()

    async def drain(self, chat: Chat, seconds: float | None = None) -> None:
        """Waits until the chat's requests have gone."""
        await self._queues.drain(chat, seconds)

    def watching(self, chat: Chat) -> AbstractContextManager[None]:
        return self._queues.watching(chat.id)

    def replies(self, chat: Chat) -> list[Reply]:
        """Returns what has been sent to a watched chat, by anyone, since the watch began."""
        return self._queues.replies(chat.id)

    def last_spoken(self, chat: Chat) -> Stored | None:
        return self._history.last_spoken(chat.id)

    async def scheduled(self, chat_id: str) -> list[Entry]:
        entries = await self._scheduling.entries()
        return [it._replace(text=self.masked(it.text)) for it in entries if it.chat_id == chat_id]

    async def cancel_scheduled(self, entry_id: str) -> bool:
        return await self._scheduling.cancel(entry_id)

    def cancel_retries(self, chat_id: str, project: str | None, now: float) -> None:
        """Ends a chat's wait for a usage limit, in that project or in all, and any question about it."""
        self._scheduling.end_retries(chat_id, project)
        if (first := self._asker.questions.first(chat_id)) and project in (None, first.question.project):
            self._asker.questions.make_way(chat_id, now)

    def show_typing(self, chat: Chat, on: bool) -> None:
        if on:
            self._typing.start(chat, "run")
        else:
            self._typing.stop(chat.id, "run")

    def clear_typing(self, chat: Chat) -> None:
        self._typing.clear(chat)

    # The owner

    def notice(
        self, text: str, about: str | None = None, *, is_context: bool = False, interrupts: bool = False
    ) -> None:
        """Stores a notice about a chat for the owner. Called during a commit, it becomes part of that commit."""
        self._asker.notices.add(self.masked(text), about, is_context=is_context, interrupts=interrupts)

    async def ask(self, question: Question) -> Asked:
        def masked(text: str) -> str:
            return self._secrets.in_words(text, in_question=True)

        form = question.form._replace(choices=tuple(map(masked, question.form.choices)))
        return await self._asker.ask(question._replace(text=masked(question.text), form=form))

    def before_each_question(self, send_prose: Callable[[str], Awaitable[None]]) -> None:
        self._asker.before_runs_question = send_prose

    def has_refused(self, message_id: str) -> bool:
        """Returns whether that message ended a CLI's question without answering it."""
        return self._asker.questions.was_refused_by(message_id)

    @property
    def question_changes(self) -> Changes:
        return self._asker.questions.changes

    def open_questions(self, chat_id: str) -> tuple[int, str]:
        """Returns how many questions wait in a chat, and how the first begins."""
        first = self._asker.questions.first(chat_id)
        return self._asker.questions.waiting(chat_id), first.question.brief if first else ""

    def needs_attention(self, chat_id: str) -> bool:
        """Returns whether a question waits that other words would bury. One that gives way does not count."""
        first = self._asker.questions.first(chat_id)
        return bool(first and self._asker.questions.waiting(chat_id) and not first.question.form.gives_way)

    def is_run_asking(self, chat_id: str, since: float) -> bool:
        return self._asker.questions.is_run_waiting(chat_id, since)

    async def bring_question_forward(self, chat: Chat) -> None:
        """Once a run's words have gone, shows the owner again any open question that they have buried."""
        await self.drain(chat)
        if last := self.last_spoken(chat):
            await self._asker.bring_forward(chat.id, last.message.text)


class Port(Part):
    """Gives the agents their turns, and all that they may know about a chat."""

    turns: Turns
    rooms: WorkRooms
    _directory: Directory
    _composer: Composer
    _history: History
    _commands: CommandQueue
    _catchup: CatchUp
    voice: Voice
    _disk: Disk

    def __post_init__(self) -> None:
        self.projects = self._history.projects
        self.clock = self._catchup.clock
        self.owner_chat = self._directory.identity.owner_chat

    # The connection

    @property
    def is_connected(self) -> bool:
        return self._catchup.connected

    @property
    def problems(self) -> Iterable[str]:
        return self._disk.status.problems.values()

    async def connected(self) -> None:
        await self._catchup.changes.until(lambda: self._catchup.connected)

    async def caught_up(self) -> None:
        """Waits for the end of any replay and for the commands before it, since a recall or a /stop may be there."""
        await self._catchup.wait()
        await self._commands.emptied()

    # Chats

    @property
    def own_name(self) -> str:
        return self._directory.agent.name

    def chat(self, chat_id: str) -> Chat:
        return self._directory.chat(chat_id)

    @property
    def owner_name(self) -> str:
        return self._directory.who(self._directory.identity.owner).name

    def name_of(self, chat_id: str, here: str | None = None) -> str:
        """Names a chat for a sentence to the owner, which they read `here`, or else in their direct chat."""
        chat = self._directory.chats.get(chat_id)
        return self._directory.place(chat, here) if chat else "an unknown chat"

    def members(self, chat: Chat) -> list[Person]:
        return self._directory.chats.members(chat.id)

    def is_us(self, user_id: str) -> bool:
        return user_id == self._directory.agent.id

    def has_guest_spoken(self, chat_id: str, after: int) -> bool:
        identity = self._directory.identity
        return bool(self._history.first_lines_since(chat_id, after).keys() - {identity.owner, identity.me})

    def closed_to_us(self, chat_id: str) -> Reason | None:
        return self._directory.closed_to_us(self.chat(chat_id))

    # Prompts

    def render(
        self, chat: Chat, records: Sequence[TurnRecord], turns: Sequence[Turn], reader: Reader, seen: Seen
    ) -> Rendered:
        """Returns one prompt for these turns as things stand now, without what the session has seen."""
        return self._composer.prompt_now(chat, records, turns, reader, seen)

    def standing_text(self, chat: Chat, host_rules: str) -> str:
        return self._composer.standing_text(chat, host_rules)

    def new_messages(self, turns: Sequence[Turn]) -> list[Line]:
        return self._composer.new_messages(turns)

    def last_message_number(self) -> int:
        return self._history.last_n()

    def all_recalled(self, message_ids: Iterable[str]) -> bool:
        return all(self._history.reason(message_id) is Reason.RECALLED for message_id in message_ids)

    # Errands

    def message(self, message_id: str) -> Line | None:
        """Returns a stored message whole, unless it has been recalled or forgotten."""
        stored = self._history.numbered(self._history.number_of(message_id))
        return self._composer.line(stored) if stored else None

    def number_of(self, message_id: str) -> int:
        return self._history.number_of(message_id)

    def errand_turn(self, errand: Errand, n: int) -> Turn | None:
        stored = self._history.numbered(self._history.number_of(errand["message_id"]))
        return self._composer.errand(self.turns.next_id(), stored._replace(n=n), errand) if stored else None

    # Commands

    def take_commands(self, is_live: Callable[[str], bool], halt: Callable[[str], None]) -> None:
        """Says how to learn that a chat has a live run, and how to end its work if `/stop` cannot be stored."""
        self._commands.is_live, self._commands.halt = is_live, halt

    async def next_command(self) -> Stored:
        return await self._commands.oldest()

    async def conclude(self, command: Stored, reply: str) -> None:
        await self._commands.conclude(command, self.voice.masked(reply))

    def has_batch(self, chat_id: str, before: int) -> bool:
        """Returns whether a message from before that one has yet to become a turn."""
        return bool(self._history.still_batched(chat_id, before))

    async def drop_batch(self, chat_id: str, before: int) -> int:
        """Discards the messages from before that one which have yet to become a turn, and counts them."""
        dropped = await self._disk.commit(lambda: self._history.drop_batch(chat_id, Reason.STOPPED, before))
        log_decisions((message_id, chat_id, Reason.STOPPED) for message_id in dropped)
        return len(dropped)
