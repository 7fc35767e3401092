"""Results as a model is given them, where that differs from a receipt."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from bridge.basics.clock import parse_timestamp
from bridge.basics.untrusted import Json, object_in, objects_in, text_in

COLUMNS = ("id", "sent_at", "kind", "sender", "text", "more")
FILE_KEYS = ("name", "path", "error", "transcript", "transcript_error")


def local_time(written: str, zone: tzinfo | None, timespec: str) -> str:
    """Writes a time in the owner's zone, as a prompt does. One that cannot be converted stays as it is."""
    moment = parse_timestamp(written)
    if moment is None:
        return written
    try:
        return datetime.fromtimestamp(moment, zone).astimezone(zone).isoformat(timespec=timespec)
    except (ValueError, OverflowError, OSError):
        return written


def brief_history(lines: Sequence[Json], zone: tzinfo | None) -> Json:
    """Returns found messages as rows under their chats, oldest first.

    A session keeps each result in its context, so a key or a chat is named once, and what is empty is left out.
    A time has an offset of its own only if the clocks have changed between it and the last line.
    """
    offset = local_time(text_in(lines[-1], "sent_at"), zone, "minutes")[-len("+00:00") :]
    chats: dict[str, Json] = {}
    for line in lines:
        chat_id = text_in(line, "chat_id")
        chat: Json = {"chat_id": chat_id, "chat_title": line.get("chat_title"), "messages": []}
        chats.setdefault(chat_id, chat)["messages"].append(_row(line, zone, offset))
    return {"columns": COLUMNS, "utc_offset": offset, "chats": list(chats.values())}


def _row(line: Json, zone: tzinfo | None, offset: str) -> list[object]:
    """Gives the sender's kind a column of its own, so that no name can pose as the owner."""
    sender = object_in(line, "sender")
    kind = "owner" if sender.get("is_owner") else sender.get("kind")
    sent_at = local_time(text_in(line, "sent_at"), zone, "minutes").removesuffix(offset)
    row: list[object] = [line.get("id"), sent_at, kind, sender.get("name"), line.get("text")]
    files = [{key: it[key] for key in FILE_KEYS if it.get(key)} for it in objects_in(line, "attachments")]
    extras = {"reply_to": line.get("reply_to"), "files": files, "truncated": line.get("truncated")}
    more = {key: value for key, value in extras.items() if value}
    return [*row, more] if more else row
