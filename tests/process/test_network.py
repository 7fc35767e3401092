import threading
import time

import pytest

from bridge.rules.values import Reason, Waiting
from bridge.sandbox.world import frame
from tests.rig import PATIENCE, texts, until


def test_a_gap_is_replayed_and_a_lasting_one_stepped_over(rig, world):
    rig.start()
    rig.turn_with(rig.tell("zero"))
    world.mischief.skips_frames = 1
    rig.tell("one")
    rig.turn_with(rig.tell("two"))
    world.push("{broken")
    rig.turn_with(rig.tell("three"))
    assert [text for turn in rig.turns() for text in texts(turn)] == ["zero", "one", "two", "three"]
    assert (world.dials, rig.log.count("stepping over")) == (3, 1)
    until(rig.all_acknowledged)


def test_a_silent_socket_is_noticed(rig, world):
    rig.patch("from bridge.clawchat import connection; connection.PING_SECONDS = 0.2")
    rig.start()
    world.mischief.deaf = True
    until(lambda: "Not connected" in rig.log)
    world.mischief.deaf = False
    world.hang_up()
    rig.turn_with(rig.tell("hello again"))


def test_waking_from_sleep_reconnects_and_a_wrong_clock_ages_nothing(rig, world):
    jump = rig.folder / "jump"
    rig.patch(
        "import os, time; from bridge.clawchat import link; link.WATCH_SECONDS = 0.05; real = time.time\n"
        f"time.time = lambda: real() + os.path.exists({str(jump)!r}) * 400 * 86400"
    )
    world.configure(world.group, batch_delay_seconds=1)
    rig.start(groups="on")
    rig.turn_with(rig.tell("before"))
    jump.touch()
    until(lambda: world.dials == 2 and world.connection)
    rig.turn_with(world.say(world.group, world.friend, "chatter"))
    jump.unlink()
    rig.turn_with(rig.tell("after"))
    assert [texts(turn) for turn in rig.turns()] == [["before"], ["chatter"], ["after"]]
    assert not rig.calls("/refresh")


def test_a_server_that_accepts_and_drops_is_not_hammered(rig, world):
    world.mischief.drops_after_hello = True
    rig.launch()
    until(lambda: rig.log.count("Dialling again") >= 3)
    pauses = [float(line.split()[-2]) for line in rig.log.splitlines() if "Dialling again" in line]
    assert 0.5 <= pauses[0] < pauses[1] < pauses[2]


def test_a_lost_ack_and_a_rate_limit_repeat_the_same_id(rig, world):
    rig.patch("from bridge.clawchat import link; link.ANSWER_SECONDS = 0.2")
    rig.start()
    rig.ask(chat_id="owner", text="zero")
    world.mischief.send_errors.append({"code": "send_rate_limited", "retry_after_ms": 50})
    world.mischief.withholds_acks = True
    name = rig.drop({"chat_id": "owner", "text": "once"})

    def tries():
        return [sent for sent in world.uplinks if "once" in str(sent)]

    until(lambda: len(tries()) >= 3)
    world.mischief.withholds_acks = False
    assert {sent["payload"]["message_id"] for sent in tries()} == set(rig.receipt(name)["message_ids"])
    assert tries()[0]["trace_id"] != tries()[-1]["trace_id"] and rig.said() == ["zero", "once"]


def test_any_other_error_fails_only_that_message(rig, world):
    rig.start()
    rig.ask(chat_id="owner", text="zero")
    for code in (
        "agent_muted",
        "agent_turn_limit",
        "not_member",
        "chat_not_found",
        "bad_request",
        "brand_new",
    ):
        world.mischief.send_errors.append({"code": code})
        assert rig.ask(chat_id="owner", text=code)["error"]["code"] == code
    assert rig.ask(chat_id="owner", text="one")["status"] == "sent"


def test_lost_history_is_told_to_the_owner_once(rig, world):
    rig.start()
    truncated = frame("history.truncated", {})
    world.push(truncated, truncated)
    assert "discarded" in until(rig.said)[0]
    rig.ask(chat_id="owner", text="last")
    assert len(rig.said()) == 2


def test_an_outage_makes_nobody_unknown_until_patience_ends(rig, world):
    rig.pair()
    world.mischief.rest_down.add("")
    rig.start(groups="on")
    world.signal("conversation.member_removed", world.group)
    said = rig.call_out(world.friend, "hello")
    rig.turn_with(rig.tell("the owner needs no lookup"))
    until(lambda: len(rig.calls("/users")) >= 2)
    assert rig.reason(said) is Waiting.BATCHED
    rig.stop()
    rig.patch("from bridge.inbound import batches; batches.LOOKUP_PATIENCE = 0")
    rig.start()
    rig.expect(said, Reason.UNKNOWN_SENDER)


def test_stuck_lookups_take_nothing_that_another_chat_needs(rig, world):
    stuck = [world.add_group("Stuck", world.friend, world.me) for _ in range(40)]
    world.mischief.rest_stalls |= dict.fromkeys((f"{group}/users" for group in stuck), threading.Event())
    rig.start(groups="on")
    for group in stuck:
        rig.call_out(world.friend, "hello", group)
    rig.turn_with(rig.call_out(world.friend, "hello"))
    assert len(rig.turns()) == 1


def test_many_rejected_calls_share_one_refresh(rig, world):
    groups = [world.add_group("More", world.friend, world.me) for _ in range(5)]
    rig.start(groups="on")
    rig.turn_with(rig.tell("ready"))
    world.tokens.clear()
    for said in [rig.call_out(world.friend, "hello", group) for group in groups]:
        rig.turn_with(said)
    assert len(rig.calls("/refresh")) == 1


def test_a_refresh_whose_answer_is_lost_keeps_the_pairing(rig, world):
    rig.patch("from bridge.clawchat import rest; rest.RETRY_SECONDS = 0.1")
    rig.pair()
    world.tokens.clear()
    world.mischief.loses_answers.add("/refresh")
    rig.start()
    assert len(rig.calls("/refresh")) == 2


@pytest.mark.parametrize(("code", "advice"), [(1011, "--same-agent"), (4010, "Another installation")])
def test_it_stops_and_keeps_its_tokens_when_a_person_must_act(rig, world, code, advice):
    rig.start()
    rig.turn_with(rig.tell("ready"))
    if code == 1011:
        world.tokens.clear()
        world.refresh_token = ""
    world.hang_up(code)
    assert (rig.process.wait(PATIENCE), rig.home.pairing.exists()) == (3, True)
    assert advice in rig.cli("status").stdout


def test_a_clean_stop_loses_nothing_even_in_legacy_delivery(rig, world):
    world.mischief.ack_mode = "legacy"
    said = []
    for _ in range(3):
        rig.start()
        rig.process.terminate()
        while rig.process.poll() is None:
            said.append(rig.tell("under way"))
            time.sleep(0.001)
    rig.start()
    rig.turn_with(last := rig.tell("last"))
    assert [line["id"] for turn in rig.turns() for line in turn["messages"]] == [*said, last]
