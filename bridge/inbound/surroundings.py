"""What comes with a batch in its turn: the messages that it quotes, and the context before it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from bridge.config.live import LiveSettings
from bridge.rules import sizes
from bridge.rules.values import AddressedBy, Chat, Message, Stored
from bridge.store.facts import Facts
from bridge.store.history import History


class Surrounding(NamedTuple):
    """A batch's context, oldest first, and the quoted messages that we have, by id."""

    context: list[Stored]
    quoted: dict[str, Message]


class Surroundings:
    """Reads earlier messages for a turn, cut so that the whole turn stays near its limit."""

    def __init__(self, settings: LiveSettings, history: History, facts: Facts) -> None:
        self._settings = settings
        self._history = history
        self._facts = facts

    def fresh_from(self, chat_id: str) -> int:
        """Returns the number of the chat's last `/new`. Nothing up to it is context any more."""
        return self._facts.fresh_from(chat_id).get() or 0

    def may_have_files(self, chat: Chat, batch: list[Stored]) -> bool:
        if any(stored.message.attachments or stored.message.reply_to for stored in batch):
            return True
        return self._history.has_files_before(chat.id, batch[0].n, self._settings.now.context_messages)

    def of(self, chat: Chat, batch: list[Stored]) -> Surrounding:
        history = self._history
        span = (chat.id, self.fresh_from(chat.id), batch[0].n, self._settings.now.context_messages)
        heads = history.context_heads(*span)
        copies = Counter(stored.message.reply_to for stored in batch)
        copies.update(message_id for head in heads for message_id in head)
        places: list[tuple[int, str, AddressedBy | None, float]] = []  # the context, with ids for messages

        def read_one_by_one() -> Iterator[tuple[Message, int]]:
            for n, message, addressed_by, arrived_at in history.context(*span):
                places.append((n, message.id, addressed_by, arrived_at))
                yield message, copies.pop(message.id, 1)
            for message_id, count in copies.items():
                # Only our own history is used, since a sender can forge the preview in a frame.
                if message_id and (original := history.find(message_id, chat.id)):
                    yield original, count

        spare = sizes.TURN_CHARACTERS - sum(sizes.size_of(stored.message) for stored in batch)
        kept = sizes.share_out(read_one_by_one(), spare)
        context = [Stored(n, kept[message_id], way, at) for n, message_id, way, at in reversed(places)]
        return Surrounding(context, kept)

    def meanwhile(self, chat: Chat, first: int, last: int) -> Surrounding:
        """Returns what was said after a batch began and is no part of it. Only the prompt shows this."""
        if first >= self._history.last_n():
            return Surrounding([], {})
        limit, after = self._settings.now.context_messages, max(first, self.fresh_from(chat.id))
        rows = self._history.meanwhile(chat.id, after, last, limit)
        said = sorted(
            stored._replace(message=sizes.cut(stored.message, sizes.LEAST_KEPT)) for stored in rows
        )[-limit:]
        found = (self._history.find(it.message.reply_to, chat.id) for it in said if it.message.reply_to)
        return Surrounding(
            said, {original.id: sizes.cut(original, sizes.LEAST_KEPT) for original in found if original}
        )
