"""The action `history`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bridge.basics.running import in_own_thread
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.formats.receipt import Receipt, done, invalid
from bridge.formats.requests import SearchHistory
from bridge.formats.turn import Line
from bridge.outbound.job import Job
from bridge.rules.batch import LEAST_KEPT, TURN_CHARACTERS, cut, share_out
from bridge.rules.values import Message, Stored
from bridge.store.chats import Chats
from bridge.store.history import History
from bridge.store.search import Search, numbers_of_matches

AsLines = Callable[[Sequence[Stored], Mapping[str, Message]], list[Line]]


@dataclass(kw_only=True, repr=False, eq=False)
class Searching:
    """Carries out `history`. The scan runs in a thread, and what it finds is read again in case of a recall."""

    settings: LiveSettings
    as_lines: AsLines
    messages: History
    chats: Chats
    home: Home

    async def history(self, request: SearchHistory, job: Job) -> Receipt:
        chat_id = job.chat_id
        history = self.messages
        before = history.number_of(request.before) if request.before else history.last_n() + 1
        if not before:
            advice = 'Give the "id" of the oldest one in the last result.'
            raise invalid(f'"before" is not a stored message. {advice}')
        if request.user_id and not chat_id:
            return done([])
        search = Search(request.query, chat_id, before, self.settings.now.groups, request.limit)
        numbers = await in_own_thread(numbers_of_matches, self.home.database, search)
        return done(self._result(sorted(numbers)))

    def _result(self, numbers: list[int]) -> list[dict[str, object]]:
        """Returns those messages, cut as in a turn if together they are too large."""
        found: list[Stored] = []

        def read_one_by_one() -> Iterator[tuple[Message, int]]:
            for stored in filter(None, map(self.messages.numbered, numbers)):
                message = stored.message
                chat = self.chats.get(stored.message.chat_id)
                if self.settings.now.groups or not (chat and chat.is_group):
                    found.append(stored._replace(message=message._replace(text="")))
                    yield message, 1

        kept = share_out(read_one_by_one(), TURN_CHARACTERS)
        result = []
        for stored in found:
            message = kept[stored.message.id]
            original = self.messages.find(message.reply_to or "", message.chat_id)
            quoted = {original.id: cut(original, LEAST_KEPT)} if original else {}
            [line] = self.as_lines([stored._replace(message=message)], quoted)
            title = self.chats.name_of(message.chat_id)
            result.append({"chat_id": message.chat_id, "chat_title": title, **line})
        return result
