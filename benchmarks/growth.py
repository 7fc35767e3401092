"""The usual size beside ten times that: groups, members, stored messages and waiting turns."""

import os
import shutil
import statistics
import time
from typing import NamedTuple

from benchmarks.bench import fresh_rig, peak_mib
from benchmarks.latency import arrivals, delay_of
from bridge.home import json_names
from bridge.ids import new_id
from bridge.rules.reasons import Reason
from bridge.rules.values import Message
from bridge.store.database import Database
from bridge.store.history import History
from tests.rig import until

CHATTER = "an ordinary line of chat, about as long as most of them are"


class Size(NamedTuple):
    groups: int
    members: int
    stored: int
    waiting_turns: int
    requests: int


USUAL = Size(50, 20, 100_000, 100, 1000)
TENFOLD = Size(*(10 * count for count in USUAL))


def measure():
    usual, tenfold = dict(run(USUAL)), dict(run(TENFOLD))
    for figure, small in usual.items():
        large = tenfold[figure]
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
        world = rig.world
        people = [world.add_person(f"Person {n}") for n in range(size.members)]
        groups = [world.add_group("Group", *people, world.me) for _ in range(size.groups)]
        for group in groups:
            world.configure(group, reply_mode="mention")
        fill_history(rig, groups, people, size.stored)
        began = time.perf_counter()
        rig.start(groups="on", group_sends_per_minute=0)
        yield "Start to connected, s (it checks the whole database)", time.perf_counter() - began
        first = rig.home.inbox / f"{rig.turn_with(rig.tell('ready'))['id']}.json"
        for _ in range(size.waiting_turns - 1):
            shutil.copy(first, first.with_stem(new_id()))
        peaks = []

        def replay(count, mention_every, turns):
            peaks.append(peak_mib(rig))
            rig.stop()
            turns += len(json_names(rig.home.inbox))
            for n in range(count):
                lap, group = divmod(n, size.groups)
                call = [world.mention(world.me)] * (lap % mention_every == mention_every - 1)
                world.say(groups[group], people[n % size.members], *call, CHATTER)
            rig.start()
            began = time.perf_counter()
            until(lambda: rig.all_acknowledged() and len(json_names(rig.home.inbox)) == turns, 600, 0.05)
            return (time.perf_counter() - began) / count * 1000

        yield "Backlog of 50,000 lines of chatter, ms a message", replay(50_000, 10**9, 0)
        yield (
            "Backlog in which every group makes a turn, ms a message",
            replay(size.groups * 20, 4, size.groups),
        )
        yield "Mention to answer, median ms", round_trip(rig, groups, people)

        names = [f"bulk-{n:06}.json" for n in range(size.requests)]
        peaks.append(peak_mib(rig))
        rig.stop()
        for n, name in enumerate(names):
            rig.drop({"chat_id": groups[n % size.groups], "text": CHATTER}, name)
        rig.start()
        began = time.perf_counter()
        until(lambda: not json_names(rig.home.outbox) and not os.listdir(rig.home.claims), 600, 0.25)
        yield "Requests in the outbox at once, ms each", (time.perf_counter() - began) / len(names) * 1000
        assert all(rig.receipt(name)["status"] == "sent" for name in names)
        yield "Peak memory over all of it, MiB", max(*peaks, peak_mib(rig))


def round_trip(rig, groups, people):
    """The turn's id is taken from the log, so that the host's own listing of a long inbox is not measured."""
    arrived, delays = arrivals(rig), []
    with rig.log_file.open() as log:
        log.seek(0, os.SEEK_END)

        def ask_and_answer():
            said = rig.call_out(people[0], "ping", groups[len(delays) % len(groups)])
            line = until(
                lambda: next((line for line in log.readlines() if said in line and "turn" in line), ""),
                pause=0.0005,
            )
            rig.drop({"turn": line.split()[-1], "text": "pong"})

        for _ in range(100):
            time.sleep(0.04)
            delays.append(delay_of(ask_and_answer, arrived))
    return statistics.median(delays) * 1000
