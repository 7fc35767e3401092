import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.process.stand_ins import LAST, Blocker, fake_cli
from tests.rig import fragments, until

EXAMPLES = Path(__file__).parents[2] / "examples"
TURN_ID = "pathlib.Path(os.environ['CLAW_TURN']).stem"


@pytest.mark.parametrize(
    "command", [["sh", EXAMPLES / "host.sh"], [sys.executable, EXAMPLES / "host.py"]], ids=["sh", "py"]
)
def test_the_example_hosts(rig, command):
    if command[0] == "sh" and subprocess.run(["sh", "-c", "command -v jq"], capture_output=True).returncode:
        pytest.skip("jq is not installed")
    assert len(command[1].read_text().splitlines()) < 30
    rig.start()
    with subprocess.Popen(command, env=rig.env) as host:
        try:
            rig.tell('a "$(word)"')
            assert until(rig.said) == ['You said: a "$(word)"']
        finally:
            host.kill()


def test_the_doorbell_rings_for_each_waking_turn(rig, world):
    rings = rig.folder / "rings"
    rig.start(groups="on")
    first = rig.turn_with(rig.tell("from before"))
    rig.stop()
    rig.start(
        groups="on",
        wake_cmd=rig.script(
            f"print('ding', os.environ['CLAW_TURN'], file=open({str(rings)!r}, 'a')); print('ding')"
        ),
    )
    rig.expect(rig.call_out(world.other_agent, "wake up"), Reason.AGENT_SENDER)
    second = rig.turn_with(rig.tell("now"))
    expected = [f"ding {rig.home.inbox / turn['id']}.json" for turn in (first, second)]
    until(lambda: rings.exists() and rings.read_text().splitlines() == expected)
    assert [it for it in rig.said() if "called me" not in it] == []


def test_the_owner_and_a_guest_run_in_different_places(rig, world):
    host = rig.script(
        "print(os.getcwd(), os.environ['CLAW_TRUST'], 'CLAW_HOME' in os.environ, 'kiwi' in sys.stdin.read())"
    )
    rig.start(groups="on", answer_cmd=host)
    rig.expect(rig.tell("kiwi"), State.ANSWERED)
    rig.expect(rig.call_out(world.owner, "kiwi"), State.ANSWERED)
    assert rig.said(world.direct) == [f"{rig.home.root}/work owner True True"]
    folder, *rest = rig.said(world.group)[0].split()
    assert rest == ["owner", "False", "True"]
    assert (
        Path(folder).is_relative_to(rig.home.root),
        os.listdir(folder),
        os.stat(folder).st_mode & 0o077,
    ) == (False, [], 0)


def test_in_a_group_a_name_is_a_mention_and_an_emoji_a_reaction(rig, world):
    rig.start(groups="on", answer_cmd=rig.script(LAST + "print(last.removeprefix('@Scout '))"))
    for text in ("ask @friend", "👍🏽"):
        rig.expect(rig.call_out(world.owner, text), State.ANSWERED)
    [frame] = rig.frames()
    assert fragments(frame)[1]["user_id"] == world.friend
    assert [sent["payload"]["emoji"] for sent in world.uplinks if sent["event"] == "message.reaction"] == [
        "👍🏽"
    ]


def test_an_answer_that_the_run_has_sent_is_not_sent_again(rig):
    send = f"subprocess.run(['claw-bridge', 'send', '--turn', {TURN_ID}, 'same'], stdout=sys.stderr)"
    rig.start(answer_cmd=rig.script(f"{send}\nassert os.path.exists(os.environ['CLAW_TURN'])\nprint('same')"))
    rig.expect(rig.tell("hi"), State.ANSWERED)
    rig.ask(chat_id="owner", text="last")
    assert rig.said() == ["same", "last"]


@pytest.fixture
def blocker(rig):
    blocker = Blocker(rig)
    yield blocker
    blocker.release()


def test_piled_up_turns_share_a_run_that_knows_what_has_changed(rig, world, blocker):
    rig.start(answer_cmd=blocker.command)
    rig.tell("block")
    blocker.started()
    said = [rig.turn_with(rig.tell(word))["messages"][0]["id"] for word in ("k1", "k2", "k3")]
    world.recall(world.direct, said[1])
    rig.expect(said[1], Reason.RECALLED)
    blocker.release()
    rig.expect(said[2], State.ANSWERED)
    assert rig.said() == ["saw", "saw k1 k3 saw"]
    until(blocker.all_ended)


def test_busy_guests_never_keep_the_owner_waiting(rig, world, blocker):
    rig.start(groups="on", answer_cmd=blocker.command)
    for _ in range(5):
        rig.turn_with(rig.call_out(world.friend, "block", world.add_group("Busy", world.friend, world.me)))
    blocker.started(3)
    rig.expect(rig.tell("k1"), State.ANSWERED)


def test_only_the_owner_stops_a_run_and_its_children_end(rig, world, blocker):
    rig.start(groups="on", answer_cmd=blocker.command)
    running = rig.call_out(world.friend, "block apart")
    blocker.started()
    rig.expect(pretended := rig.call_out(world.friend, "/stop"), Reason.WOKE)
    rig.turn_with(pretended)
    assert not blocker.all_ended()
    rig.expect(rig.call_out(world.owner, "/stop"), Reason.COMMAND)
    until(blocker.all_ended)
    assert (rig.reason(running), rig.reason(pretended), rig.turns()) == (State.STOPPED, State.STOPPED, [])
    assert ("Stopped" in until(rig.said)[0], rig.said(world.group)) == (True, [])


def test_a_killed_bridge_leaves_no_host_and_repeats_no_run_until_asked(rig, world, blocker):
    rig.start(answer_cmd=blocker.command)
    said = rig.tell("block apart")
    blocker.started()
    rig.kill()
    until(blocker.all_ended)
    rig.start()
    assert "/retry" in until(rig.said)[0]
    assert rig.reason(said) is State.FAILED
    until(lambda: {"is_typing": False} in [sent["payload"] for sent in world.uplinks])
    blocker.release()
    rig.tell("/retry")
    rig.expect(said, State.ANSWERED)


def test_a_failure_is_told_once_for_each_cause_until_a_run_succeeds(rig, world):
    host = rig.script(
        LAST + "print('half'); sys.exit('fine' not in last and f'\\x1b[31m{last[7:]} at {time.time()}')"
    )
    rig.start(groups="on", answer_cmd=host)
    for text in ("no login", "no login", "no credit", "fine", "no login"):
        rig.expect(rig.call_out(world.friend, text), State.ANSWERED if text == "fine" else State.FAILED)
    rig.tell("/status")
    *notices, status = until(
        lambda: any("Failed: 4" in text for text in rig.said()) and rig.said(world.direct)
    )
    assert [notice.split("```")[1].split(" at ")[0].strip() for notice in notices] == [
        "no login",
        "no credit",
        "no login",
    ]
    assert rig.said(world.group) == ["half"] and "no login" not in rig.log + status


@pytest.mark.parametrize(
    ("command", "settings", "cause"),
    [
        ("yes", {}, "printed more than 256 KiB"),
        ("sleep 200", {"host_timeout": 1}, "timed out"),
        ("no-such-host", {}, "could not be started"),
    ],
)
def test_a_host_that_misbehaves_does_no_harm(rig, command, settings, cause):
    rig.start(answer_cmd=command, **settings)
    rig.tell("more than a pipe holds " + "好" * 50_000)
    assert cause in until(rig.said)[0]


@pytest.mark.parametrize(
    "misbehaviour",
    [
        "sys.exit('unknown option --safe-mode')",
        "print(json.dumps({'subtype': 'init', 'tools': ['Bash']}), flush=True); time.sleep(200)",
    ],
    ids=["rejects a flag", "offers tools"],
)
def test_a_preset_fails_closed(rig, world, misbehaviour):
    runs = rig.folder / "runs"
    fake_cli(
        rig,
        "claude",
        f"if '-p' in sys.argv:\n print(sys.argv, file=open({str(runs)!r}, 'a'), flush=True)\n {misbehaviour}",
    )
    rig.start(groups="on", preset="claude", preset_args="--owner-only")
    rig.expect(rig.call_out(world.owner, "hi"), State.FAILED)
    [run] = runs.read_text().splitlines()
    assert "--safe-mode" in run and "--owner-only" not in run


def test_codex_refuses_guests_and_says_so_once(rig, world):
    events = [{"type": "thread.started", "thread_id": "t1"}]
    answer = (
        "{'type': 'item.completed', 'item': {'type': 'agent_message', 'text': str('resume' in sys.argv)}}"
    )
    fake_cli(rig, "codex", f"for event in {events} + [{answer}]: print(json.dumps(event))")
    rig.start(groups="on", preset="codex", preset_live="off")
    for text in ("one", "two", "/new", "three"):
        rig.expect(rig.call_out(world.friend, text), State.FAILED)
        rig.expect(rig.tell(text), Reason.COMMAND if text == "/new" else State.ANSWERED)
    assert sum("CLAW_PRESET_GUESTS" in text for text in rig.said()) == 1
    assert [text for text in rig.said() if text in ("True", "False")] == ["False", "True", "False"]


def test_doctor_finds_a_missing_or_old_cli(rig):
    rig.pair()
    rig.configure(answer_cmd=shlex.quote("no such host"))
    assert "no such host" in rig.cli("doctor").stdout
    rig.configure(answer_cmd="sh absent.sh")
    assert "absent.sh" in rig.cli("doctor").stdout
    fake_cli(rig, "gemini", "print('0.1.0')")
    rig.configure(preset="gemini")
    done = rig.cli("doctor")
    assert (done.returncode, "unsupported" in done.stdout) == (1, True)


def test_an_answer_still_goes_if_the_runs_own_copy_fails(rig):
    request = f"json.dumps({{'turn': {TURN_ID}, 'text': 'same', 'files': ['missing']}})"
    rig.start(answer_cmd=rig.script(f"pathlib.Path('../outbox/a.json').write_text({request}); print('same')"))
    rig.tell("hi")
    assert until(rig.said) == ["same"]


def test_a_failed_runs_reminder_leaves_its_turn_for_retry(rig):
    request = f"json.dumps({{'turn': {TURN_ID}, 'text': 'later', 'at': '2999-01-01T00:00Z'}})"
    rig.start(answer_cmd=rig.script(f"pathlib.Path('../outbox/a.json').write_text({request}); sys.exit(1)"))
    rig.expect(rig.tell("hi"), State.FAILED)
    rig.stop()
    rig.start()
    rig.ask(chat_id="owner", text="the outbox has been read")
    assert len(rig.turns(rig.home.failed_turns)) == 1


def test_a_command_in_a_group_that_is_then_dissolved_is_dropped(rig, world):
    rig.pair()
    said = rig.call_out(world.owner, "/status")
    world.signal("conversation.dissolved", world.group)
    rig.start(groups="on", answer_cmd="echo ok")
    rig.expect(rig.tell("still there?"), State.ANSWERED)
    assert rig.reason(said) in (Reason.LEFT_GROUP, Reason.COMMAND)


def test_retry_keeps_the_turn_of_a_muted_group(rig, world):
    rig.start(groups="on", answer_cmd="false")
    rig.expect(rig.call_out(world.friend, "hello"), State.FAILED)
    world.configure(world.group, muted=True)
    rig.expect(rig.call_out(world.friend, "muted now"), Reason.MUTED)
    rig.expect(rig.tell("/retry"), Reason.COMMAND)
    assert len(rig.turns(rig.home.failed_turns)) == 1


def test_stop_ends_a_run_that_waits_for_its_own_send(rig, world):
    send = f"subprocess.run(['claw-bridge', 'send', '--wait', '0', '--turn', {TURN_ID}, 'same'], stdout=sys.stderr)"
    rig.start(answer_cmd=rig.script(f"{send}; print('same')"))
    rig.ask(chat_id="owner", text="first")
    world.mischief.send_errors.append({"code": "send_rate_limited", "retry_after_ms": 600_000})
    said = rig.tell("hi")
    until(lambda: not world.mischief.send_errors)
    rig.tell("/stop")
    rig.expect(said, Reason.STOPPED)
    until(lambda: rig.tell("/status") and any("Runs: 0" in text for text in rig.said()), pause=0.2)


def test_a_run_that_sends_a_silence_marker_is_silent(rig):
    rig.start(answer_cmd="sh -c 'claw-bridge send NO_REPLY >&2'")
    rig.expect(rig.tell("hi"), State.SILENT)


def test_stop_finds_a_turn_from_the_same_burst_of_frames(rig, world):
    rig.start(answer_cmd="sleep 200")
    rig.ask(chat_id="owner", text="ready")
    frames = [world.message(world.direct, world.owner, text) for text in ("do it", "/stop")]
    world.push(*frames)
    rig.expect(frames[0]["payload"]["message_id"], State.STOPPED)
