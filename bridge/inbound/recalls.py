"""What a recall means for the turns that have already been made."""

from dataclasses import dataclass
from functools import partial

from bridge.basics.ids import derived_id
from bridge.basics.language import local, phrase
from bridge.rules.values import Reason
from bridge.store.disk import Disk
from bridge.store.hatch import Hatch
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.turns.hosting import Hosting
from bridge.turns.states import Move, State
from bridge.turns.turns import TurnRecord, Turns

TERMINAL_HAS_IT = phrase(
    "The terminal already has the message that you recalled, and I cannot stop it there."
)


@dataclass(kw_only=True, repr=False, eq=False)
class Recalls:
    """Takes back each turn that has no message left."""

    hosting: Hosting
    turns: Turns
    hatch: Hatch
    disk: Disk
    history: History
    notices: Notices

    async def follow(self, message_ids: list[str]) -> None:
        await self.hosting.agents.recalled(message_ids)
        await self.hatch.withdraw_offer()  # Its prompt may have the words.
        for message_id in message_ids:
            if not (record := self.turns.get(self.history.turn_of(message_id) or "")):
                continue
            if record.id == self.hatch.handed():
                if record.trust == "owner":
                    notice_id = derived_id(record.id, self.history.number_of(message_id))
                    tell = partial(
                        self.notices.add, local(TERMINAL_HAS_IT), interrupts=True, notice_id=notice_id
                    )
                    await self.disk.commit(tell)
                continue
            await self._drop_if_empty(record)

    async def take_up(self) -> None:
        """Finishes what a crash has cut off. A recall's frame has no number, so the server may not repeat it."""
        for record in filter(None, map(self.turns.get, self.turns.in_inbox())):
            await self._drop_if_empty(record)

    async def _drop_if_empty(self, record: TurnRecord) -> None:
        span = (record.id, record.first_n, record.last_n)
        # A turn can outlast its messages' rows, so one of them must be known to be recalled.
        if self.history.reason(record.last_message_id) is not Reason.RECALLED or self.history.ids_in(*span):
            return
        if self.turns.state(record.id) not in (State.RUNNING, State.ANSWERED):
            await self.turns.move([record.id], Move.RECALL)
