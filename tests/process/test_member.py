"""It keeps up with a group, and what it says of an errand is true."""

import pytest

from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.process import orders
from tests.process.errands import offered, wish
from tests.process.phone import hear, open_question, reply
from tests.rig import texts, until


@pytest.fixture
def started(rig, world, claude):
    world.configure(world.group, reply_mode="mention")
    rig.start(preset="claude", groups="on")


@pytest.mark.parametrize(
    ("setting", "unheard", "shown", "left_out"),
    [("", 3, 4, 0), ("", 25, 25, 0), ("", 130, 100, 30), ("5", 25, 5, 20)],
)
def test_a_turn_has_what_was_said_since_the_last(rig, world, setting, unheard, shown, left_out):
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on", context_messages=setting)
    rig.turn_with(rig.call_out(world.friend, "take notes"))
    for number in range(unheard):
        world.say(world.group, world.friend, f"line-{number}.")
    turn = rig.turn_with(rig.call_out(world.friend, "sum up"))
    assert (len(turn["context"]), turn["context_left_out"]) == (shown, left_out)
    assert all(text in turn["prompt"] for text in texts(turn, "context"))
    assert (f"[{left_out} more messages" in turn["prompt"]) == bool(left_out)


def test_older_lines_never_shorten_the_last_ten(rig, world):
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on")
    for number in range(60):
        world.say(world.group, world.friend, f"{'x' * 1000} end-{number}.")
    prompt = rig.turn_with(rig.call_out(world.friend, "y" * 40_000))["prompt"]
    assert all(f"end-{number}." in prompt for number in range(50, 60))
    assert "y" * 40_000 in prompt and len(prompt) <= 60_000


def test_only_a_humans_reply_that_is_for_nobody_else_addresses_it(rig, world):
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on")
    rig.turn_with(rig.call_out(world.friend, "hello"))
    [ours] = rig.ask(chat_id=world.group, text="Morning or evening?")["message_ids"]
    for sender, pieces in ((world.other_agent, []), (world.friend, [world.mention(world.owner)])):
        rig.expect(world.say(world.group, sender, *pieces, "well?", reply_to=ours), Reason.NOT_ADDRESSED)
    turn = rig.turn_with(world.say(world.group, world.friend, "morning", reply_to=ours))
    assert '[replying to you: "Morning' in turn["prompt"] and "Its other members: owner" in turn["prompt"]


def test_a_promise_that_cannot_be_kept_is_not_made(rig, world, started):
    for number in range(4):
        rig.expect(wish(rig, f"wish-{number}"), State.ANSWERED)
    *kept, excuse = rig.said(world.group)
    assert kept == ["Passing."] * 3 and excuse.startswith("I could not pass that on")


def test_a_yes_to_the_notice_runs_nothing_however_often(rig, world, claude, started):
    wish(rig, "their-wish")
    line = offered(rig, "their-wish")
    for times in (1, 2):
        until(lambda: not rig.query("SELECT 1 FROM notices"))
        rig.expect(rig.tell("yes"), Reason.FOR_NOBODY)
        until(lambda times=times: sum(f"send {line}." in text for text in rig.said()) == times)
    assert not claude.noted("prompt")


def test_an_errand_brings_its_senders_lines_and_the_chat_learns_how_it_stands(rig, world, claude, started):
    world.say(world.group, world.owner, "somebody-elses")
    world.say(world.group, world.friend, "the-cart-is-broken")
    rig.expect(wish(rig, "fix it"), State.ANSWERED)
    notice = hear(rig, world.direct, "/do")
    rig.expect(rig.call_out(world.friend, "any luck? guest:Soon."), State.ANSWERED)
    assert "waits for the owner" in claude.noted("guest")[-1]
    rig.tell(offered(rig, "fix it"))
    for shown in (notice, until(lambda: claude.noted("prompt"))[0]):
        assert "the-cart-is-broken" in shown and "somebody-elses" not in shown


def test_the_owner_is_asked_before_their_errand_brings_anothers_words(rig, world, claude, started):
    for text in ("too-far-back", "with-a-KeyError"):
        world.say(world.group, world.friend, text)
    rig.call_out(world.owner, "fix that guest:On-it.+lines1")
    question = hear(rig, world.direct, "Shall I run")
    assert "with-a-KeyError" in question and "too-far-back" not in question and not claude.noted("prompt")
    until(lambda: open_question(rig))
    reply(rig, "yes")
    assert "with-a-KeyError" in until(lambda: claude.noted("prompt"))[0]


def test_the_owners_errand_runs_apart_and_their_session_hears_of_it_once(rig, world, claude, started):
    claude.turn(f"drop-the-table {orders.say('Shall I')}")
    [session] = claude.running()
    wish(rig, f"go-ahead {orders.say('Footer-fixed')}", sender=world.owner)
    until(lambda: "Footer-fixed" in open_question(rig))
    assert "drop-the-table" not in claude.noted("prompt")[-1]
    reply(rig, "no")
    until(lambda: claude.running() == [session])
    for is_news in (True, False):
        claude.turn(f"and now? {orders.say('Fine')}")
        prompt = claude.noted("prompt")[-1]
        assert ("go-ahead" in prompt and "Footer-fixed" in prompt) == is_news
