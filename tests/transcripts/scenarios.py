"""The chat's side of each scenario. The same steps and checks run in a recording and in a replay."""

import os
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import psutil

from bridge.turns.states import State
from tests.process.test_questions import NO_PAUSE, reply
from tests.real_hosts.clis import CLIS
from tests.real_hosts.model import REJECTION, Rejection
from tests.rig import until

HERE = Path(__file__).parent
OVER = (State.ANSWERED, State.SILENT, State.FAILED, State.STOPPED)
# However slow the machine is, the CLI gets to answer an interrupt before it is closed.
PATIENT = "from bridge.agents import host\nhost.INTERRUPT_SECONDS = 60"
COMMAND = "touch made"
LONG_COMMAND = "sh -c 'touch began; sleep 600'"


class Chat:
    """The owner's direct chat with a bridge whose CLI is one of the programs in this folder."""

    def __init__(self, rig, name, program, *arguments):
        self.rig, self.name = rig, name
        self.prompts = []
        path = rig.folder / "stand-ins" / name
        path.parent.mkdir()
        words = shlex.join(map(str, [sys.executable, "-S", HERE / program, *arguments]))
        path.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        path.chmod(0o755)
        rig.env["PATH"] = f"{path.parent}{os.pathsep}{rig.env['PATH']}"
        rig.patch(f"{NO_PAUSE}\n{PATIENT}")

    def play(self, scenario):
        self.rig.start(preset=self.name, preset_model=CLIS[self.name].model, progress_seconds=0)
        scenario.steps(self)
        assert self.rig.stop() == 0

    def until(self, probe):
        return until(probe)

    def tell(self, text):
        self.prompts.append(text)
        return self.rig.tell(text)

    def fate(self, message_id):
        self.until(lambda: self.rig.reason(message_id) in OVER)
        return self.rig.reason(message_id)

    def said(self, count):
        """Waits for that many messages from the bridge, and returns all that it has sent."""
        self.until(lambda: len(self.rig.said()) >= count)
        return self.rig.said()

    def decide(self, command, word):
        [question] = self.said(1)
        assert question.startswith("May I run this command?") and "In this folder" not in question
        assert shlex.split(question.split("```")[1]) == shlex.split(command)
        reply(self.rig, word)

    def wait_for_mark(self, name):
        self.until((self.rig.home.work / name).exists)


def answers(text):
    def steps(chat):
        assert chat.fate(chat.tell("say hello")) is State.ANSWERED
        assert chat.said(1) == [text]

    return steps


def fails(*phrases):
    """Returns the steps of a turn that fails, with one notice that has all of these phrases."""

    def steps(chat):
        assert chat.fate(chat.tell("say hello")) is State.FAILED
        [notice] = chat.said(1)
        assert all(phrase in notice for phrase in phrases), notice

    return steps


def allowed(chat):
    order = chat.tell("make the file")
    chat.decide(COMMAND, "yes")
    assert chat.fate(order) is State.ANSWERED
    assert chat.said(2)[1:] == ["It is made."]


def refused(chat):
    order = chat.tell("make the file")
    chat.decide(COMMAND, "no")
    assert chat.fate(order) is State.ANSWERED
    assert chat.said(2)[1:] == ["I may not."]


def cancelled(chat):
    order = chat.tell("do the long job")
    chat.decide(LONG_COMMAND, "yes")
    chat.wait_for_mark("began")
    chat.rig.tell("/stop")
    assert chat.fate(order) is State.STOPPED
    [confirmation] = chat.said(2)[1:]
    assert confirmation.startswith("Stopped")
    chat.until(lambda: not psutil.Process(chat.rig.process.pid).children())


def resumed(chat):
    assert chat.fate(chat.tell("remember the word plum")) is State.ANSWERED
    chat.until(chat.rig.all_acknowledged)
    chat.rig.stop()
    chat.rig.start()
    assert chat.fate(chat.tell("what was the word?")) is State.ANSWERED
    assert chat.said(2) == ["Noted.", "It was plum."]


def recall(request):
    return "It was plum." if "Noted." in request else "I have forgotten."


class Run(NamedTuple):
    """A step in which the model runs a command that needs permission, with whichever tool its CLI has."""

    command: str


class Scenario(NamedTuple):
    steps: object  # a function of the Chat
    script: tuple = ()  # the model's steps; without any, the transcripts are written by hand
    makes: tuple = ()  # the files that the real CLI must leave in the project


SCENARIOS = {
    "answer": Scenario(answers("Hello."), ("Hello.",)),
    "allowed": Scenario(allowed, (Run(COMMAND), "It is made."), makes=("made",)),
    "refused": Scenario(refused, (Run(COMMAND), "I may not.")),
    "cancel": Scenario(cancelled, (Run(LONG_COMMAND), "Too late."), makes=("began",)),
    "failure": Scenario(fails(REJECTION, "/retry"), (Rejection(),)),
    "resume": Scenario(resumed, ("Noted.", recall)),
    "crash": Scenario(fails("out of memory", "/retry")),
}


def transcript_of(name, scenario):
    return HERE / name / f"{scenario}.jsonl"
