"""The soak with an attached session, which is killed, detached and replaced while the bridge is killed too.

python -m tests.soak_attached [FAULTS] [SEED] [PLANT]. PLANT names a count, and puts a bug in the bridge that must
make it rise.
"""

import itertools
import random
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from bridge.store.hatch import Hatch
from bridge.turns.states import State
from tests.mischief import Sandbox
from tests.process.open_agent import OpenAgent
from tests.rig import Rig
from tests.soak import report, strike

WRAP = """
from bridge.attached import handing, keeper
from bridge.outbound.actions import messages
from bridge.basics.ids import new_id
handing.IDLE_LOOK = 0.1
"""
PLANTS = {
    "handed_twice": """
from bridge.turns.turns import Turns
move = Turns.move
async def give_back(self, turn_ids, how, *rest):
    if how is not keeper.Move.LEFT_UNANSWERED:
        return await move(self, turn_ids, how, *rest)
    for turn_id in turn_ids:
        await self.take_back(turn_id)
Turns.move = give_back""",
    "sent_twice": """
send = messages.Messages._send_parts
async def send_again(self, request, job, chat, sent):
    await send(self, request, job, chat, sent)
    await self.delivery.say(chat, f"msg-{new_id()}", [request.text], messages.Saying())
messages.Messages._send_parts = send_again""",
    "lost": "keeper.SessionKeeper._first_words = lambda *arguments: ''",
}


class Tally(NamedTuple):
    kills: int
    session_ends: int
    drops: int
    orders: int
    answered: int
    reported: int  # orders that went to failed/, and were named to the owner
    handed_twice: int
    sent_twice: int
    lost: int  # orders that were neither answered nor named

    @property
    def faults(self):
        return self[self._fields.index("handed_twice") :]


class Soak:
    def __init__(self, rig, seed):
        self.rig = rig
        self.world = rig.world
        self.random = random.Random(seed)
        self.counts = Counter()
        self.numbers = itertools.count(1)
        self.orders = {}  # message ids, by label
        self.given = Counter()
        self.agents = []
        self.next_words = None
        self.is_winding_down = False

    def open_a_session(self):
        self.agents.append(OpenAgent(self.rig))
        self.next_words = ("attach", "--home", str(self.rig.home.root))

    def end_the_session(self):
        self.counts["session_ends"] += 1
        self.step_of_the_agent()
        how = self.random.choice(["kill", "/detach", "replace"])
        if how == "kill":
            self.agents[-1].quit()
        elif how == "/detach":
            self.rig.tell(how)
        self.open_a_session()

    def step_of_the_agent(self):
        """Does as it is told, and takes a while over each order."""
        agent = self.agents[-1]
        if self.next_words and self.random.random() < 0.1:
            agent.begin(*self.next_words)
            self.next_words = None
        if not agent.has_result():
            return
        done = agent.result()
        labels = self.note_what_was_given(done)
        if labels:
            self.next_words = ("listen", "--turn", agent.turn, " ".join(f"did-{it}." for it in labels))
        elif done.returncode == 3:
            self.next_words = ("attach", "--home", str(self.rig.home.root))
        else:
            self.next_words = ("listen",)

    def note_what_was_given(self, done):
        labels = re.findall(r"(?m)^> (order-\d+)$", done.stdout.partition("# New")[2])
        self.given.update(labels)
        return labels

    def while_down(self):
        self.order()

    def order(self):
        label = f"order-{next(self.numbers)}"
        self.orders[label] = self.rig.tell(label)

    def unfinished(self):
        return [
            it for it in self.orders.values() if self.rig.reason(it) not in (State.ANSWERED, State.FAILED)
        ]

    def go_on(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.step_of_the_agent()
            if not self.is_winding_down and self.random.random() < 0.01:
                self.order()
            elif self.is_winding_down and not (self.unfinished() or self.rig.query("SELECT 1 FROM notices")):
                return
            time.sleep(0.02)

    def tally(self):
        for agent in self.agents[:-1]:  # One that was replaced may have been given a turn just before.
            if agent.process.poll() is None and agent.has_result():
                self.note_what_was_given(agent.result())
        said = "\n".join(self.rig.said())
        answers = Counter(re.findall(r"did-(order-\d+)\.", said))
        named = set(re.findall(r'"(order-\d+)"', said))
        found = self.counts | Counter(
            orders=len(self.orders),
            answered=len(answers),
            reported=len(named),
            handed_twice=sum(count > 1 for count in self.given.values()),
            sent_twice=sum(count > 1 for count in answers.values()),
            lost=len(self.orders.keys() - answers.keys() - named),
        )
        return Tally._make(found[name] for name in Tally._fields)


def run(rig, faults, seed, plant="", patience=60):
    soak = Soak(rig, seed)
    rig.patch(WRAP + plant)
    rig.start()
    soak.open_a_session()
    try:
        for _ in range(faults):
            soak.go_on(soak.random.random() * 3)
            if Hatch(rig.home).session() and soak.random.random() < 0.3:
                soak.end_the_session()
                soak.go_on(soak.random.random() * 0.3)
            strike(soak, share_of_drops=0.1)
        soak.is_winding_down = True
        soak.go_on(patience)
        rig.stop()
        return soak.tally()
    finally:
        for agent in soak.agents:
            agent.quit()


def main(faults="200", seed="1", plant=None):
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        rig = Rig(Path(folder).resolve(), sandbox)
        try:
            tally = run(rig, int(faults), int(seed), PLANTS[plant] if plant else "")
        finally:
            rig.kill()
        tracebacks = rig.log.count("Traceback")
    return report(tally, tally.faults, tracebacks)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
