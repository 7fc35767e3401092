"""An agent that was already open, on the real CLIs in a pseudo-terminal with a scripted model."""

import random
import statistics
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psutil

from benchmarks.bench import cpu_seconds, fresh_rig, spread
from benchmarks.live import verdict
from tests.process.phone import heard
from tests.real_hosts.agent import Agent
from tests.real_hosts.clis import CLIS
from tests.real_hosts.model import Model
from tests.real_hosts.terminal import Answer, Terminal

TURNS = 7
IDLE_SECONDS = 20
TARGET_SECONDS = 1
TARGET_PERCENT = 0.5  # of a core, for a waiting `listen`


@contextmanager
def attached(name):
    with fresh_rig() as rig, Model() as model:
        terminal = Terminal(Agent(name, rig, model))
        try:
            rig.start()
            terminal.attach()
            yield terminal
        finally:
            terminal.close()
            model.shutdown()


def delay_to_model(terminal, number):
    """Returns the time until the model has the words. In Claude Code that takes a second call, after a `Read`."""
    given_at = []

    def answer(conversation):
        given_at.append(time.monotonic())
        return Answer(f"Answer {number}.")

    began = time.monotonic()
    terminal.order(f"order-{number}", answer)
    heard(terminal.rig, f"Answer {number}.")
    return given_at[0] - began


def idle_percents(*rigs):
    before = [cpu_seconds(it) for it in rigs]
    time.sleep(IDLE_SECONDS)
    return [(cpu_seconds(it) - was) / IDLE_SECONDS * 100 for it, was in zip(rigs, before, strict=True)]


def listeners(terminal):
    """Returns each `listen`, in the shape that `cpu_seconds` takes. The shells around one have it as a single word."""
    children = psutil.Process(terminal.process.pid).children(recursive=True)
    running = [it for it in children if it.status() != psutil.STATUS_ZOMBIE]
    return [SimpleNamespace(process=it) for it in running if "listen" in it.cmdline()]


def measure():
    pauses = random.Random(1)
    for name in CLIS:
        with attached(name) as terminal:
            delays = []
            for number in range(TURNS):
                time.sleep(2 + pauses.random())
                delays.append(delay_to_model(terminal, number))
            yield (
                f"{name}: message to the idle session's model ({TURNS} turns)",
                f"{spread(delays)}; target {TARGET_SECONDS} s {verdict(statistics.median(delays) < TARGET_SECONDS)}",
            )
            time.sleep(3)
            calls = len(terminal.agent.model.requests)
            bridge, *listening = idle_percents(terminal.rig, *listeners(terminal))
            calls = len(terminal.agent.model.requests) - calls
            yield (
                f"{name}: calls to the model in {IDLE_SECONDS} idle s",
                f"{calls}; target 0 {verdict(not calls)}",
            )
            yield f"{name}: the idle bridge's CPU", f"{bridge:.2f}% of a core"
            if name != "codex":
                [listen] = listening
                yield (
                    f"{name}: a waiting listen's CPU",
                    f"{listen:.2f}% of a core; target {TARGET_PERCENT}% {verdict(listen < TARGET_PERCENT)}",
                )
