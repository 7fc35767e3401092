"""What `/status` takes while four work rooms wait on their models, beside a bridge with none.

The two bridges take turns, so that a busy machine slows both alike. The CLI is the tests' stand-in.
"""

import statistics
import time

from benchmarks.bench import fresh_rig
from benchmarks.latency import arrivals, delay_of
from benchmarks.live import verdict
from tests.process.fake_claude import Claude
from tests.process.phone import say
from tests.process.rooms import NAMES, open_room, start
from tests.rig import until

ROUNDS = 41
MOST = 1.5


def status(rig):
    time.sleep(0.05)
    return delay_of(lambda: rig.tell("/status"), arrivals(rig))


def measure():
    with fresh_rig() as idle, fresh_rig() as busy:
        _, claude = Claude(idle), Claude(busy)
        for rig in (idle, busy):
            start(rig, progress_seconds=0)
        for name in NAMES[:4]:
            say(busy, open_room(busy, name), "do:hang")
        until(lambda: len(claude.noted("prompt")) == 4)
        none, four = map(
            statistics.median, zip(*((status(idle), status(busy)) for _ in range(ROUNDS)), strict=True)
        )
        assert busy.said()[-1].count("Running in") == 4
        yield (
            f"/status with no room at work, and with four (median of {ROUNDS})",
            f"{none * 1000:.1f} and {four * 1000:.1f} ms, {four / none:.2f}x; "
            f"target {MOST}x {verdict(four <= MOST * none)}",
        )
