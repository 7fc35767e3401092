"""The hooks, with the real Claude Code in a pseudo-terminal."""

import json
import re

import pytest

from tests.process.phone import heard, open_question
from tests.real_hosts.model import Tool
from tests.real_hosts.steps import only
from tests.real_hosts.terminal import ESC
from tests.rig import until

pytestmark = only("claude")


@pytest.fixture(autouse=True)
def desk_on(terminal, rig):
    rig.configure(desk_seconds=1)
    rig.pair()
    assert rig.cli("desk", "on").returncode == 0


def begin(terminal, *script):
    terminal.agent.model.script = list(script)
    terminal.open("go on")


TOUCH = Tool("Bash", {"command": "touch made"})


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_the_phone_answers_first_and_gets_the_last_words(terminal, rig, answer):
    rig.start()
    begin(terminal, TOUCH, "All over.")
    terminal.answer_on_phone("touch made", answer)
    assert heard(rig, "All over.") == 'In the terminal, in "shop":\nAll over.'
    assert (terminal.project / "made").exists() == (answer == "yes")


def test_the_terminal_answers_first_which_withdraws_the_question_before_the_tool_ends(terminal, rig):
    rig.start()
    begin(terminal, Tool("Bash", {"command": "touch made; sleep 100"}), "All over.")
    until(lambda: open_question(rig))
    terminal.press("1")
    heard(rig, "is withdrawn")
    until((terminal.project / "made").exists)


def test_esc_withdraws_the_question(terminal, rig):
    rig.start()
    begin(terminal, TOUCH, "All over.")
    until(lambda: open_question(rig))
    terminal.press(ESC)
    heard(rig, "is withdrawn")
    assert not (terminal.project / "made").exists()


def test_with_no_bridge_the_terminal_works_as_ever(terminal, rig):
    begin(terminal, TOUCH, "All over.")
    terminal.shows("Do you want to proceed")
    until(lambda: [it.suffix for it in rig.home.desk.iterdir()] == [".began"])
    assert not (terminal.project / "made").exists()
    terminal.press("1")
    terminal.shows("All over.")
    assert (terminal.project / "made").exists() and not list(rig.home.outbox.glob("*.json"))


def test_a_question_and_a_plan_are_answered_from_the_phone(terminal, rig):
    rig.start()
    options = [{"label": label, "description": "a colour"} for label in ("Red", "Blue")]
    question = {"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": False}
    steps = [
        Tool("AskUserQuestion", {"questions": [question]}),
        Tool("EnterPlanMode", {}),
        Tool("ExitPlanMode", {}),
    ]
    begin(terminal, *steps, "All over.")
    terminal.answer_on_phone("Which colour?", "2")
    terminal.answer_on_phone("Shall I go ahead?", "yes")
    heard(rig, "All over.")
    assert re.search(r"Which colour\?\W{1,9}Blue.*approved", json.dumps(terminal.agent.model.requests[-1]))


def test_a_background_subagents_prompt_is_never_held_up(terminal, rig):
    rig.start()
    helper = Tool("Agent", {"description": "help", "prompt": "the-helpers-task", "run_in_background": True})

    def step(request):
        is_helper = "go on" not in request
        return "Started." if "tool_result" in request else TOUCH if is_helper else helper

    begin(terminal, step)
    terminal.shows("Do you want to proceed")
    terminal.press("1")
    until((terminal.project / "made").exists)


def test_resume_refuses_a_session_until_its_terminal_has_quit(terminal, rig):
    terminal.agent.start(workdir=terminal.project)
    begin(terminal, "All over.")
    terminal.shows("All over.")
    until(lambda: "1. " in terminal.agent.command("/sessions"), pause=0.5)
    assert "open in a terminal" in terminal.agent.command("/resume 1")
    terminal.close()
    assert "goes on with" in terminal.agent.command("/resume 1")
