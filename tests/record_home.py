"""Keeps a home written by this release, for later ones to open: python -m tests.record_home

It is killed with work in every state: a turn in the inbox, a waiting batch, a schedule, a pending approval
and a send that was never acknowledged. Its tokens were only ever good for the sandbox that made them.
"""

import json
import shutil
import tempfile
import time
from pathlib import Path

from bridge import __version__
from bridge.rules.reasons import Waiting
from bridge.sandbox.server import Sandbox
from tests.rig import Rig, until


def record(rig, world, target):
    world.configure(world.group, batch_delay_seconds=3600)
    rig.start(groups="on")
    ids = {name: getattr(world, name) for name in ("owner", "friend", "me", "agent_id", "direct", "group")}
    rig.drop({"action": "schedule", "text": "Happy new year.", "cron": "0 0 1 1 *"}, "schedule.json")
    rig.receipt("schedule.json")
    time.sleep(1.2)
    rig.tell("yes")
    ids["schedule"] = rig.receipt("schedule.json", "done")["result"]["id"]
    ids["unanswered"] = rig.tell("never answered")
    rig.turn_with(ids["unanswered"])
    ids["batched"] = world.say(world.group, world.friend, "still waiting")
    rig.expect(ids["batched"], Waiting.BATCHED)
    rig.drop({"action": "create_group", "title": "Plans", "member_ids": [world.friend]}, "approval.json")
    ids["card"] = rig.receipt("approval.json")["request_id"]
    world.mischief.withholds_acks = True
    rig.drop({"chat_id": "owner", "text": "sent, but not known to be"}, "unacknowledged.json")
    ids["unacknowledged"] = until(lambda: rig.frames()[1:])[0]["payload"]["message_id"]
    rig.kill()
    shutil.copytree(
        rig.home.root,
        target / "home",
        ignore=shutil.ignore_patterns("*-shm", ".env", ".gitignore", "status.json"),
    )
    (target / "world.json").write_text(json.dumps(ids, indent=2) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        record(
            Rig(Path(folder), sandbox), sandbox.world, Path(__file__).parent / f"fixtures/home-{__version__}"
        )
