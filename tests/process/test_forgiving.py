"""The slips that a host of the folders makes, and what the bridge does about each."""

import json
import subprocess

import pytest

from bridge.agents.prompts import OUTPUT_RULE
from bridge.turns.states import State
from tests.process.phone import NO_PAUSE, heard, reply
from tests.rig import PATIENCE, PROGRAM, until


@pytest.fixture
def turn(rig):
    """A turn that waits in the inbox of a bridge that has stopped."""
    rig.start()
    turn = rig.turn_with(rig.tell("hello"))
    rig.stop()
    return turn


def test_copies_of_a_reply_are_sent_once_and_a_later_one_goes_again(rig, turn):
    request = {"turn": turn["id"], "text": "Hi."}
    names = [rig.drop(request), rig.drop(dict(reversed(request.items()))), rig.drop(request)]
    other = rig.drop(request | {"text": "Bye."})
    rig.start()
    first, *copies = map(rig.receipt, names)
    assert first["status"] == rig.receipt(other)["status"] == "sent" and copies == [first, first]
    assert rig.ask(**request)["message_ids"] != first["message_ids"]
    assert rig.said() == ["Hi.", "Bye.", "Hi."]
    rig.expect(turn["messages"][0]["id"], State.ANSWERED)


def test_copies_from_a_run_or_with_no_turn_all_go(rig, world, turn):
    requests = [{"turn": turn["id"], "text": "a", "run_in": world.direct}, {"chat_id": "owner", "text": "b"}]
    names = [rig.drop(request) for request in requests for _ in range(2)]
    rig.start()
    assert [rig.receipt(it)["status"] for it in names] == ["sent"] * 4 and rig.said() == [*"aabb"]


def test_copies_that_ask_first_share_one_question(rig, turn):
    names = [rig.drop({"turn": turn["id"], "text": "Hi.", "ask_first": True}) for _ in range(2)]
    rig.patch(NO_PAUSE)
    rig.start()
    heard(rig, "Shall I")
    reply(rig, "yes")
    assert rig.receipt(names[0], "sent") == rig.receipt(names[1], "sent") and rig.said()[1:] == ["Hi."]


def test_a_repeat_after_the_receipt_goes_although_a_crash_left_the_claim(rig, turn):
    request = {"turn": turn["id"], "text": "Hi."}
    rig.patch("import os\nfrom bridge.store.claims import Claim, Claims\n"
              "Claims.finish = lambda self, claim, receipt: (claim.write_receipt(receipt), os._exit(9))")  # fmt: skip
    name = rig.drop(request)
    rig.launch()
    rig.process.wait(PATIENCE)
    first = rig.receipt(name)
    again = rig.drop(request)
    rig.program = PROGRAM
    rig.start()
    assert rig.receipt(again)["message_ids"] != first["message_ids"] and rig.said() == ["Hi.", "Hi."]


def test_status_names_files_with_the_wrong_suffix(rig):
    rig.pair()
    for name in (".draft", "good.JSON", *(f"reply{n}.txt" for n in range(7))):
        (rig.home.outbox / name).touch()
    (rig.home.outbox / "notes").mkdir()
    *named, rest = json.loads(rig.cli("status", "--json").stdout)["attention"]
    assert [it.split()[0] for it in named] == [f"outbox/reply{n}.txt" for n in range(5)]
    assert rest.startswith("2 more")


def test_wait_refuses_only_while_the_bridge_runs_a_host(rig):
    rig.start(answer_cmd="true")
    done = rig.cli("wait", "--timeout", "0")
    assert done.returncode == 3 and "CLAW_ANSWER_CMD" in done.stderr and not done.stdout
    rig.stop()
    assert rig.cli("wait", "--timeout", "0").returncode == 4


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("\ufeff好 ü\r\n".encode("utf-16-le"), "好 ü"),
        ("\ufeff好 ü\n".encode("utf-16-be"), "好 ü"),
        ("\ufeffa \ufffd".encode(), "a \ufffd"),
        (b"caf\xe9", "caf\ufffd"),
    ],
)
def test_piped_text_is_decoded_and_a_loss_is_reported(rig, content, text):
    command = [*PROGRAM, "send", "--wait", "0"]
    done = subprocess.run(command, input=content, env=rig.env, cwd=rig.folder, capture_output=True)
    [request] = rig.home.outbox.glob("*.json")
    assert json.loads(request.read_bytes())["text"] == text
    assert (b"replaced" in done.stderr) == content.startswith(b"caf")


def test_only_a_run_is_told_that_its_output_is_sent(rig, turn):
    assert "output" not in turn["prompt"]
    rig.start(answer_cmd=rig.script(f"print({OUTPUT_RULE!r} in sys.stdin.read())"))
    assert until(rig.said) == ["True"]
