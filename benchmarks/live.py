"""A warm turn beside a single run, on the real CLIs with a scripted model.

The two bridges take turns, so that a busy machine slows both alike.
"""

import statistics
import time
from contextlib import contextmanager

import psutil

from benchmarks.bench import fresh_rig
from benchmarks.latency import arrivals, delay_of
from tests.real_hosts.agent import Agent
from tests.real_hosts.model import Model
from tests.rig import until

TURNS = 7
TARGETS = {"claude": 3, "codex": 3, "gemini": 10, "opencode": 10}  # how many times faster
SPARE_MIB = 3


@contextmanager
def started(name, **settings):
    with fresh_rig() as rig, Model() as model:
        model.script = ["pong"]
        Agent(name, rig, model).start(**settings)
        if name == "codex":  # With no network, its analytics would add 5 s to each single run.
            with (rig.folder / ".codex/config.toml").open("a") as config:
                config.write("[analytics]\nenabled = false\n")
        try:
            yield rig
        finally:
            rig.stop()
            model.shutdown()


def turn(rig):
    time.sleep(0.3)
    seconds = delay_of(lambda: rig.tell("ping"), arrivals(rig))
    assert until(rig.said)[-1] == "pong", rig.said()
    return seconds


def resident_mib(process):
    time.sleep(1)
    return process.memory_info().rss / 2**20


def verdict(is_met):
    return "met" if is_met else "MISSED"


def measure():
    for name, times in TARGETS.items():
        with started(name) as live, started(name, preset_live="off") as single:
            bridge = psutil.Process(live.process.pid)
            idle = resident_mib(bridge)
            _, *rounds = [(turn(live), turn(single)) for _ in range(1 + TURNS)]
            warm, cold = map(statistics.median, zip(*rounds, strict=True))
            yield (
                f"{name}: message to answer, warm and not live (median of {TURNS})",
                f"{warm * 1000:.0f} and {cold * 1000:.0f} ms, 1/{cold / warm:.1f}; "
                f"target 1/{times} {verdict(warm * times <= cold)}",
            )
            delay_of(lambda: live.tell("/handoff"), arrivals(live))
            until(lambda bridge=bridge: not bridge.children())
            closed = resident_mib(bridge)
            yield (
                f"{name}: the bridge's memory, idle and after the CLI closed",
                f"{idle:.1f} and {closed:.1f} MiB; target +{SPARE_MIB} {verdict(closed - idle <= SPARE_MIB)}",
            )
