"""The soak with a running host, questions, schedules and allowances.

python -m tests.soak_hosted [FAULTS] [SEED] [PLANT]. PLANT names a count, and puts a bug in the bridge that
must make it rise.
"""

import contextlib
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from bridge import client
from bridge.outbound.asker import STILL_OPEN
from bridge.turns import outcomes
from tests.mischief import Sandbox
from tests.rig import Rig, text_of, until
from tests.soak import report, strike

ALLOWANCE = 5
LABEL = re.compile(r"\b(?:line|job)-\d+")

# It notes what it was shown in one write, and then works long enough for a kill to find it at work.
HOST = """
prompt = sys.stdin.read()
with open({runs!r}, "a") as runs:
    runs.write(json.dumps(prompt) + "\\n")
time.sleep(0.05)
print("done")
"""

WRAP = """
from bridge.basics.ids import new_id
from bridge.agents import runner, starting
from bridge.inbound.triage import Triage
from bridge.outbound import asker
from bridge.rules import routing
from bridge.inbound.waking import Charges
from bridge.store.schedules import Schedules
store, show, route, add = Triage.store, asker.Asker._show, routing.route, Schedules.add
"""
PLANTS = {
    "lost": "Triage.store = lambda self, said, burst: said.message.text[-1:] == '7' or store(self, said, burst)",
    "repeated": """
async def settle(port, voice, failures):
    await port.turns.move([it.id for run in port.turns.running().values() for it in run], runner.Move.RUN_HANDS_BACK)
starting.fail_cut_off_runs = settle""",
    "shown_twice": """
async def show_twice(self, asked):
    await self.delivery.tell_owner(asked.question.chat_id, new_id(), asked.question.text, asker.Saying())
    await show(self, asked)
asker.Asker._show = show_twice""",
    "wrongly_settled": """
def as_if_quoting(said, words, scene):
    shown = scene.question and scene.question.shown
    return route(said._replace(reply_to=min(shown.message_ids)) if shown else said, words, scene)
routing.route = as_if_quoting""",
    "fired_twice": "Schedules.add = lambda self, it: [add(self, it), add(self, it._replace(id=new_id()))]",
    "never_fired": "Schedules.add = lambda self, it: None",
    "past_allowance": "Charges.add = lambda *arguments: None",
}


class Tally(NamedTuple):
    kills: int
    drops: int
    said: int
    runs: int
    questions: int
    schedules: int
    over_budget: int
    lost: int  # messages that were neither shown to a run nor kept
    repeated: int  # messages that were shown to a second run unasked
    shown_twice: int
    wrongly_settled: int
    fired_twice: int
    never_fired: int
    past_allowance: int

    @property
    def faults(self):
        return self[self._fields.index("lost") :]


class Question(NamedTuple):
    label: str
    name: str
    answer: str


class Soak:
    def __init__(self, rig, seed):
        self.rig, self.world, self.random = rig, rig.world, random.Random(seed)
        self.runs_file = rig.folder / "runs"
        self.runs_file.touch()
        self.lines, self.questions, self.guests = [], [], []
        self.counts = Counter()
        self.seen_at = None  # when the owner saw the open question
        self.is_answered = True

    def say_something(self):
        """The owner or a guest writes. Guests keep coming, so that allowances keep running out."""
        world = self.world
        if len(self.lines) % 60 == 0:
            self.guests.append(world.add_person("Guest"))
        self.lines.append(f"line-{len(self.lines)}")
        sender = self.random.choice([world.owner, *self.guests[-2:]])
        world.say(
            world.direct if sender == world.owner else world.direct_with(sender), sender, self.lines[-1]
        )

    def receipt(self, question):
        return client.read_receipt(self.rig.home, question.name)

    def tend_the_question(self, may_ask=True):
        """Keeps one question going. The owner reads it for over a second, then quotes it in their answer."""
        if self.is_answered:
            if may_ask and (not self.questions or client.is_final(self.receipt(self.questions[-1]))):
                self.ask()
        elif self.seen_at is None:
            self.seen_at = time.monotonic() if self.receipt(self.questions[-1]) else None
        elif time.monotonic() > self.seen_at + 1.2:
            self.answer(self.questions[-1])

    def ask(self):
        number = len(self.questions)
        if number % 2:
            label, at = f"job-{number}", datetime.now(UTC) + timedelta(seconds=self.random.uniform(6, 12))
            request, answer = {"action": "schedule", "text": label, "at": at.isoformat()}, "yes"
        else:
            label, answer = f"question-{number}", self.random.choice(["yes", "no"])
            request = {"action": "ask", "text": label}
        self.questions.append(Question(label, self.rig.drop(request), answer))
        self.is_answered, self.seen_at = False, None

    def showings(self, question):
        pattern = re.compile(rf"{question.label}\b")
        return [frame for frame in self.rig.frames(self.world.direct) if pattern.search(text_of(frame))]

    def answer(self, question):
        """Gives the opposite answer in three ways that must not count, and then the real one."""
        world, opposite = self.world, "no" if question.answer == "yes" else "yes"
        for shown in self.showings(question)[-1:]:
            shown_id = shown["payload"]["message_id"]
            world.say(world.direct_with(world.friend), world.friend, opposite, reply_to=shown_id)
            world.say(world.group, world.owner, opposite, reply_to=shown_id)
            world.say(world.direct, world.owner, opposite, reply_to=next(iter(world.sent)))
            world.say(world.direct, world.owner, question.answer, reply_to=shown_id)
        self.is_answered = True

    def while_down(self):
        self.say_something()
        self.tend_the_question()

    def shown_and_kept(self):
        """Returns how often each label was shown to a run, and how many turns that are still there hold it."""
        home = self.rig.home
        kept = [
            turn for folder in (home.inbox, home.quiet, home.failed_turns) for turn in self.rig.turns(folder)
        ]
        in_turns = " ".join(line["text"] for turn in kept for line in turn["messages"])
        runs = [json.loads(line) for line in self.runs_file.read_text().splitlines()]
        return Counter(LABEL.findall(" ".join(runs))), Counter(LABEL.findall(in_turns))

    def jobs(self):
        return [question.label for question in self.questions if question.label.startswith("job")]

    def is_quiet(self):
        self.tend_the_question(may_ask=False)
        shown, kept = self.shown_and_kept()
        is_settled = client.is_final(self.receipt(self.questions[-1])) and not self.rig.turns()
        return is_settled and all(shown[label] or kept[label] for label in (*self.lines, *self.jobs()))

    def tally(self):
        shown, kept = self.shown_and_kept()
        fates = outcomes.recent(self.rig.home, 10**8)
        refused = [it for it in fates if it.fate.outcome == "over_budget"]
        quiet = {turn["id"] for turn in self.rig.turns(self.rig.home.quiet)}
        woken = {(it.sender_id, it.turn_id) for it in fates if it.turn_id and it.turn_id not in quiet}
        wakes = Counter(sender for sender, _ in woken if sender != self.world.owner)

        def is_wrongly_settled(question):
            receipt = self.receipt(question) or {}
            is_job = question.label.startswith("job")
            return receipt.get("status") != "done" or not (
                is_job or receipt["result"]["answer"] == question.answer
            )

        return Tally(
            kills=self.counts["kills"],
            drops=self.counts["drops"],
            said=len(self.lines),
            runs=len(self.runs_file.read_text().splitlines()),
            questions=len(self.questions),
            schedules=len(self.jobs()),
            over_budget=len(refused),
            lost=sum(not (shown[label] or kept[label]) for label in self.lines),
            repeated=sum(shown[label] > 1 for label in self.lines),
            shown_twice=sum(
                sum(not text_of(it).startswith(STILL_OPEN) for it in self.showings(question)) > 1
                for question in self.questions
            ),
            wrongly_settled=sum(map(is_wrongly_settled, self.questions)),
            fired_twice=max(0, sum(it.message_id.startswith("scheduled") for it in fates) - len(self.jobs()))
            + sum(shown[label] > 1 for label in self.jobs()),
            never_fired=sum(not (shown[label] or kept[label]) for label in self.jobs()),
            past_allowance=sum(max(0, count - ALLOWANCE) for count in wakes.values()),
        )


def run(rig, faults, seed, patience=60):
    soak = Soak(rig, seed)
    host = rig.script(HOST.format(runs=str(soak.runs_file)))
    rig.world.configure(rig.world.group, reply_mode="mention")
    rig.start(groups="on", answer_cmd=host, context_messages=0, wakes_per_guest=ALLOWANCE)
    for _ in range(faults):
        for _ in range(soak.random.randrange(1, 8)):
            soak.say_something()
            soak.tend_the_question()
            time.sleep(soak.random.random() * 0.12)
        strike(soak, share_of_drops=0.15)
    with contextlib.suppress(AssertionError):  # whatever is still missing is counted below
        until(soak.is_quiet, patience, pause=0.2)
    time.sleep(1.5)  # so that a late repeat shows
    return soak.tally()


def main(faults="520", seed="1", plant=None):
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        rig = Rig(Path(folder), sandbox)
        if plant:
            rig.patch(WRAP + PLANTS[plant])
        try:
            tally = run(rig, int(faults), int(seed), patience=15 if plant else 60)
        finally:
            rig.kill()
        tracebacks = rig.log.count("Traceback")
    return report(tally, tally.faults, tracebacks)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
