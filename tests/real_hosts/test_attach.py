"""Each real CLI, already open in a pseudo-terminal, answers the phone."""

import re
import threading

import pytest

from bridge.store.hatch import Hatch
from tests.process.phone import heard, id_of, reply
from tests.real_hosts.model import REJECTION, Rejection
from tests.real_hosts.steps import only
from tests.real_hosts.terminal import AT_REST, ENTER, ESC, Answer
from tests.rig import PATIENCE, until

# A shell would act on much of this, and Claude Code asks about an argument with such a second line.
AWKWARD = 'It\'s `ready`: $(id) & "so" > on; | $HOME\n# Then\nEOF\n- 好了!'


def attach(terminal, **settings):
    terminal.rig.start(context_messages=0, **settings)
    terminal.attach()


def serve(terminal, order, answer):
    terminal.order(order, Answer(answer))
    assert heard(terminal.rig, answer) == answer


class Slowly:
    """A step over which the model takes as long as the test wants."""

    def __init__(self, step):
        self.step, self.has_begun, self.may_end = step, threading.Event(), threading.Event()

    def __call__(self, conversation):
        self.has_begun.set()
        self.may_end.wait(2 * PATIENCE)
        return self.step


def test_two_orders_are_each_given_once_and_answered(terminal, rig):
    attach(terminal)
    assert terminal.attached() == {"cli": terminal.name, "folder": str(terminal.project)}
    serve(terminal, "order-one", "The first is done.")
    serve(terminal, "order-two", AWKWARD)
    assert [terminal.conversation.count(it) for it in ("order-one", "order-two")] == [1, 1]
    assert rig.said()[-2:] == ["The first is done.", AWKWARD]
    assert rig.turns() == rig.turns(rig.home.handed) == rig.turns(rig.home.failed_turns) == []


def test_a_message_does_not_answer_an_open_prompt_and_arrives_afterwards(terminal, rig):
    """Its words are the keys that would allow the command. Only an order can open a prompt in a held terminal."""
    attach(terminal, unheard_seconds=1)
    made = terminal.project / "made"
    touch = terminal.asking_to_run("touch made")
    if terminal.name in ("claude", "codex"):
        terminal.enter("Work at the desk.", touch)
    else:
        terminal.order("order-one", touch, Answer("It is made."))
    until(terminal.is_asking)
    terminal.plan("order-two", Answer("I have it."))
    said = rig.tell("1\ny\norder-two")
    if terminal.name in ("gemini", "opencode"):  # It is marked as unread, behind the first order.
        until(lambda: any(it.get("payload", {}).get("target_message_id") == said for it in rig.world.uplinks))
    heard(rig, "A prompt waits" if terminal.name == "codex" else "may wait in the terminal")
    assert terminal.is_asking() and not made.exists() and "order-two" not in terminal.conversation
    terminal.allow()
    heard(rig, "I have it.")
    assert made.exists() and terminal.conversation.count("order-two") == 1


def test_a_half_typed_line_is_left_alone(terminal):
    attach(terminal)
    terminal.type("half a thought")
    serve(terminal, "order-one", "The first is done.")
    serve(terminal, "order-two", "The second is done.")
    terminal.shows("half a thought")
    assert "half a thought" not in terminal.conversation


@only("codex")
def test_the_owner_is_told_of_a_prompt_that_holds_up_their_turn(terminal, rig):
    attach(terminal, unheard_seconds=1)
    terminal.order("order-one", terminal.asking_to_run("touch made"), Answer("It is made."))
    notice = heard(rig, "A prompt waits")
    terminal.allow()
    heard(rig, "It is made.")
    assert rig.said()[-2:] == [notice, "It is made."]


@only("codex")
def test_an_interrupted_and_a_failed_turn_are_told_and_the_next_order_runs(terminal, rig):
    attach(terminal)
    terminal.order("order-one", work := Slowly("Too late."))
    until(work.has_begun.is_set)
    terminal.press(ESC)
    assert "order-one" in heard(rig, "was interrupted")
    terminal.order("order-two", Rejection())
    assert "order-two" in heard(rig, REJECTION)
    serve(terminal, "order-three", "The third is done.")
    assert len(rig.turns(rig.home.failed_turns)) == 2
    assert [terminal.conversation.count(it) for it in ("order-one", "order-two")] == [1, 1]


@only("codex")
def test_an_answer_that_comes_after_it_was_detached_is_still_sent(terminal, rig):
    attach(terminal)
    terminal.order("order-one", work := Slowly("A late answer."))
    until(work.has_begun.is_set)
    rig.tell("/detach")
    assert "order-one" in heard(rig, "no longer answers")
    work.may_end.set()
    assert heard(rig, "A late answer.") == "A late answer."


@only("codex")
def test_a_turn_that_ends_without_a_word_is_told_and_the_next_order_runs(terminal, rig):
    attach(terminal)
    terminal.order("order-one", "")
    assert "order-one" in heard(rig, "without a word")
    serve(terminal, "order-two", "The second is done.")
    assert sum("order-one" in it for it in rig.said()) == len(rig.turns(rig.home.failed_turns)) == 1


@only("codex")
def test_words_typed_into_another_chats_turn_keep_its_answer_from_that_chat(terminal, rig, world):
    attach(terminal, groups="on")
    terminal.plan("a-guests-words", work := Slowly("Hello."))
    rig.call_out(world.friend, "a-guests-words")
    until(work.has_begun.is_set)
    terminal.plan("What is my door code?", "It is 4711.")
    terminal.type("What is my door code?")
    terminal.press(ENTER)
    until(lambda: "to be submitted" in terminal.text or "door code" in terminal.conversation)
    work.may_end.set()
    assert "a-guests-words" in heard(rig, "You typed in the terminal")
    terminal.shows("It is 4711.")
    assert rig.said(world.group) == []


@only("codex")
def test_a_turn_during_which_the_bridge_is_killed_is_answered_once(terminal, rig):
    attach(terminal)
    terminal.order("order-one", work := Slowly("The first is done."))
    until(work.has_begun.is_set)
    rig.kill()
    work.may_end.set()
    terminal.shows("The first is done.")
    rig.start()
    serve(terminal, "order-two", "The second is done.")
    assert rig.said().count("The first is done.") == terminal.conversation.count("order-one") == 1


@only("codex")
@pytest.mark.parametrize("obstacle", ["sandbox", "--no-daemon"])
def test_attach_exits_with_3_and_names_what_is_in_the_way(terminal, rig, obstacle):
    rig.start()
    is_flag = obstacle.startswith("--")
    terminal.open(*[obstacle] * is_flag)
    terminal.shows(terminal.manner.ready)
    run = terminal.asking_to_run if is_flag else terminal.agent.cli.shell
    terminal.enter("Attach to my phone.", run(f"{terminal.attach_command}; echo status=$?"), "I have tried.")
    if is_flag:
        terminal.allow()
    terminal.shows("I have tried.")
    assert re.search(rf"{obstacle}.*status=3", terminal.conversation)
    assert terminal.attached() is None


def attach_with_desk_on(terminal, desk_seconds):
    terminal.rig.pair()
    assert terminal.rig.cli("desk", "on").returncode == 0
    attach(terminal, desk_seconds=3600)
    until(Hatch(terminal.rig.home).resting.exists)  # The hook has seen the agent stop.
    terminal.rig.configure(context_messages=0, desk_seconds=desk_seconds)


@only("claude")
def test_with_desk_on_the_prompt_of_a_phone_turn_comes_at_once(terminal, rig):
    attach_with_desk_on(terminal, 3600)
    assert "prompts come here too" in heard(rig, "now answers here")
    terminal.order("order-one", terminal.asking_to_run("touch made"), Answer("It is made."))
    terminal.answer_on_phone("touch made", "yes")
    heard(rig, "It is made.")
    assert (terminal.project / "made").exists()


@only("claude")
def test_with_desk_on_no_last_words_follow_an_answer(terminal, rig):
    attach_with_desk_on(terminal, 0)
    hatch = Hatch(rig.home)
    for number in range(3):
        serve(terminal, f"order-{number}", f"Answer {number}.")
        until(hatch.resting.exists)
    rig.ask(chat_id="owner", text="That was all.")
    assert rig.said()[-4:] == ["Answer 0.", "Answer 1.", "Answer 2.", "That was all."]
    assert AT_REST not in "".join(rig.said())


@only("claude")
def test_with_desk_on_a_reply_that_quotes_its_question_reaches_it(terminal, rig):
    attach_with_desk_on(terminal, 0)
    terminal.enter("Work at the desk.", "Which branch shall I use?")
    heard(rig, "Which branch shall I use?")
    terminal.plan("the-blue-branch", Answer("I will use that one."))
    reply(rig, "the-blue-branch", reply_to=id_of(rig, "Which branch shall I use?"))
    heard(rig, "I will use that one.")
    assert terminal.conversation.count("the-blue-branch") == 1
