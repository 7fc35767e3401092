"""The action that searches the stored messages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from bridge.basics.part import Part
from bridge.basics.waiting import in_own_thread
from bridge.config.settings import LiveSettings
from bridge.formats.receipt import Receipt, done, invalid
from bridge.formats.request import Request
from bridge.formats.requests import SearchHistory
from bridge.formats.turn import Line
from bridge.outbound.job import Handler, Job
from bridge.rules import sizes
from bridge.rules.values import Message, Stored
from bridge.store.chats import Chats
from bridge.store.history import History
from bridge.store.search import Search, numbers_of_matches

AsLines = Callable[[Sequence[Stored], Mapping[str, Message]], list[Line]]


class Searching(Part):
    """Carries out `history`. The scan runs in a thread, and what it finds is read again in case of a recall."""

    _database: Path
    _settings: LiveSettings
    _history: History
    _chats: Chats
    _as_lines: AsLines

    def __post_init__(self) -> None:
        self.handlers: dict[type[Request], Handler] = {SearchHistory: self.search}

    async def search(self, request: SearchHistory, job: Job) -> Receipt:
        chat_id = job.destination.chat_id
        before = self._history.number_of(request.before) if request.before else self._history.last_n() + 1
        if not before:
            raise invalid(
                '"before" is not a stored message. Give the "id" of the oldest one in the last result.'
            )
        if request.user_id and not chat_id:
            return done([])
        search = Search(request.query, chat_id, before, self._settings.now.groups, request.limit)
        numbers = await in_own_thread(numbers_of_matches, self._database, search)
        return done(self._result(sorted(numbers)))

    def _result(self, numbers: list[int]) -> list[dict[str, object]]:
        """Returns those messages, cut as in a turn if together they are too large."""
        found: list[Stored] = []

        def read_one_by_one() -> Iterator[tuple[Message, int]]:
            for stored in filter(None, map(self._history.numbered, numbers)):
                message = stored.message
                if self._settings.now.groups or not self._is_group(message.chat_id):
                    found.append(stored._replace(message=message._replace(text="")))
                    yield message, 1

        kept = sizes.share_out(read_one_by_one(), sizes.TURN_CHARACTERS)
        result = []
        for stored in found:
            message = kept[stored.message.id]
            original = self._history.find(message.reply_to, message.chat_id) if message.reply_to else None
            quoted = {original.id: sizes.cut(original, sizes.LEAST_KEPT)} if original else {}
            [line] = self._as_lines([stored._replace(message=message)], quoted)
            result.append(
                {"chat_id": message.chat_id, "chat_title": self._chats.name_of(message.chat_id), **line}
            )
        return result

    def _is_group(self, chat_id: str) -> bool:
        chat = self._chats.get(chat_id)
        return bool(chat and chat.is_group)
