import itertools
import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from bridge.rules.values import Reason
from bridge.store import database
from bridge.store.database import Database
from bridge.store.projects import Projects
from bridge.turns.states import State
from tests.process.fake_claude import command
from tests.process.phone import reply
from tests.rig import PATIENCE, text_of, texts, until

FIXTURES = Path(__file__).parents[1] / "fixtures"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


@linux_only
@pytest.mark.parametrize("mode", ["dseq", "legacy"])
def test_a_full_disk_loses_nothing_and_is_reported_once(rig, world, mode):
    """A file size limit of 0 fails every write. The log goes through a pipe, to which it does not apply."""
    world.mischief.ack_mode = mode
    rig.patch(
        "import os, subprocess; os.dup2(subprocess.Popen(['cat'], stdin=subprocess.PIPE).stdin.fileno(), 2)"
    )
    rig.start()
    rig.ask(turn=rig.turn_with(rig.tell("before"))["id"], text="answered")
    until(rig.all_acknowledged)
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    said, name = rig.tell("during"), rig.drop({"chat_id": "owner", "text": "queued"})
    until(lambda: "Cannot save" in rig.log)
    assert (rig.all_acknowledged(), rig.turns()) == (mode == "legacy", [])
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert (texts(rig.turn_with(said)), rig.receipt(name)["status"]) == (["during"], "sent")
    until(lambda: "works again" in rig.log)
    assert (rig.log.count("Cannot save"), rig.said()) == (1, ["answered", "queued"])


def test_folders_that_are_deleted_or_replaced_come_back(rig):
    rig.start()
    rig.ask(chat_id="owner", text="before")
    shutil.rmtree(rig.home.outbox)
    shutil.rmtree(rig.home.inbox)
    rig.home.inbox.write_text("a file in the way")
    said = rig.tell("hello")
    until(lambda: "Cannot save" in rig.log)
    rig.home.inbox.unlink()
    assert rig.ask(turn=rig.turn_with(said)["id"], text="after")["status"] == "sent"


def test_nothing_is_acknowledged_into_a_database_that_has_gone(rig):
    rig.start()
    rig.turn_with(rig.tell("before"))
    away = rig.home.private.rename(rig.folder / "away")
    said = rig.tell("during")
    until(lambda: "Cannot save" in rig.log)
    assert not rig.all_acknowledged()
    away.rename(rig.home.private)
    rig.turn_with(said)


@pytest.mark.parametrize("harm", ["header", "middle", "newer"])
def test_a_damaged_or_newer_database_is_refused_and_left_alone(rig, harm):
    rig.start()
    rig.turn_with(rig.tell("hello"))
    rig.stop()
    if harm == "newer":
        with closing(sqlite3.connect(rig.home.database)) as sql:
            sql.execute("PRAGMA user_version=999")
    else:
        with rig.home.database.open("r+b") as file:
            file.seek(0 if harm == "header" else 4096)
            file.write(b"garbage!" * 1024)
    before = rig.home.database.read_bytes()
    done = rig.cli("run")
    assert (done.returncode, ("newer" if harm == "newer" else "damaged") in done.stderr) == (3, True)
    assert (rig.cli("doctor").returncode, rig.home.database.read_bytes()) == (3, before)


def test_what_is_old_goes_and_no_replay_brings_it_back(rig, world):
    rig.pair()
    long_ago = time.time() - 10 * 86_400
    paired = json.loads(rig.home.pairing.read_bytes()) | {"first_paired_at": 1}
    rig.home.pairing.write_text(json.dumps(paired))
    old = world.message(world.direct, world.owner, "old-words") | {"emitted_at": int(long_ago * 1000)}
    world.push(old)
    rig.start()
    answered = rig.drop({"turn": rig.turn_with(old["payload"]["message_id"])["id"], "text": "ok"})
    for name in (answered, failed := rig.drop({"txet": 1})):
        rig.receipt(name)
    rig.stop()
    for path in (rig.home.receipts / answered, rig.home.failed_requests / failed):
        os.utime(path, (long_ago, long_ago))

    rig.start(keep_days=5)
    until(lambda: not rig.on_disk("old-words"))
    assert (os.listdir(rig.home.receipts), os.listdir(rig.home.failed_requests)) == ([failed], [failed])
    rig.stop()
    world.cursors.clear()
    rig.start(keep_days=30)
    rig.expect(old["payload"]["message_id"], Reason.PAST_KEEPING)


@linux_only
def test_input_past_the_limits_is_refused_under_a_memory_cap(rig, world):
    rig.env["MALLOC_ARENA_MAX"] = "1"
    rig.patch("import resource; resource.setrlimit(resource.RLIMIT_DATA, (256 << 20,) * 2)")
    rig.start()
    for name in ("huge.bin", "outbox/.huge"):
        with (rig.home.root / name).open("wb") as file:
            file.truncate(4 << 30)
    (rig.home.outbox / ".huge").rename(rig.home.outbox / "huge.json")
    assert rig.receipt("huge.json")["error"]["code"] == "too_large"
    assert rig.ask(chat_id="owner", files=["huge.bin"])["error"]["code"] == "too_large"
    assert rig.receipt(rig.drop(b"[" * 10**6))["status"] == "failed"
    world.push("[" * 10**6, world.message(world.direct, world.owner, "x" * (9 << 20)))
    said = [rig.tell("y" * 990_000) for _ in range(12)]
    assert len(rig.turn_with(said[-1])["prompt"]) <= 60_000


def move_in(rig, world, release):
    shutil.copytree(release / "home", rig.home.root, dirs_exist_ok=True)
    ids = json.loads((release / "world.json").read_bytes())
    adopt(world, ids)
    paired = json.loads(rig.home.pairing.read_bytes())
    rig.home.pairing.write_text(json.dumps(paired | {"base_url": rig.sandbox.url}))
    world.device, world.refresh_token = (
        json.loads(rig.home.device.read_bytes())["device_id"],
        paired["refresh_token"],
    )
    return ids


def put_clock_back(monkeypatch, moment):
    """Has the server say that a minute has passed since then, so that nothing has lapsed."""
    since = time.time() - moment - 60
    monkeypatch.setattr("bridge.sandbox.world.time", SimpleNamespace(time=lambda: time.time() - since))


@pytest.mark.parametrize("release", sorted(FIXTURES.glob("errands-*")), ids=lambda path: path.name)
def test_waiting_errands_and_a_learnt_kind_outlast_an_upgrade(rig, world, claude, monkeypatch, release):
    ids = move_in(rig, world, release)
    put_clock_back(monkeypatch, ids["asked_at"])
    rig.configure(preset="claude", groups="on", keep_days=1_000_000)
    rig.launch()
    until(lambda: world.connection)
    rig.tell("/do 2")
    claude.asks_about("done-second")
    reply(rig, "yes")
    [answer] = until(lambda: [it for it in world.sent.values() if it["chat_id"] == world.group])
    assert answer["payload"]["message"]["context"]["reply"]["reply_to_msg_id"] == ids["second"]
    assert "the-first-wish" in command(rig, "/do")

    claude.cue("ask", json.dumps([["Bash", {"command": "pytest -x"}]]))
    assert claude.turn("do:ask") == "allow"


@pytest.mark.parametrize("release", sorted(FIXTURES.glob("attached-*")), ids=lambda path: path.name)
def test_the_turns_of_a_session_that_quit_during_an_upgrade_are_kept(rig, world, release):
    ids = move_in(rig, world, release)
    rig.configure(keep_days=1_000_000)
    rig.launch()
    [notice] = until(lambda: [it for it in map(text_of, list(world.sent.values())) if "has quit" in it])
    assert "the handed order" in notice and "the waiting order" not in notice
    assert [*map(texts, until(lambda: rig.turns(rig.home.failed_turns)))] == [["the handed order"]]
    assert texts(rig.turn_with(ids["waiting"])) == ["the waiting order"]


@pytest.mark.parametrize("release", sorted(FIXTURES.glob("session-*")), ids=lambda path: path.name)
def test_a_session_an_always_and_an_open_question_outlast_an_upgrade(
    rig, world, claude, monkeypatch, release
):
    ids = move_in(rig, world, release)
    put_clock_back(monkeypatch, ids["asked_at"])
    rig.configure(preset="claude", keep_days=1_000_000)
    rig.launch()
    until(lambda: world.connection)
    rig.tell("yes")
    assert rig.receipt("open.json", "done")["result"] == {"answer": "yes"}
    rig.expect(rig.tell("do:run,deploy"), State.ANSWERED)
    assert (claude.noted("verdict"), claude.option("--resume")) == (["allow"], ids["session"])


@pytest.mark.parametrize("release", sorted(FIXTURES.glob("home-*")), ids=lambda path: path.name)
def test_a_home_from_every_release_still_opens(rig, world, release):
    """tests/record_home.py says what each holds."""
    ids = move_in(rig, world, release)

    world.configure(world.group, batch_delay_seconds=1)

    rig.configure(groups="on", keep_days=1_000_000)
    rig.launch()
    assert rig.receipt("unacknowledged.json")["message_ids"] == [ids["unacknowledged"]]
    assert texts(rig.turn_with(ids["batched"])) == ["still waiting"]
    verdict = world.message(world.direct, "system")
    verdict["payload"]["metadata"] = {
        "kind": "permission_result",
        "request_id": ids["card"],
        "outcome": "denied",
    }
    world.push(verdict)
    assert rig.receipt("approval.json", "failed")["error"]["code"] in ("denied", "expired")
    assert rig.ask(turn=rig.turn_with(ids["unanswered"])["id"], text="at last")["status"] == "sent"
    assert "never answered" in texts(rig.turn_with(rig.tell("and now?")), "context")
    if "schedule" in ids:
        assert [entry["id"] for entry in rig.ask(action="list_scheduled")["result"]] == [ids["schedule"]]
    assert (len(world.sent), rig.calls("/conversations", "POST"), rig.stop()) == (2, [], 0)


@pytest.mark.parametrize("release", sorted(FIXTURES.glob("home-*")), ids=lambda path: path.name)
def test_what_a_release_stored_gets_the_project_that_is_current_at_the_upgrade(tmp_path, release):
    path = shutil.copytree(release / "home/.claw", tmp_path / ".claw") / "bridge.db"
    direct = json.loads((release / "world.json").read_bytes())["direct"]
    with closing(Database(path)) as database:
        for project in ("shop", "site"):
            Projects(database.sql, direct).begin_in(project)
        turns = database.sql.execute("SELECT chat_id, project FROM turns").fetchall()
        schedules = database.sql.execute("SELECT project FROM schedules").fetchall()
    assert set(turns) == {(direct, "shop")} and schedules == [("shop",)] * (release.name != "home-1.0.0")


KILL_AT_STATEMENT = """
import os, signal, sqlite3
from bridge.store.database import MIGRATIONS
connect, steps = sqlite3.connect, []

def note(statement):
    steps.extend([statement] if statement.split()[0] in ("CREATE", "ALTER", "DROP", "UPDATE", "COMMIT") else [])
    if len(steps) == {step}:
        os.kill(os.getpid(), signal.SIGKILL)

def traced(*arguments, **options):
    sql = connect(*arguments, **options)
    sql.set_trace_callback(note)
    return sql
sqlite3.connect = traced

from pathlib import Path
from bridge.store.database import Database
Database(Path({path!r}))
"""


def test_a_migration_that_is_killed_at_any_step_loses_nothing(tmp_path):
    def content(path):
        with closing(sqlite3.connect(path)) as sql:
            messages = sql.execute("SELECT n, id, reason, text FROM messages").fetchall()
            turns = [row[:9] for row in sql.execute("SELECT * FROM turns")]  # the columns of version 1
            return (
                messages,
                turns,
                [sql.execute(f"SELECT * FROM {name}").fetchall() for name in ("chats", "facts")],
            )

    def copy(name):
        return shutil.copytree(FIXTURES / "home-1.0.0/home/.claw", tmp_path / name) / "bridge.db"

    before = content(copy("untouched"))
    for step in itertools.count(1):
        path = copy(str(step))
        ended = subprocess.run([sys.executable, "-c", KILL_AT_STATEMENT.format(step=step, path=str(path))])
        Database(path).close()
        assert content(path) == before and before[0]
        if ended.returncode != -signal.SIGKILL:
            break
    assert step > 8 and ended.returncode == 0


def test_the_full_check_is_left_out_only_for_a_file_that_we_closed_and_nobody_touched(tmp_path, monkeypatch):
    path, checks, opened = tmp_path / "bridge.db", [], database.open_for_reading
    monkeypatch.setattr(
        database, "open_for_reading", lambda path, thorough: checks.append(thorough) or opened(path)
    )
    Database(path).close()
    Database(path).close()
    path.with_name("copy").write_bytes(path.read_bytes())
    path.with_name("copy").rename(path)
    Database(path).close()
    assert checks == [False, True]


def adopt(world, ids):
    """Gives this sandbox the ids of the one that the fixture was written against."""
    for name in ("owner", "friend", "me"):
        world.people[ids[name]] = world.people.pop(getattr(world, name)) | {"id": ids[name]}
    world.agents[ids["agent_id"]] = world.agents.pop(world.agent_id)
    for name, members in (("direct", ("owner", "me")), ("group", ("owner", "friend", "me"))):
        room = world.rooms[ids[name]] = world.rooms.pop(getattr(world, name))
        room.members = [ids[member] for member in members]
    for name in ("owner", "friend", "me", "agent_id", "direct", "group"):
        setattr(world, name, ids[name])


def test_a_deleted_database_stops_the_bridge_with_nothing_acknowledged(rig):
    rig.start()
    rig.turn_with(rig.tell("before"))
    for path in rig.home.private.glob("bridge.db*"):
        path.unlink()
    rig.tell("during")
    assert (rig.process.wait(PATIENCE), rig.all_acknowledged()) == (1, False)
