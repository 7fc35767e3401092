"""The commands that stop a home's bridge, and that keep it running as a service."""

import contextlib
import os
import signal
import sys
import time
from argparse import ArgumentParser, Namespace

import psutil

from bridge.basics.faults import Fault
from bridge.config import settings
from bridge.config.home import Home
from bridge.service import manager
from bridge.service.manager import Launchd, Systemd
from bridge.store.status import is_running, read_status

PATIENCE = 30


def stop(home: Home, options: Namespace) -> None:
    deadline = time.monotonic() + PATIENCE
    pid = None
    # Once it has been told, a bridge that a script starts in its place is not ours to stop.
    while is_running(home) and pid in (None, read_status(home).get("pid")):
        if pid is None and (pid := _holder(home)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        if time.monotonic() > deadline:
            stuck = f"The bridge has not stopped after {PATIENCE} s. It is safe to run: kill -9 {pid}"
            foreign = f"The bridge in {home.root} belongs to another user or container. Stop it there."
            raise Fault(stuck if pid else foreign)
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


def configure_service(parser: ArgumentParser) -> None:
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--systemd", action="store_false", dest="launchd", help="a user unit (Linux's default)")
    kind.add_argument("--launchd", action="store_true", help="a plist (macOS's default)")
    parser.set_defaults(launchd=sys.platform == "darwin")
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--install", action="store_true", help="write it and start it; again, to restart it")
    step.add_argument("--uninstall", action="store_true", help="stop it and remove it")


def service(home: Home, options: Namespace) -> None:
    service = Launchd(home) if options.launchd else Systemd(home)
    if options.uninstall:
        print(service.uninstall())
        return
    current, _ = settings.load(home)
    if options.install:
        print(service.install(current))
    else:
        manager.warn_of_gaps(current)
        print(service.text(), end="")
