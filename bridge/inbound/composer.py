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
from bridge.rules.batch import (
    LEAST_KEPT,
    MOST_CONTEXT,
    RECENT,
    TURN_CHARACTERS,
    context_size,
    cut,
    share_out,
    size_of,
)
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

    def turn(self, turn_id: str, chat: Chat, batch: list[Stored], *, wakes: bool = True) -> Turn:
        first = batch[0].n
        heard = self._heard_through(chat.id, first)
        unheard = self.history.count_between(chat.id, heard, first) if wakes else 0
        earlier, quoted = self.surrounding(chat, batch, unheard)
        meanwhile = self._meanwhile(chat, first, batch[-1].n)
        left_out = self._left_out(chat, batch, earlier, meanwhile, heard, unheard) if wakes else 0
        reader = Reader(self.settings.now.timezone, left_out=left_out)
        turn = self._turn(
            turn_id, chat, self.lines(earlier, quoted), self.lines(batch, quoted), meanwhile, reader
        )
        return turn | {"wake": wakes}

    def errand_turn(self, turn_id: str, request: Line, brought: list[Line], source: ErrandSource) -> Turn:
        """Returns the direct chat's turn for a message from another. It has nothing of the direct chat's own."""
        chat = self.directory.chat(self.directory.owner_chat)
        reader = Reader(self.settings.now.timezone, errand=source)
        return self._turn(turn_id, chat, brought, [request], [], reader) | {"errand": source}

    def _turn(
        self,
        turn_id: str,
        chat: Chat,
        context: list[Line],
        messages: list[Line],
        meanwhile: list[Line],
        reader: Reader,
    ) -> Turn:
        return {
            "format": 1,
            "id": turn_id,
            "created_at": timestamp(time.time()),
            "wake": True,
            "addressed": any(line["addressed_by"] for line in messages),
            "trust": trust_of(messages),
            "agent": self._agent(),
            "chat": self._room(chat),
            "context": context,
            "context_left_out": reader.left_out,
            "messages": messages,
            "prompt": self._render(chat, context, messages, meanwhile, reader).text,
        }

    def _render(
        self, chat: Chat, context: list[Line], messages: list[Line], meanwhile: list[Line], reader: Reader
    ) -> Rendered:
        quotes = (line["reply_to"] for line in (*context, *meanwhile, *messages))
        # Many lines may quote one long paste, which is read only once.
        originals = map(self.history.whole, {quote["id"] for quote in quotes if quote and quote["text"]})
        authors = {it.message.id: self._author(it.message) for it in originals if it}
        reader = reader._replace(members=self._members(chat), authors=authors)
        return prompt.render(self._agent(), self._room(chat), context, messages, meanwhile, reader)

    def _members(self, chat: Chat) -> list[Sender]:
        """Returns a shared group's other members, with the owner first."""
        directory = self.directory
        members = directory.chats.members(chat.id) if chat.is_shared else []
        senders = (
            Sender(id=it.id, name=it.name, kind=it.kind, is_owner=it.id == directory.owner)
            for it in members
            if it.id != directory.me
        )
        return sorted(senders, key=lambda it: not it["is_owner"])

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
        context = self.unseen_context(chat, records[0], turns[0], seen)
        meanwhile = []
        if not records[0].errand:
            shown = {line["id"] for line in messages}
            said = self._meanwhile(chat, records[0].first_n, records[-1].last_n)
            meanwhile = self._unseen([it for it in said if it["id"] not in shown], records[0].project, seen)
        is_fresh = self.fresh_from(chat.id) < records[0].first_n
        reader = reader._replace(left_out=turns[0].get("context_left_out", 0) if is_fresh else 0)
        return self._render(chat, context, messages, meanwhile, reader)

    def unseen_context(self, chat: Chat, record: TurnRecord, turn: Turn, seen: Seen) -> list[Line]:
        """Returns what of a turn's context its prompt shows. An errand's is from another chat, and is all shown."""
        context = self._still_shown(turn["context"], chat.id)
        if record.errand:
            return context
        if fresh_from := self.fresh_from(chat.id):
            context = [line for line in context if self.history.number_of(line["id"]) > fresh_from]
        return self._unseen(context, record.project, seen)

    def new_messages(self, turns: Sequence[Turn]) -> list[Line]:
        return [line for turn in turns for line in self._still_shown(turn["messages"], turn["chat"]["id"])]

    def standing_text(self, chat: Chat, host_rules: str) -> str:
        return prompt.standing_text(self._agent(), self._room(chat), host_rules, self._members(chat))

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
                "sender": self._author(message) if message.terminal else senders[message.sender_id],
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

    def _author(self, message: Message) -> Sender:
        """A host must not take the words that we passed on from a terminal for its own."""
        if message.terminal:
            return Sender(id="terminal", name=message.terminal, kind="agent", is_owner=False)
        return self._sender(message.sender_id)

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

    def fresh_from(self, chat_id: str) -> int:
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
        return self.history.has_files_before(chat.id, batch[0].n, self.recent)

    @property
    def recent(self) -> int:
        """How many earlier messages come with their files."""
        return context_size(self.settings.now.context_messages, 0)

    def _heard_through(self, chat_id: str, before: int) -> int:
        return max(self.history.last_woken_at(chat_id, before), self.fresh_from(chat_id))

    def _left_out(
        self,
        chat: Chat,
        batch: list[Stored],
        context: list[Stored],
        meanwhile: list[Line],
        heard: int,
        unheard: int,
    ) -> int:
        """Counts other people's messages after `heard` that the host is not given.

        `unheard` is how many of anyone's came between that and the batch.
        """
        last = batch[-1].n
        since_first = self.history.count_between(chat.id, max(heard, batch[0].n - 1), last)
        others = unheard + since_first - self.history.count_between(chat.id, heard, last, only_own=True)
        given = [it.n for it in (*context, *batch) if it.message.sender_id != self.directory.me]
        given += (self.history.number_of(it["id"]) for it in meanwhile if it["sender"]["kind"] != "self")
        return max(0, others - sum(heard < n < last for n in given))

    def lines_before(self, chat_id: str, n: int) -> list[Stored]:
        """Returns the last ten messages before that one, oldest first, whatever CLAW_CONTEXT_MESSAGES says."""
        return list(self.history.context(chat_id, self.fresh_from(chat_id), n, RECENT))[::-1]

    def surrounding(
        self, chat: Chat, batch: list[Stored], unheard: int = 0
    ) -> tuple[list[Stored], dict[str, Message]]:
        """Returns a batch's context, oldest first, and the quoted messages that we have, by id."""
        size = context_size(self.settings.now.context_messages, unheard)
        span = (chat.id, self.fresh_from(chat.id), batch[0].n, size)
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
        limit = context_size(self.settings.now.context_messages, MOST_CONTEXT)
        after = max(first, self.fresh_from(chat.id))
        rows = self.history.meanwhile(chat.id, after, last, limit)
        shortened = (stored._replace(message=cut(stored.message, LEAST_KEPT)) for stored in rows)
        said = sorted(shortened)[-limit:]
        found = (self._quotable(it.message.reply_to, chat.id) for it in said)
        return self.lines(said, {it.id: cut(it, LEAST_KEPT) for it in found if it})
