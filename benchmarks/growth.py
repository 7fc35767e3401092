"""The usual size beside ten times that: groups, members, stored messages and waiting turns."""

import os
import re
import shutil
import statistics
import time
from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.bench import fresh_rig, peak_mib
from benchmarks.latency import arrivals, delay_of
from bridge.basics.ids import new_id
from bridge.config.home import json_names
from bridge.rules.values import Message, Reason
from bridge.store.database import Database
from bridge.store.history import History
from tests.rig import until

CHATTER = "an ordinary line of chat, about as long as most of them are"
ROUNDS = 5


class Size(NamedTuple):
    groups: int
    members: int
    stored: int
    waiting_turns: int
    requests: int


USUAL = Size(50, 20, 100_000, 100, 1000)
TENFOLD = Size(*(10 * count for count in USUAL))


def measure():
    """The two sizes take turns, so that a busy machine slows both alike. Each figure is a median."""
    samples = defaultdict(list)
    for _ in range(ROUNDS):  # in fresh homes, since a round's backlog would narrow the gap between them
        for (figure, small), (_, large) in zip(run(USUAL), run(TENFOLD), strict=True):
            samples[figure].append((small, large))
    for figure, pairs in samples.items():
        small, large = map(statistics.median, zip(*pairs, strict=True))
        change = f"{large - small:+.1f}" if "MiB" in figure else f"{large / small:.2f} x"
        yield figure, f"{small:.3g} -> {large:.3g} ({change})"


def fill_history(rig, groups, people, count):
    database = Database(rig.home.database)
    history, now = History(database.sql), time.time()

    def add_all():
        for n in range(count):
            said = Message(f"msg-0{n:025}", groups[n % len(groups)], people[n % len(people)], now, CHATTER)
            history.add(said, Reason.NOT_ADDRESSED, now)

    database.commit(add_all)
    database.close()


def run(size):
    with fresh_rig() as rig:
        site = Site(rig, size)
        yield "Start to connected after a clean stop, s", site.start_up()
        yield "Backlog of 50,000 lines of chatter, ms a message", site.replay(50_000)
        yield (
            "Backlog in which every group makes a turn, ms a message",
            site.replay(size.groups * 20, mention_every=4),
        )
        first, again = site.round_trips()
        yield "Mention to answer, first in its group since the start, ms", first
        yield "Mention to answer, from then on, ms", again
        yield "Requests in the outbox at once, ms each", site.full_outbox()
        yield "Peak memory over all of it, MiB", site.peak


class Site:
    """A home of one size. Its bridge runs only while it is measured, so it takes no time from the other."""

    def __init__(self, rig, size):
        self.rig, self.size, self.peak, world = rig, size, 0, rig.world
        self.people = [world.add_person(f"Person {n}") for n in range(size.members)]
        self.groups = [world.add_group("Group", *self.people, world.me) for _ in range(size.groups)]
        for group in self.groups:
            world.configure(group, reply_mode="mention")
        fill_history(rig, self.groups, self.people, size.stored)
        rig.configure(groups="on", group_sends_per_minute=0)
        with self.running():
            first = rig.home.inbox / f"{rig.turn_with(rig.tell('ready'))['id']}.json"
        for _ in range(size.waiting_turns - 1):
            shutil.copy(first, first.with_stem(new_id()))

    @contextmanager
    def running(self):
        self.rig.start()
        yield time.perf_counter()
        self.peak = max(self.peak, peak_mib(self.rig))
        self.rig.stop()

    def start_up(self):
        began = time.perf_counter()
        with self.running() as connected:
            return connected - began

    def replay(self, count, mention_every=None):
        rig, world, before = self.rig, self.rig.world, set(json_names(self.rig.home.inbox))
        for n in range(count):
            lap, group = divmod(n, len(self.groups))
            call = [world.mention(world.me)] if mention_every and (lap + 1) % mention_every == 0 else []
            world.say(self.groups[group], self.people[n % len(self.people)], *call, CHATTER)
        turns = len(before) + (len(self.groups) if mention_every else 0)
        with self.running() as began:
            until(lambda: rig.all_acknowledged() and len(json_names(rig.home.inbox)) == turns, 600, 0.02)
            spent = time.perf_counter() - began
        for name in set(json_names(rig.home.inbox)) - before:
            (rig.home.inbox / name).unlink()
        return spent / count * 1000

    def round_trips(self):
        """Two laps of the same groups. The first has to read each member list."""
        with self.running():
            return [round_trip(self.rig, self.groups[: USUAL.groups], self.people) for _ in range(2)]

    def full_outbox(self):
        rig, names = self.rig, [f"bulk-{n:06}.json" for n in range(self.size.requests)]
        for n, name in enumerate(names):
            rig.drop({"chat_id": self.groups[n % len(self.groups)], "text": CHATTER}, name)
        with self.running() as began:
            until(lambda: not json_names(rig.home.outbox) and not os.listdir(rig.home.claims), 600, 0.25)
            spent = time.perf_counter() - began
        assert all(rig.receipt(name)["status"] == "sent" for name in names)
        return spent / len(names) * 1000


def round_trip(rig, groups, people):
    """The turn's id is taken from the log, so that the host's own listing of a long inbox is not measured."""
    arrived, delays = arrivals(rig), []
    with rig.log_file.open() as log:
        log.seek(0, os.SEEK_END)

        def ask_and_answer():
            said = rig.call_out(people[0], "ping", groups[len(delays)])
            news = ""

            def turn_line():
                nonlocal news
                news += log.read()  # a read can end in the middle of a line
                return re.search(r", turn (\w+)\n", news.partition(said)[2])

            rig.drop({"turn": until(turn_line, pause=0.0005)[1], "text": "pong"})

        for _ in groups:
            time.sleep(0.04)
            delays.append(delay_of(ask_and_answer, arrived))
    return statistics.median(delays) * 1000
