"""Random kills and dropped connections under mixed traffic: python -m tests.soak [FAULTS] [SEED]"""

import contextlib
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tests.mischief import Sandbox
from tests.rig import Rig, until


class Tally(NamedTuple):
    kills: int
    drops: int
    said: int
    requests: int
    lost: int
    repeated: int
    reordered: int
    needless: int  # wakes without a human, or for a message that the gate should stop


def compare(expected, seen):
    """How many were lost, repeated and reordered."""
    place = {item: n for n, item in enumerate(expected)}
    order = [place[item] for item in dict.fromkeys(seen) if item in place]
    return len(place) - len(order), len(seen) - len(set(seen)), sum(a > b for a, b in pairwise(order))


def strike(soak, share_of_drops):
    """Drops the connection or kills the bridge, and returns once it is connected again."""
    rig, world = soak.rig, soak.world
    if soak.random.random() < share_of_drops:
        soak.counts["drops"] += 1
        dials = world.dials
        world.hang_up(soak.random.choice([1001, 1011, 1012]))
        until(lambda: world.dials > dials and world.connection)
        return
    soak.counts["kills"] += 1
    assert rig.process.poll() is None, rig.log[-2000:]
    rig.kill()
    soak.while_down()
    if soak.random.random() < 0.2:  # and once more, at any point of the start-up
        soak.counts["kills"] += 1
        rig.launch()
        time.sleep(soak.random.random() * 0.6)
        rig.kill()
    rig.start()


class Soak:
    def __init__(self, rig, seed):
        self.rig, self.world, self.random = rig, rig.world, random.Random(seed)
        world = self.world
        members = (world.owner, world.friend, world.other_agent, world.me)
        self.chatty, self.picky, self.muted = (world.add_group(f"Soak {n}", *members) for n in range(3))
        world.configure(self.chatty, batch_delay_seconds=1)
        world.configure(self.picky, reply_mode="mention")
        world.configure(self.muted, muted=True)
        self.chats = [world.direct, world.direct_with(world.friend), self.chatty, self.picky, self.muted]
        self.due, self.delivered, self.requested = defaultdict(list), defaultdict(list), defaultdict(list)
        self.counts = Counter()
        self.done = threading.Event()

    def say_something(self):
        world, chat = self.world, self.random.choice(self.chats)
        in_group = world.rooms[chat].kind == "group"
        sender = self.random.choice(world.rooms[chat].members[:-1])
        mentions = [world.mention(world.me)] * (in_group and self.random.random() < 0.3)
        message = world.message(chat, sender, *mentions, "hello")
        world.push(*[message] * (2 if self.random.random() < 0.05 else 1))  # any frame can repeat
        self.counts["said"] += 1
        if sender != world.other_agent and chat != self.muted and (mentions or chat != self.picky):
            self.due[chat].append(message["payload"]["message_id"])

    def be_the_host(self):
        while not self.done.wait(0.005):
            # A listing can miss one file and still catch a later one, so only a second look is trusted.
            newest = max((turn["id"] for turn in self.rig.turns()), default="")
            for turn in [turn for turn in self.rig.turns() if turn["id"] <= newest]:
                chat, humans = (
                    turn["chat"]["id"],
                    [m["id"] for m in turn["messages"] if m["sender"]["kind"] == "human"],
                )
                self.counts["needless"] += not humans
                (self.rig.home.inbox / f"{turn['id']}.json").unlink()
                self.delivered[chat] += humans
                self.requested[chat].append(f"answer {turn['id']}")
                self.rig.drop({"turn": turn["id"], "text": self.requested[chat][-1]})

    def while_down(self):
        self.say_something()
        self.world.mischief.ack_mode = self.random.choice(["dseq", "seq"])
        if self.random.random() < 0.03:
            self.world.tokens.clear()

    def is_quiet(self):
        home = self.rig.home
        everything_came = all(set(due) <= set(self.delivered[chat]) for chat, due in self.due.items())
        all_sent = all(len(self.rig.said(chat)) >= len(texts) for chat, texts in list(self.requested.items()))
        return everything_came and all_sent and not os.listdir(home.claims)


def run(rig, faults, seed):
    soak = Soak(rig, seed)
    rig.start(groups="on", group_sends_per_minute=0)
    host = threading.Thread(target=soak.be_the_host)
    host.start()
    try:
        for _ in range(faults):
            for _ in range(soak.random.randrange(1, 20)):
                soak.say_something()
                time.sleep(soak.random.random() * 0.02)
            strike(soak, share_of_drops=0.25)
        with contextlib.suppress(AssertionError):  # whatever is still missing is counted below
            until(soak.is_quiet, pause=0.1)
        time.sleep(1.5)  # longer than a batch's delay, so that a late repeat shows
    finally:
        soak.done.set()
        host.join()
    pairs = [(soak.due[chat], soak.delivered[chat]) for chat in soak.chats]
    pairs += [(soak.requested[chat], rig.said(chat)) for chat in soak.chats]
    faults_found = [sum(column) for column in zip(*(compare(*pair) for pair in pairs), strict=True)]
    unexpected = [it for expected, seen in pairs for it in set(seen) - set(expected)]
    # The owner is told once for each group that another agent has called us there.
    needless = soak.counts["needless"] + sum("called me in" not in it for it in unexpected)
    requests = sum(map(len, soak.requested.values()))
    return Tally(
        soak.counts["kills"], soak.counts["drops"], soak.counts["said"], requests, *faults_found, needless
    )


def report(tally, faults, tracebacks):
    """Prints a soak's counts, and returns its exit status."""
    counts = ", ".join(f"{count} {name}" for name, count in tally._asdict().items())
    print(f"{counts}, {tracebacks} tracebacks")
    return int(any(faults) or tracebacks > 0)


def main(faults="600", seed="1"):
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        rig = Rig(Path(folder), sandbox)
        try:
            tally = run(rig, int(faults), int(seed))
        finally:
            rig.kill()
        tracebacks = rig.log.count("Traceback")
    return report(tally, tally[4:], tracebacks)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
