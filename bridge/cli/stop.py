import argparse
import contextlib
import os
import signal
import time

import psutil

from bridge.basics.faults import Fault
from bridge.config.home import Home
from bridge.store import lock
from bridge.store.status import read_status

PATIENCE = 30


def run(home: Home, options: argparse.Namespace) -> None:
    deadline, pid = time.monotonic() + PATIENCE, None
    # Once it has been told, a bridge that a script starts in its place is not ours to stop.
    while lock.is_running(home) and pid in (None, read_status(home).get("pid")):
        if pid is None and (pid := _holder(home)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        if time.monotonic() > deadline:
            if pid:
                raise Fault(
                    f"The bridge has not stopped after {PATIENCE} s. It is safe to run: kill -9 {pid}"
                )
            raise Fault(f"The bridge in {home.root} belongs to another user or container. Stop it there.")
        time.sleep(0.02)
    print("Stopped." if pid else f"No bridge is running in {home.root}.")


def _holder(home: Home) -> int | None:
    """Returns the bridge's process id. The stored one may be stale, so that process must have the lock open."""
    pid = read_status(home).get("pid")
    with contextlib.suppress(psutil.Error, OSError):
        held = psutil.Process(pid).open_files() if isinstance(pid, int) and pid > 0 else []
        if any(it.path.endswith(home.lock.name) and home.lock.samefile(it.path) for it in held):
            return pid
    return None
