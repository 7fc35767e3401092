"""Ending a process group and everything that it started. The watchdog runs this when the bridge has died."""

import contextlib
import os
import signal
from collections.abc import Iterable

import psutil


def strays(group: int) -> list[psutil.Process]:
    """Descendants that left the group: the agent CLIs start their shell tools in groups of their own."""
    found = []
    for process in members(group):
        with contextlib.suppress(psutil.Error):
            found += process.children(recursive=True)
    return found


def members(group: int) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(OSError):
            if os.getpgid(process.pid) == group and process.pid not in (group, os.getpid()):
                found.append(process)
    return found


def send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


if __name__ == "__main__":
    doomed = {*members(os.getpgrp()), *strays(os.getpgrp())}
    send(doomed, signal.SIGTERM)
    send(psutil.wait_procs(list(doomed), timeout=1)[1], signal.SIGKILL)
