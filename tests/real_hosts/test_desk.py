"""The hooks, with the real Claude Code in a pseudo-terminal."""

import contextlib
import json
import re
import threading
import time

import pexpect
import pyte
import pytest

from bridge.rules.routing import READING_TIME
from tests.process.phone import heard, open_question
from tests.real_hosts.agent import Agent
from tests.real_hosts.clis import put
from tests.real_hosts.model import Model, Tool
from tests.rig import until


class Terminal:
    def __init__(self, rig, model):
        self.rig, self.model, self.agent = rig, model, Agent("claude", rig, model)
        self.project, self.screen = rig.folder / "shop", pyte.Screen(160, 50)
        self.project.mkdir()
        self.made = self.project / "made"
        seen = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
        put(
            rig.folder / ".claude.json",
            seen | {"projects": {str(self.project): {"hasTrustDialogAccepted": True}}},
        )
        put(rig.folder / ".claude/settings.json", {})
        rig.configure(desk_seconds=1)
        rig.pair()
        assert rig.cli("desk", "on").returncode == 0

    def order(self, *script):
        self.model.script = list(script)
        env = {name: value for name, value in self.rig.env.items() if name != "CLAW_HOME"} | {"TERM": "xterm"}
        words = ["go on", "--permission-mode", "manual"]
        self.process = pexpect.spawn(
            "claude", words, cwd=self.project, env=env, dimensions=(50, 160), timeout=None
        )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        stream = pyte.ByteStream(self.screen)
        with contextlib.suppress(pexpect.EOF, OSError, ValueError):
            while True:  # pyte does not know the modern sequences for the keyboard.
                stream.feed(re.sub(rb"\x1b\[[<>?][0-9;]*[umnq]", b"", self.process.read_nonblocking(65536)))

    def shows(self, words):
        until(lambda: words in "".join(self.screen.display))

    def press(self, key):
        time.sleep(0.5)  # A dialog ignores the keys that come just as it appears.
        self.process.send(key)

    def answer_on_phone(self, subject, answer):
        until(lambda: subject in open_question(self.rig))
        time.sleep(READING_TIME + 0.1)
        self.rig.tell(answer)


@pytest.fixture
def terminal(rig):
    with Model() as model:
        terminal = Terminal(rig, model)
        yield terminal
        terminal.process.close(force=True)
        model.shutdown()
        print(rig.said(), *filter(str.strip, terminal.screen.display), sep="\n")


TOUCH = Tool("Bash", {"command": "touch made"})


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_the_phone_answers_first_and_gets_the_last_words(terminal, rig, answer):
    rig.start()
    terminal.order(TOUCH, "All over.")
    terminal.answer_on_phone("touch made", answer)
    assert heard(rig, "All over.") == 'In the terminal, in "shop":\nAll over.'
    assert terminal.made.exists() == (answer == "yes")


def test_the_terminal_answers_first_which_withdraws_the_question_before_the_tool_ends(terminal, rig):
    rig.start()
    terminal.order(Tool("Bash", {"command": "touch made; sleep 100"}), "All over.")
    until(lambda: open_question(rig))
    terminal.press("1")
    heard(rig, "is withdrawn")
    until(terminal.made.exists)


def test_esc_withdraws_the_question(terminal, rig):
    rig.start()
    terminal.order(TOUCH, "All over.")
    until(lambda: open_question(rig))
    terminal.press("\x1b")
    heard(rig, "is withdrawn")
    assert not terminal.made.exists()


def test_with_no_bridge_the_terminal_works_as_ever(terminal, rig):
    terminal.order(TOUCH, "All over.")
    terminal.shows("Do you want to proceed")
    until(lambda: [it.suffix for it in rig.home.desk.iterdir()] == [".began"])
    assert not terminal.made.exists()
    terminal.press("1")
    terminal.shows("All over.")
    assert terminal.made.exists() and not list(rig.home.outbox.glob("*.json"))


def test_a_question_and_a_plan_are_answered_from_the_phone(terminal, rig):
    rig.start()
    options = [{"label": label, "description": "a colour"} for label in ("Red", "Blue")]
    question = {"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": False}
    steps = [
        Tool("AskUserQuestion", {"questions": [question]}),
        Tool("EnterPlanMode", {}),
        Tool("ExitPlanMode", {}),
    ]
    terminal.order(*steps, "All over.")
    terminal.answer_on_phone("Which colour?", "2")
    terminal.answer_on_phone("Shall I go ahead?", "yes")
    heard(rig, "All over.")
    assert re.search(r"Which colour\?\W{1,9}Blue.*approved", json.dumps(terminal.model.requests[-1]))


def test_a_background_subagents_prompt_is_never_held_up(terminal, rig):
    rig.start()
    helper = Tool("Agent", {"description": "help", "prompt": "the-helpers-task", "run_in_background": True})

    def step(request):
        is_helper = "go on" not in request
        return "Started." if "tool_result" in request else TOUCH if is_helper else helper

    terminal.order(step)
    terminal.shows("Do you want to proceed")
    terminal.press("1")
    until(terminal.made.exists)


def test_resume_refuses_a_session_until_its_terminal_has_quit(terminal, rig):
    terminal.agent.start(workdir=terminal.project)
    terminal.order("All over.")
    terminal.shows("All over.")
    until(lambda: "1. " in terminal.agent.command("/sessions"), pause=0.5)
    assert "open in a terminal" in terminal.agent.command("/resume 1")
    terminal.process.close(force=True)
    assert "goes on with" in terminal.agent.command("/resume 1")
