"""Fewer questions, seeing what a run has changed, and the CLI's own commands."""

import json
import os
import re
import subprocess

import psutil
import pytest
import requests

from bridge.rules.commands import WITH_PRESET
from bridge.rules.values import Reason, Waiting
from bridge.turns.states import State
from tests.process import orders
from tests.process.fake_claude import command
from tests.process.phone import NO_PAUSE, heard, open_question, reply
from tests.process.schedules import Clock, agree
from tests.rig import fragments, until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
SLOW_RECORD = """
import time
from bridge.agents.checkpoints import keeper
keeper.FIRST_RECORD_SECONDS = 0.1
keeper.Ledger.record = lambda self: time.sleep(200)
"""


SLOW_UNDO = """
import os, time
from bridge.agents.checkpoints.restoring import Restoring
def check_store(self):
    while not os.path.exists({gate!r}):
        time.sleep(0.01)
Restoring.check_store = check_store
"""


def ask_to(rig, claude, *requests, answers=()):
    """Has the stand-in ask for each tool, or command line, and returns its verdicts and the questions."""
    claude.cue(
        "ask", json.dumps([["Bash", {"command": it}] if isinstance(it, str) else it for it in requests])
    )
    before = len(rig.said())
    said = rig.tell("do:ask")
    for count, answer in enumerate(answers, before + 1):
        until(lambda count=count: len(rig.said()) >= count and open_question(rig))
        reply(rig, answer)
    rig.expect(said, State.ANSWERED)
    *questions, verdicts = until(lambda: len(rig.said()) > before + len(answers) and rig.said()[before:])
    return verdicts.split(), questions


def change(rig, claude, script, words="done"):
    """Has a run change files, and returns the line about that."""
    claude.cue("sh", script)
    before = len(rig.said())
    rig.tell(f"do:sh,{words}")
    return until(lambda: [text for text in rig.said()[before:] if text.startswith("Changed")])[0]


@pytest.fixture
def shop(rig):
    rig.home.work.mkdir(exist_ok=True)
    subprocess.run(["git", "init", "-q"], cwd=rig.home.work, check=True)
    return rig.home.work


def test_git_is_not_free_once_looking_would_run_a_hook(rig, claude, shop):
    subprocess.run(["git", "-C", shop, "config", "core.hooksPath", "hooks"], check=True)
    rig.start(preset="claude")
    assert ask_to(rig, claude, "git status") == (["allow"], [])
    (shop / "hooks").mkdir()
    (shop / "hooks/post-index-change").touch()
    assert ask_to(rig, claude, "git status", answers=["no"])[0] == ["deny"]


def test_looking_is_free_and_always_learns_each_kind_in_a_line(rig, claude, shop):
    rig.start(preset="claude")
    lines = [
        "ls -la",
        "git add . && git commit -m one",
        "git commit -am two | tail -1",
        "make test",
        "make test; rm x",
    ]
    verdicts, questions = ask_to(rig, claude, *lines, answers=["always", "always", "always"])
    assert verdicts == ["allow"] * 5 and len(questions) == 3
    assert "any git add and any git commit, which runs the project's code in its hooks" in questions[0]
    assert questions[1].endswith(
        "Reply yes, always (any make test, which runs the project's code), all or no."
    )
    assert questions[2].endswith("Reply yes, always (exactly this), all or no.")
    assert command(rig, "/allowed").splitlines()[1:-1] == [
        "1. any git add",
        "2. any git commit",
        "3. any make test",
        "4. exactly `make test; rm x`",
    ]
    assert "a number from the list" in command(rig, "/revoke all of them")
    assert command(rig, "/revoke 2") == "No longer allowed: any git commit"
    assert "already" in command(rig, "/revoke 2")
    assert ask_to(rig, claude, "git add x", "git commit -m three", answers=["no"])[0] == ["allow", "deny"]


def test_the_parser_is_loaded_only_when_a_command_is_asked_about(rig, claude):
    def is_loaded():
        return any("tree_sitter" in it.path for it in psutil.Process(rig.process.pid).memory_maps())

    rig.start(preset="claude")
    claude.turn("do:say,hello")
    assert not is_loaded()
    ask_to(rig, claude, "ls")
    assert is_loaded()


def test_a_question_about_an_edit_shows_its_start_but_all_of_a_file_that_runs_later(rig, claude, shop):
    (shop / "cart.py").write_text("".join(f"line {number}\n" for number in range(100)))
    long_text = "".join(f"new {number}\n" for number in range(50))
    edits = [
        ["Edit", {"file_path": "cart.py", "old_string": "line 50\n", "new_string": "fifty\n"}],
        ["Write", {"file_path": "notes.txt", "content": long_text}],
        ["Write", {"file_path": ".claude/hook.sh", "content": long_text}],
        ["Write", {"file_path": "notes.txt", "content": "other words"}],
    ]
    rig.start(preset="claude", preset_access="read")
    verdicts, (swap, cut, whole) = ask_to(rig, claude, *edits, answers=["yes", "always", "no"])
    assert " line 49\n-line 50\n+fifty\n line 51" in swap and "line 40" not in swap
    assert "+new 39\n```\n10 more lines are left out." in cut and "+new 49" in whole
    assert verdicts == ["allow", "allow", "deny", "allow"]


def test_a_run_can_be_seen_undone_and_redone_and_the_agent_hears_of_it(rig, claude, shop):
    (shop / "cart.py").write_text("mine\n")
    rig.start(preset="claude")
    assert change(rig, claude, "echo first > cart.py") == "Changed 1 file: cart.py (+1 -1)."
    assert (
        change(rig, claude, "rm cart.py; echo x > new.py")
        == "Changed 2 files: cart.py (deleted -1), new.py (new +1)."
    )
    assert "-first" in command(rig, "/diff")
    rig.stop()
    rig.start()
    assert "/undo all" in command(rig, "/undo")
    assert command(rig, "/undo all").startswith("Put back cart.py. Deleted what was new: new.py.")
    command(rig, "/undo all")
    assert ((shop / "cart.py").read_text(), "nothing to undo" in command(rig, "/undo")) == ("mine\n", True)
    command(rig, "/redo")
    assert (shop / "cart.py").read_text() == "first\n"
    for is_told in (True, False):
        claude.turn("do:say,fine")
        prompt = claude.noted("prompt")[-1]
        assert (
            '/undo, which took back a run\'s changes to the files ["cart.py", "new.py"]' in prompt
        ) is is_told
        assert "Changed 2 files" not in prompt


def test_undo_is_refused_during_a_run_and_covers_one_that_was_stopped(rig, claude, shop):
    rig.start(preset="claude")
    rig.tell("do:work,paint")
    until(lambda: claude.noted("child"))
    (shop / "half").touch()
    assert "at work" in command(rig, "/undo")
    rig.world.push(
        *(rig.world.message(rig.world.direct, rig.world.owner, it) for it in ("/stop", "/undo all"))
    )
    assert heard(rig, "Deleted what was new: half") and not (shop / "half").exists()


def test_a_run_that_chose_silence_names_its_changes(rig, claude, shop):
    rig.start(preset="claude")
    assert change(rig, claude, "touch made", words="NO_REPLY") == "Changed 1 file: made (new)."


def test_an_edit_is_undone_by_one_message_though_a_later_run_only_talked(rig, claude, shop):
    rig.start(preset="claude")
    rig.tell(orders.edit("page", "new"))
    heard(rig, "Changed")
    claude.turn(orders.say("Hello."))
    assert command(rig, "/undo") == "Deleted what was new: page. /redo takes that back."


def test_a_slow_undo_holds_up_only_its_own_project(rig, claude, shop):
    (site := rig.folder / "site").mkdir()
    rig.patch(SLOW_UNDO.format(gate=str(rig.folder / "gate")))
    rig.start(preset="claude", projects=site)
    rig.tell(orders.edit("page", "new"))
    heard(rig, "Changed")
    rig.tell("/undo")
    assert "Nothing was running" in command(rig, "/stop")
    command(rig, "/project site")
    assert claude.turn(orders.say("Elsewhere.")) == "Elsewhere."
    command(rig, "/project work")
    waiting = rig.tell(orders.say("Here."))
    rig.turn_with(waiting)
    assert "Waiting: 1" in command(rig, "/status")
    (rig.folder / "gate").touch()
    rig.expect(waiting, State.ANSWERED)
    assert not (shop / "page").exists()


def test_an_edit_outside_the_project_shows_every_changed_line(rig, claude, shop):
    lines = [*(f"alias a{number}=ls" for number in range(50)), "x" * 400]
    edit = ["Write", {"file_path": str(rig.folder / "aliases"), "content": "\n".join(lines)}]
    rig.start(preset="claude")
    _, [question] = ask_to(rig, claude, edit, answers=["no"])
    assert [line for line in lines if line not in question] == []


def test_secrets_are_masked_in_a_diff_and_in_its_file(rig, claude, shop, tmp_path):
    old, new = "old-secret-0123456789", "new-secret-0123456789"
    (shop / ".env").write_text(f"API_KEY={old}\n")
    rig.env["TMPDIR"] = str(tmp_path)
    rig.start(preset="claude", file_roots="inbox")
    change(rig, claude, f"echo API_KEY={new} > .env")
    rig.stop()
    rig.start()
    assert command(rig, "/diff") == "Changed 1 file: .env (+1 -1).\nPrivate, and so not shown: .env."
    change(rig, claude, f"seq 5000 > numbers; echo {new} >> numbers")
    rig.tell("/diff")
    [file] = until(lambda: [it for frame in rig.frames() for it in fragments(frame) if "url" in it])
    content = requests.get(file["url"], timeout=60).text
    assert file["name"] == "changes.diff" and content.endswith("+5000\n+<$API_KEY>\n")
    until(lambda: not list(tmp_path.glob("claw-*")))


@pytest.mark.parametrize("cause", ["git is not installed", "the disk is nearly full"])
def test_without_a_checkpoint_the_owner_is_told_once_and_the_work_goes_on(rig, claude, cause):
    if "git" in cause:
        rig.env["PATH"] = rig.env["PATH"].split(os.pathsep)[0]
    else:
        rig.patch("from bridge.agents.checkpoints import store\nstore.SPARE_BYTES = 1 << 60")
    rig.start(preset="claude")
    for word in ("one", "two"):
        claude.turn(f"do:say,{word}")
    heard(rig, "two")
    assert sum(cause in text for text in rig.said()) == 1


def test_a_slow_first_record_costs_the_checkpoint_and_not_the_run(rig, claude):
    rig.patch(SLOW_RECORD)

    rig.start(preset="claude")
    for word in ("one", "two"):
        claude.turn(f"do:say,{word}")
    assert heard(rig, "no checkpoint") and heard(rig, "two") and "still recording" in command(rig, "/undo")


def test_checkpoints_can_be_turned_off(rig, claude):
    rig.start(preset="claude", checkpoints="off")
    claude.cue("sh", "touch made")
    claude.turn("do:sh,done")
    assert "CLAW_CHECKPOINTS=on" in command(rig, "/undo") and not (rig.home.private / "checkpoints").exists()


def test_only_a_listed_command_that_the_owner_typed_goes_to_the_cli(rig, claude):
    clock = Clock(rig)
    rig.patch(f"{NO_PAUSE}\n{clock.patch}")
    rig.start(preset="claude", timezone="UTC")
    assert claude.turn("／Ship do:say,shipped") == "shipped"
    rig.tell("/compact.")
    heard(rig, "/compact is done.")
    claude.turn("/unlisted do:say,text")
    agree(rig, "/ship do:say,scheduled")
    clock.set(1)
    until(lambda: rig.said()[-1] == "scheduled")
    first, second, *others = claude.noted("prompt")
    assert (first, second) == ("/ship do:say,shipped", "/compact")
    assert others[0].startswith("You are") and len(others) == 2 and not others[1].startswith("/")


def test_a_command_waits_for_the_run_under_way(rig, claude):
    rig.start(preset="claude")
    rig.tell("do:busy,first")
    until(lambda: claude.noted("step"))
    rig.turn_with(rig.tell("/ship"))
    claude.cue("rest")
    heard(rig, "/ship is done.")
    assert claude.noted("prompt")[1:] == ["/ship"]


def test_only_a_real_picture_in_the_project_is_attached(rig, claude, shop):
    for path, content in (
        (shop / "a.png", PNG),
        (shop / "fake.png", b"words"),
        (rig.home.root / "out.png", PNG),
    ):
        path.write_bytes(content)
    rig.start(preset="claude")
    claude.turn("do:say,![Sales](a.png),![](fake.png),![](../out.png),`![](a.png)`")
    [file] = until(lambda: [it for frame in rig.frames() for it in fragments(frame) if "url" in it])
    assert (file["kind"], rig.said()[0]) == ("image", "Sales ![](fake.png) ![](../out.png) `![](a.png)`")


def test_the_bridges_words_to_the_phone_are_plain(rig, claude):
    rig.start(preset="claude")
    rig.expect(rig.tell("do:die"), State.FAILED)
    heard(rig, "/retry")
    for name in WITH_PRESET.keys() - {"/retry"}:
        command(rig, name)
    sentences = [fate.sentence for fate in (*Waiting, *Reason, *State)]
    for text in (*rig.said(), *sentences):
        assert not re.search(r"(?i)\b(host|turn|wak|woke)", text), text
