"""A claimed request on its way to a receipt."""

import asyncio
from typing import NamedTuple

from bridge.formats.request import Target
from bridge.store.claims import Claim
from bridge.turns.records import TurnRecord


class Destination(NamedTuple):
    """Where a request goes, as far as the store can tell. A friend's chat may still have to be opened."""

    named: Target
    turn: TurnRecord | None = None
    chat_id: str | None = None
    user_id: str | None = None


class Job:
    """What a handler gets beside its request: the claim, the destination and its place in the queue."""

    def __init__(self, claim: Claim, destination: Destination) -> None:
        self.claim = claim
        self.destination = destination
        self.turn = destination.turn
        self._left_queue = asyncio.Event()

    def leave_queue(self) -> None:
        """Lets the requests behind this one go ahead. A handler calls it before a long wait for the owner."""
        self._left_queue.set()

    async def left_queue(self) -> None:
        await self._left_queue.wait()
