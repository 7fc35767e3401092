"""A due batch becomes a turn: decide who wakes, fetch the files, then stage, commit and deliver."""

import asyncio
from functools import partial
from pathlib import Path

from bridge.basics.ids import new_id
from bridge.directory.directory import Directory
from bridge.inbound.attachments import Attachments
from bridge.inbound.composer import Composer
from bridge.rules import gate, wake
from bridge.rules.batch import is_addressed
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat, Stored
from bridge.runtime import Decided, Runtime, log_decisions
from bridge.store.disk import DISK_FAULTS
from bridge.store.turns import TurnRecord

SYNC_DELAY = 0.02


class TurnMaker:
    def __init__(
        self, runtime: Runtime, directory: Directory, composer: Composer, files: Attachments
    ) -> None:
        self._runtime = runtime
        self._history = runtime.history
        self._directory = directory
        self._composer = composer
        self._files = files
        self._sync_is_due = False

    async def make(self, chat: Chat, batch: list[Stored]) -> None:
        chat_id = chat.id
        has_files = any(stored.message.attachments for stored in batch) or self._history.has_files_before(
            chat_id, batch[0].n, self._runtime.settings.context_messages
        )
        if has_files and not self.stopped(chat, batch) and self._decide(chat, batch).wake:
            await self._files.fetch(batch, self._composer.context(chat, batch))
        staged, decisions = await self._runtime.disk.insist(partial(self._commit, chat_id, batch))
        if staged:
            await self._runtime.disk.insist(partial(self._runtime.inbox.deliver, staged))
            if not self._sync_is_due:
                self._sync_is_due = True
                self._runtime.spawn(self._sync_soon())
        log_decisions(decisions, f", turn {staged.stem}" if staged else "")

    async def _sync_soon(self) -> None:
        await asyncio.sleep(SYNC_DELAY)
        self._sync_is_due = False
        await self._runtime.disk.insist(self._runtime.inbox.sync)

    def unknown_at_door(self, chat: Chat, batch: list[Stored]) -> set[str]:
        """Whether the door is open depends on who has spoken, even in lines that the gate stopped."""
        if not self._knocks(chat, batch) or (used_at := self._runtime.chats.door_used_at(chat.id)) is None:
            return set()
        speakers = self._history.first_lines_since(chat.id, used_at)
        return {speaker for speaker in speakers if self._directory.who(speaker).kind == "unknown"}

    def _commit(self, chat_id: str, taken: list[Stored]) -> tuple[Path | None, list[Decided]]:
        """Nothing is awaited from this last look to the commit, so no recall or mute can slip in between."""
        runtime = self._runtime
        chat = runtime.chats.known(chat_id)
        still_waiting = self._history.still_batched(chat_id, taken[-1].n)
        batch = [stored for stored in taken if stored.n in still_waiting]
        if not batch or is_addressed(taken) != is_addressed(batch):
            return None, []
        if stopped := self.stopped(chat, batch):
            runtime.database.commit(lambda: self._history.mark((stored.n, stopped) for stored in batch))
            return None, [(stored.message.id, chat_id, stopped) for stored in batch]

        decision = self._decide(chat, batch)
        turn = self._composer.turn(new_id(runtime.turns.last_id()), chat, batch, decision.wake)
        span = (batch[0].n, batch[-1].n, batch[-1].message.id)
        record = TurnRecord(turn["id"], chat_id, runtime.clock.server(), turn["trust"], *span)
        outcomes = list(zip(batch, decision.reasons, strict=True))

        def assign() -> None:
            runtime.turns.add(record)
            self._history.mark(((stored.n, reason) for stored, reason in outcomes), record.id)
            if decision.door_used_at:
                runtime.chats.shut_door(chat_id, decision.door_used_at)

        staged = runtime.inbox.stage(turn)
        try:
            runtime.database.commit(assign)
        except DISK_FAULTS:
            staged.unlink(missing_ok=True)
            raise
        return staged, [(stored.message.id, chat_id, reason) for stored, reason in outcomes]

    def stopped(self, chat: Chat, batch: list[Stored]) -> Reason | None:
        """Mute and mode are checked again when a batch runs."""
        addressed = is_addressed(batch)
        return self._directory.closed_to_us(chat) or gate.stopped_by(
            self._directory.settings_for(chat), addressed
        )

    def _decide(self, chat: Chat, batch: list[Stored]) -> wake.Decision:
        senders = {stored.message.sender_id for stored in batch}
        kinds = {sender: self._directory.who(sender).kind for sender in senders}
        door = self._door(chat, senders) if self._knocks(chat, batch) else None
        return wake.decide(batch, kinds, self._directory.settings_for(chat), door)

    def _knocks(self, chat: Chat, batch: list[Stored]) -> bool:
        return (
            chat.is_group
            and self._runtime.settings.agent_door
            and any(
                stored.addressed_by == "mention"
                and self._directory.who(stored.message.sender_id).kind != "human"
                for stored in batch
            )
        )

    def _door(self, chat: Chat, senders: set[str]) -> wake.Door:
        chats = self._runtime.chats
        used_at = chats.door_used_at(chat.id)
        speakers = {} if used_at is None else self._history.first_lines_since(chat.id, used_at)
        human_lines = [n for speaker, n in speakers.items() if self._directory.who(speaker).kind == "human"]
        members = {sender for sender in senders if chats.is_member(chat.id, sender)}
        return wake.Door(members, wake.door_opens_after(used_at, human_lines))
