"""Ending a process group and everything that it started. The watchdog runs this when the bridge has died."""

import contextlib
import os
import signal
from collections.abc import Iterable

import psutil


def outside_group(group: int) -> list[psutil.Process]:
    """Returns the descendants of a group's members. The agent CLIs start commands in groups of their own."""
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
    remaining = {*members(os.getpgrp()), *outside_group(os.getpgrp())}
    send(remaining, signal.SIGTERM)
    send(psutil.wait_procs(list(remaining), timeout=1)[1], signal.SIGKILL)
