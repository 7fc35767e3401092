"""Keeps four homes written by a release, for later ones to open: python -m tests.record_home [COMMIT]

The first is killed with work in every state: a turn in the inbox, a waiting batch, a schedule, a pending approval
and a send that was never acknowledged. The second has a preset's session, an answer of `always` and an open question.
The third has two errands that wait for `/do`, and an `always` for a kind of command.
The fourth has an attached session, which has been handed one turn while another waits.
A project is kept too, with its checkpoints.
Their tokens were only ever good for the sandbox that made them. A home that is already kept is left alone.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from bridge.rules.values import Waiting
from tests.mischief import Sandbox
from tests.process.errands import offered, wish
from tests.process.fake_claude import Claude, command
from tests.process.open_agent import OpenAgent
from tests.process.phone import heard
from tests.rig import PROGRAM, Rig, until


def record_home(rig, world):
    world.configure(world.group, batch_delay_seconds=3600)
    rig.start(groups="on")
    ids = {}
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
    return ids


def record_session(rig, world):
    claude = Claude(rig)
    rig.program = PROGRAM
    rig.start(preset="claude")
    claude.turn("do:run,deploy", ("deploy", "always"))
    rig.receipt(
        rig.drop({"action": "ask", "text": "Still open?", "timeout": 600_000}, "open.json"), "pending_answer"
    )
    return {"session": f"session-{claude.noted('start')[0]['pid']}", "asked_at": time.time()}


def record_errands(rig, world):
    claude = Claude(rig)
    rig.program = PROGRAM
    rig.start(preset="claude", groups="on")
    claude.cue("ask", json.dumps([["Bash", {"command": "python3 -m pytest -q"}]]))
    claude.turn("do:ask", ("pytest", "always"))
    ids = {}
    for name in ("first", "second"):
        ids[name] = wish(rig, f"the-{name}-wish do:say,done-{name}")
        offered(rig, f"the-{name}-wish")
    until(lambda: not any(rig.home.claims.iterdir()))
    return ids | {"asked_at": time.time()}


def record_attached(rig, world):
    rig.start()
    with contextlib.ExitStack() as ended:
        ended.callback((agent := OpenAgent(rig)).quit)
        agent.attach()
        heard(rig, "now answers here")
        ids = {"handed": rig.tell("the handed order")}
        agent.take()
        ids["waiting"] = rig.tell("the waiting order")
        rig.turn_with(ids["waiting"])
        rig.kill()
    return ids


def record_checkpoints(rig, world):
    """Leaves two runs that stand, one that was undone, and one that a kill has cut off."""
    claude = Claude(rig)
    rig.program = PROGRAM
    rig.start(preset="claude")
    for count, script in enumerate(("echo first > page", "echo second > page", "touch undone"), 1):
        claude.cue("sh", script)
        rig.tell("do:sh,done")
        until(lambda count=count: sum(text.startswith("Changed") for text in rig.said()) == count)
    if "/undo all" in command(rig, "/undo"):
        command(rig, "/undo all")
    claude.cue("sh", "touch cut-off; sleep 100")
    rig.tell("do:sh,done")
    until((rig.home.work / "cut-off").exists)


def keep_checkpoints(release):
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        rig = Rig(Path(folder), sandbox)
        rig.env["PYTHONPATH"] = release
        target = (
            Path(__file__).parent / f"fixtures/checkpoints-{rig.cli('--version').stdout.split()[1]}.tar.gz"
        )
        if not target.exists():
            record_checkpoints(rig, sandbox.world)
            rig.kill()
            with tarfile.open(target, "w:gz") as archive:
                archive.add(rig.home.work, "shop")
                archive.add(next(rig.home.private.glob("checkpoints/*")), "store")


def keep(kind, record, release):
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        rig, world = Rig(Path(folder), sandbox), sandbox.world
        rig.env |= {"PYTHONPATH": release, "CLAW_CHECKPOINTS": "off"}
        target = Path(__file__).parent / f"fixtures/{kind}-{rig.cli('--version').stdout.split()[1]}"
        if target.exists():
            return
        rig.cli("pair", world.code)
        ids = {
            name: getattr(world, name) for name in ("owner", "friend", "me", "agent_id", "direct", "group")
        }
        ids |= record(rig, world)
        rig.kill()
        passing = shutil.ignore_patterns("*-shm", ".env", ".gitignore", "status.json", "bin", "runs")
        shutil.copytree(rig.home.root, target / "home", ignore=passing)
        (target / "world.json").write_text(json.dumps(ids, indent=2) + "\n")


def main(commit="HEAD"):
    with tempfile.TemporaryDirectory() as release:
        subprocess.run(
            ["tar", "xC", release], input=subprocess.check_output(["git", "archive", commit]), check=True
        )
        keep("home", record_home, release)
        keep("session", record_session, release)
        keep("errands", record_errands, release)
        if Path(release, "bridge/attached").exists():
            keep("attached", record_attached, release)
        keep_checkpoints(release)


if __name__ == "__main__":
    main(*sys.argv[1:])
