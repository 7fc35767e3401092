"""Finding and ending all that a program has started. The watchdog runs this when the bridge has died."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterable

import psutil

from bridge.programs import MARK


def of(group: int, mark: str) -> set[psutil.Process]:
    """Returns a group's members, whatever bears its mark, and their descendants.

    The CLIs start each command in a group of its own, and when a CLI dies its commands lose their parent too.
    """
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            is_ours = process.pid in (group, os.getpid())
            if not is_ours and (os.getpgid(process.pid) == group or process.environ().get(MARK) == mark):
                found |= {process, *process.children(recursive=True)}
    return found


def orphans(pid: int, mark: str) -> set[psutil.Process]:
    """Returns what a living program has started, and no longer has among its descendants."""
    with contextlib.suppress(OSError, psutil.Error):
        program = psutil.Process(pid)
        return of(os.getpgid(pid), mark) - {program, *program.children(recursive=True)}
    return set()


def send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


if __name__ == "__main__":
    remaining = of(os.getpgrp(), sys.argv[1])
    send(remaining, signal.SIGTERM)
    send(psutil.wait_procs(list(remaining), timeout=1)[1], signal.SIGKILL)
