"""The owner's words reach the one that they were meant for, and they hear of whatever fails."""

import os
import time

from bridge.basics.clock import timestamp
from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.process import orders, rooms
from tests.process.phone import NO_PAUSE, ending, heard, open_question, pose, reply
from tests.process.stand_ins import Blocker
from tests.rig import texts, until


def recall(rig, message_id):
    rig.world.recall(rig.world.direct, message_id)


def test_ok_to_a_failure_notice_approves_nothing_and_the_next_answer_counts(rig):
    rig.patch(NO_PAUSE)
    rig.start(answer_cmd="false")
    name = pose(rig, "Migrate?")
    rig.tell("is the backup done?")
    heard(rig, "did not answer")
    rig.expect(reply(rig, "ok"), Reason.FOR_NOBODY)
    assert "Migrate?" in heard(rig, "cannot tell which message")
    until(lambda: rig.query("SELECT 1 FROM questions WHERE showings = 2 AND stage = 'open'"))
    reply(rig, "no")
    assert ending(rig, name) == "no"


def test_a_yes_sent_twice_after_other_words_grants_nothing(rig):
    rig.patch("from bridge.store import questions\nquestions.PAUSE_AFTER_ANSWER = 9")
    rig.start()
    name = pose(rig)
    rig.ask(chat_id="owner", text="Shall I add tests?")
    for word in ("好", "可以"):
        rig.expect(reply(rig, word, after=2), Reason.FOR_NOBODY)
    assert (rig.receipt(name)["status"], rig.turns()) == ("pending_answer", [])


def test_words_that_refuse_a_request_are_remarked_on_and_explained_to_the_model(rig, claude):
    rig.start(preset="claude")
    rig.tell(orders.ask_to_run("deploy"))
    until(lambda: open_question(rig))
    reply(rig, "yes, but use staging")
    heard(rig, "I did not allow it")
    assert until(lambda: claude.noted("verdict")) == ["deny"]
    assert "you may ask again" in claude.noted("prompt")[-1]


def test_each_choice_is_listed_once_with_its_description(rig):
    rig.start()
    name = pose(rig, "Where?", choices=["Staging", "Live"], descriptions=["", "Users see it"], several=True)
    assert rig.said() == [
        "Where?\n\n1. Staging\n2. Live: Users see it\n\nReply with a number, or several as in 1, 2."
    ]
    reply(rig, "2 and 1")
    assert ending(rig, name) == "Live, Staging"


def test_a_turn_leaves_the_inbox_with_its_last_message(rig):
    rig.start()
    slip = rig.tell("drop the table")
    rig.turn_with(slip)
    rig.turn_with(rig.tell("keep me"))
    recall(rig, slip)
    until(lambda: [texts(turn) for turn in rig.turns()] == [["keep me"]])


def test_a_recall_ends_its_run_and_spares_what_waits(rig):
    host = Blocker(rig)
    rig.start(answer_cmd=host.command)
    name = pose(rig)
    slip = rig.tell("block")
    host.started()
    corrected = rig.tell("k2")
    rig.turn_with(corrected)
    recall(rig, slip)
    rig.expect(corrected, State.ANSWERED)
    heard(rig, "was recalled, so I stopped")
    assert host.all_ended() and rig.receipt(name)["status"] == "pending_answer"


def test_a_recall_withdraws_the_runs_own_question(rig, claude):
    rig.start(preset="claude")
    slip = rig.tell(orders.ask_to_run("deploy"))
    until(lambda: open_question(rig))
    recall(rig, slip)
    heard(rig, "is withdrawn")
    assert "allow" not in claude.noted("verdict")


def test_a_run_goes_on_if_only_some_of_its_messages_are_recalled(rig, claude):
    rig.start(preset="claude")
    order = rig.tell(orders.wait_for("go"))
    until(lambda: claude.noted("prompt"))
    afterthought = rig.tell("and more")
    until(lambda: claude.noted("prompt")[1:])
    recall(rig, afterthought)
    heard(rig, "has already read")
    claude.cue("go")
    rig.expect(order, State.ANSWERED)


def test_a_reminder_that_fails_is_named_and_a_plain_send_is_not(rig, world):
    world.configure(world.group, muted=True)
    rig.start(groups="on")
    assert rig.ask(chat_id=world.group, text="Now.")["status"] == "failed"
    rig.stop()
    name = rig.drop({"chat_id": world.group, "text": "Pack your boots.", "at": timestamp(time.time() - 60)})
    os.utime(rig.home.outbox / name, (time.time() - 3600,) * 2)
    rig.start()
    assert "muted" in heard(rig, "Pack your boots.") and len(rig.said()) == 1


def test_a_schedule_that_a_run_cancels_is_named(rig, world):
    rig.start()
    name = rig.drop({"chat_id": "owner", "text": "Renew it.", "at": timestamp(time.time() + 3600)})
    until(lambda: rig.ask(action="list_scheduled")["result"])
    rig.ask(action="cancel_scheduled", id=name, run_in=world.direct)
    assert "cancelled the reminder" in heard(rig, "Renew it.")


def test_a_room_that_closes_names_the_order_that_it_drops(rig, world, claude):
    rooms.start(rig)
    room = rooms.open_room(rig)
    world.say(room, world.owner, orders.wait_for("never"))
    until(lambda: claude.noted("prompt"))
    world.say(room, world.friend, "hello")
    assert orders.wait_for("never") in heard(rig, "was dropped")
