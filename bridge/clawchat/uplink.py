"""Builds the frames that we send."""

import json
import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from bridge import __version__
from bridge.basics.loose import Json
from bridge.rules.mentions import Piece
from bridge.rules.splitting import first_characters
from bridge.rules.values import Attachment, Chat

PREVIEW_CHARACTERS = 200


class Uplink(NamedTuple):
    """Holds a frame to send. `encode` adds the version, the trace id and the time."""

    event: str
    payload: Json
    chat_id: str | None = None
    to: Json | None = None

    def encode(self, trace_id: str = "") -> str:
        frame = {
            "version": "2",
            "event": self.event,
            "trace_id": trace_id or new_trace_id(),
            "emitted_at": int(time.time() * 1000),
            "payload": self.payload,
            "chat_id": self.chat_id,
            "to": self.to,
        }
        return json.dumps({key: value for key, value in frame.items() if value is not None})


class Quoted(NamedTuple):
    """Describes the message that a reply quotes, from which the reply's preview is built."""

    message_id: str
    sender_id: str | None = None  # This is None if we do not have the original.
    sender_name: str = ""
    text: str = ""


def new_trace_id() -> str:
    return f"claw-{os.urandom(12).hex()}"


def connect(token: str, nonce: str, device_id: str, install_id: str, reliable: bool) -> Uplink:
    wanted = dict.fromkeys(("device_replay", "chat_meta_events", "notify_signals", "install_conflict"), True)
    wanted |= {"reliable_delivery": reliable, "reliable_delivery_v2": reliable, "multi_device": False}
    client = {"client_version": f"claw-bridge/{__version__}", "protocol_version": 2, "capabilities": wanted}
    identity = {"token": token, "nonce": nonce, "device_id": device_id, "install_id": install_id}
    return Uplink("connect", identity | client)


def message(
    chat_id: str, message_id: str, pieces: Sequence[Piece], files: Sequence[Attachment], quoted: Quoted | None
) -> Uplink:
    fragments: list[Json] = [
        {"kind": "text", "text": piece}
        if isinstance(piece, str)
        else {"kind": "mention", "user_id": piece.id, "display": piece.name}
        for piece in pieces
    ]
    mentions = [fragment for fragment in fragments if fragment["kind"] == "mention"]
    fragments += (
        {key: getattr(file, key) for key in ("kind", "name", "mime", "size", "url")} for file in files
    )
    reply = _reply(quoted) if quoted else None
    content = {"body": {"fragments": fragments}, "context": {"mentions": mentions, "reply": reply}}
    event = "message.reply" if quoted and quoted.sender_id else "message.send"
    return Uplink(event, {"message_id": message_id, "message_mode": "normal", "message": content}, chat_id)


def _reply(quoted: Quoted) -> Json:
    fragments = [{"kind": "text", "text": first_characters(quoted.text, PREVIEW_CHARACTERS)}]
    preview = {"id": quoted.sender_id, "nick_name": quoted.sender_name, "fragments": fragments}
    return {"reply_to_msg_id": quoted.message_id, "reply_preview": preview if quoted.sender_id else None}


def reaction(chat_id: str, message_id: str, emoji: str, removed: bool) -> Uplink:
    return Uplink(
        "message.reaction", {"target_message_id": message_id, "emoji": emoji, "removed": removed}, chat_id
    )


def typing(chat: Chat, on: bool) -> Uplink:
    to = {"id": chat.id, "type": "group"} if chat.is_group else {"id": chat.peer_id, "type": "direct"}
    return Uplink("typing.update", {"is_typing": on}, chat.id, to)
