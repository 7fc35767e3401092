"""A bridge to measure, and the gauges. Memory and CPU are read from /proc, so these need Linux."""

import re
import statistics
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.mischief import Sandbox
from tests.rig import Rig


@contextmanager
def fresh_rig():
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        rig = Rig(Path(folder), sandbox)
        try:
            yield rig
        finally:
            rig.kill()
        assert "Traceback" not in rig.log, rig.log[-2000:]


def peak_mib(rig):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{rig.process.pid}/status").read_text())[1]) / 1024


def cpu_seconds(rig):
    threads = Path(f"/proc/{rig.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def spread(seconds):
    return f"median {statistics.median(seconds) * 1000:.1f} ms, worst {max(seconds) * 1000:.1f} ms"
