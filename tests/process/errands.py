"""Asking for an errand, and following it."""

import json
import re

from tests.process.phone import hear


def wish(rig, text, sender=None, **keys):
    world = rig.world
    pieces = (world.mention(world.me), f" {text} guest:Passing.+errand", *keys.pop("files", ()))
    return world.say(world.group, sender or world.friend, *pieces, **keys)


def offered(rig, words):
    return re.findall(r"/do \d+", hear(rig, rig.world.direct, words))[-1]


def why(rig, message_id):
    return next(it for it in json.loads(rig.cli("why", "--json").stdout) if it["message_id"] == message_id)[
        "sentence"
    ]
