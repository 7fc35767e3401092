"""What has been said in a chat during a run, so that the run's answer is not sent a second time."""

from collections.abc import Iterator
from contextlib import contextmanager

from bridge.formats.request import Request
from bridge.outbound.job import Destination


class RecentSends:
    """Notes the requests that speak in a watched chat. One that fails is forgotten again."""

    def __init__(self) -> None:
        self._by_chat: dict[str, dict[str, str]] = {}

    @contextmanager
    def watching(self, chat_id: str) -> Iterator[None]:
        self._by_chat[chat_id] = {}
        try:
            yield
        finally:
            del self._by_chat[chat_id]

    def texts(self, chat_id: str) -> set[str]:
        """Returns the texts that have gone to the chat, or are on their way, since the watch began."""
        return set(self._by_chat[chat_id].values())

    def queued(self, claim_id: str, request: Request, destination: Destination) -> None:
        if destination.chat_id in self._by_chat and (speech := request.speech) is not None:
            self._by_chat[destination.chat_id][claim_id] = speech

    def failed(self, claim_id: str) -> None:
        for sends in self._by_chat.values():
            sends.pop(claim_id, None)
