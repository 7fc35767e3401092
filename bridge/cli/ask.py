import argparse
import signal
import sys
import time

from bridge import client
from bridge.basics.faults import Fault, StillPending
from bridge.basics.terminal import print_json
from bridge.config.home import Home
from bridge.store import lock

RESTART_SECONDS = 10  # A bridge that is back within this time still has the question.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="the question; without a flag it takes yes or no")
    parser.add_argument("--choice", metavar="TEXT", action="append", help="one of 2 to 9 possible answers")
    parser.add_argument("--free-text", action="store_true", help="take any text as the answer")
    parser.add_argument("--chat", metavar="ID", help="a work room (default: the owner's direct chat)")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="until it lapses (default: 3600)")
    parser.description = (
        f"{parser.description} The exit status is 0 for an answer, 1 for a no, and 4 for none."
    )


def run(home: Home, options: argparse.Namespace) -> int:
    client.require_home(home)
    if not _starts_within(home, client.GRACE):
        raise StillPending(
            f"No bridge is running in {home.root}, so nothing was asked. Start it: claw-bridge run"
        )
    # Each leaves through the `finally` below. A script's background job would otherwise ignore the first.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    keys = {
        "text": options.text,
        "choices": options.choice,
        "free_text": options.free_text,
        "timeout": options.timeout,
        "chat_id": options.chat,
    }
    name, receipt = client.new_name(), None
    try:
        client.drop(home, {"action": "ask"} | keys, name)
        receipt = client.await_receipt(
            home, name, float("inf"), lambda: not _starts_within(home, RESTART_SECONDS)
        )
    finally:
        if not client.is_final(receipt):
            client.withdraw(home, name)
    if receipt is None or not client.is_final(receipt):
        raise StillPending("The bridge has stopped, so the question is withdrawn. Start it, and ask again.")
    print_json(receipt)
    client.mark_reported(home, name, receipt)
    if receipt["status"] == "failed":
        raise (StillPending if receipt["error"]["code"] == "expired" else Fault)(receipt["error"]["message"])
    is_plain = not (options.choice or options.free_text)
    return 1 if is_plain and receipt["result"] != {"answer": "yes"} else 0


def _starts_within(home: Home, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not lock.is_running(home):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
