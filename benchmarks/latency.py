"""Delays that a real host would feel."""

import queue
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.bench import cpu_seconds, fresh_rig, peak_mib, spread
from bridge.config.home import json_names
from tests.rig import until


def arrivals(rig):
    times = queue.Queue()
    rig.world.announce = lambda frame: times.put(time.perf_counter())
    return times


def delay_of(act, arrived):
    began = time.perf_counter()
    act()
    return arrived.get(timeout=60) - began


def measure():
    pauses = random.Random(1)
    with fresh_rig() as rig:
        rig.start(groups="on")
        arrived = arrivals(rig)

        def answer_at_once():
            rig.tell("ping")
            [name] = until(lambda: json_names(rig.home.inbox), pause=0.0005)
            rig.drop({"turn": name[:-5], "text": "pong"})

        def drop():
            rig.drop({"chat_id": "owner", "text": "out of the blue"})

        def after(pause, act):
            time.sleep(pause)
            return delay_of(act, arrived)

        yield (
            "Message to answer, with an instant host (100)",
            spread([after(0.05, answer_at_once) for _ in range(100)]),
        )
        time.sleep(5)
        before = cpu_seconds(rig)
        time.sleep(55)
        yield "Idle CPU, over 55 s", f"{(cpu_seconds(rig) - before) / 55:.2%} of a core"
        yield "Peak memory so far", f"{peak_mib(rig):.1f} MiB"
        yield "Request to server, after a minute of quiet", f"{delay_of(drop, arrived) * 1000:.1f} ms"
        yield (
            "The same after 1 to 2 s, at every phase of the watcher (20)",
            spread([after(1 + pauses.random(), drop) for _ in range(20)]),
        )
        yield from start_times(rig)
    for seconds, runs in ((0, 30), (3, 7)):
        yield (
            f"Added around a CLAW_ANSWER_CMD run of {seconds} s ({runs})",
            spread(around_a_run(seconds, runs)),
        )


# Only `mcp` reads this. Its time runs until it has answered and left.
INITIALIZE = b'{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}\n'


def timed(command, **options):
    began = time.perf_counter()
    subprocess.run(command, input=INITIALIZE, capture_output=True, **options)
    return time.perf_counter() - began


def start_times(rig):
    """Interleaved with the baseline, so that a busy machine slows both alike."""
    program = Path(sys.executable).with_name("claw-bridge")
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "send --wait 0": [program, "send", "hi", "--wait", "0"],
    }
    commands |= {name: [program, name] for name in ("status", "why", "mcp")}
    for state in ("running", "stopped"):
        rounds = [
            {name: timed(command, env=rig.env) for name, command in commands.items()} for _ in range(15)
        ]
        medians = {name: statistics.median(times[name] for times in rounds) for name in commands}
        for name in list(commands)[1:]:
            ratio = medians[name] / medians["python -c pass"]
            yield f"`{name}`, bridge {state}", f"{medians[name] * 1000:.0f} ms, {ratio:.1f} x python -c pass"
        rig.kill()


def around_a_run(seconds, runs):
    """From the message leaving the server to the answer reaching it, less the same command run directly."""
    script = f"sleep {seconds}; echo done"
    with fresh_rig() as rig:
        rig.start(answer_cmd=f"sh -c '{script}'")
        arrived = arrivals(rig)
        delay_of(lambda: rig.tell("warm up"), arrived)
        added = []
        for _ in range(runs):
            time.sleep(0.1)
            alone = timed(["sh", "-c", script])
            added.append(delay_of(lambda: rig.tell("ping"), arrived) - alone)
        return added
