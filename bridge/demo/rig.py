"""The unchanged bridge, as a process of its own, paired with a sandbox in a throwaway home."""

import os
import shlex
import site
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from dotenv import set_key

from bridge.basics.faults import Fault
from bridge.basics.running import T
from bridge.config.home import OWN_PROGRAM, Home
from bridge.sandbox.server import Sandbox
from bridge.store.status import read_status


def wait_for(probe: Callable[[], T | None], what: str, seconds: float = 15) -> T:
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise Fault(f"The demo gave up waiting for {what}.")
        time.sleep(0.02)
    return found


def switch_groups(home: Home, on: bool) -> None:
    set_key(home.env_file, "CLAW_GROUPS", "on" if on else "off", quote_mode="never")
    wait_for(lambda: read_status(home).get("groups") is on, "the bridge to read .env")


def scripted_agent(home: Home) -> dict[str, str]:
    """Sets up the scripted agent and its project, and returns the variables that keep it inside the demo's folder."""
    folder = home.root.parent
    home.work.mkdir(parents=True, exist_ok=True)
    (home.work / "packing.txt").write_text("boots\nmap\nwater\n")
    (program := folder / "bin/claude").parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m bridge.demo.agent "$@"\n')
    program.chmod(0o700)
    if not os.access(program, os.X_OK):  # The real CLI would be found in its place.
        raise Fault(f"Programs cannot run in {folder.parent}. Set TMPDIR to a folder where they can.")
    places = ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "TMPDIR")
    inside = dict.fromkeys(places, str(folder))
    path = os.pathsep.join([str(program.parent), *os.get_exec_path()])
    return inside | {"CLAW_PRESET": "claude", "PATH": path, "PYTHONUSERBASE": site.getuserbase()}


@contextmanager
def running_bridge(sandbox: Sandbox, home: Home, settings: Mapping[str, str]) -> Iterator[None]:
    # None of the user's own CLAW_ variables get through: one of them could point at the real service.
    env = {name: value for name, value in os.environ.items() if not name.startswith("CLAW_")}
    env |= {**settings, "CLAW_BASE_URL": sandbox.url, "CLAW_HOME": str(home.root)}
    env["XDG_STATE_HOME"] = str(home.root.parent / "state")
    log = home.root.parent / "bridge.log"
    world = sandbox.world
    home.create()
    with log.open("wb") as output:
        start = partial(subprocess.Popen, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        if not home.pairing.exists():
            start([*OWN_PROGRAM, "pair", world.code]).wait()
        bridge = start([*OWN_PROGRAM, "run"])
    try:
        wait_for(lambda: (world.connection and world.sent) or bridge.poll() is not None, "a connection")
        if bridge.returncode is not None:
            raise Fault(f"`{shlex.join(OWN_PROGRAM)} run` stopped:\n{log.read_text()}")
        yield
    finally:
        bridge.terminate()
        bridge.wait()
        wait_for(lambda: not sandbox.world.connection, "the bridge to leave")
