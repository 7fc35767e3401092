"""The order in which each chat's requests go out, and what has gone to a chat during its run."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from bridge.basics.running import Changes
from bridge.formats.requests import Request, Send
from bridge.rules.values import Chat
from bridge.store.claims import Claim


class Reply(NamedTuple):
    """A request that speaks in a watched chat, or passes on one of its turns."""

    speech: str | None  # None for a silence marker
    turn_id: str | None
    from_run: bool  # whether that chat's own run wrote it
    is_models_message: bool  # whether it has words that a model sent with a typed tool


class Queues:
    """Holds one queue for each chat, so that no chat waits for another.

    A claim stays at the head of its queue while it is being carried out.
    """

    def __init__(self) -> None:
        self._queues: dict[str, deque[Claim]] = {}
        self._changes = Changes()
        self._replies: dict[str, dict[str, Reply]] = {}  # by watched chat, and then by claim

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

    def advance(self, name: str) -> Claim | None:
        """Takes the head off a queue, and returns the claim that is next."""
        (queue := self._queues[name]).popleft()
        if not queue:
            del self._queues[name]
        self._changes.announce()
        return queue[0] if queue else None

    async def drain(self, chat: Chat, seconds: float | None = None, *, before: str | None = None) -> None:
        """Waits until the chat has no requests left, or none that were claimed before the claim with that id."""

        def is_drained() -> bool:
            queues = filter(None, map(self._queues.get, filter(None, (chat.id, chat.peer_id))))
            return all(before is not None and queue[0].id >= before for queue in queues)

        await self._changes.until(is_drained, seconds)

    # A run watches its chat, so that its answer is not sent a second time.

    @contextmanager
    def watching(self, chat_id: str) -> Iterator[None]:
        self._replies[chat_id] = {}
        try:
            yield
        finally:
            del self._replies[chat_id]

    def replies(self, chat_id: str) -> list[Reply]:
        """Returns what has gone to the chat since the watch began, or is on its way."""
        return list(self._replies.get(chat_id, {}).values())

    def note_reply(self, claim: Claim, request: Request, chat_id: str | None) -> None:
        if chat_id in self._replies and request.is_reply:
            is_models_message = request.by_model and isinstance(request, Send) and bool(request.speech)
            reply = Reply(request.speech, request.target.turn, request.run_in == chat_id, is_models_message)
            self._replies[chat_id][claim.id] = reply

    def forget_reply(self, claim: Claim) -> None:
        for replies in self._replies.values():
            replies.pop(claim.id, None)
