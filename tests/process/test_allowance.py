"""The limits on how often guests wake the host."""

import time
from types import SimpleNamespace

import pytest

from bridge.config.settings import load
from bridge.rules.values import Reason
from tests.rig import texts, until


@pytest.fixture
def ada(world):
    person = world.add_person("Ada")
    world.rooms[world.group].members.append(person)
    return person


def turn_of(rig, message_id):
    """Waits for the message's turn, whether it wakes the host or not."""

    def find():
        turns = [*rig.turns(), *rig.turns(rig.home.quiet)]
        return [turn for turn in turns if message_id in (line["id"] for line in turn["messages"])]

    return until(find)[0]


def wakes(rig, *senders):
    return [turn_of(rig, rig.call_out(sender, "hello"))["wake"] for sender in senders]


def notices(rig):
    """Returns what the owner has been told about the limits, once a later message has gone out too."""
    rig.ask(chat_id="owner", text="that is all")
    return [text for text in rig.said(rig.world.direct) if "CLAW_" in text]


def test_each_guest_has_a_limit_over_all_chats_that_outlasts_a_crash(rig, world, ada):
    rig.start(groups="on", wakes_per_guest=2)
    assert turn_of(rig, world.say(world.direct_with(world.friend), world.friend, "psst"))["wake"]
    assert wakes(rig, world.friend) == [True]
    rig.kill()
    rig.start()
    refused = rig.call_out(world.friend, "one too many")
    rig.expect(refused, Reason.GUEST_OVER_BUDGET)
    assert [texts(turn) for turn in until(lambda: rig.turns(rig.home.quiet))] == [["@Scout one too many"]]
    assert "over_budget" in rig.cli("why").stdout
    later = rig.turn_with(rig.call_out(ada, "and me?"))
    assert texts(later, "context")[-1] == "@Scout one too many"


def test_guests_share_a_limit_that_never_locks_the_owner_out(rig, world, ada):
    rig.start(groups="on", guest_wakes_per_day=2)
    assert wakes(rig, world.owner, world.owner, world.friend, world.friend) == [True] * 4
    rig.expect(rig.call_out(ada, "my first"), Reason.GUESTS_OVER_BUDGET)
    assert wakes(rig, world.owner) == [True]
    assert turn_of(rig, rig.tell("still there?"))["wake"]


def test_a_shared_turn_is_free_with_the_owner_and_else_charged_to_one_who_can_pay(rig, world, ada):
    def together(*senders):
        rig.stop()
        ids = [rig.call_out(sender, "hello") for sender in senders]
        rig.start()
        turn = turn_of(rig, ids[0])
        assert [line["id"] for line in turn["messages"]] == ids
        return turn["wake"]

    rig.start(groups="on", wakes_per_guest=1)
    assert together(world.friend, world.owner)
    assert wakes(rig, world.friend) == [True]
    assert together(world.friend, ada)
    assert wakes(rig, ada) == [False]


def test_the_owners_chatter_does_not_pay_for_a_guests_mention(rig, world):
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on", wakes_per_guest=1)
    assert wakes(rig, world.friend) == [True]
    world.say(world.group, world.owner, "nice weather")
    assert wakes(rig, world.friend) == [False]


def test_the_owner_is_told_once_for_each_limit_and_that_is_not_context(rig, world, ada):
    bob = world.add_person("Bob")
    rig.start(groups="on", wakes_per_guest=1, guest_wakes_per_day=2)
    assert wakes(rig, world.friend, world.friend, ada, ada, bob) == [True, False, True, False, False]
    until(lambda: len(rig.said()) == 2)
    rig.stop()
    rig.start()
    assert wakes(rig, world.friend, bob) == [False, False]
    one, everyone = notices(rig)
    assert all(words in one for words in ("Friend", "Weekend trip", "CLAW_WAKES_PER_GUEST"))
    assert all(words in everyone for words in ("Bob", "Weekend trip", "CLAW_GUEST_WAKES_PER_DAY"))
    assert rig.said(world.group) == []
    turn = rig.turn_with(rig.tell("anything new?"))
    assert "that is all" in turn["prompt"]
    assert "CLAW_" not in str(turn)


def test_a_day_later_the_allowance_is_back_and_the_owner_is_told_again(rig, world, monkeypatch):
    def after(hours):
        rig.stop()
        later = SimpleNamespace(time=lambda: time.time() + hours * 3600)
        monkeypatch.setattr("bridge.sandbox.world.time", later)
        rig.start()

    world.token_seconds *= 10
    rig.start(groups="on", wakes_per_guest=1)
    assert wakes(rig, world.friend, world.friend) == [True, False]
    until(rig.said)
    after(23)
    assert wakes(rig, world.friend) == [False]
    assert len(notices(rig)) == 1
    after(25)
    assert wakes(rig, world.friend, world.friend) == [True, False]
    until(lambda: len(notices(rig)) == 2)


def test_nothing_is_fetched_or_transcribed_for_a_refused_turn(rig, world):
    ran = rig.folder / "ran"
    rig.start(groups="on", wakes_per_guest=1, transcribe_cmd=rig.script(f"open({str(ran)!r}, 'w')"))
    assert wakes(rig, world.friend) == [True]
    note = rig.file(b"mumble", "note.ogg", "audio/ogg")
    turn = turn_of(rig, world.say(world.group, world.friend, world.mention(world.me), note))
    [file] = turn["messages"][0]["attachments"]
    assert (turn["wake"], file["path"], ran.exists()) == (False, None, False)
    assert not rig.on_disk("mumble")


def test_a_slow_turn_keeps_the_last_wake_from_other_chats(rig, world, ada):
    began, gate = rig.folder / "began", rig.folder / "gate"
    slow = f"open({str(began)!r}, 'w')\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.01)"
    rig.start(groups="on", guest_wakes_per_day=1, transcribe_cmd=rig.script(slow))
    note = world.say(world.direct_with(world.friend), world.friend, rig.file(b"x", "a.ogg", "audio/ogg"))
    try:
        until(began.exists)
        assert wakes(rig, ada) == [False]
    finally:
        gate.touch()
    assert turn_of(rig, note)["wake"]


def test_an_agent_at_the_door_pays_like_any_guest(rig, world):
    rig.start(groups="on", agent_door="on", wakes_per_guest=1)
    assert wakes(rig, world.other_agent, world.owner) == [True, True]
    rig.expect(rig.call_out(world.other_agent, "again"), Reason.GUEST_OVER_BUDGET)
    rig.stop()
    rig.start(groups="on", agent_door="on", wakes_per_guest=5)
    assert wakes(rig, world.other_agent, world.other_agent) == [True, False]


def test_a_limit_can_be_raised_while_the_bridge_runs(rig, world):
    rig.start(groups="on", wakes_per_guest=1)
    assert wakes(rig, world.friend, world.friend) == [True, False]
    rig.configure(groups="on", wakes_per_guest=2)
    until(lambda: wakes(rig, world.friend) == [True], pause=0.2)
    assert wakes(rig, world.friend) == [False]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (0, 0)),
        ({"answer_cmd": "echo"}, (0, 0)),
        ({"wakes_per_guest": 7}, (7, 0)),
        ({"preset": "claude"}, (50, 300)),
        ({"preset": "claude", "wakes_per_guest": 0}, (0, 300)),
    ],
)
def test_only_a_preset_has_limits_by_default(rig, given, expected):
    rig.configure(**given)
    settings, _ = load(rig.home, rig.env)
    assert (settings.wakes_per_guest, settings.guest_wakes_per_day) == expected
