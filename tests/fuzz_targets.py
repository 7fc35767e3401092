"""What must hold for any input to the two parsers. Shared by the fuzzer and the seeded tests."""

import json
import sqlite3

from bridge.basics.clock import timestamp
from bridge.clawchat import frames
from bridge.formats.receipt import Failure
from bridge.formats.requests import parse
from bridge.rules import mentions, splitting
from bridge.rules.silence import spoken_part
from bridge.rules.values import Person, Waiting
from bridge.store.database import MIGRATIONS
from bridge.store.history import History
from bridge.store.verdicts import Verdicts

TURN = "01KDB3Q7R2M8X4T6V9W1Y5Z0AC"
MENTION = {"kind": "mention", "user_id": "usr_2", "display": "@Bo"}
FILE = {"kind": "image", "url": "", "name": "a.png", "mime": "image/png", "size": 1}
BODY = {
    "body": {"fragments": [MENTION, {"kind": "text", "text": "hi"}, FILE]},
    "context": {"mentions": [MENTION, "all"], "reply": {"reply_to_msg_id": "msg-0"}},
}
VERDICT = {"kind": "permission_result", "request_id": "r", "outcome": "approved", "result": {}}
TOP = {
    "trace_id": "t",
    "emitted_at": 1_700_000_000_000,
    "chat_id": "cnv_1",
    "chat_type": "group",
    "dseq": 1,
    "seq": 1,
}
FRAMES = [
    TOP | {"event": event, "payload": payload, "sender": {"id": sender}}
    for event, sender, payload in (
        ("message.send", "usr_1", {"message_id": "msg-1", "message_mode": "normal", "message": BODY}),
        ("message.send", "system", {"message_id": "sys-1", "metadata": VERDICT}),
        ("message.recall", "usr_1", {"target_message_id": "msg-1"}),
        ("message.error", "", {"code": "send_rate_limited", "retry_after_ms": 5}),
        ("notify.signal", "", {"type": "conversation.dissolved", "entity_id": "cnv_1"}),
        ("chat.metadata.invalidated", "", {"scope": ["title"]}),
        ("hello-ok", "", {"device_id": "d", "ack_mode": "dseq", "ack_epoch": "e"}),
        ("history.truncated", "", {}),
    )
]
REQUESTS = [
    {"turn": TURN, "text": "hi @Bo\n```py\nx\n```", "mentions": ["usr_2"], "files": ["a"], "reply_to": "m"},
    {"action": "send", "chat_id": "owner", "text": "NO_REPLY", "at": "2030-01-01T09:00:00+01:00"},
    {"action": "react", "user_id": "usr_1", "emoji": "👍", "message_id": "m", "removed": True},
    {"action": "ask", "text": "Which?", "choices": ["a", "b"], "free_text": True, "timeout": 1.5},
    {"action": "schedule", "text": "Check CI.", "cron": "0 8 * * 1-5"},
    {"action": "history", "query": "door", "before": "m", "limit": 5},
    {"action": "create_group", "title": "T", "member_ids": ["usr_1"]},
    {"action": "orchestrate.set_agent_settings", "turn": TURN, "purpose": "p", "group_id": "cnv_1"}
    | {"agent_id": "agt_1", "batch_delay_seconds": 5, "reply_mode": "all"},
]

_sql = sqlite3.connect(":memory:")
_sql.executescript(";".join(MIGRATIONS))


def with_replaced(document, place, value):
    """A copy with one of its values, at any depth, swapped for another."""
    copy = json.loads(json.dumps(document))
    holders, slots = [copy], []
    for holder in holders:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        slots += [(holder, key) for key in keys]
        holders += [holder[key] for key in keys if isinstance(holder[key], dict | list)]
    holder, key = slots[place % len(slots)]
    holder[key] = value
    return copy


def check_frame(raw):
    """It never raises, and whatever it yields can be stored and read back."""
    event = frames.parse(raw, 1_800_000_000).event
    history = History(_sql)
    match event:
        case frames.Said(message):
            history.add(message, Waiting.BATCHED, 0)
            assert history.find(message.id, message.chat_id) == message
            assert (
                timestamp(message.sent_at)
                and (message.id + message.chat_id + message.sender_id).isprintable()
            )
        case frames.Verdict():
            Verdicts(_sql).add(*event, 0)
        case frames.Recalled(message_id, chat_id):
            history.recall(message_id, chat_id, 0)
        case frames.Unreadable(cause, excerpt):
            _sql.execute("INSERT INTO unreadable VALUES (NULL, 0, ?, ?)", (cause, excerpt))
    _sql.rollback()


def check_request(content):
    """It is refused with a message that can be written, or its values and its text can be sent."""
    try:
        request = parse(content)
    except Failure as failure:
        assert str(failure).encode()
        return
    json.dumps(vars(request), ensure_ascii=False, allow_nan=False).encode()
    parts = splitting.split(spoken_part(getattr(request, "text", "")), 100)
    assert all(splitting.units(part) <= 100 for part in parts)
    assert mentions.weave(parts or [""], [Person("usr_2", "Bo", "human")])
