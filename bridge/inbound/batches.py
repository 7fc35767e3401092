"""One task for each chat that has messages waiting, so that no chat ever waits for another."""

import asyncio
from functools import partial

from bridge.clawchat.redial import Backoff
from bridge.directory.directory import Directory
from bridge.inbound.turnmaker import TurnMaker
from bridge.rules import batch, gate
from bridge.rules.reasons import Reason
from bridge.rules.values import Stored
from bridge.runtime import Runtime, log_decisions
from bridge.waiting import until

LOOKUP_PATIENCE = 300


class Batches:
    def __init__(self, runtime: Runtime, directory: Directory, maker: TurnMaker) -> None:
        self._runtime = runtime
        self._history = runtime.history
        self._directory = directory
        self._maker = maker
        self._stirred: dict[str, asyncio.Event] = {}
        self._live_since = 0.0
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
            due = batch.due_at(timing, self._directory.settings_for(chat).batch_delay_seconds)
            if due > clock.steady():
                await until(stirred, due - clock.steady())
                continue
            if chat.is_group:
                await self._directory.group_settings.settled(due + gate.SETTINGS_WAIT - clock.steady())
            await self._run(chat_id)
            await asyncio.sleep(0)  # a long backlog must not keep the loop to itself

    async def _run(self, chat_id: str) -> None:
        runtime = self._runtime
        give_up_at = runtime.clock.steady() + LOOKUP_PATIENCE
        backoff = Backoff(1, 15)
        looked_up: set[str] = set()
        while senders := await self._senders_past_the_gate(chat_id):
            if senders <= looked_up:
                return await self._maker.make(chat_id, self._next_turn(chat_id))
            learned = await self._directory.learn(runtime.chats.known(chat_id), senders)
            if learned or runtime.clock.steady() > give_up_at:
                looked_up |= senders
            else:
                await asyncio.sleep(backoff.take())
        return None

    async def _senders_past_the_gate(self, chat_id: str) -> set[str]:
        """Mute and mode are checked again here, before a batch that they stop can cost a lookup."""
        chat = self._runtime.chats.known(chat_id)
        messages = self._next_turn(chat_id)
        addressed = any(stored.addressed_by for stored in messages)
        stopped = gate.stopped_by(self._directory.settings_for(chat), addressed)
        if self._directory.closed_to_us(chat) is Reason.GROUPS_OFF:
            stopped = Reason.GROUPS_OFF
        if stopped:
            await self._runtime.save(
                partial(self._history.mark, [(stored.n, stopped) for stored in messages])
            )
            log_decisions((stored.message.id, chat_id, stopped) for stored in messages)
            return set()
        return {stored.message.sender_id for stored in messages} | self._maker.unknown_at_door(chat, messages)

    def _next_turn(self, chat_id: str) -> list[Stored]:
        now = self._runtime.clock.steady()
        return batch.next_turn(self._history.batch(chat_id), now=now, live_since=self._live_since)
