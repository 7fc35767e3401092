"""Stored messages, with their context, names and files, as the document that the host reads."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bridge.basics.clock import timestamp
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.formats import prompt
from bridge.formats.prompt import Reader, Rendered
from bridge.formats.turn import ErrandSource, Line, Quote, Self, Sender, Turn, TurnChat, owned_by, trust_of
from bridge.inbound.attachments import Attachments
from bridge.rules.batch import LEAST_KEPT, TURN_CHARACTERS, cut, share_out, size_of
from bridge.rules.values import EVERYONE, AddressedBy, Chat, Message, Reason, Stored
from bridge.store.facts import Facts
from bridge.store.history import History
from bridge.store.projects import Projects
from bridge.turns.turns import TurnRecord


class Seen(NamedTuple):
    """What a session has been sent, so that a later prompt can leave it out."""

    through: int = 0  # the number of the last message that it answered
    own_through: int = 0  # the number of the newest stored message when that prompt was built
    standing: int = 0  # a checksum of the rules, the behavior and the description, or 0 if they must be sent
    prompts: int = 0  # since those were last sent


@dataclass(kw_only=True, repr=False, eq=False)
class Composer:
    """Builds the content of a turn file, and the prompt for a run."""

    settings: LiveSettings
    directory: Directory
    files: Attachments
    history: History
    projects: Projects
    facts: Facts

    def turn(self, turn_id: str, chat: Chat, batch: list[Stored], errand: ErrandSource | None = None) -> Turn:
        """Returns a turn that wakes the host.

        With an errand, it is the direct chat's turn for a message from another. A guest's gets no context.
        """
        earlier, quoted = self.surrounding(chat, batch)
        messages = [self.line(batch[0])] if errand else self.lines(batch, quoted)
        context = [] if errand and trust_of(messages) == "guest" else self.lines(earlier, quoted)
        meanwhile = [] if errand else self._meanwhile(chat, batch[0].n, batch[-1].n)
        agent = self._agent()
        room = self._room(chat)
        reader = Reader(self.settings.now.timezone, errand=errand)
        turn: Turn = {
            "format": 1,
            "id": turn_id,
            "created_at": timestamp(time.time()),
            "wake": True,
            "addressed": any(line["addressed_by"] for line in messages),
            "trust": trust_of(messages),
            "agent": agent,
            "chat": room,
            "context": context,
            "messages": messages,
            "prompt": prompt.render(agent, room, context, messages, meanwhile, reader).text,
        }
        return turn | {"errand": errand} if errand else turn

    def line(self, stored: Stored) -> Line:
        """Returns one message whole, with its quote."""
        original = self._quotable(stored.message.reply_to, stored.message.chat_id)
        return self.lines([stored], {original.id: original} if original else {})[0]

    def prompt_now(
        self, chat: Chat, records: Sequence[TurnRecord], turns: Sequence[Turn], reader: Reader, seen: Seen
    ) -> Rendered:
        """Returns one prompt for these turns as things stand now. It is empty if all their messages are recalled."""
        messages = self.new_messages(turns)
        if not messages:
            return Rendered("", True)
        context = self._still_shown(turns[0]["context"], chat.id)
        if fresh_from := self._fresh_from(chat.id):
            context = [line for line in context if self.history.number_of(line["id"]) > fresh_from]
        shown = {line["id"] for line in messages}
        said = self._meanwhile(chat, records[0].first_n, records[-1].last_n)
        meanwhile = [line for line in said if line["id"] not in shown and not records[0].is_guests_errand]
        context, meanwhile = (self._unseen(it, records[0].project, seen) for it in (context, meanwhile))
        return prompt.render(self._agent(), self._room(chat), context, messages, meanwhile, reader)

    def new_messages(self, turns: Sequence[Turn]) -> list[Line]:
        return [line for turn in turns for line in self._still_shown(turn["messages"], turn["chat"]["id"])]

    def standing_text(self, chat: Chat, host_rules: str) -> str:
        return prompt.standing_text(self._agent(), self._room(chat), host_rules)

    def lines(self, rows: Sequence[Stored], quoted: Mapping[str, Message]) -> list[Line]:
        """Returns messages in the shape that a turn gives them."""
        who = self.directory.who
        senders = {user_id: self._sender(user_id) for user_id in {it.message.sender_id for it in rows}}
        quotes = {message_id for stored in rows if (message_id := stored.message.reply_to)}
        quote_of = {message_id: self._quote(message_id, quoted.get(message_id)) for message_id in quotes}
        lines: list[Line] = []
        for _, message, addressed_by, _ in rows:
            line: Line = {
                "id": message.id,
                "sent_at": timestamp(message.sent_at),
                "sender": _terminal(message.terminal) if message.terminal else senders[message.sender_id],
                "text": message.text,
                "addressed_by": addressed_by,
                "mentions": list(message.mentions),
                "mention_names": [user if user == EVERYONE else who(user).name for user in message.mentions],
                "reply_to": quote_of[message.reply_to] if message.reply_to else None,
                "attachments": self.files.describe(message) if message.attachments else [],
            }
            if message.truncated:
                line["truncated"] = True
            lines.append(line)
        return lines

    def _sender(self, user_id: str) -> Sender:
        _, name, kind = self.directory.who(user_id)
        return Sender(id=user_id, name=name, kind=kind, is_owner=user_id == self.directory.owner)

    def _quote(self, message_id: str, original: Message | None) -> Quote:
        quote = Quote(id=message_id, text=original.text if original else None)
        if original and original.attachments:
            quote["attachments"] = self.files.describe(original)
        if original and original.truncated:
            quote["truncated"] = True
        return quote

    def _still_shown(self, lines: list[Line], chat_id: str) -> list[Line]:
        """Leaves out the messages and quotes that have been recalled or walled off since their turn was made."""
        wall = self.projects.room(chat_id).wall

        def is_gone(message_id: str) -> bool:
            is_recalled = self.history.reason(message_id) is Reason.RECALLED
            return is_recalled or self._is_walled_off(message_id, wall)

        kept = [line for line in lines if not is_gone(line["id"])]
        for line in kept:
            if (quote := line["reply_to"]) and is_gone(quote["id"]):
                line["reply_to"] = Quote(id=quote["id"], text=None)
        return kept

    def _unseen(self, lines: list[Line], project: str | None, seen: Seen) -> list[Line]:
        """Leaves out what was said in another project, what a session has been sent, and what it said itself."""

        def is_seen(line: Line) -> bool:
            n = self.history.number_of(line["id"])
            if line["sender"]["kind"] != "self":
                return n <= seen.through
            answered = self.history.answered_through(line["id"])
            return n <= seen.own_through or (answered is not None and answered <= seen.through)

        here = (it for it in lines if not project or self.projects.of_message(it["id"]) == project)
        return [line for line in here if not (seen.through and is_seen(line))]

    def _agent(self) -> Self:
        agent = self.directory.agent
        return {"id": agent.id, "name": agent.name, "behavior": agent.behavior}

    def _room(self, chat: Chat) -> TurnChat:
        room = TurnChat(
            id=chat.id, type="direct", title=None, description=None, owned_by=None, reply_mode=None
        )
        if chat.is_shared:
            room |= {"type": "group", "title": chat.title, "description": chat.description}
            room["owned_by"] = owned_by(chat.owner_id, our_owner=self.directory.owner, us=self.directory.me)
            room["reply_mode"] = self.directory.settings_for(chat).reply_mode
        return room

    # Earlier messages, cut so that the whole turn stays near its limit

    def _fresh_from(self, chat_id: str) -> int:
        """Returns the number of the chat's last `/new`, or of its wall. Nothing up to it is context any more."""
        return max(self.facts.fresh_from(chat_id).get() or 0, self.projects.room(chat_id).wall)

    def _quotable(self, message_id: str | None, chat_id: str) -> Message | None:
        """Returns a quoted message. Only our own history is used, since a sender can forge the preview in a frame."""
        if not message_id or self._is_walled_off(message_id, self.projects.room(chat_id).wall):
            return None
        return self.history.find(message_id, chat_id)

    def _is_walled_off(self, message_id: str, wall: int) -> bool:
        """Returns whether it is from before its group last became a work room, or ceased to be one."""
        return bool(wall) and self.history.number_of(message_id) <= wall

    def may_have_files(self, chat: Chat, batch: list[Stored]) -> bool:
        if any(stored.message.attachments or stored.message.reply_to for stored in batch):
            return True
        return self.history.has_files_before(chat.id, batch[0].n, self.settings.now.context_messages)

    def surrounding(self, chat: Chat, batch: list[Stored]) -> tuple[list[Stored], dict[str, Message]]:
        """Returns a batch's context, oldest first, and the quoted messages that we have, by id."""
        span = (chat.id, self._fresh_from(chat.id), batch[0].n, self.settings.now.context_messages)
        quotes = Counter(stored.message.reply_to for stored in batch)  # how often each message is quoted
        places: list[tuple[int, str, AddressedBy | None, float]] = []  # the context, with ids for messages

        def read_one_by_one() -> Iterator[tuple[Message, int]]:
            for n, message, addressed_by, arrived_at in self.history.context(*span):
                places.append((n, message.id, addressed_by, arrived_at))
                if message.reply_to:  # The newest come first, so this is counted before its original is read.
                    quotes[message.reply_to] += 1
                yield message, 1 + quotes.pop(message.id, 0)
            for message_id, count in quotes.items():
                if original := self._quotable(message_id, chat.id):
                    yield original, count

        spare = TURN_CHARACTERS - sum(size_of(stored.message) for stored in batch)
        kept = share_out(read_one_by_one(), spare)
        return [Stored(n, kept[message_id], way, at) for n, message_id, way, at in reversed(places)], kept

    def _meanwhile(self, chat: Chat, first: int, last: int) -> list[Line]:
        """Returns what was said after a batch began and is no part of it. Only the prompt shows this."""
        if first >= self.history.last_n():
            return []
        limit = self.settings.now.context_messages
        after = max(first, self._fresh_from(chat.id))
        rows = self.history.meanwhile(chat.id, after, last, limit)
        shortened = (stored._replace(message=cut(stored.message, LEAST_KEPT)) for stored in rows)
        said = sorted(shortened)[-limit:]
        found = (self._quotable(it.message.reply_to, chat.id) for it in said)
        return self.lines(said, {it.id: cut(it, LEAST_KEPT) for it in found if it})


def _terminal(project: str) -> Sender:
    """Returns the sender of words that we passed on. A host must not take them for its own."""
    return Sender(id="terminal", name=project, kind="agent", is_owner=False)
