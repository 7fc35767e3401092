import argparse
import math

from bridge import client
from bridge.basics.faults import StillPending
from bridge.basics.terminal import print_json
from bridge.cli.send import seconds
from bridge.config.home import Home
from bridge.store import lock


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=seconds, default=math.inf, metavar="SECONDS", help="then exit with 4"
    )
    parser.add_argument("--owner-only", action="store_true", help="only turns in which just the owner spoke")


def run(home: Home, options: argparse.Namespace) -> None:
    turn = client.await_turn(
        home, lambda it: it.get("trust") == "owner" or not options.owner_only, options.timeout
    )
    if turn is None:
        absent = "" if lock.is_running(home) else f" No bridge is running in {home.root}."
        raise StillPending(f"No turn came in {options.timeout:g} s.{absent}")
    print_json(turn)
