"""Each chat's waiting messages, until their batch is due and we know who sent them."""

import asyncio
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

from bridge.basics.clock import Clock
from bridge.basics.running import Backoff, Tasks, until
from bridge.clawchat.catching_up import CatchUp
from bridge.directory.directory import STALE_WAIT, Directory
from bridge.directory.lookup import Lookup
from bridge.inbound.held import HeldMessages
from bridge.inbound.turn_maker import TurnMaker
from bridge.inbound.waking import Waking
from bridge.rules import batch, commands, gate
from bridge.rules.values import Chat, Reason, Stored
from bridge.store.chats import Chats
from bridge.store.history import History
from bridge.store.projects import Projects

LOOKUP_PATIENCE = 300
SHORT_WAIT = 1


@dataclass(kw_only=True, repr=False, eq=False)
class Batches:
    """Runs one task for each chat that has messages waiting, so that no chat ever waits for another."""

    directory: Directory
    held: HeldMessages
    waking: Waking
    maker: TurnMaker
    catchup: CatchUp
    tasks: Tasks
    clock: Clock
    history: History
    projects: Projects
    chats: Chats

    def __post_init__(self) -> None:
        self._changed: dict[str, asyncio.Event] = {}

    def start(self) -> None:
        """Takes up the stored batches, and looks again whenever their deadlines may have moved."""
        self.check_all()
        for changes in (self.directory.settings_changes, self.held.released):
            self.tasks.spawn(changes.on_each(self.check_all))

    def check(self, chat_id: str) -> None:
        """Has the chat's task work out its deadline again."""
        if chat_id not in self._changed:
            self._changed[chat_id] = asyncio.Event()
            self.tasks.spawn(self._serve(chat_id))
        self._changed[chat_id].set()

    def check_all(self) -> None:
        for chat_id in self.history.chats_with_batches():
            self.check(chat_id)

    async def _serve(self, chat_id: str) -> None:
        """Sleeps until the batch is due. The deadline comes from stored times, so it outlasts a restart."""
        changed = self._changed[chat_id]
        clock = self.clock
        while True:
            await self.catchup.wait()
            changed.clear()
            timing = self.history.timing(chat_id)
            if timing is None:
                del self._changed[chat_id]
                return
            chat = self.directory.chat(chat_id)
            if chat.is_group and self.held.holds_backlog:
                await self.held.released.wait()
                continue
            due = batch.due_at(timing, self.directory.settings_for(chat).batch_delay_seconds)
            if due > clock.steady():
                await until(changed, due - clock.steady())
                continue
            if chat.is_group:
                await self.directory.group_settings.settled(due + gate.SETTINGS_WAIT - clock.steady())
            await self._make_turn(chat_id)
            await asyncio.sleep(0)  # Lets other chats go between the turns of a long backlog.

    async def _make_turn(self, chat_id: str) -> None:
        """Learns who the senders are, then makes the turn. It reads the batch again after every wait."""
        clock = self.clock
        give_up_at = clock.steady() + LOOKUP_PATIENCE
        backoff = Backoff(1, 15)
        looked_up: set[str] = set()
        was_addressed = False
        while True:
            chat = self.directory.chat(chat_id)
            # An open cursor would block a checkpoint.
            with closing(self.history.batch(chat_id)) as waiting:
                messages = batch.next_turn(waiting, now=clock.steady(), live_since=self.catchup.live_since)
            messages = next((list(it) for _, it in groupby(messages, self._what_it_joins)), [])
            if not messages or (was_addressed and not batch.is_addressed(messages)):
                return  # The message that made the batch due has been recalled.
            was_addressed = batch.is_addressed(messages)
            if not self.catchup.connected:  # Time spent offline does not count against a sender.
                give_up_at = clock.steady() + LOOKUP_PATIENCE
            senders = self.waking.people_who_matter(chat, messages)
            # A batch that will be stopped costs no lookup, unless the lookup may show that we are back in.
            is_stopped = self.waking.stopped(chat, messages) not in (None, Reason.LEFT_GROUP)
            if is_stopped or senders <= looked_up or self._knows(chat, senders):
                await self.maker.make(chat, messages)
                return
            if await self._learn(chat, senders) or clock.steady() > give_up_at:
                looked_up |= senders
            else:
                await asyncio.sleep(backoff.take())

    def _what_it_joins(self, stored: Stored) -> object:
        """Keeps orders for different projects out of one turn, and a command for the CLI alone in its own.

        A command that is still to be carried out parts a batch too, since it may change the project.
        """
        projects = self.projects
        message = stored.message
        if not projects.current:
            return None
        project = projects.of_message(message.id)
        earlier = (it for it in self.history.commands_due() if it.n < stored.n)
        due = [it.n for it in earlier if it.message.chat_id == message.chat_id]
        return stored.n if project and commands.for_cli(message.text) else (project, due)

    # A turn waits fully to learn whether a sender is human, and briefly for any other fact.

    def _knows(self, chat: Chat, senders: set[str]) -> bool:
        """Returns whether a turn from these senders can be made with no waiting at all."""
        lookups = (*self._optional(chat, senders), *self._unidentified(senders))
        return all(lookup.fresh for lookup in lookups) and not self.directory.unlisted(chat, senders)

    async def _learn(self, chat: Chat, senders: set[str]) -> bool:
        """Waits for the lookups. Returns False while a failing one hides a sender, or whether we are a member."""
        directory = self.directory
        unlisted = directory.unlisted(chat, senders)
        members = directory.members(chat.id)
        if unlisted and members.fresh:
            members.outdate()
        patience = STALE_WAIT if chat.is_group and senders != {self.directory.owner} else SHORT_WAIT
        waits = dict.fromkeys(self._optional(chat, senders), patience) | {directory.profile: SHORT_WAIT}
        await asyncio.gather(*(lookup.briefly(seconds) for lookup, seconds in waits.items()))
        if unlisted:
            await members.settled()
            if not members.fresh:
                return False
            directory.accept_unlisted(chat, senders)
        identified = all(await asyncio.gather(*(person.ready() for person in self._unidentified(senders))))
        return identified and (not chat.gone or directory.room(chat.id).fresh)

    def _optional(self, chat: Chat, senders: set[str]) -> list[Lookup]:
        """Returns the lookups that are worth a short wait. After that, what we last knew will do."""
        directory = self.directory
        if chat.is_group:
            return [directory.profile, directory.room(chat.id), directory.members(chat.id)]
        for sender in senders:
            directory.person(sender).start()
        unnamed = (sender for sender in senders if not self.chats.person(sender))
        return [directory.profile, *map(directory.person, unnamed)]

    def _unidentified(self, senders: set[str]) -> list[Lookup]:
        """Returns a lookup for each sender of unknown kind. They may have left, or be listed without a type."""
        directory = self.directory
        return [directory.person(sender) for sender in senders if directory.who(sender).kind == "unknown"]
