"""No frame and no request stops the whole bridge, or blocks what follows it."""

import os
import random

from bridge.formats.requests import ACTIONS
from bridge.turns.states import State
from tests.fuzz_targets import FRAMES, REQUESTS, with_replaced
from tests.rig import until

JUNK = [
    None,
    True,
    -1,
    2**70,
    1e308,
    "",
    " ",
    "..",
    "\ud83d",
    "\x00\n\x1b",
    "x" * 5000,
    [],
    [None],
    {},
    {"id": {}},
]


def test_junk_in_every_field_of_every_frame(rig, world):
    dice = random.Random(1)
    real = [world.direct, world.group, world.owner, world.friend, world.me, "direct", "/stop", "all"]
    rig.start(
        groups="on",
        agent_door="on",
        addressed_by="reply,name",
        answer_cmd="echo ok",
        group_sends_per_minute=0,
    )
    for n in range(3000):
        fresh = world.message(dice.choice(real[:2]), dice.choice(real[2:4]), world.mention(world.me), "hi")
        frame = fresh if n % 2 else dice.choice(FRAMES)
        for _ in range(dice.randint(1, 3)):
            frame = with_replaced(frame, dice.randrange(100), dice.choice(JUNK + real))
        world.push(frame)
    rig.expect(rig.tell("still there?"), State.ANSWERED)


def test_junk_in_every_key_of_every_action(rig, world):
    dice = random.Random(1)
    world.asks_approval = False
    rig.start(groups="on", group_sends_per_minute=0)
    turn = rig.turn_with(rig.tell("go ahead"))["id"]
    good = {key: value for request in REQUESTS for key, value in request.items()} | {
        **dict.fromkeys(("behavior", "description", "line", "plan_id", "code"), "text"),
        **dict.fromkeys(("agent_id", "agent_ids", "checker"), world.other_agent_id),
        **dict.fromkeys(("user_id", "member_id", "member_ids"), world.friend),
        "turn": turn,
        "group_id": world.group,
        "pattern": "review",
        "lead": world.agent_id,
        "at": None,
        "files": None,
    }
    names = []
    for name, action in ACTIONS.items():
        request = {key: good.get(key) for key in action.own_keys() if key not in action.destination_keys}
        request |= {"chat_id": world.group} if action.destination_keys else {}
        for key in [*request, *request, "action"]:
            names.append(rig.drop({"action": name} | request | {key: dice.choice(JUNK)}))

    def unanswered():
        """A question that is behind another has no receipt yet."""
        behind = rig.query("SELECT id FROM questions WHERE stage = 'waiting'")
        return len(set(names) - set(os.listdir(rig.home.receipts))) - len(behind)

    until(lambda: not unanswered())
    assert {rig.receipt(name)["status"] for name in os.listdir(rig.home.receipts)} >= {"done", "failed"}
    assert rig.ask(chat_id="owner", text="still here")["status"] == "sent"
