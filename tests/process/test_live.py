"""The owner's live session."""

import json
import os
import re
import signal
import time

import psutil
import pytest

from bridge.formats.prompt import DIRECT_RULES
from bridge.rules.commands import WITH_PRESET
from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.process.fake_claude import command, is_alive
from tests.process.phone import ending, heard, pose, reply
from tests.rig import until


def test_one_process_serves_several_turns_and_ends_with_the_bridge(rig, claude):
    rig.start(preset="claude")
    assert [claude.turn(text) for text in ("do:say,one", "do:junk,two", "do:say,three")] == rig.said()
    assert rig.said() == ["one", "two", "three"]
    [start] = claude.noted("start")
    assert start["turn"] is None and claude.running()
    assert rig.stop() == 0
    until(lambda: not claude.running())


def test_an_idle_cli_is_closed_and_its_session_resumed(rig, claude):
    rig.start(preset="claude", preset_idle=1)
    claude.turn("do:say,one")
    until(lambda: not claude.running())
    claude.turn("do:say,two")
    assert claude.option("--resume") == f"session-{claude.noted('start')[0]['pid']}"
    assert rig.said() == ["one", "two"]


def test_background_work_outlives_its_answer_and_reports_later(rig, claude):
    rig.start(preset="claude", preset_idle=1)
    assert claude.turn("do:job,started") == "started"
    assert rig.cli("ask", "Has the idle time passed?", "--timeout", "1").returncode == 4
    claude.cue("job")
    heard(rig, "The job has ended.")
    until(lambda: not claude.running())


@pytest.mark.parametrize("verb", ["say", "detach"], ids=["alone", "a child holds its output open"])
def test_a_cli_that_died_while_idle_is_replaced_without_a_word(rig, claude, verb):
    rig.patch("from bridge.programs import process\nprocess.DRAIN_SECONDS = 2")
    rig.start(preset="claude")
    claude.turn(f"do:{verb},one")
    [pid] = claude.running()
    os.kill(pid, signal.SIGKILL)
    until(lambda: not psutil.pid_exists(pid))
    said = rig.tell("do:say,two")
    until(lambda: rig.reason(said) in (State.ANSWERED, State.FAILED))
    assert rig.reason(said) is State.ANSWERED and rig.said() == ["one", "two"]


@pytest.mark.parametrize(("verb", "words"), [("die", "out of memory"), ("logout", "Please run /login")])
def test_a_cli_that_fails_is_reported_and_the_next_turn_works(rig, claude, verb, words):
    rig.start(preset="claude")
    rig.expect(rig.tell(f"do:{verb}"), State.FAILED)
    assert "/retry" in heard(rig, words)
    assert claude.turn("do:say,better") == "better"
    assert (len(claude.noted("start")), len(claude.noted("prompt"))) == (2, 2)


def test_a_cli_that_hangs_is_ended(rig, claude):
    rig.patch("from bridge.agents import host\nhost.INTERRUPT_SECONDS = 0.1")
    rig.start(preset="claude", host_timeout=1)
    rig.expect(rig.tell("do:hang"), State.FAILED)
    assert "CLAW_HOST_TIMEOUT" in heard(rig, "timed out") and not claude.running()


def test_yes_allows_once_and_no_allows_nothing(rig, claude):
    rig.start(preset="claude")
    assert claude.turn("do:run,make", ("make", "yes")) == "allow"
    assert claude.turn("do:run,make", ("make", "no")) == "deny"
    assert "```\nmake\n```" in rig.said()[0]
    assert not any("May I" in prompt for prompt in claude.noted("prompt"))


def test_all_lasts_until_the_run_ends(rig, claude):
    rig.start(preset="claude")
    assert claude.turn("do:run,first,second,third", ("first", "all")) == "allow allow allow"
    assert claude.turn("do:run,second", ("second", "no")) == "deny"


def test_always_is_for_that_command_in_that_project_until_it_is_revoked(rig, claude):
    (other := rig.folder / "other").mkdir()
    rig.start(preset="claude", projects=other)
    assert (
        claude.turn("do:run,make,make,make;rm", ("make", "always"), ("make;rm", "no")) == "allow allow deny"
    )
    rig.stop()
    rig.start()
    assert claude.turn("do:run,make") == "allow"
    command(rig, "/project other")
    assert claude.turn("do:run,make", ("make", "no")) == "deny"
    command(rig, "/project work")
    assert "Forgot 1" in command(rig, "/revoke")
    assert claude.turn("do:run,make", ("make", "no")) == "deny"


def test_reading_a_file_never_allows_writing_it(rig, claude):
    rig.start(preset="claude")
    assert claude.turn("do:tool,Read,/nowhere/notes", ("notes", "always")) == "allow"
    assert claude.turn("do:tool,Write,/nowhere/notes", ("notes", "no")) == "deny"


def test_other_words_refuse_and_go_to_the_agent(rig, claude):
    rig.start(preset="claude")
    rig.tell("do:run,make")
    claude.asks_about("make")
    assert "Waiting for your answer" in command(rig, "/status") and not claude.noted("verdict")
    rig.expect(reply(rig, "do:say,instead"), State.ANSWERED)
    assert claude.noted("verdict") == ["deny"] and heard(rig, "instead")


def test_the_agents_own_questions_and_plans_are_put_to_the_owner(rig, claude):
    rig.start(preset="claude")
    assert claude.turn("do:choose,red,blue", ("colour", "2")) == "blue"
    assert claude.turn("do:plan", ("Paint it red.", "yes")) == "allow"
    assert claude.turn("do:plan", ("Paint it red.", "no")) == "deny"


def test_a_permission_that_lapses_allows_nothing(rig, claude):
    rig.patch("from bridge.agents import owner\nowner.TIMEOUT = 0.1")
    rig.start(preset="claude")
    claude.turn("do:run,make")
    assert claude.noted("verdict") == ["deny"] and "make" in heard(rig, "lapsed")


def test_a_run_that_waits_behind_another_question_says_so(rig, claude):
    rig.start(preset="claude")
    name = pose(rig)
    said = rig.tell("do:run,make")
    assert "Deploy?" in heard(rig, "has a question too")
    reply(rig, "no")
    assert ending(rig, name) == "no"
    claude.asks_about("make")
    reply(rig, "yes")
    rig.expect(said, State.ANSWERED)
    assert claude.noted("verdict") == ["allow"]


def test_neither_clock_runs_while_the_owner_is_asked(rig, claude):
    rig.start(preset="claude", host_timeout=5, progress_seconds=1)
    said = rig.tell("do:run,make")
    claude.asks_about("make")
    time.sleep(5.5)
    assert "May I" in rig.said()[-1]
    reply(rig, "yes")
    rig.expect(said, State.ANSWERED)
    assert claude.noted("verdict") == ["allow"]


def test_a_request_too_long_to_review_is_refused_unasked(rig, claude):
    rig.patch("from bridge.rules import showing\nshowing.MOST_CHARACTERS = 50")
    rig.start(preset="claude")
    claude.turn(f"do:run,{'x' * 51}")
    assert heard(rig, "too long to show") and claude.noted("verdict") == ["deny"]


def test_a_request_that_the_cli_takes_back_is_withdrawn(rig, claude):
    rig.start(preset="claude")
    said = rig.tell("do:regret,never,mind")
    claude.asks_about("regretted")
    claude.cue("regret")
    rig.expect(said, State.ANSWERED)
    assert "regretted" in heard(rig, "withdrawn")
    assert claude.turn("do:run,make", ("make", "yes")) == "allow"


def test_a_message_during_a_run_steers_it(rig, world, claude):
    rig.start(preset="claude", progress_seconds=1)
    first = rig.tell("do:work,build-everything")
    assert heard(rig, "build-everything").startswith("Still working")
    for line in ("/model other", "/project work", "/handoff"):
        rig.tell(line)
    until(lambda: sum("at work" in text for text in rig.said()) == 3)
    second = rig.tell("use the kiwi branch")
    for said in (first, second):
        rig.expect(said, State.ANSWERED)
    assert ["kiwi" in prompt for prompt in claude.noted("prompt")] == [False, True]
    [reaction] = until(lambda: [it["payload"] for it in world.uplinks if it["event"] == "message.reaction"])
    assert (reaction["emoji"], reaction["target_message_id"]) == ("👀", second)
    claude.turn("do:say,next")
    assert "Still working" not in claude.noted("prompt")[-1]


def test_a_listing_that_hangs_is_explained(rig, claude):
    rig.patch(
        "from bridge.agents import commands\ncommands.LISTING_SECONDS = 0\n"
        "from bridge.agents.clis.claude import program\nprogram.folders_of = lambda *_: __import__('time').sleep(200)"
    )
    rig.start(preset="claude")
    assert "it took too long" in command(rig, "/sessions")


def test_the_gap_between_progress_notes_doubles(rig, claude):
    rig.start(preset="claude", progress_seconds=1)
    rig.tell("do:hang")
    notes = until(lambda: (found := re.findall(r"Still working: (\d+) s", str(rig.said())))[1:] and found)
    assert int(notes[1]) >= 1 + 2  # A slow machine only makes it later.


def test_the_rules_are_sent_again_after_a_compaction_between_runs(rig, claude):
    rig.start(preset="claude")
    claude.turn("do:job,started")
    claude.cue("job")
    heard(rig, "The job has ended.")
    claude.turn("do:say,two")
    claude.turn("do:say,three")
    assert [DIRECT_RULES in prompt for prompt in claude.noted("prompt")] == [True, True, False]


def test_stop_ends_the_cli_and_its_command(rig, claude):
    rig.patch("from bridge.agents import host\nhost.INTERRUPT_SECONDS = 0.1")
    rig.start(preset="claude")
    rig.tell("do:work,build-everything")
    [child] = until(lambda: claude.noted("child"))
    assert "Stopped" in command(rig, "/stop")
    until(lambda: not (claude.running() or is_alive(child)))
    assert claude.turn("do:say,next") == "next"
    assert claude.option("--resume")


def test_after_kill_9_no_cli_is_left_nothing_is_granted_and_nothing_repeated(rig, claude):
    claude.cue("stubborn")
    rig.start(preset="claude")
    said = rig.tell("do:run,make")
    claude.asks_about("make")
    rig.kill()
    until(lambda: not claude.running())
    rig.start()
    rig.expect(said, State.FAILED)
    assert "make" in heard(rig, "withdrawn") and heard(rig, "partly done")
    assert not claude.noted("verdict") and len(claude.noted("prompt")) == 1


def test_an_always_sent_while_the_bridge_was_dead_grants_nothing(rig, claude):
    rig.start(preset="claude")
    rig.tell("do:run,make")
    claude.asks_about("make")
    rig.kill()
    late = reply(rig, "always")
    rig.start(preset="claude", preset_live="off")
    rig.expect(late, State.FAILED)  # It is an ordinary turn, which the stand-in takes only when live.
    heard(rig, "only a live session")
    assert "Forgot 0" in command(rig, "/revoke")


def test_each_project_keeps_its_session_and_the_choice_outlasts_a_restart(rig, claude):
    (other := rig.folder / "other").mkdir()
    rig.start(preset="claude", projects=other)
    claude.turn("do:say,one")
    listing = command(rig, "/project ..")
    assert "No project" in listing and str(other.resolve()) in listing
    command(rig, "/project other")
    assert not claude.running()
    rig.stop()
    rig.start()
    claude.turn("do:say,two")
    assert (claude.noted("start")[-1]["cwd"], claude.option("--resume")) == (str(other.resolve()), None)
    command(rig, "/project work")
    claude.turn("do:say,three")
    session = f"session-{claude.noted('start')[0]['pid']}"
    assert claude.option("--resume") == session
    assert f"--resume {session}" in command(rig, "/handoff") and not claude.running()


def test_the_model_can_be_chosen_and_given_up(rig, claude):
    rig.start(preset="claude")
    assert "one word" in command(rig, "/model --help")
    for name in ("opus", "default"):
        command(rig, f"/model {name}")
        claude.turn(f"do:say,{name}")
        assert claude.option("--model") == name and f"Model: {name}" in command(rig, "/status")


@pytest.mark.parametrize("arguments", ["--model haiku --debug", "--debug --model=haiku"])
def test_a_chosen_model_beats_one_in_the_arguments(rig, claude, arguments):
    rig.start(preset="claude", preset_args=arguments)
    assert "haiku" in command(rig, "/model")
    assert "opus" in command(rig, "/model opus")
    claude.turn("do:say,hello")
    argv = claude.noted("start")[-1]["argv"]
    assert claude.option("--model") == "opus" and "--debug" in argv and "haiku" not in str(argv)
    assert "haiku" in command(rig, "/model default")


def test_a_project_can_be_chosen_straight_after_stop(rig, world, claude):
    (other := rig.folder / "other").mkdir()
    rig.start(preset="claude", projects=other)
    rig.tell("do:work,make")
    until(lambda: claude.noted("child"))
    world.push(*(world.message(world.direct, world.owner, text) for text in ("/stop", "/project other")))
    assert until(lambda: rig.said()[1:])[0].startswith("Now working in other")


def test_a_message_is_never_moved_to_a_project_that_was_chosen_after_it(rig, claude):
    (other := rig.folder / "other").mkdir()
    rig.start(preset="claude", projects=other)
    rig.stop()
    until(lambda: not rig.world.connection)
    said = rig.tell("do:say,done")
    rig.tell("/project other")
    rig.start()
    rig.expect(said, State.ANSWERED)
    assert claude.noted("start")[-1]["cwd"] == str(rig.home.work) and heard(rig, "is at work")


def test_the_commands_that_only_report(rig, world, claude):
    rig.start(preset="claude")
    assert [line.split()[0].rstrip(":") for line in command(rig, "/help").splitlines()[1:]] == [*WITH_PRESET]
    rig.expect(rig.call_out(world.friend, "hi"), Reason.GROUPS_OFF)
    assert "groups_off" in command(rig, "/why")
    for word in ("one", "two"):
        claude.turn(f"do:say,{word}")
    assert "140" in command(rig, "/usage")
    rows = json.loads(rig.cli("usage", "--json").stdout)
    assert [sum(row[key] for row in rows) for key in ("runs", "input_tokens", "output_tokens")] == [2, 140, 8]
    assert {(row["chat_id"], row["cost_usd"]) for row in rows} == {(world.direct, None)}


def test_without_a_preset_those_commands_are_text(rig):
    rig.start(answer_cmd="tail -n 1")
    rig.expect(rig.tell("/model opus"), State.ANSWERED)
    assert rig.said() == ["> /model opus"]
