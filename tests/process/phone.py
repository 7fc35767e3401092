"""The owner's side of a test: reading what reaches the phone, and answering it."""

import json

from tests.rig import text_of, until

NO_PAUSE = "from bridge.store import questions\nquestions.PAUSE_AFTER_DROP = questions.PAUSE_AFTER_ANSWER = 0"


def reply(rig, *pieces, chat=None, sender=None, reply_to="", after=1):
    """Says something that is dated a little later, as if the question had been read first."""
    world = rig.world
    message = world.message(chat or world.direct, sender or world.owner, *pieces, reply_to=reply_to)
    message["emitted_at"] += after * 1000
    world.push(message)
    return message["payload"]["message_id"]


def open_question(rig):
    return json.loads(rig.home.status.read_bytes()).get("question") or ""


def pose(rig, text="Deploy?", **keys):
    name = rig.drop({"action": "ask", "text": text} | keys)
    rig.receipt(name, "pending_answer")
    return name


def ending(rig, name):
    """Waits for the final receipt, and returns its answer or its error's code."""
    until(lambda: rig.receipt(name)["status"] != "pending_answer")
    receipt = rig.receipt(name)
    return receipt["result"]["answer"] if receipt["status"] == "done" else receipt["error"]["code"]


def heard(rig, words):
    return until(lambda: [text for text in rig.said() if words in text])[-1]


def id_of(rig, words):
    return next(frame["payload"]["message_id"] for frame in rig.frames() if words in text_of(frame))


def say(rig, room, text, **keys):
    return rig.world.say(room, rig.world.owner, text, **keys)


def hear(rig, chat, words):
    return until(lambda: [text for text in rig.said(chat) if words in text])[-1]
