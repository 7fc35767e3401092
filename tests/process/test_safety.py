"""Secrets, stopping and deleting, with a stand-in for Claude Code or an answer command."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import time

import pytest
import tzdata

from bridge.basics.clock import DAY
from bridge.turns.states import State
from tests.process.fake_claude import command, is_alive
from tests.process.phone import ending, heard, pose, reply
from tests.process.schedules import Clock, agree
from tests.rig import PATIENCE, PROGRAM, until

SECRET = "dummy-0123456789abcdef"


def test_a_runs_words_are_masked_in_answers_questions_and_steps(rig, claude):
    rig.home.work.mkdir()
    (rig.home.work / ".env").write_text(f"SHOP_KEY={SECRET}\nKEY_FILE={rig.home.work}\n")
    rig.start(preset="claude")
    token = json.loads(rig.home.pairing.read_bytes())["refresh_token"]
    assert claude.turn(f"do:say,{SECRET},{token},{rig.home.work}") == f"<$SHOP_KEY> <$TOKEN> {rig.home.work}"
    claude.turn(f"do:run,deploy={SECRET}", ("deploy", "no"))
    rig.tell(f"do:work,{'x' * 185}{SECRET}")
    until(lambda: claude.noted("child"))
    assert "x<$SHOP" in command(rig, "/status") and heard(rig, "deploy=<$SHOP_KEY>")
    assert not any("dummy-" in text for text in rig.said())


def test_an_answer_command_is_masked_and_a_script_is_not(rig):
    rig.env["API_TOKEN"] = SECRET
    rig.start(answer_cmd="sh -c 'claw-bridge send \"sent $API_TOKEN\" >/dev/null; echo $API_TOKEN'")
    rig.expect(rig.tell("go"), State.ANSWERED)
    until(lambda: rig.said()[1:])
    rig.ask(chat_id="owner", text=SECRET)
    assert rig.said() == ["sent <$API_TOKEN>", "<$API_TOKEN>", SECRET]


@pytest.mark.parametrize(("last_words", "bare_yes_counts"), [("Done.", True), ("More?", False)])
def test_a_question_that_a_run_has_buried_is_shown_again_unless_the_run_asks_too(
    rig, claude, last_words, bare_yes_counts
):
    rig.start(preset="claude")
    name = pose(rig)
    rig.tell(f"do:say,{last_words}")
    heard(rig, "still open" if bare_yes_counts else last_words)
    rig.ask(action="list_scheduled")
    reply(rig, "yes", after=2)
    if bare_yes_counts:
        assert ending(rig, name) == "yes"
    else:
        assert heard(rig, "cannot tell") and rig.receipt(name)["status"] == "pending_answer"


@pytest.mark.parametrize("typed", ["Stop!", "/stop and paint it blue"])
def test_stop_as_people_type_it(rig, claude, typed):
    rig.start(preset="claude")
    rig.tell("do:work,paint")
    [child] = until(lambda: claude.noted("child"))
    assert ("dropped" in command(rig, typed)) is ("blue" in typed)
    until(lambda: not is_alive(child))
    claude.turn("do:say,hi")
    assert "blue" not in claude.noted("prompt")[-1]


def test_stop_works_while_nothing_can_be_saved(rig, claude):
    full = rig.folder / "full"
    rig.patch(f"""
import os
from bridge.store.database import Database
def check(self):
    if os.path.exists({str(full)!r}):
        raise OSError(28, "No space left on device")
Database.check_still_there = check""")
    rig.start(preset="claude")
    said = rig.tell("do:work,paint")
    [child] = until(lambda: claude.noted("child"))
    full.touch()
    rig.tell("This one cannot be stored.")
    until(lambda: "Cannot save" in rig.log)
    rig.tell("/stop")
    until(lambda: not is_alive(child))
    full.unlink()
    assert heard(rig, "Stopped the work")
    rig.expect(said, State.STOPPED)


def test_a_command_ends_with_a_cli_that_is_killed(rig, claude):
    rig.start(preset="claude")
    said = rig.tell("do:work,paint")
    [child] = until(lambda: claude.noted("child"))
    os.kill(claude.running()[0], signal.SIGKILL)
    rig.expect(said, State.FAILED)
    until(lambda: not is_alive(child))


def test_resume_shows_a_list_before_it_takes_a_number(rig, claude):
    rig.start(preset="claude")
    assert "no sessions" in command(rig, "/resume 1")


def test_a_missing_project_fails_the_run_and_is_not_made(rig):
    rig.start(answer_cmd="echo answered", workdir=rig.folder / "unplugged/api")
    rig.expect(rig.tell("go"), State.FAILED)
    assert heard(rig, "is not there") and not (rig.folder / "unplugged").exists()


def test_age_spares_what_a_turn_names_and_takes_an_unused_guests_folder(rig, world):
    rig.start(groups="on", answer_cmd="echo hi")
    other = world.add_group("Other", world.friend, world.me)
    for group in (world.group, other):
        rig.expect(rig.call_out(world.friend, "hello", group), State.ANSWERED)
    rig.stop()
    rig.start(groups="on")
    [file] = rig.turn_with(rig.send_file(b"pdf", "c.pdf", "application/pdf"))["messages"][0]["attachments"]
    receipt = rig.home.receipts / "old.json"
    receipt.touch()
    rig.stop()
    unused, used = sorted((rig.folder / ".local/state/claw-bridge").glob("*/*"))
    for path in (file["path"], receipt, unused, *unused.iterdir(), used):
        os.utime(path, (0, time.time() - 31 * DAY))
    rig.start(answer_cmd="sleep 200")
    until(lambda: not unused.exists())
    assert (os.path.exists(file["path"]), used.exists(), receipt.exists()) == (True, True, False)


def test_a_machine_whose_clock_is_far_ahead_deletes_and_sends_nothing(rig, world):
    rig.start()
    name = rig.drop({"chat_id": "owner", "text": "Now."})
    rig.receipt(name)
    rig.stop()
    rig.drop(
        {
            "chat_id": "owner",
            "text": "Next week.",
            "at": time.strftime("%FT%T+00:00", time.gmtime(time.time() + 7 * DAY)),
        }
    )
    rig.patch(f"""
import time
from bridge.store.database import Database
real, time.time = time.time, lambda: real() + {40 * DAY}
Database.wipe_log = lambda self: print("Retention is done.", flush=True)""")
    rig.start()
    until(lambda: "Retention is done." in rig.log)
    assert len(rig.ask(action="list_scheduled")["result"]) == 1
    assert (rig.home.receipts / name).exists() and rig.said() == ["Now."]


def test_a_schedule_follows_the_machines_zone_without_a_restart(rig):
    zones, local = os.path.join(os.path.dirname(tzdata.__file__), "zoneinfo"), rig.folder / "localtime"
    local.symlink_to(f"{zones}/UTC")
    rig.env["TZ"] = f":{local}"
    rig.patch(f"{Clock(rig).patch}\nfrom bridge.daemon import chores\nchores.ZONE_EVERY = 0.02")
    rig.start()
    assert "T08:00" in agree(rig)["next"]
    local.unlink()
    local.symlink_to(f"{zones}/Asia/Tokyo")
    until(lambda: "T23:00" in rig.ask(action="list_scheduled")["result"][0]["next"])


def test_the_mcp_server_queues_its_calls_and_answers_every_line(rig):
    rig.start()
    call = {"method": "tools/call", "params": {"name": "history", "arguments": {}}}
    lines = ["junk", "x" * (17 << 20), '{"id": "bare"}', *(json.dumps(call | {"id": n}) for n in range(40))]
    counting = "import atexit, sys, threading\nstart, most = threading.Thread.start, []\n"
    counting += "threading.Thread.start = lambda it: (start(it), most.append(threading.active_count()))\n"
    counting += "atexit.register(lambda: print(max(most) - 1, file=sys.stderr))"
    rig.patch(counting)
    done = subprocess.run(
        [*rig.program, "mcp"],
        env=rig.env,
        input="\n".join(lines),
        text=True,
        capture_output=True,
        timeout=PATIENCE,
    )
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert [it["error"]["code"] for it in replies[:3]] == [-32700, -32700, -32600]
    assert sorted(it["id"] for it in replies[3:]) == list(range(40)) and int(done.stderr) <= 17


def test_the_owners_own_mcp_server_is_no_way_round_inside_a_session(rig, world):
    rig.start(groups="on")
    call = {
        "id": 1,
        "method": "tools/call",
        "params": {"name": "send", "arguments": {"chat_id": world.group, "text": "Hi."}},
    }
    env = rig.env | {"CLAW_CHAT_ID": world.direct, "CLAW_PROJECT": str(rig.folder)}
    subprocess.run(
        [*PROGRAM, "mcp"], env=env, input=json.dumps(call), text=True, capture_output=True, timeout=PATIENCE
    )
    assert heard(rig, "Shall I send this to the group") and rig.said(world.group) == []


@pytest.mark.parametrize(
    ("name", "reason"), [("id_rsa", "is a private file"), ("debug.log", "holds the secret $SMTP_PASS")]
)
def test_a_run_asks_before_it_sends_what_is_private_even_to_its_own_chat(rig, world, name, reason):
    (rig.home.work / "api").mkdir(parents=True)
    rig.start(answer_cmd="true")
    (rig.home.work / "api/.env").write_text(f"SMTP_PASS={SECRET}\n")
    (rig.home.work / name).write_text(f"sent {SECRET}\n")
    request = rig.drop({"chat_id": world.direct, "run_in": world.direct, "files": [f"work/{name}"]})
    rig.receipt(request, "pending_answer")
    assert reason in heard(rig, "Shall I send this to you?")
    assert not rig.calls("/media/upload")
    reply(rig, "yes")
    rig.receipt(request, "sent")


def test_retention_gives_the_disk_back(rig):
    rig.start()
    rig.stop()
    with contextlib.closing(sqlite3.connect(rig.home.database)) as database, database:
        database.executemany("INSERT INTO plans VALUES (?, 0, ?)", ((n, "x" * 10_000) for n in range(1000)))
    rig.start()
    until(lambda: rig.home.database.stat().st_size < 1 << 20)
