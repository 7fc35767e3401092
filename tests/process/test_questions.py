import json
import os
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest

from bridge.rules.values import Reason
from tests.process.phone import NO_PAUSE, ending, heard, id_of, open_question, pose, reply
from tests.rig import PATIENCE, PROGRAM, texts, until


@pytest.fixture
def two_hours_pass(monkeypatch):
    """Moves the server's clock on. The bridge learns of it when it next connects."""
    later = SimpleNamespace(time=lambda: time.time() + 7200)
    return lambda: monkeypatch.setattr("bridge.sandbox.world.time", later)


def test_each_kind_of_question_says_how_to_answer_and_takes_its_answer(rig, world):
    rig.start()
    for keys, hint, text, answer in [
        ({}, "yes or no", "OK!", "yes"),
        ({}, "yes or no", "👎", "no"),
        ({"choices": ["staging", "production"]}, "1. staging\n2. production", "2", "production"),
        ({"free_text": True}, "your answer", "Call it Bob.", "Call it Bob."),
        ({"choices": ["a", "b"], "free_text": True}, "own words", "neither", "neither"),
    ]:
        name = pose(rig, **keys)
        assert hint in rig.said(world.direct)[-1]
        rig.expect(reply(rig, text), Reason.ANSWER)
        assert ending(rig, name) == answer
    assert len(rig.said()) == 5 and not rig.turns()


def test_a_bad_question_is_refused_and_never_shown(rig):
    rig.start()
    for keys in ({"text": " "}, {"choices": ["a"]}, {"choices": list("abcdefghij")}, {"timeout": 1e6}):
        assert ending(rig, rig.drop({"action": "ask", "text": "Which?"} | keys)) == "invalid_request"
    assert rig.ask(action="withdraw", name="unknown.json")["error"]["code"] == "invalid_request"
    assert not rig.said()


def test_any_other_message_is_a_turn_and_leaves_the_question_open(rig, world):
    rig.start(groups="on")
    earlier, delayed = rig.tell("hello"), world.message(world.direct, world.owner, "yes")
    name = pose(rig)
    world.push(delayed)
    for said in (
        delayed["payload"]["message_id"],
        reply(rig, "yes, but wait"),
        reply(rig, "yes", reply_to=earlier),
        reply(rig, "yes", sender=world.friend, chat=world.direct_with(world.friend)),
        reply(rig, world.mention(world.me), " yes", chat=world.group),
    ):
        rig.turn_with(said)
    reply(rig, "no")
    assert ending(rig, name) == "no"


def test_questions_wait_in_order_and_hold_up_nothing_else(rig):
    rig.start()
    first = pose(rig, "First?")
    second, third = (rig.drop({"action": "ask", "text": text}) for text in ("Second?", "Third?"))
    assert rig.ask(chat_id="owner", text="meanwhile")["status"] == "sent"
    assert [text.split()[0] for text in rig.said()] == ["First?", "meanwhile"]
    until(lambda: open_question(rig) == "First?")
    assert "First?" in rig.cli("status").stdout
    reply(rig, "yes", reply_to=id_of(rig, "First?"))
    for name, text in ((second, "no"), (third, "yes")):
        rig.receipt(name, "pending_answer")
        reply(rig, text)
    assert [ending(rig, name) for name in (first, second, third)] == ["yes", "no", "yes"]
    until(lambda: not open_question(rig))


def test_a_late_answer_does_not_land_on_the_next_question(rig):
    rig.patch("from bridge.outbound import asker\nasker.PAUSE_AFTER_DROP = 3600")
    rig.start()
    first = rig.drop({"action": "ask", "text": "First?", "timeout": 1})
    second = rig.drop({"action": "ask", "text": "Second?"})
    assert ending(rig, first) == "expired"
    assert "First?" in heard(rig, "lapsed")
    assert texts(rig.turn_with(reply(rig, "yes"))) == ["yes"]
    assert len(rig.said()) == 2
    rig.stop()
    rig.patch(NO_PAUSE)
    rig.start()
    rig.receipt(second, "pending_answer")
    reply(rig, "no")
    assert ending(rig, second) == "no"


def test_withdrawing_tells_the_owner_only_of_what_they_saw(rig):
    rig.start()
    shown = pose(rig, "Shown?")
    waiting = rig.drop({"action": "ask", "text": "Waiting?"})
    for name in (waiting, shown):
        assert rig.ask(action="withdraw", name=name)["result"] == {"withdrawn": True}
        assert ending(rig, name) == "withdrawn"
    assert "Shown?" in heard(rig, "withdrawn") and len(rig.said()) == 2
    assert rig.ask(action="withdraw", name=shown)["result"] == {"withdrawn": False}


@pytest.mark.parametrize("settings", [{}, {"answer_cmd": "true"}], ids=["no host", "a host"])
def test_stop_withdraws_every_question_before_a_later_yes(rig, settings):
    rig.start(**settings)
    names = [pose(rig), rig.drop({"action": "ask", "text": "Second?"})]
    rig.ask(chat_id="owner", text="Both are queued by now.")
    reply(rig, "/stop")
    reply(rig, "yes", reply_to=id_of(rig, "Deploy?"))
    assert [ending(rig, name) for name in names] == ["withdrawn"] * 2


def test_a_question_outlasts_a_restart_and_is_not_shown_twice(rig):
    rig.start()
    name = pose(rig)
    rig.stop()
    rig.start()
    reply(rig, "yes")
    assert ending(rig, name) == "yes" and len(rig.said()) == 1


@pytest.mark.parametrize(("in_time", "expected"), [(True, "yes"), (False, "expired")])
def test_an_answer_sent_while_offline_counts_by_when_it_was_sent(rig, two_hours_pass, in_time, expected):
    rig.patch("from bridge.clawchat import catching_up\ncatching_up.LONGEST_WAIT = 0.05")
    rig.start()
    name = pose(rig)
    rig.kill()
    reply(rig, "yes", after=1 if in_time else 3601)
    two_hours_pass()
    rig.start()
    assert ending(rig, name) == expected


def test_an_answer_recalled_while_offline_does_not_count(rig, world):
    rig.start()
    name = pose(rig)
    rig.kill()
    slip = reply(rig, "yes")
    world.recall(world.direct, slip)
    rig.start()
    rig.expect(slip, Reason.RECALLED)
    reply(rig, "no")
    assert ending(rig, name) == "no"


def test_a_yes_that_may_be_for_something_else_brings_the_question_again(rig):
    rig.start()
    name = pose(rig)
    rig.ask(chat_id="owner", text="Would you like tea?")
    rig.expect(reply(rig, "yes"), Reason.FOR_NOBODY)
    again = heard(rig, "cannot tell")
    assert "Deploy?" in again
    reply(rig, "no", reply_to=id_of(rig, "Deploy?"))
    assert ending(rig, name) == "no"
    assert "quote it" in again and not rig.turns()


def test_a_quote_of_a_later_showing_counts_though_its_ack_was_lost(rig, world):
    rig.start()
    name = pose(rig)
    rig.ask(chat_id="owner", text="Would you like tea?")
    world.mischief.withholds_acks = True
    reply(rig, "yes")
    heard(rig, "cannot tell")
    rig.kill()
    world.mischief.withholds_acks = False
    said = reply(rig, "no", reply_to=id_of(rig, "cannot tell"))
    rig.start()
    assert until(lambda: rig.reason(said)) is Reason.ANSWER
    assert ending(rig, name) == "no"


@pytest.mark.parametrize("quotes_it", [False, True])
def test_a_question_whose_ack_was_lost_takes_answers_only_once_it_is_known_to_be_shown(rig, world, quotes_it):
    rig.start()
    rig.ask(chat_id="owner", text="The greeting is out by now.")
    world.mischief.withholds_acks = True
    name = rig.drop({"action": "ask", "text": "Deploy?"})
    heard(rig, "Deploy?")
    rig.expect(reply(rig, "yes", reply_to=id_of(rig, "Deploy?") if quotes_it else ""), Reason.FOR_NOBODY)
    world.mischief.withholds_acks = False
    world.hang_up()
    assert "Deploy?" in heard(rig, "did not take it")
    until(lambda: rig.query("SELECT 1 FROM questions WHERE showings = 2 AND stage = 'open'"))
    reply(rig, "no")
    assert ending(rig, name) == "no"


def test_a_question_that_the_server_refuses_fails_and_lets_the_next_through(rig, world):
    rig.start()
    rig.ask(chat_id="owner", text="The greeting is out by now.")
    world.mischief.send_errors.append({"code": "message_too_large"})
    assert ending(rig, rig.drop({"action": "ask", "text": "First?"})) == "message_too_large"
    name = pose(rig)
    reply(rig, "yes")
    assert ending(rig, name) == "yes"


@pytest.fixture
def asking(rig):
    started = []

    def start(text, *flags):
        started.append(
            subprocess.Popen([*PROGRAM, "ask", text, *flags], env=rig.env, stdout=subprocess.PIPE, text=True)
        )
        until(lambda: open_question(rig) == text)
        return started[-1]

    rig.patch(NO_PAUSE)
    rig.start()
    yield start
    for command in started:
        command.kill()
        command.communicate()


@pytest.mark.parametrize(
    ("keys", "text", "status"),
    [({}, "yes", 0), ({}, "no", 1), ({"choices": ["yes", "no"]}, "no", 0), ({"timeout": 1}, None, 4)],
)
def test_do_ask_exits_as_ask_does(rig, keys, text, status):
    rig.start()
    words = ["do", "ask", json.dumps({"text": "Migrate?"} | keys)]
    with subprocess.Popen([*PROGRAM, *words], env=rig.env, stdout=subprocess.PIPE) as command:
        if text:
            until(lambda: open_question(rig))
            reply(rig, text)
        receipt = json.loads(command.communicate(timeout=PATIENCE)[0])
    assert (command.returncode, receipt["status"]) == (status, "done" if text else "failed")


def test_a_refusal_never_becomes_a_problem_and_a_fault_stays_one(rig, world):
    def attention():
        return json.loads(rig.cli("status", "--json").stdout)["attention"]

    rig.patch(NO_PAUSE)
    rig.start()
    for number in (1, 2):  # The second is kept under another name, which no receipt has.
        rig.drop({"chat_id": "owner", "text": "Shall this go?", "ask_first": True}, "again.json")
        until(lambda n=number: len(rig.said()) == n and open_question(rig))
        reply(rig, "no", after=number)
        until(lambda n=number: len(os.listdir(rig.home.failed_requests)) == n and not open_question(rig))
    malformed = rig.drop({"action": "ask", "txet": "Deploy?"})
    rig.receipt(malformed)
    rig.stop()
    (rig.home.failed_requests / "from-1.2.0.json").write_text('{"action": "ask", "text": "Deploy?"}')
    (gone := rig.home.failure_codes / "deleted.json").write_text("{}")
    for path in (*rig.home.receipts.iterdir(), *rig.home.failure_codes.iterdir()):
        os.utime(path, (0, 0))
    rig.start()
    until(lambda: not (os.listdir(rig.home.receipts) or gone.exists()))
    [problem] = attention()
    assert problem.startswith("1 request(s)")
    (rig.home.failed_requests / malformed).unlink()
    assert attention() == []


def test_the_status_of_ask_tells_a_script_what_to_do(rig, asking):
    for n, (flags, text, status) in enumerate(
        [
            ([], "yes", 0),
            ([], "no", 1),
            (["--choice", "yes", "--choice", "no"], "no", 0),
            (["--free-text"], "no", 0),
        ]
    ):
        command = asking(f"Number {n}?", *flags)
        reply(rig, text)
        receipt = json.loads(command.communicate(timeout=PATIENCE)[0])
        assert (command.returncode, receipt["result"]) == (status, {"answer": text})
    command = asking("Stopped?")
    reply(rig, "/stop")
    assert command.wait(PATIENCE) == 1
    assert rig.cli("ask", "Lapsed?", "--timeout", "1").returncode == 4


def test_ask_with_no_bridge_leaves_nothing_behind(rig):
    rig.pair()
    assert rig.cli("ask", "Deploy?").returncode == 4
    assert not list(rig.home.outbox.glob("*.json"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ask_withdraws_its_question_when_it_is_interrupted(rig, asking, number):
    command = asking("Deploy?")
    command.send_signal(number)
    assert command.wait(PATIENCE) != 0
    assert "Deploy?" in heard(rig, "withdrawn")
