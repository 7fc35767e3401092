"""Finding the program that ran this command, and seeing later whether it is still there."""

import contextlib
import os
import sys
from typing import NamedTuple

import psutil

# These only start what they are told to.
GO_BETWEENS = (
    *("sh", "bash", "zsh", "dash", "ash", "ksh", "mksh", "fish", "csh", "tcsh", "nu", "pwsh"),
    *("env", "timeout", "gtimeout", "nohup", "nice", "stdbuf", "sudo", "uv", "uvx"),
)


class Program(NamedTuple):
    """A running program. Its id has its start, since the system gives a pid out again."""

    id: str
    name: str
    words: list[str]  # its command line

    @property
    def pid(self) -> int:
        return int(self.id.partition("-")[0])


def who_ran_us() -> Program | None:
    """Returns the nearest ancestor that is no shell. Variables cannot tell, as a CLI inherits those of another."""
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process().parents():
            words = process.cmdline()
            names = (process.name(), os.path.basename(words[0]).lstrip("-") if words else "")
            if not any(name in GO_BETWEENS for name in names):
                return Program(id_of(process), process.name(), words)
    return None


def is_alive(program_id: str) -> bool:
    with contextlib.suppress(psutil.Error, ValueError):
        process = psutil.Process(int(program_id.partition("-")[0]))
        return process.status() != psutil.STATUS_ZOMBIE and id_of(process) == program_id
    return False


def can_see_bridge(pid: int) -> bool:
    """Returns False in a sandbox that has pids of its own, where ours would mean nothing to the bridge."""
    with contextlib.suppress(psutil.Error):
        return pid != os.getpid() and psutil.Process(pid).is_running()
    return False


def id_of(process: psutil.Process) -> str:
    # Linux counts from the boot, whose date moves whenever the clock is set.
    origin = psutil.boot_time() if sys.platform == "linux" else 0
    return f"{process.pid}-{round((process.create_time() - origin) * 100)}"
