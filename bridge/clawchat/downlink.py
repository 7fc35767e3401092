"""Parses the server's frames into typed events. Bad input becomes `Unreadable` and never raises."""

import json

from bridge.basics.loose import Json, count_in, id_in, list_in, object_in, seconds_in, text_in
from bridge.basics.text import one_line, storable
from bridge.clawchat import events
from bridge.clawchat.events import Event, Frame, Unreadable
from bridge.rules.values import EVERYONE, Attachment, Message

FRAME_LIMIT = 8 << 20
EXCERPT = 4096
HIDDEN_KINDS = ("widget", "widget_action")  # Their text is data for the app, which nobody has seen.
FILE_KINDS = ("image", "file", "audio", "video")
CLOCK_SLACK = 300


def parse(raw: str | bytes, now: float) -> Frame:
    if len(raw) > FRAME_LIMIT:
        return Frame(_unreadable("over 8 MiB", raw))
    try:
        frame = json.loads(raw)
    except (ValueError, RecursionError):
        frame = None
    if not isinstance(frame, dict):
        return Frame(_unreadable("not a JSON object", raw))
    name, payload = frame.get("event"), object_in(frame.get("payload"))
    emitted_at = seconds_in(frame.get("emitted_at"), 1000)
    key = id_in(payload.get("message_id"))
    if name == "message.send" or name == "message.reply":
        # A date in the future is replaced by now, or the message would never grow old enough to be deleted.
        sent_at = emitted_at if emitted_at and emitted_at < now + CLOCK_SLACK else now
        event = _message(frame, payload, key, sent_at, raw)
    else:
        event = _other(frame, payload)
    return Frame(
        event, count_in(frame.get("dseq")), count_in(frame.get("seq")), emitted_at, key or id_in(name)
    )


def _other(frame: Json, payload: Json) -> Event | None:
    chat_id, trace_id = id_in(frame.get("chat_id")), id_in(frame.get("trace_id"))
    match frame.get("event"):
        case "connect.challenge":
            return events.Challenge(text_in(payload.get("nonce")))
        case "hello-ok":
            epoch = payload.get("ack_epoch", "") if payload.get("ack_mode") == "dseq" else None
            return events.Hello(id_in(payload.get("device_id")), epoch)
        case "hello-fail":
            return events.HelloFailed(one_line(text_in(payload.get("reason"))))
        case "message.ack":
            return events.Ack(trace_id, seconds_in(frame.get("emitted_at"), 1000))
        case "message.error":
            code = id_in(payload.get("code")) or "server_error"
            retry_after = seconds_in(payload.get("retry_after_ms"), 1000)
            return events.Rejected(trace_id, code, retry_after, payload.get("retryable") is False)
        case "message.recall" if target := id_in(payload.get("target_message_id")):
            return events.Recalled(target, chat_id)
        case "notify.signal":
            return events.Signal(id_in(payload.get("type")), id_in(payload.get("entity_id")))
        case "chat.metadata.invalidated":
            return events.MetadataChanged(chat_id, frozenset(map(id_in, list_in(payload.get("scope")))))
        case "replay.done":
            return events.ReplayDone()
        case "history.truncated":
            key = f"{trace_id}/{count_in(frame.get('emitted_at'))}"
            return events.HistoryTruncated(key, payload.get("reason") == "cursor_started_above_zero")
    return None


def _message(frame: Json, payload: Json, message_id: str, sent_at: float, raw: str | bytes) -> Event | None:
    sender = id_in(object_in(frame.get("sender")).get("id"))
    chat_id, chat_type = id_in(frame.get("chat_id")), frame.get("chat_type")
    if sender == "system":  # Anyone can put metadata in a frame, but only the server can use this id.
        return _verdict(message_id, object_in(payload.get("metadata")))
    if payload.get("message_mode") not in (None, "", "normal"):
        return None
    if not (message_id and sender and chat_id and chat_type in ("direct", "group")):
        return _unreadable("a message without its id, sender or chat", raw, chat_type == "direct")

    content = object_in(payload.get("message"))
    context = object_in(content.get("context"))
    text, words, mentions, attachments = _body(list_in(object_in(content.get("body")).get("fragments")))
    if not (attachments or text.strip()):
        return None
    if listed := context.get("mentions"):
        mentions += map(_mentioned_id, list_in(listed))
    mentioned = tuple(dict.fromkeys(filter(None, mentions))) if mentions else ()
    reply = context.get("reply")
    reply_to = (id_in(reply.get("reply_to_msg_id")) or None) if isinstance(reply, dict) else None
    message = Message(message_id, chat_id, sender, sent_at, text, mentioned, reply_to, attachments)
    return events.Said(message, chat_type == "group", words, bool(payload.get("stream_merged")))


def _body(fragments: list[object]) -> tuple[str, str, list[str], tuple[Attachment, ...]]:
    """Returns the text, the text without its mentions, the mentioned ids and the attachments."""
    if len(fragments) == 1 and (only := object_in(fragments[0])).get("kind") == "text":  # the usual case
        plain = text_in(only.get("text"))
        return plain, plain, [], ()
    text, words, mentions, attachments = [], [], [], []
    for fragment in map(object_in, fragments):
        kind = fragment.get("kind")
        if kind == "mention":
            user_id = id_in(fragment.get("user_id") or fragment.get("userId"))
            display = text_in(fragment.get("display")).removeprefix("@")
            mentions.append(user_id)
            text.append(f"@{display or (EVERYONE if user_id == EVERYONE else 'someone')}")
        elif kind in FILE_KINDS:
            name, mime, url = (text_in(fragment.get(key)) for key in ("name", "mime", "url"))
            size, duration = (count_in(fragment.get(key)) for key in ("size", "duration"))
            attachments.append(Attachment(str(kind), name, mime, size, url, duration))
        elif kind not in HIDDEN_KINDS:  # This is text, or an unknown kind that may still carry text.
            words.append(text_in(fragment.get("text")))
            text.append(words[-1])
    return "".join(text), "".join(words), mentions, tuple(attachments)


def _mentioned_id(mention: object) -> str:
    if isinstance(mention, dict):
        return id_in(mention.get("user_id")) or id_in(mention.get("userId")) or id_in(mention.get("id"))
    return id_in(mention)


def _verdict(message_id: str, metadata: Json) -> Event | None:
    request_id, outcome = id_in(metadata.get("request_id")), id_in(metadata.get("outcome"))
    if metadata.get("kind") != "permission_result" or not request_id:
        return None
    return events.Verdict(
        message_id or f"{request_id}/{outcome}", request_id, outcome, metadata.get("result")
    )


def _unreadable(cause: str, raw: str | bytes, surely_direct: bool = False) -> Unreadable:
    excerpt = raw[:EXCERPT]
    return Unreadable(cause, storable(excerpt) if isinstance(excerpt, str) else repr(excerpt), surely_direct)
