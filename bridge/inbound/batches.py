"""One task for each chat that has messages waiting, so that no chat ever waits for another."""

import asyncio
from contextlib import closing

from bridge.basics.waiting import Backoff, until
from bridge.directory.directory import Directory
from bridge.inbound.turnmaker import TurnMaker
from bridge.rules import batch, gate
from bridge.rules.reasons import Reason
from bridge.runtime import Runtime

LOOKUP_PATIENCE = 300
OFFLINE_SECONDS = 5


class Batches:
    def __init__(self, runtime: Runtime, directory: Directory, maker: TurnMaker) -> None:
        self._runtime = runtime
        self._history = runtime.history
        self._directory = directory
        self._maker = maker
        self._stirred: dict[str, asyncio.Event] = {}
        self._live_since = 0.0
        self.backlog_is_gated = asyncio.Event()  # or a chat's backlog would go as several turns
        self.backlog_is_gated.set()
        directory.on_settings_change = self.stir_all

    def stir(self, chat_id: str) -> None:
        if chat_id not in self._stirred:
            self._stirred[chat_id] = asyncio.Event()
            self._runtime.spawn(self._serve(chat_id))
        self._stirred[chat_id].set()

    def stir_all(self) -> None:
        for chat_id in self._history.chats_with_batches():
            self.stir(chat_id)

    def replay_ended(self) -> None:
        self._live_since = self._runtime.clock.steady()
        self._runtime.caught_up.set()

    def replay_began(self) -> None:
        """Also at start, when one is about to."""
        self._runtime.caught_up.clear()
        self._runtime.spawn(self._end_replay_if_offline())

    async def _end_replay_if_offline(self) -> None:
        """What is already stored should not wait for a server that stays away."""
        runtime, offline_for = self._runtime, 0
        while not await until(runtime.caught_up, 1):
            offline_for = 0 if runtime.connected else offline_for + 1
            if offline_for >= OFFLINE_SECONDS:
                self.replay_ended()

    async def _serve(self, chat_id: str) -> None:
        """Deadlines come from stored facts, so a restart needs no special case."""
        stirred, clock = self._stirred[chat_id], self._runtime.clock
        while True:
            await self._runtime.caught_up.wait()
            stirred.clear()
            timing = self._history.timing(chat_id)
            if timing is None:
                del self._stirred[chat_id]
                return
            chat = self._runtime.chats.known(chat_id)
            if chat.is_group and not self.backlog_is_gated.is_set():
                await self.backlog_is_gated.wait()
                continue
            due = batch.due_at(timing, self._directory.settings_for(chat).batch_delay_seconds)
            if due > clock.steady():
                await until(stirred, due - clock.steady())
                continue
            if chat.is_group:
                await self._directory.group_settings.settled(due + gate.SETTINGS_WAIT - clock.steady())
            await self._run(chat_id)
            await asyncio.sleep(0)  # a long backlog must not keep the loop to itself

    async def _run(self, chat_id: str) -> None:
        """Looks at the batch afresh after every wait, since messages and settings change meanwhile."""
        runtime, directory = self._runtime, self._directory
        give_up_at = runtime.clock.steady() + LOOKUP_PATIENCE
        backoff = Backoff(1, 15)
        looked_up: set[str] = set()
        called = False
        while True:
            chat = runtime.chats.known(chat_id)
            with closing(self._history.batch(chat_id)) as waiting:  # an open cursor would block a checkpoint
                messages = batch.next_turn(waiting, now=runtime.clock.steady(), live_since=self._live_since)
            if not messages or (called and not batch.is_addressed(messages)):  # the mention was recalled
                return
            called = batch.is_addressed(messages)
            if not runtime.connected:  # giving up on a sender while wholly offline would help nobody
                give_up_at = runtime.clock.steady() + LOOKUP_PATIENCE
            senders = {stored.message.sender_id for stored in messages} | self._maker.unknown_at_door(
                chat, messages
            )
            # A batch that will be stopped costs no lookup, unless the lookup may show that we are back in.
            futile = self._maker.stopped(chat, messages) not in (None, Reason.LEFT_GROUP)
            if futile or senders <= looked_up or directory.knows(chat, senders):
                await self._maker.make(chat, messages)
                return
            if await directory.learn(chat, senders) or runtime.clock.steady() > give_up_at:
                looked_up |= senders
            else:
                await asyncio.sleep(backoff.take())
