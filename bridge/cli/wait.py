import argparse
import json
import math
import time
from typing import Any

from bridge.basics.faults import StillPending
from bridge.basics.terminal import print_json
from bridge.cli.submitting import seconds
from bridge.config.home import Home, json_names
from bridge.store import lock

LOOK_EVERY = 0.05


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=seconds, default=math.inf, metavar="SECONDS", help="then exit with 4"
    )
    parser.add_argument("--owner-only", action="store_true", help="only turns in which just the owner spoke")


def run(home: Home, options: argparse.Namespace) -> None:
    deadline = time.monotonic() + options.timeout
    passed_over: set[str] = set()
    while True:
        for name in json_names(home.inbox):
            if name not in passed_over and (turn := _read(home, name)):
                if turn.get("trust") == "owner" or not options.owner_only:
                    return print_json(turn)
                passed_over.add(name)
        if time.monotonic() >= deadline:
            absent = "" if lock.is_running(home) else f" No bridge is running in {home.root}."
            raise StillPending(f"No turn came in {options.timeout:g} s.{absent}")
        time.sleep(LOOK_EVERY)


def _read(home: Home, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((home.inbox / name).read_bytes()))
    except (OSError, ValueError, TypeError):  # answered meanwhile, or not a turn
        return {}
