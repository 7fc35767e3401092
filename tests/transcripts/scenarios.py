"""The chat's side of each scenario. The same steps and checks run in a recording and in a replay."""

import os
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import psutil

from bridge.turns.states import State
from tests.process.phone import NO_PAUSE, open_question, reply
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
        rig.env["CLAW_TIMEZONE"] = "Asia/Tokyo"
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

    def cue(self, name):
        (self.rig.home.work / name).touch()

    def command(self, line):
        before = len(self.rig.said())
        self.rig.tell(line)
        return self.said(before + 1)[before]

    def answer_each(self, *pairs):
        """Answers each question in turn, after checking that it has those words."""
        for count, (words, answer) in enumerate(pairs, 1):
            assert words in self.said(count)[count - 1]
            self.until(lambda words=words: open_question(self.rig))
            reply(self.rig, answer)


def answers(*texts):
    def steps(chat):
        assert chat.fate(chat.tell("say hello")) is State.ANSWERED
        assert chat.said(len(texts)) == list(texts)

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


def retrying(cause):
    def steps(chat):
        order = chat.tell("say hello")
        chat.wait_for_mark("retrying")
        chat.until(lambda: f"trying again, since {cause}" in chat.command("/status"))
        chat.cue("go on")
        assert chat.fate(order) is State.ANSWERED
        chat.until(lambda: chat.rig.said()[-1] == "Hello.")

    return steps


def limited(time):
    def steps(chat):
        assert chat.fate(chat.tell("say hello")) is State.FAILED
        notice, question = chat.said(2)
        assert "usage limit" in notice and time in notice and "None of the work was done" in notice
        assert question.startswith("Shall I go on") and time in question

    return steps


def asks(*pairs):
    """Returns the steps of a turn that asks these questions, and then says that it is done."""

    def steps(chat):
        order = chat.tell("say hello")
        chat.answer_each(*pairs)
        assert chat.fate(order) is State.ANSWERED
        assert chat.said(len(pairs) + 1)[len(pairs) :] == ["Done."]

    return steps


def declines_form(chat):
    assert chat.fate(chat.tell("say hello")) is State.ANSWERED
    assert any("cannot be answered in a chat" in text for text in chat.said(2))


def shows_plan(chat):
    plans = chat.rig.folder / ".gemini/tmp/work/plans"
    plans.mkdir(parents=True)
    (plans / "plan.md").write_text("Paint it red.")
    (plans.parent / "secret.md").write_text("Not a plan.")
    asks(("Paint it red.", "yes"), ("May I use this tool?", "no"))(chat)
    assert "Not a plan." not in str(chat.rig.said())


def leaves_no_background(chat):
    answers("Hello.")(chat)
    assert "background" not in chat.command("/new")


def loses_follow_up(chat):
    assert chat.fate(chat.tell("say hello")) is State.ANSWERED
    chat.said(1)
    chat.cue("go on")
    assert "could not report on its background work" in chat.said(2)[1]


def explains_first(chat):
    order = chat.tell("say hello")
    explanation, question = chat.said(2)
    assert explanation == "The cache is stale." and question.startswith("May I run this command?")
    reply(chat.rig, "yes")
    assert chat.fate(order) is State.ANSWERED
    assert chat.said(3)[2:] == ["Done."]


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
    "overload": Scenario(retrying("the provider is overloaded")),
    "rate_limit": Scenario(retrying("the provider's rate limit is reached")),
    "login": Scenario(fails("refuses its login", "on the computer")),
    "usage_limit": Scenario(limited("Sun 2090-01-01 19:00")),
    "limit_for_a_while": Scenario(limited("JST")),
    "limit_with_no_end": Scenario(fails("quota", "/retry")),
    "withdrawn": Scenario(answers("The safe way is to keep it.")),
    "cut_stream": Scenario(answers("It is unbroken.")),
    "parts": Scenario(answers("First part.", "Second part.")),
    "aborted": Scenario(fails("broke off its work", "/retry")),
    "too_long": Scenario(fails("outgrown", "/retry")),
    "form": Scenario(
        asks(
            ("Which release?", "2"),
            ("a whole number", "many"),
            ("does not fit", "3"),
            ("Say yes or no", "skip"),
        )
    ),
    "odd_form": Scenario(declines_form),
    "several": Scenario(asks(("Which colours?", "1, 3"))),
    "for_a_person": Scenario(asks(("May I run", "all"), ('Why it is asked: "Pushes need a look"', "no"))),
    "plan": Scenario(shows_plan),
    "ambient": Scenario(leaves_no_background),
    "lost_follow_up": Scenario(loses_follow_up),
    "explanation": Scenario(explains_first),
}


def transcript_of(name, scenario):
    return HERE / name / f"{scenario}.jsonl"
