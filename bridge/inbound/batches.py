"""From waiting messages to a turn. They wait for the group settings, and then for the end of their batch."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from bridge.basics.clock import Clock
from bridge.basics.running import Backoff, Changes, Tasks, until
from bridge.clawchat.connection import CatchUp
from bridge.directory import STALE_WAIT, Directory, Lookup
from bridge.inbound.attachments import Attachments
from bridge.inbound.composer import Composer
from bridge.inbound.waking import Waking
from bridge.rules import batch, commands, gate
from bridge.rules.batch import is_addressed
from bridge.rules.values import Chat, Reason, Stored, Waiting
from bridge.store.chats import Chats, Projects
from bridge.store.disk import Disk
from bridge.store.history import Decided, History, log_decisions
from bridge.turns.turns import TurnRecord, Turns

PAGE = 1000

LOOKUP_PATIENCE = 300
SHORT_WAIT = 1


@dataclass(kw_only=True, repr=False, eq=False)
class TurnMaker:
    """Fetches a batch's files if it will wake the host, checks it one last time, and hands it to `Turns`."""

    directory: Directory
    waking: Waking
    files: Attachments
    composer: Composer
    turns: Turns
    clock: Clock
    disk: Disk
    history: History
    projects: Projects

    async def make(self, chat: Chat, batch: list[Stored]) -> None:
        async with contextlib.AsyncExitStack() as files:
            if self.composer.may_have_files(chat, batch) and not self.waking.stopped(chat, batch):
                decision = self.waking.decide(chat, batch)
                if decision.wake:
                    files.enter_context(self.waking.promising(chat, decision.charge.payer))
                    await files.enter_async_context(self._fetched(chat, batch))
            staged, decisions = await self.disk.write(self._stage, chat.id, batch)
            if staged:
                await self.turns.deliver(staged)
        log_decisions(decisions, f", turn {staged.stem}" if staged else "")

    @contextlib.asynccontextmanager
    async def _fetched(self, chat: Chat, batch: list[Stored]) -> AsyncIterator[None]:
        """Fetches the files of the new messages, of those that they quote and of the context, and hears any notes."""
        context, quoted = self.composer.surrounding(chat, batch)
        new = [stored.message for stored in batch]
        originals = [quoted[message.reply_to] for message in new if message.reply_to in quoted]
        originals.sort(key=lambda original: original.sent_at)
        earlier = [stored.message for stored in reversed(context)]
        for_owner = chat.is_work_room or chat.id == self.directory.owner_chat
        async with self.files.fetched([*new, *originals], earlier, for_owner=for_owner):
            await self.files.transcribe([*originals, *new], for_owner=for_owner)
            yield

    def _stage(self, chat_id: str, taken: list[Stored]) -> tuple[Path | None, list[Decided]]:
        """Checks the batch again and commits the result. It does not await, so no recall can slip in between."""
        chat = self.directory.chat(chat_id)
        still_waiting = self.history.still_batched(chat_id, taken[-1].n)
        batch = [stored for stored in taken if stored.n in still_waiting]
        if not batch or is_addressed(taken) != is_addressed(batch):
            return None, []
        if stopped := self.waking.stopped(chat, batch):
            self.history.mark((stored.n, stopped) for stored in batch)
            return None, [(stored.message.id, chat_id, stopped) for stored in batch]

        decision = self.waking.decide(chat, batch)
        turn = self.composer.turn(self.turns.next_id(), chat, batch) | {"wake": decision.wake}
        span = (batch[0].n, batch[-1].n, batch[-1].message.id)
        project = self.projects.of_message(batch[0].message.id)
        record = TurnRecord(turn["id"], chat_id, self.clock.server(), turn["trust"], *span, project)
        outcomes = list(zip(batch, decision.reasons, strict=True))

        def assign_messages() -> None:
            self.history.mark(((stored.n, reason) for stored, reason in outcomes), record.id)
            self.waking.record(chat, batch, decision)

        staged = self.turns.stage(turn, record, alongside=assign_messages)
        return staged, [(stored.message.id, chat_id, reason) for stored, reason in outcomes]


@dataclass(kw_only=True, repr=False, eq=False)
class HeldMessages:
    """Holds messages for at most 5 s until the settings are known, and then puts them through the gate."""

    directory: Directory
    catchup: CatchUp
    tasks: Tasks
    clock: Clock
    disk: Disk
    history: History

    def __post_init__(self) -> None:
        self._holds: deque[tuple[float, int]] = deque()  # a deadline, and the last message that it covers
        self._backlog_through = 0
        self.released = Changes()

    @property
    def must_hold(self) -> bool:
        """Whether a new group message must wait. It does while earlier ones do, so that it overtakes none."""
        return self.directory.group_settings.in_flight or bool(self._holds)

    @property
    def holds_backlog(self) -> bool:
        """Whether a part of a replay is still here. A batch waits for it, so that a backlog is one turn."""
        return bool(self._holds) and self._holds[0][1] <= self._backlog_through

    def hold(self) -> None:
        """Starts the wait for every message that has been stored as held so far."""
        self._holds.append((self.clock.steady() + gate.SETTINGS_WAIT, self.history.last_n()))
        if not self.catchup.done:
            self._backlog_through = self._holds[-1][1]
        if len(self._holds) == 1:
            self.tasks.spawn(self._release())

    def resume(self) -> None:
        """Starts the wait for any messages that were still held when the bridge last stopped."""
        if self.history.held(self.history.last_n(), 1):
            self.hold()

    async def _release(self) -> None:
        settings = self.directory.group_settings
        while self._holds:
            deadline, through = self._holds[0]
            await settings.settled(deadline - self.clock.steady())
            if not settings.in_flight:
                through = self._holds[-1][1]
            while True:
                decisions = await self.disk.commit(self._gate_a_page, through)
                log_decisions(decisions)
                if len(decisions) < PAGE:
                    break
                await asyncio.sleep(0)
            while self._holds and self._holds[0][1] <= through:
                self._holds.popleft()
            self.released.announce()

    def _gate_a_page(self, through: int) -> list[Decided]:
        page = self.history.held(through, PAGE)
        directory = self.directory
        rooms = {held.chat_id for held in page}
        settings = {chat_id: directory.settings_for(directory.chat(chat_id)) for chat_id in rooms}
        stops = (gate.stopped_by(settings[it.chat_id], it.addressed_by is not None) for it in page)
        judged = [(held, stop or Waiting.BATCHED) for held, stop in zip(page, stops, strict=True)]
        self.history.mark((held.n, standing) for held, standing in judged)
        return [(held.id, held.chat_id, standing) for held, standing in judged]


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
