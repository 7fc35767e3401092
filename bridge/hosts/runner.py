"""Working the folders for CLAW_ANSWER_CMD or a preset: one run at a time for each chat."""

import asyncio
import contextlib

from bridge.hosts import answering
from bridge.hosts.answering import Run, Workshop
from bridge.hosts.process import HostFailed
from bridge.rules.reasons import Reason
from bridge.store.claims import Claims
from bridge.store.turns import TurnRecord

GUESTS_AT_ONCE = 3
LAST_ANSWER_WAIT = 10
RELIST_SECONDS = 5


class Runner:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._runtime = workshop.desk.runtime
        self._guest_slots = asyncio.Semaphore(GUESTS_AT_ONCE)  # the owner's chat needs none
        self._piles: dict[str, dict[str, TurnRecord]] = {}
        self.runs: dict[str, Run] = {}

    async def start(self, claims: Claims) -> None:
        await self._settle_cut_off_runs(claims)
        self._runtime.inbox.on_landing.append(self._landed)
        self._runtime.spawn(self._keep_listing())

    def can_answer(self, turn_id: str) -> bool:
        """False for a turn of a chat that we may not speak in now, and for a file that is not our turn."""
        record = self._runtime.turns.get(turn_id) if turn_id.isascii() else None
        directory = self._workshop.desk.directory
        return record is not None and not directory.closed_to_us(self._runtime.chats.known(record.chat_id))

    async def discard(self, chat_id: str, before: int) -> int:
        """Ends the chat's run, and drops its turns from before that message. Returns how many."""
        pile = self._piles.get(chat_id, {})
        turn_ids = [pile.pop(record.id).id for record in list(pile.values()) if record.first_n < before]
        if run := self.runs.get(chat_id):
            run.stop()
            turn_ids += run.turn_ids
        if turn_ids:
            await answering.finish(self._runtime, sorted(turn_ids), Reason.STOPPED)
        return len(turn_ids)

    async def _settle_cut_off_runs(self, claims: Claims) -> None:
        """A run may have done half of its work, so it is never repeated unasked."""
        runtime, inbox = self._runtime, self._runtime.inbox
        cut_off: dict[str, list[str]] = {}
        for record in runtime.turns.running():
            cut_off.setdefault(record.chat_id, []).append(record.id)
        for chat_id, turn_ids in cut_off.items():
            self._workshop.desk.typing.clear(runtime.chats.known(chat_id))
            answer = answering.answer_file(runtime, turn_ids[-1])
            has_file = inbox.path(turn_ids[0]).exists() or inbox.failed_path(turn_ids[0]).exists()
            if answer.exists() or claims.holds(answer.name):
                await answering.finish(runtime, turn_ids, Reason.ANSWERED)
            elif has_file:
                failure = HostFailed("the bridge stopped during the run, which may have been partly done")
                await answering.fail(runtime, runtime.chats.known(chat_id), turn_ids, failure)
            else:
                await answering.finish(runtime, turn_ids, Reason.SILENT)

    async def _keep_listing(self) -> None:
        """Finds the turns that were there at start, and any that a person moves back by hand."""
        await self._workshop.outbox.scan()
        while True:
            with contextlib.suppress(OSError):
                for turn_id in self._runtime.inbox.waiting():
                    self._landed(turn_id)
            await asyncio.sleep(RELIST_SECONDS)

    def _landed(self, turn_id: str) -> None:
        record = self._runtime.turns.get(turn_id) if turn_id.isascii() else None
        if record is None or turn_id in self._runtime.inbox.in_a_run:
            return
        if record.chat_id not in self._piles:
            self._piles[record.chat_id] = {}
            self._runtime.spawn(self._serve(record.chat_id))
        self._piles[record.chat_id][turn_id] = record

    async def _serve(self, chat_id: str) -> None:
        runtime, pile = self._runtime, self._piles[chat_id]
        slot = contextlib.nullcontext() if chat_id == runtime.owner_chat else self._guest_slots
        while pile:
            await self._workshop.desk.connection.connected()  # offline, the host would most likely fail too
            # The last answer enters our history once it is sent, and the next prompt should have it.
            await self._workshop.dispatcher.drain(runtime.chats.known(chat_id), LAST_ANSWER_WAIT)
            async with slot:
                await runtime.caught_up.wait()  # a recall or a /stop may be in the replay
                while runtime.history.commands_due():
                    await asyncio.sleep(0.01)
                records = [pile[turn_id] for turn_id in sorted(pile) if runtime.inbox.path(turn_id).exists()]
                pile.clear()
                if records:
                    await self._run(chat_id, records)
        del self._piles[chat_id]

    async def _run(self, chat_id: str, records: list[TurnRecord]) -> None:
        runtime = self._runtime
        chat = runtime.chats.known(chat_id)
        run = self.runs[chat_id] = Run(self._workshop, chat, records)
        runtime.inbox.in_a_run.update(run.turn_ids)
        try:
            # An answer that could not be sent is not worth paying for.
            if closed := self._workshop.desk.directory.closed_to_us(chat):
                await answering.finish(runtime, run.turn_ids, closed)
            else:
                await run.carry_out()
        finally:
            runtime.inbox.in_a_run.difference_update(run.turn_ids)
            del self.runs[chat_id]
