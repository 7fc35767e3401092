"""The order of claimed requests: one queue for each chat, so that no chat waits for another."""

from collections import deque

from bridge.basics.waiting import Changes
from bridge.rules.values import Chat
from bridge.store.claims import Claim


class Queues:
    """Holds the queues by name. A claim stays at the head of its queue while it is being carried out."""

    def __init__(self) -> None:
        self._queues: dict[str, deque[Claim]] = {}
        self._changes = Changes()

    def name_among(self, *names: str | None) -> str:
        """Returns the one of a chat's names that has a queue, or else the first.

        A direct chat goes by its own id and by its peer's. We may learn that they are one while it is busy.
        """
        known = [name for name in names if name]
        return next((name for name in known if name in self._queues), known[0])

    def append(self, name: str, claim: Claim) -> bool:
        """Adds a claim, and returns whether that started a new queue."""
        is_new = name not in self._queues
        self._queues.setdefault(name, deque()).append(claim)
        return is_new

    def head(self, name: str) -> Claim | None:
        return self._queues[name][0] if name in self._queues else None

    def advance(self, name: str) -> None:
        self._queues[name].popleft()
        if not self._queues[name]:
            del self._queues[name]
        self._changes.announce()

    async def drain(self, chat: Chat, seconds: float | None = None, *, before: str | None = None) -> None:
        """Waits until the chat has no requests left, or none that were claimed before the claim with that id."""

        def is_drained() -> bool:
            heads = filter(None, (self.head(name or "") for name in (chat.id, chat.peer_id)))
            return all(before is not None and head.id >= before for head in heads)

        await self._changes.until(is_drained, seconds)
