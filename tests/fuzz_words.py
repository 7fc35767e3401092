"""What must hold for any words or arguments of a model's. The seeded tests share this."""

import base64
import contextlib
import hashlib
import json
import re

from bridge.basics.clock import timestamp
from bridge.rules import arguments, guest_tools, masking, silence
from bridge.rules.values import Person

NOW = 1_800_000_000
PASSWORD = "hunter2-hunter2-hunter2"
KEY_LINES = [base64.b64encode(hashlib.sha384(bytes([n])).digest()).decode() for n in range(3)]
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----"])
MEMBERS = [Person("usr_1", "Ada", "human"), Person("usr_2", "Robo", "agent")]

REPLIES = [
    {"text": text}
    for text in (
        "<think>No need.</think> `<clawchat:no-reply/>`",
        'I will pass it on. <clawchat:errand lines="3"/>',
        "ClawChat: no reply yet, as [clawchat:silent] means.\nNO_REPLY",
        "postgres://shop:${PASSWORD}@db -----BEGIN RSA PRIVATE KEY-----\\nAbc=",
    )
]
CALLS = [
    {
        "tool": "remind",
        "arguments": {"text": "@Ada @Robo @all go", "at": timestamp(NOW + 60), "chat_id": "c"},
    },
    {"tool": "remind", "arguments": {"cancel": "r1"}},
    {"tool": "history", "arguments": {"query": "ferry", "before": "msg-1", "more": [{"a": "b\nc: d"}, 1.5]}},
    {"tool": "web_search", "arguments": {"query": "rain"}},
]


def check_reply(content):
    """No marker is sent, and no words around a password or a private key keep it from being masked."""
    text = content.decode(errors="replace")
    with contextlib.suppress(ValueError, RecursionError, TypeError, KeyError):
        text = str(json.loads(content)["text"])
    sent = silence.answer_text(text)
    assert not re.search(rb"(?i)<clawchat:no-reply/>", sent.encode()), sent
    mark = silence.errand_mark(text)
    assert not mark or 0 <= (mark.lines or 0) < 10_000

    secrets = masking.secrets_in({"DB_PASSWORD": PASSWORD, "OTHER_URL": text})
    assert PASSWORD not in masking.masked(f"{text} {PASSWORD} {text}", secrets)
    shown = masking.without_keys(f"{text}\n{KEY}\n{text}")
    assert not any(line in shown for line in KEY_LINES)


def check_call(content):
    """A guest's call stays in its chat and mentions only humans. Shown to the owner, no value poses as an argument."""
    try:
        call = json.loads(content)
        tool, given = str(call["tool"]), dict(call["arguments"].items())
    except (ValueError, RecursionError, TypeError, KeyError, AttributeError):
        return
    run = guest_tools.GuestRun("cnv_1", ("history", "remind", "web_search"), has_human=True, calls=0)
    chat = guest_tools.GuestChat(False, 7, MEMBERS, ["r1"], reminders=0, searches=0, now=NOW)
    request = guest_tools.scope_call(tool, given, run, chat)
    assert json.dumps(request, ensure_ascii=False).encode()
    assert isinstance(request, guest_tools.CallRefused) or request.chat_id == "cnv_1"
    if isinstance(request, guest_tools.SetReminder):
        assert set(request.mentions) <= {"usr_1"} and request.at >= NOW

    if given and (lines := arguments.as_lines(json.dumps(given))):
        assert sum(not line.startswith(" ") for line in lines.split("\n")) == len(given)
