"""What the agents may know of all that has come in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bridge.attached.commands import AttachedCommands
from bridge.basics.clock import Clock
from bridge.basics.language import tr
from bridge.clawchat.catching_up import CatchUp
from bridge.directory.directory import Directory
from bridge.directory.work_rooms import WorkRooms
from bridge.formats.prompt import Reader, Rendered
from bridge.formats.turn import ErrandSource, Line, Turn
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer, Seen
from bridge.rules.commands import Command
from bridge.rules.takers import Taker
from bridge.rules.values import Chat, Message, Person, Reason, Stored
from bridge.store.chats import Chats
from bridge.store.history import History
from bridge.store.projects import Projects
from bridge.store.status import Status
from bridge.turns.taking import Taking
from bridge.turns.turns import TurnRecord, Turns


@dataclass(kw_only=True, repr=False, eq=False)
class Port:
    """Gives the agents their turns, and all that they may know about a chat."""

    # The agents use these five themselves.
    turns: Turns
    projects: Projects
    rooms: WorkRooms
    commands: CommandQueue
    clock: Clock

    taking: Taking
    attached_commands: AttachedCommands
    directory: Directory
    composer: Composer
    catchup: CatchUp
    chats: Chats
    history: History
    status: Status

    # The attached session

    def is_hosts(self, record: TurnRecord) -> bool:
        return self.taking.taker_of(record) is Taker.OWN_HOST

    async def sessions_reply(self, command: Command, stored: Stored) -> str | None:
        """Carries out what a command means for the attached session. Returns None if it is not its concern."""
        return await self.attached_commands.reply_to(command, stored)

    # The connection

    @property
    def is_connected(self) -> bool:
        return self.catchup.connected

    async def connected(self) -> None:
        await self.catchup.changes.until(lambda: self.catchup.connected)

    async def caught_up(self) -> None:
        """Waits for the end of any replay and for the commands before it, since a recall or a /stop may be there."""
        await self.catchup.wait()
        await self.commands.emptied()

    def problems(self) -> list[str]:
        """Returns what `status` would report, such as a full disk."""
        return list(self.status.problems.values())

    # People and chats

    @property
    def me(self) -> Person:
        return self.directory.who(self.directory.me)

    @property
    def owner(self) -> Person:
        return self.directory.who(self.directory.owner)

    @property
    def owner_chat(self) -> str:
        return self.directory.owner_chat

    def own_chats(self) -> list[str]:
        """Returns the direct chat and the work rooms."""
        return [self.owner_chat, *self.projects.work_rooms()]

    def chat(self, chat_id: str) -> Chat:
        return self.directory.chat(chat_id)

    def members(self, chat_id: str) -> list[Person]:
        """Returns a group's members as they were last read."""
        return self.chats.members(chat_id)

    def name_of(self, chat_id: str, here: str | None = None) -> str:
        """Names a chat for a sentence to the owner, which they read `here`, or else in their direct chat."""
        chat = self.chats.get(chat_id)
        return self.directory.place(chat, here) if chat else tr("an unknown chat")

    def has_guest_spoken(self, chat_id: str, after: int) -> bool:
        speakers = self.history.first_lines_since(chat_id, after)
        return bool(speakers.keys() - {self.directory.owner, self.directory.me})

    def closed_to_us(self, chat_id: str) -> Reason | None:
        """Returns why we may not speak in a chat, if we may not."""
        return self.directory.closed_to_us(self.chat(chat_id))

    # Messages. Each has a number, in the order of arrival across all chats.

    def last_message_number(self) -> int:
        return self.history.last_n()

    def number_of(self, message_id: str) -> int:
        return self.history.number_of(message_id)

    def all_recalled(self, message_ids: Iterable[str]) -> bool:
        return all(self.history.reason(message_id) is Reason.RECALLED for message_id in message_ids)

    def message(self, message_id: str) -> Line | None:
        """Returns a stored message whole, unless it has been recalled or forgotten."""
        stored = self.history.whole(message_id)
        return self.composer.line(stored) if stored else None

    def has_batch(self, chat_id: str, before: int) -> bool:
        """Returns whether a message from before that one has yet to become a turn."""
        return bool(self.history.still_batched(chat_id, before))

    # Turns and their prompts

    def new_messages(self, turns: Sequence[Turn]) -> list[Line]:
        """Returns the turns' messages, without those that have been recalled since."""
        return self.composer.new_messages(turns)

    def render(
        self, chat: Chat, records: Sequence[TurnRecord], turns: Sequence[Turn], reader: Reader, seen: Seen
    ) -> Rendered:
        """Returns one prompt for these turns as things stand now, without what the session has `seen`."""
        return self.composer.prompt_now(chat, records, turns, reader, seen)

    def standing_text(self, chat: Chat, host_rules: str) -> str:
        """Returns the part of a chat's prompts that seldom changes."""
        return self.composer.standing_text(chat, host_rules)

    def unseen_context(self, chat: Chat, record: TurnRecord, turn: Turn, seen: Seen) -> list[Line]:
        return self.composer.unseen_context(chat, record, turn, seen)

    def with_lines_before(self, message_id: str) -> list[Message]:
        """Returns the ten messages before that one and then itself, or nothing if it is gone."""
        if not (stored := self.history.whole(message_id)):
            return []
        return [it.message for it in (*self.composer.lines_before(stored.message.chat_id, stored.n), stored)]

    def errand_turn(self, request: Line, brought: list[Line], source: ErrandSource) -> Turn:
        return self.composer.errand_turn(self.turns.next_id(), request, brought, source)

    def fresh_from(self, chat_id: str) -> int:
        """Returns the number of the chat's last `/new`, or of its wall."""
        return self.composer.fresh_from(chat_id)
