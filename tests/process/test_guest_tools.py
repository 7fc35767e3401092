"""A guest's tools in a running bridge: what they reach, what is counted, and where a reminder's words never go."""

import json
import time

import pytest

from bridge.basics.clock import DAY, timestamp
from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.process import rooms
from tests.process.fake_claude import command
from tests.process.phone import hear, say
from tests.rig import fragments, until

SEARCH = ["WebSearch", {"query": "rain"}]
LISTING = ["remind", {}]


def reminder(text, **more):
    return ["remind", {"text": text, "at": timestamp(time.time() + DAY)} | more]


def make_due(rig):
    """Moves the time of each waiting reminder into the past, and waits for what then becomes of it."""
    for path in list(rig.home.outbox.glob("guest-*")):
        name = rig.drop(json.loads(path.read_text()) | {"at": timestamp(time.time())}, path.name)
        rig.receipt(name)
    until(lambda: not any(rig.home.claims.iterdir()))


def found(result):
    return [message["text"] for message in result["messages"]]


@pytest.fixture
def other(rig, world, claude):
    """Starts the bridge, and returns a second group."""
    group = world.add_group("Other", world.owner, world.friend, world.me)
    for chat_id in (world.group, group):
        world.configure(chat_id, reply_mode="mention")
    rooms.start(rig, agent_door="on")
    return group


def test_history_has_this_chat_since_new_with_no_path_and_no_older_quote(rig, world, claude, other):
    old = world.say(world.group, world.friend, "needle before")
    rig.expect(rig.call_out(world.owner, "/new"), Reason.COMMAND)
    elsewhere = world.say(other, world.friend, "needle elsewhere")
    world.say(world.group, world.friend, "needle one", rig.file(b"x", "a.txt", "text/plain"), reply_to=old)
    second = world.say(world.group, world.friend, "needle two")
    extras = ({"chat_id": other}, {"before": second}, {"before": elsewhere})
    both, paged, refused = claude.guest_calls(*(["history", {"query": "needle"} | it] for it in extras))
    assert [it.split()[1][:3] for it in found(both)] == ["one", "two"] and found(paged) == found(both)[:1]
    assert both["messages"][0]["files"] == ["a.txt"] and list(refused) == ["error"]
    assert "needle before" not in str(both) and str(rig.home.root) not in str(both)


def test_history_has_nothing_of_a_work_room_that_has_closed(rig, world, claude, other):
    room = rooms.open_room(rig)
    rig.expect(say(rig, room, "needle private do:say,needle"), State.ANSWERED)
    world.set_member(room, world.friend, True)
    hear(rig, world.direct, "closed the work room")
    [result] = claude.guest_calls(["history", {}], group=room)
    assert found(result) == ["@Scout please"]


def test_a_reminder_mentions_only_humans_and_the_owner_hears_nothing(rig, world, claude, other):
    names = " ".join(f"@{world.mention(it)['display']}" for it in (world.friend, world.other_agent))
    claude.guest_calls(reminder(f"{names} @all go", chat_id=other, mentions=["all"], files=[".env"]))
    make_due(rig)
    posted = rig.frames()[-1]
    assert [it["user_id"] for it in fragments(posted) if "user_id" in it] == [world.friend]
    assert rig.said() == rig.said(world.group) == ["Hello.", f"{names} @all go"]


def test_a_chat_lists_and_cancels_only_its_own_reminders(rig, world, claude, other):
    owners = rig.drop({"chat_id": world.group} | reminder("the owner's")[1])
    [theirs] = claude.guest_calls(reminder("theirs"), group=other)
    tries = (["remind", {"cancel": it}] for it in (theirs["id"], owners, f"../{owners}"))
    ours, *refusals, listed = claude.guest_calls(reminder("ours"), *tries, LISTING)
    assert [list(it) for it in refusals] == [["error"]] * 3
    assert [(it["id"], it["text"]) for it in listed["reminders"]] == [(ours["id"], "ours")]
    assert claude.guest_calls(["remind", {"cancel": ours["id"]}], LISTING)[1] == {"reminders": []}
    assert len(list(rig.home.outbox.glob("*.json"))) == 2


def test_the_counts_outlast_a_restart(rig, world, claude, other):
    claude.guest_calls(*(reminder(f"ping {n}") for n in range(9)))
    make_due(rig)
    for _ in range(4):
        assert claude.guest_calls(*[SEARCH] * 11, group=other) == ["allow"] * 10 + ["deny"]
    assert claude.guest_calls(*[SEARCH] * 9, ["Bash", {}]) == ["allow"] * 9 + ["deny"]
    rig.kill()
    rig.start()
    tenth, eleventh, *searches = claude.guest_calls(reminder("a"), reminder("b"), SEARCH, SEARCH)
    assert ("id" in tenth, "id" in eleventh, searches) == (True, False, ["allow", "deny"])
    assert "id" in claude.guest_calls(reminder("c"), group=other)[0]


def test_another_agent_has_no_calls(rig, world, claude, other):
    world.say(world.group, world.friend, "go on")
    made, searched = claude.guest_calls(reminder("ping"), SEARCH, sender=world.other_agent)
    assert (list(made), searched) == (["error"], "deny")


def test_the_owner_sees_and_cancels_a_reminder_that_no_session_is_told_of(rig, world, claude, other):
    claude.guest_calls(reminder("guests-words"))
    [name] = (path.name for path in rig.home.outbox.glob("guest-*"))
    rig.drop({"chat_id": "owner", "text": "owners-words", "at": timestamp(time.time() + 2 * DAY)})
    for origin in ({}, {"run_in": world.direct, "by_model": True}):  # An attached session's has no mark.
        assert [it["text"] for it in rig.ask(action="list_scheduled", **origin)["result"]] == ["owners-words"]
        assert rig.ask(action="cancel_scheduled", id=name, **origin)["status"] == "failed"
    first, second, _ = command(rig, "/schedules").splitlines()
    assert "owners-words" in first and "guests-words" in second and "Weekend trip" in second
    assert "guests-words" in command(rig, "/cancel 2") and not (rig.home.outbox / name).exists()
    claude.turn("do:say,Hello")
    assert "guests-words" not in str(claude.noted("prompt"))


@pytest.mark.parametrize("is_muted", [False, True])
def test_a_reminder_is_no_context_once_its_group_is_a_work_room(rig, world, claude, other, is_muted):
    claude.guest_calls(reminder("guests-words"), group=other)
    world.set_member(other, world.friend, False)
    world.configure(other, reply_mode="all")
    rig.expect(rig.call_out(world.owner, "/project site", other), Reason.COMMAND)
    hear(rig, other, "now a work room")
    if is_muted:
        rig.stop()
        world.configure(other, muted=True)
        rig.start()
    make_due(rig)
    assert [it for it in rig.said() if "guests-words" in it] == ["guests-words"] * (not is_muted)
    assert not rig.query("SELECT 1 FROM messages WHERE text LIKE '%guests-words%'")


def test_a_reminder_that_cannot_be_posted_is_dropped_with_no_call_on_the_owner(rig, world, claude, other):
    claude.guest_calls(reminder("guests-words"))
    rig.stop()
    world.configure(world.group, muted=True)
    rig.start()
    make_due(rig)
    assert rig.said() == ["Hello."] and not rig.query("SELECT 1 FROM notices")
    assert not any(rig.home.failed_requests.iterdir()) and "guests-words" not in rig.log
