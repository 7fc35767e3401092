"""A mention in a group of 200, after 10 lines that woke nobody and after 10,000."""

import statistics
import time

from benchmarks.bench import fresh_rig
from tests.rig import until

MEMBERS = 200
ROUNDS = 7


def mention_to_turn(rig, group, lines):
    world = rig.world
    speakers = world.rooms[group].members[2:]
    for number in range(lines):
        world.say(
            group, speakers[number % len(speakers)], f"line {number}, about the early train and the lake"
        )
    until(rig.all_acknowledged)
    time.sleep(0.3)
    began = time.perf_counter()
    rig.call_out(speakers[0], "sum up", group)
    [path] = until(lambda: list(rig.home.inbox.glob("*.json")), 30, 0.0003)
    took = time.perf_counter() - began
    path.unlink()
    return took


def measure():
    with fresh_rig() as rig:
        world = rig.world
        people = [world.add_person(f"Person {number}") for number in range(MEMBERS - 2)]
        group = world.add_group("Large", world.owner, world.me, *people)
        world.configure(group, reply_mode="mention")
        rig.start(groups="on")
        mention_to_turn(rig, group, 10)  # This one reads the members.
        rounds = [[mention_to_turn(rig, group, lines) for lines in (10, 10_000)] for _ in range(ROUNDS)]
    few, many = map(statistics.median, zip(*rounds, strict=True))
    yield (
        "Mention to turn, after 10 and 10,000 lines",
        f"{few * 1000:.1f} and {many * 1000:.1f} ms, {many / few:.2f}x",
    )
