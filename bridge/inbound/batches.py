"""Messages that have passed the gate and wait to become a turn."""

import asyncio
from contextlib import closing

from bridge.basics.clock import Clock
from bridge.basics.tasks import Tasks
from bridge.basics.waiting import Backoff, until
from bridge.clawchat.catchup import CatchUp
from bridge.directory.directory import Directory
from bridge.directory.readiness import Readiness
from bridge.inbound.held import HeldMessages
from bridge.inbound.turnmaker import TurnMaker
from bridge.inbound.waking import Waking
from bridge.rules import batch, gate
from bridge.rules.reasons import Reason
from bridge.store.history import History

LOOKUP_PATIENCE = 300


class Batches:
    """Runs one task for each chat that has messages waiting, so that no chat ever waits for another."""

    def __init__(
        self,
        history: History,
        directory: Directory,
        readiness: Readiness,
        held: HeldMessages,
        waking: Waking,
        maker: TurnMaker,
        catchup: CatchUp,
        clock: Clock,
        tasks: Tasks,
    ) -> None:
        self._history = history
        self._directory = directory
        self._readiness = readiness
        self._held = held
        self._waking = waking
        self._maker = maker
        self._catchup = catchup
        self._clock = clock
        self._tasks = tasks
        self._changed: dict[str, asyncio.Event] = {}

    def start(self) -> None:
        """Takes up the stored batches, and looks again whenever their deadlines may have moved."""
        self.check_all()
        for changes in (self._directory.settings_changes, self._held.released):
            self._tasks.spawn(changes.on_each(self.check_all))

    def check(self, chat_id: str) -> None:
        """Has the chat's task work out its deadline again."""
        if chat_id not in self._changed:
            self._changed[chat_id] = asyncio.Event()
            self._tasks.spawn(self._serve(chat_id))
        self._changed[chat_id].set()

    def check_all(self) -> None:
        for chat_id in self._history.chats_with_batches():
            self.check(chat_id)

    async def _serve(self, chat_id: str) -> None:
        """Sleeps until the batch is due. The deadline comes from stored times, so it outlasts a restart."""
        changed, clock = self._changed[chat_id], self._clock
        while True:
            await self._catchup.wait()
            changed.clear()
            timing = self._history.timing(chat_id)
            if timing is None:
                del self._changed[chat_id]
                return
            chat = self._directory.chat(chat_id)
            if chat.is_group and self._held.holds_backlog:
                await self._held.released.wait()
                continue
            due = batch.due_at(timing, self._directory.settings_for(chat).batch_delay_seconds)
            if due > clock.steady():
                await until(changed, due - clock.steady())
                continue
            if chat.is_group:
                await self._directory.group_settings.settled(due + gate.SETTINGS_WAIT - clock.steady())
            await self._make_turn(chat_id)
            await asyncio.sleep(0)  # Lets other chats go between the turns of a long backlog.

    async def _make_turn(self, chat_id: str) -> None:
        """Learns who the senders are, then makes the turn. It reads the batch again after every wait."""
        clock = self._clock
        give_up_at = clock.steady() + LOOKUP_PATIENCE
        backoff = Backoff(1, 15)
        looked_up: set[str] = set()
        was_addressed = False
        while True:
            chat = self._directory.chat(chat_id)
            with closing(self._history.batch(chat_id)) as waiting:  # An open cursor would block a checkpoint.
                messages = batch.next_turn(waiting, now=clock.steady(), live_since=self._catchup.live_since)
            if not messages or (was_addressed and not batch.is_addressed(messages)):
                return  # The message that made the batch due has been recalled.
            was_addressed = batch.is_addressed(messages)
            if not self._catchup.connected:  # Time spent offline does not count against a sender.
                give_up_at = clock.steady() + LOOKUP_PATIENCE
            senders = self._waking.people_who_matter(chat, messages)
            # A batch that will be stopped costs no lookup, unless the lookup may show that we are back in.
            is_stopped = self._waking.stopped(chat, messages) not in (None, Reason.LEFT_GROUP)
            if is_stopped or senders <= looked_up or self._readiness.knows(chat, senders):
                await self._maker.make(chat, messages)
                return
            if await self._readiness.learn(chat, senders) or clock.steady() > give_up_at:
                looked_up |= senders
            else:
                await asyncio.sleep(backoff.take())
