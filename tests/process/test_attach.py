"""An agent that is already open attaches, takes turns and goes."""

import json

import pytest

from bridge.rules.values import Reason
from bridge.store.hatch import Hatch
from bridge.turns.states import State
from tests.process.phone import heard, id_of, reply
from tests.process.stand_ins import LAST
from tests.rig import texts, until


@pytest.fixture
def shop(rig, open_agent):
    def start(**settings):
        rig.start(**settings)
        agent = open_agent()
        assert agent.attach().returncode == 0
        heard(rig, "now answers here")
        return agent

    return start


def echo(rig):
    return rig.script(f"{LAST}print('Host:', last)")


def order(rig, text):
    said = rig.tell(text)
    until(lambda: rig.query("SELECT 1 FROM messages WHERE id = ? AND turn_id IS NOT NULL", said))
    return said


def attached(rig):
    return json.loads(rig.cli("status", "--json").stdout)["attached"]


def reactions(rig):
    sent = (it["payload"] for it in rig.world.uplinks if it["event"] == "message.reaction")
    return [(it["target_message_id"], it["emoji"]) for it in sent]


def test_turns_come_one_at_a_time_and_need_no_home(rig, shop):
    agent = shop()
    assert attached(rig)["folder"] == str(agent.folder.resolve())
    first = order(rig, "first-order")
    assert "first-order" in agent.take()
    second = order(rig, "second-order")
    until(lambda: (second, "⏳") in reactions(rig))
    assert agent.run("listen").returncode == 2
    prompt = agent.take("Done.")
    assert "second-order" in prompt and "first-order" not in prompt
    rig.expect(first, State.ANSWERED)


def test_an_answer_that_is_given_twice_is_sent_once(rig, shop):
    agent = shop()
    order(rig, "hello")
    agent.take()
    assert [agent.answer("Hi.").returncode for _ in range(2)] == [4, 4]
    assert rig.said().count("Hi.") == 1


def test_an_answer_that_cannot_go_exits_with_1_and_can_be_given_again(rig, shop):
    agent = shop()
    order(rig, "send the report")
    agent.take()
    refused = agent.answer("Here.", "--file", "missing.txt")
    assert (refused.returncode, "was not sent" in refused.stderr) == (1, True)
    (agent.folder / "missing.txt").write_text("All is well.")
    assert agent.answer("Here.", "--file", "missing.txt").returncode == 4
    heard(rig, "Here.")


def test_an_answer_waits_out_a_stopped_bridge_and_a_recall_meanwhile_counts(rig, world, shop):
    agent = shop()
    order(rig, "one")
    agent.take()
    slip = order(rig, "a-slip")
    rig.stop()
    assert "is queued" in agent.answer("First.").stdout
    world.recall(world.direct, slip)
    rig.tell("three")
    agent.begin("listen")
    rig.start()
    prompt = agent.result().stdout
    assert "three" in prompt and "a-slip" not in prompt and heard(rig, "First.")


@pytest.mark.parametrize("how", ["detach", "/detach", "quit"])
def test_at_its_end_only_what_it_never_had_goes_to_the_host(rig, shop, how):
    agent = shop(answer_cmd=echo(rig))
    handed = order(rig, "deploy")
    agent.take()
    order(rig, "then-test")
    {"detach": lambda: rig.cli("detach"), "/detach": lambda: rig.tell(how), "quit": agent.quit}[how]()
    heard(rig, "Host: then-test")
    assert '"deploy"' in heard(rig, "no longer answers")
    assert (rig.reason(handed), attached(rig)) == (State.FAILED, None)


def test_with_no_host_status_names_a_way_to_retry_that_works(rig, shop, open_agent):
    first = shop()
    order(rig, "deploy")
    first.take()
    rig.cli("detach")
    [failed] = until(lambda: list(rig.home.failed_turns.glob("*.json")))
    status = rig.cli("status").stdout
    assert "back to inbox/" in status and "/retry" not in status

    failed.rename(rig.home.inbox / failed.name)
    second = open_agent()
    second.attach()
    assert "deploy" in second.take()


def test_a_late_answer_is_sent_with_its_secrets_masked(rig, shop):
    agent = shop()
    (agent.folder / ".env").write_text("SHOP_KEY=sk-0123456789abcdefgh")
    rig.stop()
    rig.start()
    order(rig, "which key?")
    agent.take()
    rig.cli("detach")
    rig.stop()
    rig.start()
    late = agent.answer("It is sk-0123456789abcdefgh.")
    assert (late.returncode, "it was detached" in late.stderr) == (3, True)
    assert heard(rig, "It is") == "It is <$SHOP_KEY>."


def test_a_new_session_gets_what_waited_for_the_old_one(rig, shop, open_agent):
    old = shop(answer_cmd=echo(rig))
    order(rig, "waiting-order")
    (new := open_agent("site")).attach()
    assert "waiting-order" in new.take() and old.run("listen").returncode == 3


def test_attaching_again_keeps_the_turn_and_tells_nobody(rig, shop):
    agent = shop()
    order(rig, "hello")
    agent.take()
    assert "listen" in agent.attach().stdout
    agent.answer("Hi.")
    assert rig.said()[1:] == ["Hi."]


def test_a_newer_listen_replaces_an_older(rig, shop):
    agent = shop()
    hatch = Hatch(rig.home)
    agent.begin("listen")
    until(hatch.live_listener)
    with hatch.listening("NEWER"):
        assert "newer listen" in agent.result().stderr


def test_wait_and_the_doorbell_pass_over_its_turns(rig, world, shop):
    rung = rig.folder / "rung"
    shop(wake_cmd=rig.script(f"{LAST}print(last, file=open({str(rung)!r}, 'a'))"))
    order(rig, "for-the-session")
    world.say(world.direct_with(world.friend), world.friend, "from-a-guest")
    assert texts(json.loads(rig.cli("wait").stdout)) == ["from-a-guest"]
    assert until(lambda: rung.exists() and rung.read_text()) == "from-a-guest\n"


@pytest.mark.parametrize("has_host", [False, True])
def test_the_commands_say_what_they_can_and_cannot_do(rig, shop, has_host):
    agent = shop(**({"answer_cmd": echo(rig)} if has_host else {}))
    order(rig, "first")
    agent.take()
    second = order(rig, "second")
    for command, words in [("/status", "Waiting: 1"), ("/help", "/detach:"), ("/undo", "does not reach")]:
        rig.tell(command)
        heard(rig, words)
    rig.tell("/stop")
    assert "dropped" in heard(rig, "cannot stop")
    assert rig.reason(second) is State.STOPPED and Hatch(rig.home).handed() == agent.turn


def test_a_recall_of_what_it_has_is_remarked_on(rig, world, shop):
    agent = shop()
    slip = order(rig, "drop the table")
    agent.take()
    world.recall(world.direct, slip)
    heard(rig, "already has the message")
    assert rig.reason(slip) is Reason.RECALLED


def test_a_quote_of_its_words_reaches_it_and_no_later_agent(rig, shop):
    agent = shop(answer_cmd=echo(rig))
    origin = {"terminal": "shop", "terminal_id": Hatch(rig.home).session().terminal_id}
    rig.ask(chat_id="owner", text="Delete them?", **origin)
    reply(rig, "yes, the old ones", reply_to=id_of(rig, "Delete them?"))
    assert "yes, the old ones" in agent.take()
    rig.turn_with(second := reply(rig, "and the new ones", reply_to=id_of(rig, "Delete them?")))
    rig.cli("detach")
    assert "and the new ones" in heard(rig, "nobody got it")
    rig.expect(second, State.FAILED)


@pytest.mark.parametrize(("takes_it", "words"), [(False, "is not listening"), (True, "cannot tell which")])
def test_the_owner_hears_of_a_hold_up(rig, shop, takes_it, words):
    agent = shop(unheard_seconds=9999)
    order(rig, "hello")
    if takes_it:
        agent.take()
    rig.configure(unheard_seconds=0)
    heard(rig, words)
    rig.stop()
    rig.start()
    rig.tell("/status")
    heard(rig, "Waiting:")
    assert sum(words in text for text in rig.said()[:-1]) == 1


def test_a_home_that_nobody_has_ever_read_says_how_to_attach(rig):
    rig.start(unheard_seconds=0)
    turn = rig.turn_with(rig.tell("hello"))
    assert "claw-bridge attach --home" in heard(rig, "No agent has read")
    for report in ("status", "doctor"):
        assert turn["id"] in (printed := rig.cli(report).stdout) and "claw-bridge attach" in printed


def test_attach_refuses_with_no_bridge_and_in_a_run(rig, open_agent):
    rig.pair()
    assert open_agent().attach().returncode == 3
    rig.start()
    rig.env["CLAW_CHAT_ID"] = rig.world.direct
    assert open_agent().attach().returncode == 3 and attached(rig) is None
