"""Stored messages, with names and files filled in, as the document that the host reads."""

import time
from collections.abc import Sequence

from bridge.basics.clock import timestamp
from bridge.config.live import LiveSettings
from bridge.directory.directory import Directory
from bridge.formats import prompt
from bridge.formats.turn import Line, Quote, Room, Self, Turn, owned_by, trust_of
from bridge.inbound.attachments import Attachments
from bridge.rules.batch import is_addressed
from bridge.rules.reasons import Reason
from bridge.rules.values import EVERYONE, Chat, Stored
from bridge.store.history import History
from bridge.store.pairing import Identity


class Composer:
    """Builds the content of a turn file, and the prompt for a run."""

    def __init__(
        self,
        identity: Identity,
        settings: LiveSettings,
        history: History,
        directory: Directory,
        files: Attachments,
    ) -> None:
        self._identity = identity
        self._settings = settings
        self._history = history
        self._directory = directory
        self._files = files

    def has_files(self, chat: Chat, batch: list[Stored]) -> bool:
        """Returns whether the batch or its context has any attachment."""
        in_batch = any(stored.message.attachments for stored in batch)
        return in_batch or self._history.has_files_before(
            chat.id, batch[0].n, self._settings.now.context_messages
        )

    def context(self, chat: Chat, batch: list[Stored]) -> list[Stored]:
        return self._history.before(chat.id, batch[0].n, self._settings.now.context_messages)

    def turn(self, turn_id: str, chat: Chat, batch: list[Stored], wake: bool) -> Turn:
        first, last = batch[0].n, batch[-1].n
        context = self._lines(self.context(chat, batch))
        messages = self._lines(batch)
        agent, room = self._agent(), self._room(chat)
        return {
            "format": 1,
            "id": turn_id,
            "created_at": timestamp(time.time()),
            "wake": wake,
            "addressed": is_addressed(batch),
            "trust": trust_of(messages),
            "agent": agent,
            "chat": room,
            "context": context,
            "messages": messages,
            "prompt": prompt.render(agent, room, context, messages, self._meanwhile(chat, first, last)),
        }

    def prompt_now(self, chat: Chat, turns: Sequence[Turn], first: int, last: int, host_rules: str) -> str:
        """Returns one prompt for these turns as things stand now, or nothing if all their messages are recalled."""
        messages = self._unrecalled([line for turn in turns for line in turn["messages"]])
        if not messages:
            return ""
        context = self._unrecalled(turns[0]["context"])
        meanwhile = self._meanwhile(chat, first, last)
        return prompt.render(self._agent(), self._room(chat), context, messages, meanwhile, host_rules)

    def _unrecalled(self, lines: list[Line]) -> list[Line]:
        kept = [line for line in lines if self._history.reason(line["id"]) is not Reason.RECALLED]
        for line in kept:
            if (quote := line["reply_to"]) and self._history.reason(quote["id"]) is Reason.RECALLED:
                quote["text"] = None
        return kept

    def _meanwhile(self, chat: Chat, first: int, last: int) -> list[Line]:
        return self._lines(self._history.meanwhile(chat.id, first, last, self._settings.now.context_messages))

    def _agent(self) -> Self:
        agent = self._directory.agent
        return {"id": agent.id, "name": agent.name, "behavior": agent.behavior}

    def _room(self, chat: Chat) -> Room:
        if not chat.is_group:
            return Room(
                id=chat.id, type="direct", title=None, description=None, owned_by=None, reply_mode=None
            )
        return {
            "id": chat.id,
            "type": "group",
            "title": chat.title,
            "description": chat.description,
            "owned_by": owned_by(chat.owner_id, our_owner=self._identity.owner, us=self._identity.me),
            "reply_mode": self._directory.settings_for(chat).reply_mode,
        }

    def _lines(self, rows: Sequence[Stored]) -> list[Line]:
        who = self._directory.who
        lines: list[Line] = []
        for _, message, addressed_by, _ in rows:
            user_id, name, kind = who(message.sender_id)
            lines.append(
                {
                    "id": message.id,
                    "sent_at": timestamp(message.sent_at),
                    "sender": {
                        "id": user_id,
                        "name": name,
                        "kind": kind,
                        "is_owner": user_id == self._identity.owner,
                    },
                    "text": message.text,
                    "addressed_by": addressed_by,
                    "mentions": list(message.mentions),
                    "mention_names": [
                        user if user == EVERYONE else who(user).name for user in message.mentions
                    ],
                    "reply_to": self._quote(message.reply_to, message.chat_id) if message.reply_to else None,
                    "attachments": self._files.describe(message) if message.attachments else [],
                }
            )
        return lines

    def _quote(self, message_id: str, chat_id: str) -> Quote:
        """Looks a quote up in our own history. The preview in the frame is not used, as a sender can forge it."""
        original = self._history.find(message_id, chat_id)
        return {"id": message_id, "text": original.text if original else None}
