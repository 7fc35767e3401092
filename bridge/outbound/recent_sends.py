"""What has been said in a chat during a run, so that the run's answer is not sent a second time."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from bridge.formats.request import Request
from bridge.formats.request_names import run_prefix
from bridge.outbound.job import Destination
from bridge.store.claims import Claim


class _Send(NamedTuple):
    """One request that names the watched chat."""

    speech: str | None  # None for a silence marker
    turn_id: str | None
    from_run: bool  # whether `claw-bridge` was started by this chat's host


class RecentSends:
    """Notes the replies and sends for a watched chat. One that fails is forgotten again."""

    def __init__(self) -> None:
        self._by_chat: dict[str, dict[str, _Send]] = {}

    @contextmanager
    def watching(self, chat_id: str) -> Iterator[None]:
        self._by_chat[chat_id] = {}
        try:
            yield
        finally:
            del self._by_chat[chat_id]

    def has(self, chat_id: str, text: str) -> bool:
        """Returns whether that text has gone to the chat, or is on its way, since the watch began."""
        return any(send.speech == text.strip() for send in self._by_chat.get(chat_id, {}).values())

    def by_run(self, chat_id: str, turn_ids: Container[str]) -> list[str | None]:
        """Returns what the run itself has sent, with None for a silence marker. A script's send is not among it."""
        sends = self._by_chat[chat_id].values()
        return [send.speech for send in sends if send.from_run or (send.turn_id and send.turn_id in turn_ids)]

    def queued(self, claim: Claim, request: Request, destination: Destination) -> None:
        if destination.chat_id in self._by_chat and request.is_reply:
            from_run = claim.name.startswith(run_prefix(destination.chat_id))
            self._by_chat[destination.chat_id][claim.id] = _Send(
                request.speech, destination.named.turn, from_run
            )

    def failed(self, claim_id: str) -> None:
        for sends in self._by_chat.values():
            sends.pop(claim_id, None)
