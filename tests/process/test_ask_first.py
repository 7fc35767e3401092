"""Requests that are shown to the owner first."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.process.phone import NO_PAUSE, heard, reply
from tests.rig import until


@pytest.fixture(autouse=True)
def no_pause(rig):
    rig.patch(NO_PAUSE)


def propose(rig, **request):
    name = rig.drop(request | {"ask_first": True})
    assert rig.receipt(name)["status"] == "pending_answer"
    return name


def outcome(rig, name):
    until(lambda: rig.receipt(name)["status"] != "pending_answer")
    receipt = rig.receipt(name)
    return receipt.get("error", {}).get("code") or receipt["status"]


def test_the_question_shows_all_that_would_go_and_holds_up_nothing(rig, world):
    rig.start(groups="on", timezone="UTC")
    (rig.home.root / "plan.txt").write_text("the plan")
    name = propose(
        rig, chat_id=world.group, text="See\u202e this.", files=["plan.txt"], mentions=[world.friend]
    )
    [question] = rig.said()
    assert (
        question.startswith("Shall I send this to the group ")
        and f"{len(world.rooms[world.group].members)} members" in question
    )
    for part in ("owned by", "See<U+202E> this.", f"8 bytes: {rig.home.root}/plan.txt", "Mentions: "):
        assert part in question
    assert rig.ask(chat_id=world.group, text="Not held up.")["status"] == "sent" and not rig.calls(
        "/media/upload"
    )
    reply(rig, "Yes please")
    assert outcome(rig, name) == "sent" and len(rig.said(world.group)) == 2


def test_a_turn_is_finished_only_by_a_yes(rig, world):
    rig.start(groups="on")
    turn = rig.turn_with(rig.call_out(world.friend, "hi"))
    for answer, result, turns in (("no", "denied", [turn]), ("yes", "sent", [])):
        name = propose(rig, turn=turn["id"], text="Hello.")
        assert rig.turns() == [turn]
        reply(rig, answer)
        assert (outcome(rig, name), rig.turns()) == (result, turns)
    assert rig.said(world.group) == ["Hello."]


def test_a_file_that_has_changed_is_refused_even_across_a_restart(rig, world):
    rig.start()
    file = rig.home.root / "plan.txt"
    file.write_text("harmless")
    name = propose(rig, user_id=world.friend, files=["plan.txt"])
    assert not rig.calls("/direct")
    rig.kill()
    file.write_text("private!")
    reply(rig, "yes")
    rig.start()
    assert outcome(rig, name) == "file_refused" and not rig.calls("/media/upload")


@pytest.mark.parametrize(("content", "result"), [("harmless", "sent"), ("private!", "file_refused")])
def test_a_reminder_asks_at_once_and_its_files_are_checked_when_it_is_due(rig, world, content, result):
    rig.start()
    file = rig.home.root / "plan.txt"
    file.write_text("harmless")
    name = propose(
        rig, user_id=world.friend, files=["plan.txt"], at=(datetime.now(UTC) + timedelta(days=1)).isoformat()
    )
    assert "When: " in rig.said()[-1]
    reply(rig, "yes")
    assert until(lambda: rig.ask(action="list_scheduled")["result"])[0]["id"] == name
    assert not (rig.home.receipts / name).exists()
    file.write_text(content)
    rig.drop(json.loads((rig.home.outbox / name).read_bytes()) | {"at": "2020-01-01T00:00Z"}, name)
    assert outcome(rig, name) == result


def test_what_would_fail_anyway_asks_nothing(rig, world):
    rig.start()
    for request, code in [
        ({"chat_id": world.group, "text": "hi"}, "groups_off"),
        ({"action": "create_group", "title": "T", "member_ids": [world.friend]}, "groups_off"),
        ({"chat_id": "owner", "files": ["missing.txt"]}, "file_refused"),
        ({"chat_id": "owner", "text": "word " * 5000}, "too_large"),
    ]:
        assert rig.ask(**request, ask_first=True)["error"]["code"] == code
    assert rig.said() == []


def test_any_action_shows_its_keys(rig, world):
    rig.start(groups="on")
    name = propose(rig, action="create_group", title="Picnic", member_ids=[world.friend])
    assert rig.said()[-1].startswith('Shall I create this group?\nTitle:\n```\nPicnic\n```\nMembers: "')
    rig.tell("/stop")
    assert outcome(rig, name) == "withdrawn" and not rig.calls("/conversations", "POST")


def test_a_yes_with_a_stop_behind_it_grants_nothing(rig, world):
    rig.start()
    name = propose(rig, user_id=world.friend, text="Hello.")
    rig.kill()
    reply(rig, "yes")
    reply(rig, "/stop!", after=2)
    rig.start()
    assert outcome(rig, name) == "withdrawn" and heard(rig, "is withdrawn")


def test_the_limits_are_named(rig):
    rig.patch(
        f"{NO_PAUSE}\nfrom bridge.store import schedules\nquestions.MOST_WAITING, schedules.MOST_SCHEDULES = 2, 1"
    )
    rig.start()
    first, second = (rig.drop({"action": "schedule", "text": "Look.", "cron": "0 8 * * *"}) for _ in range(2))
    rig.receipt(first, "pending_answer")
    assert "2 questions already wait" in rig.ask(action="ask", text="A third?")["error"]["message"]
    for name, result in ((first, "done"), (second, "too_large")):
        rig.receipt(name, "pending_answer")
        reply(rig, "yes")
        assert outcome(rig, name) == result
    assert (
        "which is the limit" in rig.ask(action="schedule", text="More.", cron="0 9 * * *")["error"]["message"]
    )
