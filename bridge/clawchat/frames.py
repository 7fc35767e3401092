"""Parses the server's frames into typed events, and builds ours. Bad input becomes `Unreadable` and never raises."""

import json
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from bridge import __version__
from bridge.basics import untrusted
from bridge.basics.untrusted import Json, count_in, id_in, list_in, object_in, seconds_in, text_in
from bridge.rules.mentions import Piece
from bridge.rules.splitting import first_characters
from bridge.rules.values import EVERYONE, Attachment, Chat, Message

FRAME_LIMIT = 8 << 20
EXCERPT = 4096
HIDDEN_KINDS = ("widget", "widget_action")  # Their text is data for the app, which nobody has seen.
FILE_KINDS = ("image", "file", "audio", "video")
CLOCK_SLACK = 300
PREVIEW_CHARACTERS = 200


class Challenge(NamedTuple):
    """The server opens the handshake with a nonce, which our `connect` frame must repeat."""

    nonce: str


class Hello(NamedTuple):
    """The server accepted the handshake, and says how it wants frames to be acknowledged."""

    device_id: str
    ack_epoch: Any  # This is None unless the server counts frames with `dseq`.


class HelloFailed(NamedTuple):
    """The server refused the handshake. The reason says whether a new token would help."""

    reason: str


class Ack(NamedTuple):
    """The server accepted the frame that we sent with this trace id."""

    trace_id: str
    at: float | None = None  # by the server's clock


class Rejected(NamedTuple):
    """The server refused the frame that we sent with this trace id. `retry_after` is in seconds."""

    trace_id: str
    code: str
    retry_after: float | None
    is_final: bool = False  # The server says that trying again will not help.


class Said(NamedTuple):
    """Somebody sent a message in one of our chats."""

    message: Message
    in_group: bool
    words: str  # This is the text without its mentions.
    provisional: bool  # A streamed copy is provisional, because the real message replaces it.


class Recalled(NamedTuple):
    """A sender took a message back. This can arrive before the message itself, and more than once."""

    message_id: str
    chat_id: str


class Verdict(NamedTuple):
    """The server reports what became of an approval card that the owner was shown."""

    message_id: str
    request_id: str
    outcome: str
    result: Any


class Signal(NamedTuple):
    """Something changed on the server. The signal only names it, so it must be read again over REST."""

    type: str
    entity_id: str


class MetadataChanged(NamedTuple):
    """Our copy of a title, description or behavior is out of date. An empty scope means all of them."""

    chat_id: str
    scope: frozenset[str]


class ReplayDone(NamedTuple):
    """The server has sent everything that we missed, and the frames that follow are live."""


class HistoryTruncated(NamedTuple):
    """The server has discarded messages that we never received."""

    key: str  # The key stays the same if this notice is replayed.
    may_be_new_device: bool = False  # The server also says this to a device that has lost nothing.


class Unreadable(NamedTuple):
    """A frame could not be understood. Its beginning is kept, so that someone can find out why."""

    cause: str
    excerpt: str
    surely_direct: bool


News = Said | Recalled | Verdict | Signal | MetadataChanged | ReplayDone | HistoryTruncated | Unreadable
Handshake = Challenge | Hello | HelloFailed
Event = Handshake | Ack | Rejected | News


class Frame(NamedTuple):
    """Holds one parsed frame: its event, and the numbers by which it is acknowledged."""

    event: Event | None  # A frame that we ignore has no event, but must still be acknowledged.
    dseq: int | None = None
    seq: int | None = None
    emitted_at: float | None = None
    key: str = ""  # The key stays the same each time this frame is replayed.


def parse(raw: str | bytes, now: float) -> Frame:
    """Parses one frame. A replay has thousands, so a message is read by `get`, which is quicker than a path."""
    if len(raw) > FRAME_LIMIT:
        return Frame(_unreadable("over 8 MiB", raw))
    if not (frame := untrusted.json_object(raw)):
        return Frame(_unreadable("not a JSON object, or an empty one", raw))
    name = frame.get("event")
    payload = object_in(frame.get("payload"))
    emitted_at = seconds_in(frame.get("emitted_at"), 1000)
    key = id_in(payload.get("message_id"))
    if name == "message.send" or name == "message.reply":
        # A date in the future is replaced by now, or the message would never grow old enough to be deleted.
        sent_at = emitted_at if emitted_at and emitted_at < now + CLOCK_SLACK else now
        event = _message(frame, payload, key, sent_at, raw)
    else:
        event = _other(frame, payload)
    dseq = count_in(frame.get("dseq"))
    seq = count_in(frame.get("seq"))
    return Frame(event, dseq, seq, emitted_at, key or id_in(name))


def _other(frame: Json, payload: Json) -> Event | None:
    chat_id = id_in(frame, "chat_id")
    trace_id = id_in(frame, "trace_id")
    match frame.get("event"):
        case "connect.challenge":
            return Challenge(text_in(payload, "nonce"))
        case "hello-ok":
            epoch = payload.get("ack_epoch", "") if payload.get("ack_mode") == "dseq" else None
            return Hello(id_in(payload, "device_id"), epoch)
        case "hello-fail":
            return HelloFailed(untrusted.one_line(text_in(payload, "reason")))
        case "message.ack":
            return Ack(trace_id, seconds_in(frame.get("emitted_at"), 1000))
        case "message.error":
            code = id_in(payload, "code") or "server_error"
            retry_after = seconds_in(payload.get("retry_after_ms"), 1000)
            return Rejected(trace_id, code, retry_after, payload.get("retryable") is False)
        case "message.recall" if target := id_in(payload, "target_message_id"):
            return Recalled(target, chat_id)
        case "notify.signal":
            return Signal(id_in(payload, "type"), id_in(payload, "entity_id"))
        case "chat.metadata.invalidated":
            return MetadataChanged(chat_id, frozenset(map(id_in, list_in(payload, "scope"))))
        case "replay.done":
            return ReplayDone()
        case "history.truncated":
            key = f"{trace_id}/{count_in(frame, 'emitted_at')}"
            return HistoryTruncated(key, payload.get("reason") == "cursor_started_above_zero")
    return None


def _message(frame: Json, payload: Json, message_id: str, sent_at: float, raw: str | bytes) -> Event | None:
    sender = id_in(object_in(frame.get("sender")).get("id"))
    chat_id = id_in(frame.get("chat_id"))
    chat_type = frame.get("chat_type")
    if sender == "system":  # Anyone can put metadata in a frame, but only the server can use this id.
        return _verdict(message_id, object_in(payload, "metadata"))
    if payload.get("message_mode") not in (None, "", "normal"):
        return None
    if not (message_id and sender and chat_id and chat_type in ("direct", "group")):
        return _unreadable("a message without its id, sender or chat", raw, chat_type == "direct")

    content = object_in(payload.get("message"))
    body = object_in(content.get("body"))
    context = object_in(content.get("context"))
    text, words, mentions, attachments = _body(list_in(body.get("fragments")))
    if not (attachments or text.strip()):
        return None
    if listed := context.get("mentions"):
        mentions += map(_mentioned_id, list_in(listed))
    mentioned = tuple(dict.fromkeys(filter(None, mentions))) if mentions else ()
    reply = context.get("reply")
    reply_to = (id_in(reply, "reply_to_msg_id") or None) if isinstance(reply, dict) else None
    message = Message(message_id, chat_id, sender, sent_at, text, mentioned, reply_to, attachments)
    return Said(message, chat_type == "group", words, bool(payload.get("stream_merged")))


def _body(fragments: list[object]) -> tuple[str, str, list[str], tuple[Attachment, ...]]:
    """Returns the text, the text without its mentions, the mentioned ids and the attachments."""
    if len(fragments) == 1 and (only := object_in(fragments[0])).get("kind") == "text":  # the usual case
        plain = text_in(only.get("text"))
        return plain, plain, [], ()
    text = []
    words = []
    mentions = []
    attachments = []
    for fragment in map(object_in, fragments):
        kind = fragment.get("kind")
        if kind == "mention":
            user_id = id_in(fragment.get("user_id") or fragment.get("userId"))
            display = text_in(fragment, "display").removeprefix("@")
            mentions.append(user_id)
            text.append(f"@{display or (EVERYONE if user_id == EVERYONE else 'someone')}")
        elif kind in FILE_KINDS:
            name, mime, url = (text_in(fragment, key) for key in ("name", "mime", "url"))
            size, duration = (count_in(fragment, key) for key in ("size", "duration"))
            attachments.append(Attachment(str(kind), name, mime, size, url, duration))
        elif kind not in HIDDEN_KINDS:  # This is text, or an unknown kind that may still carry text.
            words.append(text_in(fragment, "text"))
            text.append(words[-1])
    return "".join(text), "".join(words), mentions, tuple(attachments)


def _mentioned_id(mention: object) -> str:
    if isinstance(mention, dict):
        return id_in(mention, "user_id") or id_in(mention, "userId") or id_in(mention, "id")
    return id_in(mention)


def _verdict(message_id: str, metadata: Json) -> Event | None:
    request_id = id_in(metadata, "request_id")
    outcome = id_in(metadata, "outcome")
    if metadata.get("kind") != "permission_result" or not request_id:
        return None
    return Verdict(message_id or f"{request_id}/{outcome}", request_id, outcome, metadata.get("result"))


def _unreadable(cause: str, raw: str | bytes, surely_direct: bool = False) -> Unreadable:
    excerpt = untrusted.storable(raw[:EXCERPT]) if isinstance(raw, str) else repr(raw[:EXCERPT])
    return Unreadable(cause, excerpt, surely_direct)


class Uplink(NamedTuple):
    """Holds a frame to send. `encode` adds the version, the trace id and the time."""

    event: str
    payload: Json
    chat_id: str | None = None
    to: Json | None = None

    def encode(self, trace_id: str = "") -> str:
        now = int(time.time() * 1000)
        stamp = {"version": "2", "trace_id": trace_id or new_trace_id(), "emitted_at": now}
        return json.dumps(stamp | {key: value for key, value in self._asdict().items() if value is not None})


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
    fragments += ({key: getattr(it, key) for key in ("kind", "name", "mime", "size", "url")} for it in files)
    reply = _reply(quoted) if quoted else None
    content = {"body": {"fragments": fragments}, "context": {"mentions": mentions, "reply": reply}}
    event = "message.reply" if quoted and quoted.sender_id else "message.send"
    return Uplink(event, {"message_id": message_id, "message_mode": "normal", "message": content}, chat_id)


def _reply(quoted: Quoted) -> Json:
    fragments = [{"kind": "text", "text": first_characters(quoted.text, PREVIEW_CHARACTERS)}]
    preview = {"id": quoted.sender_id, "nick_name": quoted.sender_name, "fragments": fragments}
    return {"reply_to_msg_id": quoted.message_id, "reply_preview": preview if quoted.sender_id else None}


def reaction(chat_id: str, message_id: str, emoji: str, removed: bool) -> Uplink:
    payload = {"target_message_id": message_id, "emoji": emoji, "removed": removed}
    return Uplink("message.reaction", payload, chat_id)


def typing(chat: Chat, on: bool) -> Uplink:
    to = {"id": chat.id, "type": "group"} if chat.is_group else {"id": chat.peer_id, "type": "direct"}
    return Uplink("typing.update", {"is_typing": on}, chat.id, to)
