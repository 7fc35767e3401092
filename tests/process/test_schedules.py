"""Scheduled work in a real bridge, whose schedules follow a clock that the test sets."""

import json

import pytest

from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.process.phone import heard, pose, reply
from tests.process.schedules import DAILY, Clock, agree, hour, listed, propose
from tests.process.stand_ins import stand_in
from tests.rig import texts, until


@pytest.fixture(autouse=True)
def clock(rig):
    clock = Clock(rig)
    rig.patch(clock.patch)
    rig.env["CLAW_TIMEZONE"] = "UTC"
    return clock


def fates(rig):
    rows = json.loads(rig.cli("why", "--json").stdout)
    return [row for row in rows if "schedule" in row["sentence"]]


def test_yes_makes_a_schedule_whose_turn_is_the_owners(rig, world, clock):
    rig.env["CLAW_TIMEZONE"] = "Asia/Tokyo"
    rig.start()
    made = agree(rig, cron="0 17 * * *")
    [question] = rig.said(world.direct)
    assert "Check CI." in question and "2090-05-01 17:00 JST" in question
    assert (made["next"], rig.turns()) == (hour(1), [])
    clock.set(1)
    [turn] = until(rig.turns)
    assert (turn["trust"], turn["chat"]["id"], texts(turn)) == ("owner", world.direct, ["Check CI."])
    assert turn["schedule"] == {"id": made["id"], "due_at": hour(1)}
    assert "scheduled" in turn["prompt"]
    assert "schedule" not in rig.turn_with(rig.tell("by hand"))


def test_no_makes_nothing(rig):
    rig.start()
    name = propose(rig)
    assert listed(rig) == []
    reply(rig, "no")
    assert (rig.receipt(name, "failed")["error"]["code"], listed(rig)) == ("denied", [])


def test_bad_times_are_refused_and_ask_nothing(rig):
    rig.start()
    crons = [{"cron": bad} for bad in ("daily", " ", "* * * * * *", "61 * * * *", "0 0 30 2 *", 8)]
    ats = [{"at": bad} for bad in (hour(-1), "2091-01-01T00:00:00", "9999-12-31T23:59:59-12:00")]
    for when in (*crons, *ats, {}, {"cron": DAILY, "at": hour(1)}):
        assert rig.ask(action="schedule", text="x", **when)["error"]["code"] == "invalid_request", when
    assert rig.said() == []


@pytest.mark.parametrize("restarts", [False, True])
def test_a_time_that_passes_while_the_owner_is_asked_is_due_on_yes(rig, clock, restarts):
    rig.start()
    name = propose(rig, at=hour(0.01))
    clock.set(0.5)
    if restarts:
        rig.kill()
        rig.start()
    reply(rig, "yes")
    assert rig.receipt(name, "done")["result"]["next"] == hour(0.01)
    assert [turn["schedule"]["due_at"] for turn in until(rig.turns)] == [hour(0.01)]
    assert (listed(rig), len(rig.said())) == ([], 1)


def test_times_missed_while_it_was_down_make_one_turn(rig, clock):
    rig.start()
    agree(rig)
    rig.kill()
    clock.set(100)
    rig.start()
    until(rig.turns)
    assert [entry["next"] for entry in listed(rig)] == [hour(121)]
    assert [row["outcome"] for row in fates(rig)] == ["woke"]


def test_a_time_is_skipped_while_the_last_turn_waits(rig, clock):
    rig.start()
    agree(rig)
    clock.set(1)
    [first] = until(rig.turns)
    clock.set(25)
    until(lambda: listed(rig)[0]["next"] == hour(49))
    assert rig.turns() == [first]
    rig.ask(turn=first["id"], text="Green.")
    until(lambda: not rig.turns())
    clock.set(49)
    assert [turn["schedule"]["due_at"] for turn in until(rig.turns)] == [hour(49)]
    assert ["skipped" in row["sentence"] for row in fates(rig)] == [False, True, False]


def test_its_turn_cannot_orchestrate_and_is_never_quoted_or_reacted_to(rig, world, clock):
    rig.patch(f"{clock.patch}\nfrom bridge.outbound.actions import messages\nmessages.LATE_ANSWER = -60")
    rig.start()
    agree(rig)
    clock.set(1)
    [turn] = until(rig.turns)
    message_id = turn["messages"][0]["id"]
    refused = rig.ask(action="orchestrate.list_agents", turn=turn["id"], purpose="p")
    assert refused["error"]["code"] == "owner_turn_only"
    for request in (
        {"turn": turn["id"], "text": "late"},
        {"chat_id": "owner", "text": "quoting", "reply_to": message_id},
        {"action": "react", "turn": turn["id"], "emoji": "👍"},
        {"action": "react", "chat_id": "owner", "message_id": message_id, "emoji": "👍"},
    ):
        assert rig.ask(**request)["status"] != "failed"
    assert rig.said()[1:] == ["late", "quoting"]
    assert message_id not in json.dumps(world.uplinks)


def test_its_text_is_no_answer(rig, clock):
    rig.start()
    agree(rig, "yes")
    question = pose(rig)
    clock.set(1)
    assert texts(until(rig.turns)[0]) == ["yes"]
    reply(rig, "no")
    assert rig.receipt(question, "done")["result"] == {"answer": "no"}


def test_its_text_is_no_command(rig, clock):
    rig.start(
        answer_cmd=rig.script("print('ran', json.load(open(os.environ['CLAW_TURN']))['messages'][0]['text'])")
    )
    agree(rig, "/stop")
    clock.set(1)
    assert until(lambda: rig.said()[1:]) == ["ran /stop"]


def test_it_runs_alone(rig, clock):
    gate, runs = rig.folder / "gate", rig.folder / "runs"
    host = f"""
print(os.environ['CLAW_TURN'], file=open({str(runs)!r}, 'a'))
while not os.path.exists({str(gate)!r}): time.sleep(0.01)
print('after', json.load(open(os.environ['CLAW_TURN']))['messages'][-1]['text'])"""
    rig.start(answer_cmd=rig.script(host))
    agree(rig, "due")
    rig.tell("first")
    until(runs.exists)
    rig.turn_with(rig.tell("second"))
    clock.set(1)
    until(lambda: len(rig.turns()) == 3)
    last = rig.tell("third")
    rig.turn_with(last)
    gate.touch()
    heard(rig, "after third")
    assert [text for text in rig.said() if text.startswith("after")] == [
        f"after {word}" for word in ("first", "second", "due", "third")
    ]


def test_an_empty_answer_is_silence(rig, clock):
    stand_in(rig, "claude", """echo '{"type": "result", "session_id": "s", "result": ""}'""")
    rig.start(preset="claude", preset_live="off")
    agree(rig)
    clock.set(1)
    until(
        lambda: [
            row for row in fates(rig) if rig.reason(row["message_id"]) not in (Reason.WOKE, State.RUNNING)
        ]
    )
    rig.ask(chat_id="owner", text="last")
    assert (rig.said()[1:], rig.turns(rig.home.failed_turns)) == (["last"], [])


def test_schedules_and_reminders_are_listed_and_cancelled(rig, clock):
    rig.start()
    made, kept = agree(rig), agree(rig, "Kept.", at=hour(2))
    reminder = rig.drop({"chat_id": "owner", "text": "Tea.", "at": hour(0.5)})
    until(lambda: len(listed(rig)) == 3)
    where = {"project": None, "chat_id": rig.world.direct}
    assert listed(rig) == [
        {"id": reminder, "kind": "reminder", "text": "Tea.", "next": hour(0.5)} | where,
        {"id": made["id"], "kind": "schedule", "text": "Check CI.", "next": hour(1)} | where,
        {"id": kept["id"], "kind": "schedule", "text": "Kept.", "next": hour(2)} | where,
    ]
    for entry in (reminder, made["id"]):
        assert rig.ask(action="cancel_scheduled", id=entry)["status"] == "done"
    for unknown in ("nothing", "../.env"):
        assert rig.ask(action="cancel_scheduled", id=unknown)["error"]["code"] == "invalid_request"
    assert [entry["id"] for entry in listed(rig)] == [kept["id"]]
    assert not (rig.home.outbox / reminder).exists()
    clock.set(2)
    until(lambda: not listed(rig))
    assert [texts(turn) for turn in rig.turns()] == [["Kept."]]
    assert "it may have run" in rig.ask(action="cancel_scheduled", id=kept["id"])["error"]["message"]


def test_a_reminder_at_the_end_of_the_calendar_does_not_spoil_the_list(rig):
    stand_in(rig, "claude", "exit 1")
    rig.env["CLAW_TIMEZONE"] = "Asia/Tokyo"
    rig.drop({"chat_id": "owner", "text": "Never.", "at": "9999-12-31T23:59:59-12:00"})
    rig.drop({"chat_id": "owner", "text": "Tea.", "at": hour(1)})
    rig.start(preset="claude")
    assert listed(rig)[0]["text"] == "Tea."
    rig.tell("/schedules")
    assert heard(rig, "reminder: Tea.").startswith("1. ")


def test_the_owner_lists_and_cancels_from_the_chat(rig):
    def command(text):
        before = len(rig.said())
        rig.tell(text)
        return until(lambda: rig.said()[before:])[0]

    stand_in(rig, "claude", "exit 1")
    rig.start(preset="claude")
    assert command("/schedules") == "Nothing is scheduled."
    agree(rig)
    rig.drop({"chat_id": "owner", "text": "Tea.", "at": hour(0.5)})
    until(lambda: len(listed(rig)) == 2)
    assert command("/schedules").splitlines()[:2] == [
        "1. Mon 2090-05-01 07:30 UTC, reminder: Tea.",
        "2. Mon 2090-05-01 08:00 UTC, schedule in work: Check CI.",
    ]
    for mistake in ("/cancel", "/cancel 0", "/cancel 3"):
        assert "a number from the list" in command(mistake)
    assert command("/cancel 1") == "Cancelled the reminder: Tea."
    rig.stop()
    rig.start()
    assert "already" in command("/cancel 1")
    assert command("/cancel 2") == "Cancelled the schedule: Check CI."
    assert listed(rig) == []
