"""The sandbox's people and chats, and the things that they can do."""

import base64
import json
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from bridge.basics.ids import new_id
from bridge.basics.untrusted import Json

SERVICE_RESTART = 1012  # This is the standard WebSocket close code.
DEFAULT_SETTINGS = {"muted": False, "reply_mode": "all", "batch_delay_seconds": 10}


class ErrorAnswer(Exception):
    """A route raises this to answer with an error code in the envelope."""

    def __init__(self, code: int, msg: str, data: Json | None = None) -> None:
        super().__init__(msg)
        self.code = code
        self.data = data


@dataclass
class ServerChat:
    """Holds one direct chat or group, as the server knows it."""

    kind: str
    members: list[str]  # In a group, the first member is the owner.
    title: str | None = None
    description: str = ""


@dataclass
class Card:
    """Holds a call that waits for the owner's approval, and the function that carries it out."""

    operation: str
    call: str
    perform: Callable[[], Any]


def frame(event: str, payload: Any, **rest: Any) -> Json:
    stamp = {"version": "2", "event": event, "trace_id": new_id(), "emitted_at": int(time.time() * 1000)}
    return stamp | {"payload": payload} | rest


class World:
    """Holds all the server's state, and lets a test act as the people in it.

    It starts with an owner, a friend, two agents, the owner's direct chat and one group. `me` is the user
    id of the agent that pairs.
    """

    def __init__(self) -> None:
        self.changed = threading.Condition()  # It guards all this state, and wakes the sockets' threads.
        self.people: dict[str, Json] = {}
        self.agents: dict[str, Json] = {}  # These are the owner's agents, by agent id.
        self.rooms: dict[str, ServerChat] = {}
        self.settings: dict[tuple[str, str], Json] = {}  # The key is a group id and an agent id.
        self.media: dict[str, bytes] = {}

        self.owner = self.add_person("Owner")
        self.locale = ""  # what the owner's app reports
        self.friend = self.add_person("Friend")
        self.agent_id, self.me = self.add_agent("Scout", "Be brief and friendly.")
        self.other_agent_id, self.other_agent = self.add_agent("Robo", "Be helpful.")
        self.friends = {self.owner, self.friend, self.other_agent}
        self.direct = self.direct_with(self.owner)
        self.group = self.add_group("Weekend trip", self.owner, self.friend, self.other_agent, self.me)
        self.rooms[self.group].description = "We are planning a hike. Keep it short."

        self.codes: dict[str, str] = {}  # Each code maps to the device that spent it, or to "".
        self.code = self.new_code()
        self.device = self.refresh_token = self.previous_refresh_token = ""
        self.token_seconds = 86_400
        self.tokens: dict[str, float] = {}

        self.asks_approval = True
        self.card_seconds = 300.0
        self.allowed_once: set[str] = set()
        self.cards: dict[str, Card] = {}

        self.log: list[Json] = []  # This holds every frame for the agent that can be replayed.
        self.cursors: dict[str, int] = {}
        self.live: list[Json] = []  # These frames are sent once and never replayed.
        self.connection: object | None = None
        self.close_with: tuple[int, str] | None = None
        self.sent: dict[str, Json] = {}  # This holds the agent's messages, one for each id.
        self.announce: Callable[[Json], None] = lambda happening: None

    # These methods set the world up.

    def add_person(self, name: str, kind: str = "user") -> str:
        user_id = f"usr_{new_id()}"
        self.people[user_id] = {"id": user_id, "nickname": name, "type": kind}
        return user_id

    def add_agent(self, name: str, behavior: str = "") -> tuple[str, str]:
        agent_id = f"agt_{new_id()}"
        user_id = self.add_person(name, "agent")
        identity = {"id": agent_id, "user_id": user_id, "owner_id": self.owner}
        self.agents[agent_id] = identity | {"nickname": name, "behavior": behavior}
        return agent_id, user_id

    def add_group(self, title: str, *members: str) -> str:
        chat_id = f"cnv_{new_id()}"
        self.rooms[chat_id] = ServerChat("group", list(members), title)
        return chat_id

    def direct_with(self, peer: str) -> str:
        for chat_id, room in self.rooms.items():
            if room.kind == "direct" and peer in room.members:
                return chat_id
        chat_id = f"cnv_{new_id()}"
        self.rooms[chat_id] = ServerChat("direct", [peer, self.me])
        return chat_id

    def new_code(self) -> str:
        code = "".join(secrets.choice("ABCDEFGHJKMNPQRSTVWXYZ23456789") for _ in range(8))
        self.codes[code] = ""
        return code

    def new_tokens(self) -> Json:
        now = int(time.time())
        claims = {"sub": self.me, "oid": self.owner, "iat": now, "exp": now + self.token_seconds}
        body = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
        token = f"sandbox.{body}.{secrets.token_urlsafe(16)}"
        self.tokens[token] = now + self.token_seconds
        self.refresh_token = secrets.token_urlsafe(32)
        return {"access_token": token, "refresh_token": self.refresh_token}

    def accepts(self, token: object) -> bool:
        return isinstance(token, str) and self.tokens.get(token, 0) > time.time()

    def has_us_in(self, chat_id: str) -> bool:
        return chat_id in self.rooms and self.me in self.rooms[chat_id].members

    # These methods act as the people in the chats, or as the server.

    def message(self, chat_id: str, sender: str, *pieces: str | Json, reply_to: str = "") -> Json:
        fragments = [{"kind": "text", "text": piece} if isinstance(piece, str) else piece for piece in pieces]
        mentions = [fragment for fragment in fragments if fragment["kind"] == "mention"]
        reply = {"reply_to_msg_id": reply_to, "reply_preview": None} if reply_to else None
        content = {"body": {"fragments": fragments}, "context": {"mentions": mentions, "reply": reply}}
        payload = {"message_id": f"msg-{new_id()}", "message_mode": "normal", "message": content}
        origin = {"id": sender, "type": "direct", "nick_name": ""}
        event = "message.reply" if reply else "message.send"
        return frame(event, payload, chat_id=chat_id, chat_type=self.rooms[chat_id].kind, sender=origin)

    def mention(self, user_id: str) -> Json:
        display = "all" if user_id == "all" else self.people[user_id]["nickname"]
        return {"kind": "mention", "user_id": user_id, "display": display}

    def say(self, chat_id: str, sender: str, *pieces: str | Json, reply_to: str = "") -> str:
        message = self.message(chat_id, sender, *pieces, reply_to=reply_to)
        if self.has_us_in(chat_id):
            self.push(message)
        return str(message["payload"]["message_id"])

    def push(self, *frames: Json) -> None:
        with self.changed:
            self.log += frames
            self.changed.notify_all()

    def recall(self, chat_id: str, message_id: str) -> None:
        self.push(frame("message.recall", {"target_message_id": message_id}, chat_id=chat_id))

    def signal(self, kind: str, entity_id: str) -> None:
        self.push(frame("notify.signal", {"type": kind, "entity_id": entity_id}))

    def invalidate(self, chat_id: str, scope: Iterable[str]) -> None:
        with self.changed:
            if self.connection:
                self.live.append(frame("chat.metadata.invalidated", {"scope": list(scope)}, chat_id=chat_id))
                self.changed.notify_all()

    def configure(self, chat_id: str, agent_id: str = "", **changes: Any) -> None:
        key = (chat_id, agent_id or self.agent_id)
        with self.changed:
            self.settings[key] = self.settings.get(key, DEFAULT_SETTINGS) | changes
            if key[1] == self.agent_id:
                self.signal("agent.config.changed", self.agent_id)

    def describe(self, chat_id: str, description: str) -> None:
        self.rooms[chat_id].description = description
        self.invalidate(chat_id, ["description"])

    def set_member(self, chat_id: str, user_id: str, present: bool) -> None:
        with self.changed:
            room = self.rooms[chat_id]
            others = [member for member in room.members if member != user_id]
            room.members = [*others, user_id] if present else others
            self.signal("conversation.member_added" if present else "conversation.member_removed", chat_id)

    def settle(self, request_id: str, outcome: str) -> None:
        """Answers an approval card as the owner, and sends the outcome to the agent."""
        with self.changed:
            card = self.cards.pop(request_id)
            try:
                result = card.perform() if outcome == "approved" else None
            except ErrorAnswer:
                result = None
                outcome = "failed"
            if outcome == "approved_retry":
                self.allowed_once.add(card.call)
            verdict = {"kind": "permission_result", "request_id": request_id, "outcome": outcome}
            gives_no_id = card.call == "POST /v1/conversations"
            notice = self.message(self.direct, "system")
            notice["payload"]["metadata"] = verdict | {"result": None if gives_no_id else result}
            self.push(notice)

    def hang_up(self, code: int = SERVICE_RESTART, reason: str = "") -> None:
        with self.changed:
            if self.connection:
                self.close_with = (code, reason)
                self.changed.notify_all()
