"""kill -9 after each step of each ordered sequence, then a restart, then a look at what came of it."""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import sqlite3
from collections import Counter

import psutil
import pytest

from bridge.basics import ancestry
from bridge.basics.ids import new_id
from bridge.rules.values import Reason
from bridge.store.hatch import Hatch, OpenSession
from bridge.turns.states import State
from tests import soak, soak_attached, soak_hosted, soak_live
from tests.process.errands import offered
from tests.process.fake_claude import command
from tests.process.phone import NO_PAUSE, heard, open_question, reply
from tests.process.rooms import open_room, slip_in
from tests.process.schedules import Clock, agree, hour, listed
from tests.projects import tree
from tests.rig import until

# A step is anything that changes what the next start, or the server, would see. A sync alone does not.
# The file `fuse` says how many more are allowed.
FUSE = """
import os, signal
from websockets.asyncio.client import ClientConnection
from bridge.clawchat import http
from bridge.clawchat import rest
from bridge.store.database import Database

from bridge.store import files, questions
questions.PAUSE_AFTER_ANSWER = 0
burnt = []
rest.SECOND_CHANCE_OPENS = 0

def step():
    try:
        allowed = int(os.readlink({fuse!r}))
    except FileNotFoundError:
        return burnt.clear()
    burnt.append(1)
    if len(burnt) >= allowed:
        os.kill(os.getpid(), signal.SIGKILL)

def counted(operation):
    def run(*arguments, **options):
        result = operation(*arguments, **options)
        step()
        return result
    return run

on_disk = [(os, name) for name in ("rename", "unlink", "mkdir", "rmdir")]
for owner, name in [*on_disk, (files, "write_synced"), (http, "_content")]:
    setattr(owner, name, counted(getattr(owner, name)))

def commit(self, change, commit=Database.commit, **options):
    before = self.sql.total_changes
    result = commit(self, change, **options)
    if self.sql.total_changes > before and not self.sql.in_transaction:
        step()
    return result
Database.commit = commit

async def send(self, frame, send=ClientConnection.send):
    await send(self, frame)
    step()
ClientConnection.send = send
"""


@pytest.fixture
def at_every_step(rig, world):
    def run(begin, is_over, prepare=lambda: None, patch="", **settings):
        """Repeats the sequence, killing the bridge one step later each time, until one round survives."""
        fuse = rig.folder / "fuse"
        rig.patch(patch + FUSE.format(fuse=str(fuse)))
        rig.start(groups="on", **settings)
        for allowed in itertools.count(1):
            prepare()
            fuse.symlink_to(str(allowed))
            token = begin(allowed)

            def settled(token=token):
                return is_over(token) and not os.listdir(rig.home.claims) and rig.all_acknowledged()

            until(lambda: rig.process.poll() is not None or settled())
            fuse.unlink()
            rig.drop({"chat_id": "owner", "text": "NO_REPLY"}, "alive.json")
            until(lambda: rig.process.poll() is not None or not (rig.home.outbox / "alive.json").exists())
            if rig.process.returncode is None:
                break
            rig.start()
            until(settled)
        assert allowed > 3
        return allowed

    return run


def test_a_message_is_in_exactly_one_turn(rig, at_every_step):
    delivered = Counter()

    def taken(said):
        for turn in rig.turns():
            (rig.home.inbox / f"{turn['id']}.json").unlink()  # as a host would, so that a repeat shows
            delivered.update(line["id"] for line in turn["messages"])
        return said in delivered

    rounds = at_every_step(lambda n: rig.tell(str(n)), taken)
    assert list(delivered.values()) == [1] * rounds and not rig.turns()


def test_a_request_is_sent_once_and_in_order(rig, at_every_step):
    def begin(n):
        return rig.drop({"chat_id": "owner", "text": f"{n}a {'x' * 3990}\n\n{n}b and the rest"})

    rounds = at_every_step(begin, lambda name: (rig.home.receipts / name).exists())
    assert [text.split()[0] for text in rig.said()] == [
        f"{n}{part}" for n in range(1, rounds + 1) for part in "ab"
    ]


@pytest.mark.parametrize("status", ["sent", "failed"])
def test_identical_replies_that_wait_together_end_as_one(rig, at_every_step, status):
    turns = []
    more = {"files": ["missing.txt"]} if status == "failed" else {}

    def prepare():
        turns.append(rig.turn_with(rig.tell("hello"))["id"])
        until(rig.all_acknowledged)

    def tell_process(number):
        with contextlib.suppress(
            ProcessLookupError
        ):  # A late step of the last round may have burnt the fuse.
            os.kill(rig.process.pid, number)

    def begin(n):
        tell_process(signal.SIGSTOP)  # All three are then there before the first can end.
        names = [rig.drop({"turn": turns[-1], "text": str(n)} | more, f"{n}{it}.json") for it in "abc"]
        tell_process(signal.SIGCONT)
        return names

    rounds = at_every_step(begin, lambda names: all(is_final(rig, it) for it in names), prepare)
    numbers = [str(n) for n in range(1, rounds + 1)]
    assert rig.said() == (numbers if status == "sent" else [])
    for n in numbers:
        first, *others = (rig.receipt(f"{n}{it}.json") for it in "abc")
        assert first["status"] == status and others == [first, first]


def test_a_failed_request_is_kept_once(rig, at_every_step):
    rounds = at_every_step(lambda n: rig.drop({"txet": n}), lambda name: (rig.home.receipts / name).exists())
    assert len(os.listdir(rig.home.failed_requests)) == rounds


def test_a_recalled_turn_never_stays_in_the_inbox(rig, world, at_every_step):
    said = []

    def prepare():
        said.append(rig.tell("oops"))
        rig.turn_with(said[-1])
        until(rig.all_acknowledged)

    def begin(n):
        world.recall(world.direct, said[-1])
        world.say(world.direct, world.me, "A recall has no number, so this is what gets acknowledged.")

    at_every_step(begin, lambda _: not rig.turns(), prepare)
    assert {rig.reason(message_id) for message_id in said} == {Reason.RECALLED}


def test_the_owner_hears_once_of_an_approved_request_that_fails(rig, world, at_every_step):
    world.configure(world.group, muted=True)

    def begin(n):
        return rig.drop({"chat_id": world.group, "text": f"word{n}.", "approved": []})

    def is_over(name):
        return (rig.home.receipts / name).exists() and not rig.query("SELECT 1 FROM notices")

    rounds = at_every_step(begin, is_over)
    assert re.findall(r"word(\d+)", " ".join(rig.said())) == [str(n) for n in range(1, rounds + 1)]


QUICK_LOOKS = "from bridge.attached import handing\nhanding.IDLE_LOOK = handing.BUSY_LOOK = 0.02\n"


def a_session(n):
    """Returns a session that is this process, so that the test can take both sides of the hatch."""
    return OpenSession(new_id(), "test", f"Agent{n}", "/nowhere", ancestry.id_of(psutil.Process()))


def test_a_turn_is_handed_over_once(rig, at_every_step):
    hatch = Hatch(rig.home)
    hatch.put_wish(a_session(0))
    taken = []

    def is_over(n):
        if offer := hatch.take_offer("L"):
            taken.append(offer.prompt.rpartition("> ")[2])
            rig.drop({"turn": offer.turn_id, "text": f"did {taken[-1]}"})
        return f"did {n}" in rig.said()

    def begin(n):
        rig.tell(str(n))
        return n

    with hatch.listening("L"):
        rounds = range(1, at_every_step(begin, is_over, lambda: until(hatch.session), QUICK_LOOKS) + 1)
    assert taken == [str(n) for n in rounds] and rig.said()[1:] == [f"did {n}" for n in rounds]


def test_a_session_that_replaces_another_is_announced_once_and_its_turn_is_kept(rig, at_every_step):
    hatch = Hatch(rig.home)
    hatch.put_wish(a_session(0))

    def prepare():
        until(hatch.session)
        hatch.hand_over(rig.turn_with(rig.tell("an order"))["id"])

    def begin(n):
        hatch.put_wish(a_session(n))

    def is_over(_):
        return not (hatch.wish() or rig.query("SELECT 1 FROM notices"))

    rounds = at_every_step(begin, is_over, prepare, QUICK_LOOKS)
    assert [text.split()[0] for text in rig.said()] == [f"Agent{n // 2}" for n in range(2 * rounds + 1)]
    assert sum('"an order"' in text for text in rig.said()) == len(rig.turns(rig.home.failed_turns)) == rounds
    assert rig.query("SELECT DISTINCT reason FROM turns") == [(State.FAILED,)]


def test_a_refresh_never_costs_the_pairing(rig, world, at_every_step):
    def begin(n):
        world.tokens.clear()
        return rig.drop({"action": "list_friends"})

    rounds = at_every_step(begin, lambda name: (rig.home.receipts / name).exists())
    assert [rig.receipt(name)["status"] for name in os.listdir(rig.home.receipts) if name[0] == "0"] == [
        "done"
    ] * rounds


def approve_all(world):
    for request_id in list(world.cards):
        world.settle(request_id, "approved")


def is_final(rig, name):
    return (rig.home.receipts / name).exists() and rig.receipt(name)["status"] != "pending_approval"


def test_a_call_that_needs_approval_is_never_made_twice(rig, world, at_every_step):
    def begin(n):
        return rig.drop(
            {"action": "create_group", "title": str(n), "member_ids": [world.friend]}, f"{n}.json"
        )

    rounds = at_every_step(begin, lambda name: approve_all(world) or is_final(rig, name))
    asked = Counter(call["body"]["title"] for call in rig.calls("/conversations", "POST"))
    for n in range(1, rounds + 1):
        receipt = rig.receipt(f"{n}.json")
        assert (
            asked[str(n)] == 1
            if receipt["status"] == "done"
            else asked[str(n)] <= 1 and "lost" in receipt["error"]["message"]
        )


def test_a_question_is_shown_once_and_keeps_its_answer(rig, at_every_step):
    answered = set()

    def begin(n):
        return rig.drop({"action": "ask", "text": f"{n}?", "free_text": True}, f"{n}.json")

    def is_over(name):
        status = (rig.home.receipts / name).exists() and rig.receipt(name)["status"]
        if status == "pending_answer" and name not in answered:
            answered.add(name)
            reply(rig, f"for {name}")
        return status in ("done", "failed")

    rounds = range(1, at_every_step(begin, is_over) + 1)
    assert [text.split()[0] for text in rig.said()] == [f"{n}?" for n in rounds]
    assert [rig.receipt(f"{n}.json")["result"] for n in rounds] == [
        {"answer": f"for {n}.json"} for n in rounds
    ]
    assert not rig.turns()


def test_a_schedule_is_asked_about_once_and_made_once(rig, at_every_step):
    answered = set()

    def begin(n):
        return rig.drop({"action": "schedule", "text": str(n), "at": hour(n)}, f"{n}.json")

    def is_over(name):
        status = (rig.home.receipts / name).exists() and rig.receipt(name)["status"]
        if status == "pending_answer" and name not in answered:
            answered.add(name)
            reply(rig, "yes")
        return status in ("done", "failed")

    rounds = range(1, at_every_step(begin, is_over, patch=Clock(rig).patch) + 1)
    assert [(entry["id"], entry["text"]) for entry in listed(rig)] == [
        (rig.receipt(f"{n}.json")["result"]["id"], str(n)) for n in rounds
    ]
    assert (len(rig.said()), rig.turns()) == (len(rounds), [])


@pytest.mark.parametrize("when", [{}, {"at": "2020-01-01T00:00Z"}], ids=["now", "as a reminder"])
def test_what_is_asked_first_is_asked_once_and_sent_once(rig, world, at_every_step, when):
    answered = set()

    def begin(n):
        return rig.drop({"chat_id": world.group, "text": str(n), "ask_first": True} | when, f"{n}.json")

    def is_over(name):
        with contextlib.suppress(FileNotFoundError):
            status = json.loads((rig.home.receipts / name).read_bytes())["status"]
            if status == "pending_answer" and name not in answered:
                answered.add(name)
                reply(rig, "yes")
            return status == "sent"

    rounds = at_every_step(begin, is_over, group_sends_per_minute=0)
    assert rig.said(world.group) == [str(n) for n in range(1, rounds + 1)]
    assert len(rig.said(world.direct)) == rounds


def test_a_due_time_makes_exactly_one_turn(rig, at_every_step):
    clock, fired = Clock(rig), []

    def prepare():
        if not fired:
            agree(rig, cron="0 * * * *")

    def begin(n):
        clock.set(n)
        return hour(n)

    def taken(due):
        for turn in rig.turns():
            (rig.home.inbox / f"{turn['id']}.json").unlink()
            fired.append(turn["schedule"]["due_at"])
        return due in fired

    rounds = at_every_step(begin, taken, prepare, clock.patch, timezone="UTC")
    assert fired == [hour(n) for n in range(1, rounds + 1)] and not rig.turns()


def test_a_plan_goes_on_to_its_end(rig, world, at_every_step):
    world.asks_approval = False
    robo, word = world.agents[world.other_agent_id], {}

    def prepare():
        stage = {
            "group_id": world.group,
            "description": "A stage.",
            "agent_ids": [robo["id"]],
            "purpose": "p",
        }
        line = f"Line {len(robo['behavior'].splitlines())}."
        plan = rig.ask(
            action="orchestrate.stage", turn=rig.turn_with(rig.tell("plan"))["id"], line=line, **stage
        )
        word.update(
            plan_id=plan["result"]["plan_id"], turn=rig.turn_with(rig.tell("apply"))["id"], purpose="p"
        )

    rounds = at_every_step(
        lambda n: rig.drop({"action": "orchestrate.apply"} | word), lambda name: is_final(rig, name), prepare
    )
    assert robo["behavior"].splitlines()[1:] == [f"Line {n}." for n in range(1, rounds + 1)]
    assert not os.listdir(rig.home.failed_requests)


def test_a_shut_door_is_told_once(rig, world, at_every_step):
    def begin(n):
        group = world.add_group(f"Team {n}", world.owner, world.other_agent, world.me)
        rig.call_out(world.other_agent, "yours", group)
        return f'"Team {n}"'

    rounds = at_every_step(begin, lambda title: title in "".join(rig.said()))
    assert re.findall(r"Team (\d+)", "".join(rig.said())) == [str(n) for n in range(1, rounds + 1)]


def test_a_refused_mode_is_told_once(rig, world, at_every_step):
    world.asks_approval = False
    word = {"purpose": "p"}
    robo = world.agents[world.other_agent_id]

    def prepare():
        world.agents[robo["id"]] = robo
        seats = {"group_id": world.group, "pattern": "review", "lead": world.agent_id, "checker": robo["id"]}
        plan = rig.ask(
            action="orchestrate.team", turn=rig.turn_with(rig.tell("plan"))["id"], purpose="p", **seats
        )
        word.update(plan_id=plan["result"]["plan_id"], turn=rig.turn_with(rig.tell("apply"))["id"])
        del world.agents[robo["id"]]

    rounds = at_every_step(
        lambda n: rig.drop({"action": "orchestrate.apply"} | word), lambda name: is_final(rig, name), prepare
    )
    until(lambda: not rig.query("SELECT 1 FROM notices"))
    assert "".join(rig.said()).count("- Set Robo to mention") == rounds


def test_a_run_is_answered_once_or_kept_as_failed(rig, at_every_step):
    said = []

    def begin(n):
        said.append(rig.tell(f"word{n}"))
        return said[-1]

    def is_over(message_id):
        return rig.reason(message_id) in (State.ANSWERED, State.FAILED) and not list(
            rig.home.outbox.glob("*.json")
        )

    at_every_step(begin, is_over, answer_cmd="tail -n 1")
    answers = [int(text.removeprefix("> word")) for text in rig.said() if text.startswith("> word")]
    kept = [said.index(turn["messages"][0]["id"]) + 1 for turn in rig.turns(rig.home.failed_turns)]
    assert sorted(answers + kept) == list(range(1, len(said) + 1))


FAILS_AT_FIRST = """
word, runs = sys.stdin.read().split()[-1], pathlib.Path({runs!r})
is_first = word not in runs.read_text().split()
print(word, file=runs.open("a"))
sys.exit(is_first)
"""


def test_the_end_of_a_usage_limit_runs_its_turn_once(rig, at_every_step):
    clock, runs, said = Clock(rig), rig.folder / "runs", []
    host = rig.script(FAILS_AT_FIRST.format(runs=str(runs)))

    runs.touch()

    def prepare():
        said.append(rig.tell(f"word{len(said)}"))
        rig.expect(said[-1], State.FAILED)
        turn = rig.turns(rig.home.failed_turns)[-1]["id"]
        name = rig.drop({"action": "retry", "turns": [turn], "at": hour(len(said))})
        rig.receipt(name, "pending_answer")
        reply(rig, "yes")
        rig.receipt(name, "done")

    def begin(n):
        clock.set(n)
        return said[-1]

    def is_over(message_id):
        with contextlib.closing(sqlite3.connect(rig.home.database)) as sql:
            waits = sql.execute("SELECT 1 FROM schedules WHERE text IS NOT NULL").fetchall()
        return not (waits or rig.turns()) and rig.reason(message_id) in (State.SILENT, State.FAILED)

    at_every_step(begin, is_over, prepare, clock.patch, answer_cmd=host, timezone="UTC")
    counts = Counter(runs.read_text().split())
    assert set(counts.values()) <= {1, 2}
    for number, message_id in enumerate(said):  # One that a kill cut off as it began is kept as failed.
        assert counts[f"word{number}"] == 2 or rig.reason(message_id) in (State.FAILED, State.ABANDONED)
    assert counts["word0"] == 2


def test_stop_abandons_a_failed_turn_and_never_loses_its_file(rig, at_every_step):
    said = []

    def prepare():
        said.append(rig.tell("hello"))
        rig.expect(said[-1], State.FAILED)

    rounds = at_every_step(
        lambda n: rig.tell("/stop"),
        lambda _: rig.reason(said[-1]) is State.ABANDONED,
        prepare,
        answer_cmd="false",
    )
    assert len(rig.turns(rig.home.failed_turns)) == rounds


def test_a_message_after_a_change_of_project_runs_there(rig, world, claude, at_every_step):
    (site := rig.folder / "site").mkdir()
    folders = [rig.home.work, site.resolve()]

    def begin(n):
        lines = [
            world.message(world.direct, world.owner, it)
            for it in (f"/project {folders[n % 2]}", f"do:where,{n}")
        ]
        world.push(*lines)
        return lines[1]["payload"]["message_id"]

    def is_over(message_id):
        return rig.reason(message_id) in (State.ANSWERED, State.FAILED)

    at_every_step(begin, is_over, preset="claude", projects=site)
    places = claude.noted("where")
    assert places and all(folder == str(folders[number % 2]) for number, folder in places)


def test_a_run_that_a_kill_cuts_off_can_be_undone(rig, claude, at_every_step):
    def begin(n):
        claude.cue("sh", f"echo {n} > file{n}")
        return rig.tell("do:sh,done")

    def is_over(message_id):
        is_recorded = not list(rig.home.private.glob("checkpoints/*/started.json"))
        return rig.reason(message_id) in (State.ANSWERED, State.FAILED) and is_recorded

    at_every_step(
        begin,
        is_over,
        patch="from bridge.agents.checkpoints import ledger\nledger.KEPT = 100\n",
        preset="claude",
    )
    for made in sorted(rig.home.work.iterdir(), key=lambda path: -int(path.name[4:])):
        rig.tell("/undo all")
        heard(rig, f"Deleted what was new: {made.name}.")
    assert not os.listdir(rig.home.work)


@pytest.mark.parametrize(
    ("line", "way_back"),
    [("/undo all", "/redo"), ("/undo edits", "/redo"), ("/undo old", "/redo"), ("/redo", "/undo all")],
)
def test_an_undo_or_a_redo_is_finished_and_goes_one_run_only(rig, claude, at_every_step, line, way_back):
    work, states = rig.home.work, []

    def play(script):
        claude.cue("sh", script)
        before = len(rig.said())
        rig.tell(f"do:edit,page,{len(script)},and-a-command")
        until(lambda: any("Changed" in text for text in rig.said()[before:]))

    def prepare():
        if not states:
            play("mkdir old; echo 1 > old/a; echo 1 > b")
            play("rm -r old; echo 2 > old; echo 2 > b; ln -s b c")
            if line == "/redo":
                command(rig, way_back)
            states.append(tree(work))
            command(rig, line)
            states.append(tree(work))
            assert states[0] != states[1]
        command(rig, way_back)
        assert tree(work) == states[0]

    def is_over(message_id):
        if is_done := rig.reason(message_id) is Reason.COMMAND and len(rig.said()) > said[-1]:
            assert tree(work) == states[1]
        return is_done

    def begin(n):
        said.append(len(rig.said()))
        return rig.tell(line)

    said = []
    assert at_every_step(begin, is_over, prepare, preset="claude") > 8


def test_a_room_that_closes_leaks_nothing_and_loses_nothing(rig, world, claude, at_every_step):
    (rig.folder / "site").mkdir()
    rooms = []

    def begin(n):
        slip_in(world, rooms[-1])
        return rig.drop(
            {"chat_id": rooms[-1], "text": f"private {n}", "run_in": rooms[-1], "project": "site"}
        )

    def is_over(name):
        return (rig.home.receipts / name).exists() and not rig.query("SELECT 1 FROM notices")

    rounds = at_every_step(
        begin, is_over, lambda: rooms.append(open_room(rig)), preset="claude", projects=rig.folder / "site"
    )
    told = rig.said(world.direct)
    assert told[1::2] == [f"private {n}" for n in range(1, rounds + 1)] and all(
        "closed" in it for it in told[::2]
    )
    assert [len(rig.said(room)) for room in rooms] == [1] * rounds


def test_an_errand_is_offered_once_and_never_promised_in_vain(rig, world, claude, at_every_step):
    def is_over(message_id):
        return rig.reason(message_id) in (State.ANSWERED, State.FAILED) and not rig.query(
            "SELECT 1 FROM notices"
        )

    def begin(n):
        return rig.call_out(world.friend, f"wish-{n}. guest:Passing-{n}.+errand")

    patch = "from bridge.rules import trust\ntrust.NOTICES_PER_GUEST = trust.NOTICES_IN_ALL = 999\n"
    at_every_step(begin, is_over, patch=patch, preset="claude", wakes_per_guest=0, group_sends_per_minute=0)
    offers, promises = (
        [found[1] for text in rig.said(chat) if (found := re.search(rf"{word}-(\d+)\.", text))]
        for word, chat in (("wish", world.direct), ("Passing", world.group))
    )
    assert promises and set(promises) <= set(offers) and len(offers) == len(set(offers))


def test_a_guests_reminder_is_posted_once_and_never_promised_in_vain(rig, world, claude, at_every_step):
    def begin(n):
        claude.cue("calls", json.dumps([["remind", {"text": f"ping-{n}.", "at": "2001-01-01T00:00Z"}]]))
        return rig.call_out(world.friend, f"guest:Promised-{n}.")

    def is_over(message_id):
        has_ended = rig.reason(message_id) in (State.ANSWERED, State.FAILED)
        return has_ended and not list(rig.home.outbox.glob("guest-*"))

    # Each is due as soon as it is made, so that no round waits for a clock.
    patch = """
from bridge.rules import guest_tools
guest_tools.REMINDERS_PER_CHAT = 999
decide = guest_tools.scope_call
guest_tools.scope_call = lambda tool, keys, run, chat: decide(tool, keys, run, chat._replace(now=978307200))
"""
    at_every_step(begin, is_over, patch=patch, preset="claude", wakes_per_guest=0, group_sends_per_minute=0)
    posted, promised = (
        re.findall(rf"{word}-(\d+)\.", " ".join(rig.said(world.group))) for word in ("ping", "Promised")
    )
    assert promised and set(promised) <= set(posted) and len(posted) == len(set(posted))
    assert rig.query("SELECT count(*) FROM guest_uses") == [(len(posted),)]


def test_a_guests_errand_runs_at_most_once(rig, world, claude, at_every_step):
    lines = []

    def prepare():
        rig.call_out(world.friend, f"do:where,{len(lines)} wish-{len(lines)}. guest:+errand")
        lines.append(offered(rig, f"wish-{len(lines)}."))
        until(lambda: not rig.turns())

    def is_over(message_id):
        if open_question(rig):
            rig.tell("/stop")
            until(lambda: not open_question(rig) or rig.process.poll() is not None)
        return rig.reason(message_id) is Reason.COMMAND and not rig.turns()

    patch = (
        f"{NO_PAUSE}\nfrom bridge.rules import trust\ntrust.NOTICES_PER_GUEST = trust.NOTICES_IN_ALL = 999\n"
    )
    settings = {"preset": "claude", "wakes_per_guest": 0, "checkpoints": "off"}
    rounds = at_every_step(lambda n: rig.tell(lines[-1]), is_over, prepare, patch, **settings)
    runs = [number for number, _ in claude.noted("where")]
    assert len(runs) == len(set(runs)) > 0
    assert rig.query("SELECT count(*) FROM turns WHERE errand") == [(rounds,)]


def test_a_short_soak(rig):
    tally = soak.run(rig, faults=15, seed=1)
    assert tally.said > 0 and (tally.lost, tally.repeated, tally.reordered, tally.needless) == (0, 0, 0, 0)


def test_a_short_soak_with_a_running_host(rig):
    tally = soak_hosted.run(rig, faults=6, seed=1)
    assert tally.runs > 0 and not any(tally.faults), tally


def test_a_short_soak_with_live_sessions(rig):
    tally = soak_live.run(rig, faults=4, seed=1)
    assert tally.orders > 0 and not any(tally.faults), tally


def test_a_short_soak_with_an_attached_session(rig):
    tally = soak_attached.run(rig, faults=3, seed=1)
    assert tally.orders > 0 and not any(tally.faults), tally


def test_the_soak_would_notice():
    assert soak.compare(list("abcd"), list("acbb")) == (1, 1, 1)


def test_a_send_whose_claim_a_power_cut_undoes_goes_out_once(rig, world):
    # The claim is only a copy, and the bridge dies once the frame has gone. So the file stays in outbox/, untouched.
    rig.start()
    rig.stop()
    rig.patch("""
import os, shutil, signal
from bridge.clawchat.link import Link
rename = os.rename
os.rename = lambda old, new: (shutil.copy2 if "/claims/" in str(new) else rename)(old, new)
async def ask(self, frame, trace_id):
    await self.tell(frame)
    os.kill(os.getpid(), signal.SIGKILL)
Link.ask = ask
from bridge.outbound.outbox import Outbox
consider = Outbox._consider
async def once(self, *file):
    Outbox._consider = lambda *_: self._changed.wait()
    await consider(self, *file)
Outbox._consider = once""")
    name = rig.drop({"chat_id": "owner", "text": "once"})
    rig.launch()
    until(lambda: rig.said() and rig.process.poll() is not None)
    [claim] = rig.home.claims.iterdir()
    shutil.rmtree(claim)
    os.utime(rig.home.outbox / rig.drop({"chat_id": "owner", "text": "an older file, moved in"}), (1, 1))
    rig.patch("")
    rig.start()
    assert rig.receipt(name)["message_ids"] == list(world.sent)[1:2]
    assert rig.said() == ["once", "an older file, moved in"]


def test_the_same_file_dropped_again_is_sent_again_even_after_a_restart(rig):
    (template := rig.home.root / "daily.json").write_text('{"chat_id": "owner", "text": "Good morning."}')
    for count in (1, 2):
        rig.start()
        os.link(template, rig.home.outbox / template.name)
        until(lambda count=count: len(rig.said()) == count and not os.listdir(rig.home.claims))
        rig.stop()


def test_a_turn_whose_row_is_lost_stays_until_its_messages_make_another(rig):
    rig.start()
    restored, cut = (
        rig.turn_with(rig.tell(text)) for text in ("newer than a backup", "just before a power cut")
    )
    until(rig.all_acknowledged)
    rig.kill()
    with contextlib.closing(sqlite3.connect(rig.home.database)) as sql, sql:
        sql.execute("DELETE FROM turns")
        sql.execute("UPDATE messages SET reason = 'batched', turn_id = NULL WHERE turn_id = ?", (cut["id"],))
    (rig.home.inbox / "notes.json").write_text("{}")
    rig.start()
    until(lambda: cut not in (turns := rig.turns()) and len(turns) == 3)
    kept, again, stray = rig.turns()
    assert (kept, again["messages"], stray) == (restored, cut["messages"], {})
