"""A batch that is due becomes a turn."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from bridge.basics.clock import Clock
from bridge.directory.directory import Directory
from bridge.inbound.attachments import Attachments
from bridge.inbound.composer import Composer
from bridge.inbound.group_notices import GroupNotices
from bridge.inbound.waking import Waking
from bridge.rules.batch import is_addressed
from bridge.rules.values import Chat, Stored
from bridge.store.disk import Disk
from bridge.store.history import Decided, History, log_decisions
from bridge.store.projects import Projects
from bridge.turns.turns import TurnRecord, Turns


@dataclass(kw_only=True, repr=False, eq=False)
class TurnMaker:
    """Fetches a batch's files if it will wake the host, checks it one last time, and hands it to `Turns`."""

    directory: Directory
    waking: Waking
    group_notices: GroupNotices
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
        turn = self.composer.turn(self.turns.next_id(), chat, batch, wakes=decision.wake)
        span = (batch[0].n, batch[-1].n, batch[-1].message.id)
        project = self.projects.of_message(batch[0].message.id)
        record = TurnRecord(turn["id"], chat_id, self.clock.server(), turn["trust"], *span, project)
        outcomes = list(zip(batch, decision.reasons, strict=True))

        def assign_messages() -> None:
            self.history.mark(((stored.n, reason) for stored, reason in outcomes), record.id)
            self.waking.record(chat, batch, decision)
            self.group_notices.record(chat, batch, decision)

        staged = self.turns.stage(turn, record, alongside=assign_messages)
        return staged, [(stored.message.id, chat_id, reason) for stored, reason in outcomes]
