"""A team never stalls in silence: a shut door, a refused reply mode, and a group without the owner."""

import pytest

from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.process.phone import NO_PAUSE, open_question, reply
from tests.rig import until


def told(rig):
    """Returns all that the owner has been told, once no notice is waiting."""
    until(lambda: not rig.query("SELECT 1 FROM notices"))
    return rig.said(rig.world.direct)


def call(rig, fate, group=None):
    rig.expect(rig.call_out(rig.world.other_agent, "its-words", group), fate)


def test_a_used_door_is_told_once_until_the_owner_has_spoken_there(rig, world):
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on", agent_door="on")
    for speaker, count in ((world.friend, 1), (world.friend, 1), (world.owner, 2)):
        world.say(world.group, speaker, "go on")
        for fate in (Reason.WOKE, Reason.DOOR_SHUT, Reason.DOOR_SHUT):
            call(rig, fate)
        assert len(told(rig)) == count
        rig.kill()
        rig.start()
        elsewhere = rig.turn_with(rig.tell("This does not count."))
    assert all(part in told(rig)[0] for part in ('"Robo"', '"Weekend trip"', "mention me there"))
    assert "its-words" not in told(rig)[0] and "Robo" not in elsewhere["prompt"]
    assert not rig.said(world.group)


def test_a_door_that_is_off_is_told_once_for_each_group(rig, world):
    second = world.add_group("Second", world.owner, world.other_agent, world.me)
    rig.start(groups="on")
    for group in (world.group, second) * 2:
        call(rig, Reason.AGENT_SENDER, group)
        rig.expect(rig.call_out(world.owner, "go on", group), Reason.WOKE)
    first, other = told(rig)
    assert "Weekend trip" in first and "Second" in other and "CLAW_AGENT_DOOR=on" in first
    rig.stop()
    rig.start(groups="on", agent_door="on")
    call(rig, Reason.WOKE)
    call(rig, Reason.DOOR_SHUT)
    assert len(told(rig)) == 3


def test_what_no_door_would_admit_and_a_group_without_the_owner_are_not_told(rig, world):
    theirs = world.add_group("Theirs", world.friend, world.other_agent, world.me)
    muted = world.add_group("Muted", world.owner, world.other_agent, world.me)
    world.configure(muted, muted=True)
    world.configure(world.group, batch_delay_seconds=1)
    rig.start(groups="on")
    call(rig, Reason.AGENT_SENDER, theirs)
    call(rig, Reason.MUTED, muted)
    call(rig, Reason.AGENT_SENDER, world.direct_with(world.other_agent))
    rig.expect(rig.call_out(world.add_person("Outsider", "agent"), "hi"), Reason.AGENT_SENDER)
    rig.expect(world.say(world.group, world.other_agent, "chatter"), Reason.AGENT_SENDER)
    rig.expect(rig.call_out(world.friend, "There is no preset.", theirs), Reason.WOKE)
    assert told(rig) == []


def test_with_a_preset_the_first_wake_in_a_group_without_the_owner_is_told(rig, world, claude):
    theirs = world.add_group("Theirs", world.friend, world.me)
    for _ in range(2):
        rig.start(preset="claude", groups="on")
        for chat in (theirs, world.group, world.direct_with(world.friend)):
            rig.expect(rig.call_out(world.friend, "their-words", chat), State.ANSWERED)
        [notice] = told(rig)
        rig.stop()
    assert '"Theirs"' in notice and "their-words" not in notice


@pytest.fixture
def apply(rig, world):
    """Returns the request that applies a team's plan, of which ClawChat will refuse the first step."""
    world.asks_approval = False
    lead, user = world.add_agent("Lead")
    world.rooms[world.group].members.append(user)
    rig.patch(NO_PAUSE)
    rig.start(groups="on")
    seats = {"group_id": world.group, "pattern": "review", "lead": lead, "checker": world.other_agent_id}
    plan = rig.ask(
        action="orchestrate.team", turn=rig.turn_with(rig.tell("plan"))["id"], purpose="p", **seats
    )
    del world.agents[world.other_agent_id]
    word = {"turn": rig.turn_with(rig.tell("apply"))["id"], "purpose": "p"}
    return {"action": "orchestrate.apply", "plan_id": plan["result"]["plan_id"]} | word


@pytest.mark.parametrize("has_cards", [False, True])
def test_a_refused_mode_holds_up_no_other_step(rig, world, apply, has_cards):
    world.asks_approval = has_cards
    name = rig.drop(apply)
    for _ in range(3 * has_cards):
        world.settle(*until(lambda: list(world.cards)), "approved")
    assert rig.receipt(name, "failed")["steps_done"] == ["set Lead to all", "write the description"]
    assert world.rooms[world.group].description.startswith("Members:")
    _, notice = told(rig)
    assert "- Set Robo to mention" in notice and "Weekend trip" in notice and "Lead" not in notice
    assert "would not let me" not in rig.turn_with(rig.tell("And?"))["prompt"]


def test_a_refused_mode_is_told_though_a_later_step_fails(rig, world, apply):
    world.asks_approval = True
    name = rig.drop(apply)
    for outcome in ("approved", "denied"):
        world.settle(*until(lambda: list(world.cards)), outcome)
    assert rig.receipt(name, "failed")["error"]["code"] == "denied"
    _, notice = told(rig)
    assert "- Set Robo to mention" in notice and "could not set Lead to all" in notice


def test_a_plan_that_asked_first_gets_one_notice_of_its_failure(rig, world, apply):
    name = rig.drop(apply | {"ask_first": True})
    until(lambda: open_question(rig))
    reply(rig, "yes")
    rig.receipt(name, "failed")
    assert ["in the app" in it for it in told(rig) if "Robo to mention" in it] == [False, False, True]


def test_a_stage_with_a_part_for_this_agent_says_that_it_cannot_play(rig, world):
    world.asks_approval = False
    rig.start(groups="on")
    stage = {
        "group_id": world.group,
        "description": "A stage.",
        "agent_ids": [world.agent_id],
        "purpose": "p",
    }
    rig.ask(action="orchestrate.stage", turn=rig.turn_with(rig.tell("plan"))["id"], **stage)
    assert "not play in it" in rig.said()[0]
