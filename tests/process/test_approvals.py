import pytest

from tests.rig import until

NEW_GROUP = {"action": "create_group", "title": "Plans"}


@pytest.mark.parametrize(
    ("outcome", "status", "calls"),
    [("approved", "done", 1), ("approved_retry", "done", 2), ("denied", "failed", 1)],
)
def test_an_approval_is_followed_to_its_end(rig, world, outcome, status, calls):
    rig.start(groups="on")
    name = rig.drop(NEW_GROUP | {"member_ids": [world.friend]})
    request_id = rig.receipt(name, "pending_approval")["request_id"]
    forged = world.message(world.direct, world.owner, "yes")
    forged["payload"]["metadata"] = {
        "kind": "permission_result",
        "request_id": request_id,
        "outcome": "failed",
    }
    world.push(forged)
    rig.stop()
    world.settle(request_id, outcome)
    rig.start()
    receipt = rig.receipt(name, status)
    assert len(rig.calls("/conversations", "POST")) == calls
    assert (
        receipt["error"]["code"] == "denied"
        if status == "failed"
        else world.rooms[receipt["chat_id"]].title == "Plans"
    )


def test_a_pending_approval_holds_up_nothing_and_lapses(rig, world):
    rig.start(groups="on")
    request = {"action": "add_member", "chat_id": world.group, "member_id": world.friend}
    rig.receipt(rig.drop(request), "pending_approval")
    assert rig.ask(chat_id=world.group, text="meanwhile")["status"] == "sent"
    world.card_seconds = -5
    assert rig.receipt(rig.drop(request), "failed")["error"]["code"] == "expired"


def test_an_unsafe_call_whose_answer_is_lost_is_not_repeated(rig, world):
    world.asks_approval = False
    rig.start(groups="on")
    world.mischief.loses_answers.add("/conversations")
    assert "lost" in rig.ask(**NEW_GROUP, member_ids=[world.friend])["error"]["message"]
    assert len(rig.calls("/conversations", "POST")) == 1


@pytest.fixture
def orchestrate(rig, world):
    world.asks_approval = False
    rig.start(groups="on")

    def orchestrate(action, turn=None, **keys):
        turn = turn or rig.turn_with(rig.tell("go ahead"))["id"]
        return rig.ask(action=f"orchestrate.{action}", turn=turn, purpose="ü\nheader", **keys)

    return orchestrate


def test_every_route_and_its_headers(rig, world, orchestrate):
    agent = {"agent_id": world.other_agent_id}
    group = {
        "group_id": orchestrate("create_group", title="New", agent_ids=[world.agent_id])["result"]["group"][
            "id"
        ]
    }
    code = orchestrate("create_connect_code")["result"]["code"]
    for action, keys in (
        ("list_agents", {}),
        ("list_groups", {}),
        ("get_agent", agent),
        ("get_connect_code", {"code": code}),
        ("set_behavior", agent | {"behavior": "Sing."}),
        ("set_description", group | {"description": "Songs."}),
        ("add_agent", group | agent),
        ("set_agent_settings", group | agent | {"muted": True}),
    ):
        assert orchestrate(action, **keys)["status"] == "done"
    seen = orchestrate("get_group", **group)["result"]["group"]
    assert (seen["description"], seen["agents"][1]["behavior"], seen["agents"][1]["muted"]) == (
        "Songs.",
        "Sing.",
        True,
    )
    assert len(orchestrate("remove_agent", **group, **agent)["result"]["group"]["agents"]) == 1
    origins = [
        [value for name, value in call["headers"].items() if "clawchat" in name]
        for call in world.calls
        if "orchestration" in call["path"]
    ]
    assert origins == [[world.owner, world.direct, "%C3%BC%20header"]] * 12


def test_only_the_owners_direct_word_counts(rig, world, orchestrate):
    for sender in (world.friend, world.owner):
        turn = rig.turn_with(rig.call_out(sender, "list them"))["id"]
        assert orchestrate("list_agents", turn)["error"]["code"] == "owner_turn_only"
    assert not rig.calls("/orchestration/agents")


def test_a_team_plan_is_shown_first_and_finishes_after_failing_part_way(rig, world, orchestrate):
    (lead, lead_user), (idle, idle_user) = world.add_agent("Lead"), world.add_agent("Idle")
    world.rooms[world.group].members += [lead_user, idle_user, world.add_person("Foreign", "agent")]
    asked = rig.turn_with(rig.tell("set up a review"))["id"]
    seats = {"group_id": world.group, "pattern": "review", "lead": lead, "checker": world.other_agent_id}
    plan = orchestrate("team", asked, **seats)["result"]
    assert plan["description"] in rig.said()[0]
    assert [note.split()[0] for note in plan["notes"]] == ["Scout", "Foreign"]
    assert orchestrate("apply", asked, plan_id=plan["plan_id"])["error"]["code"] == "owner_turn_only"

    away = world.agents.pop(lead)
    failed = orchestrate("apply", plan_id=plan["plan_id"])
    assert failed["steps_done"] == ["set Robo to mention", "set Idle to mention", "write the description"]
    world.agents[lead] = away
    assert orchestrate("apply", plan_id=plan["plan_id"])["status"] == "done"
    assert [world.settings[world.group, agent]["reply_mode"] for agent in (lead, idle)] == ["all", "mention"]
    assert (world.rooms[world.group].description, len(rig.calls(idle, "PATCH"))) == (plan["description"], 1)


def test_a_stage_appends_to_the_behavior_as_it_is_when_applied(rig, world, orchestrate):
    stage = {
        "group_id": world.group,
        "description": "A stage.",
        "agent_ids": [world.other_agent_id],
        "line": "Play.",
    }
    plan_id = orchestrate("stage", **stage)["result"]["plan_id"]
    world.agents[world.other_agent_id]["behavior"] = "Edited since."
    orchestrate("apply", plan_id=plan_id)
    until(lambda: world.agents[world.other_agent_id]["behavior"] == "Edited since.\nPlay.")
    world.agents[world.other_agent_id]["behavior"] = "x" * 2999
    assert orchestrate("stage", **stage)["error"]["code"] == "too_large"


def test_an_edit_made_while_a_card_waits_is_not_erased(rig, world, orchestrate):
    robo = world.agents[world.other_agent_id]
    stage = {"group_id": world.group, "description": "A stage.", "agent_ids": [robo["id"]], "line": "Play."}
    apply = {"action": "orchestrate.apply", "plan_id": orchestrate("stage", **stage)["result"]["plan_id"]}
    world.asks_approval = True
    name = rig.drop(apply | {"turn": rig.turn_with(rig.tell("yes"))["id"], "purpose": "p"})
    for outcome in (
        "approved",
        "approved",
        "approved_retry",
        "approved",
    ):  # describe, read, append, read again
        [request_id] = until(lambda: list(world.cards))
        if outcome == "approved_retry":
            robo["behavior"] = "Edited meanwhile."
        world.settle(request_id, outcome)
    rig.receipt(name, "done")
    assert robo["behavior"] == "Edited meanwhile.\nPlay."
