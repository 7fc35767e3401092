"""What `send` and `do` share: drop a request in `outbox/`, and wait for its receipt."""

import argparse
import sys
from typing import Any

from bridge import client
from bridge.basics.faults import BadUsage, Fault, StillPending
from bridge.basics.terminal import print_json
from bridge.config.home import Home
from bridge.store import lock

MOST_INPUT = 2 << 20
DEFAULT_WAIT = 30


def seconds(text: str) -> float:
    value = float(text)
    if not value >= 0:
        raise ValueError(text)
    return value


def add_wait_option(parser: argparse.ArgumentParser) -> None:
    explanation = f"how long to wait for the receipt (default: {DEFAULT_WAIT})"
    parser.add_argument("--wait", type=seconds, metavar="SECONDS", help=explanation)


def read_stdin() -> bytes:
    content = sys.stdin.buffer.read(MOST_INPUT + 1)
    if len(content) > MOST_INPUT:
        raise BadUsage("The input is over 2 MiB. Save it in a file, and send that with --file.")
    return content


def submit(home: Home, request: dict[str, Any], wait: float | None) -> None:
    """Drops the request and prints its receipt. Raises the fault that gives the command its exit status."""
    name = client.drop(home, request)
    patience = DEFAULT_WAIT if wait is None else wait

    def none_is_coming() -> bool:
        return client.is_distant(home, name, request, patience) or (
            wait is None and not lock.is_running(home)
        )

    receipt = client.await_receipt(home, name, patience, none_is_coming)
    if receipt is None:
        raise StillPending(f"{_hold_up(home, name, request)} The receipt will be {home.receipts / name}")
    print_json(receipt)
    client.mark_reported(home, name, receipt)
    if receipt["status"].startswith("pending"):
        raise StillPending(f"The owner was asked. Do not ask again: {home.receipts / name} will say.")
    if receipt["status"] == "failed":
        raise Fault(receipt["error"]["message"])


def _hold_up(home: Home, name: str, request: dict[str, Any]) -> str:
    if not lock.is_running(home):
        return f"No bridge is running in {home.root}. The request is queued until `claw-bridge run`."
    if request.get("at") and (home.outbox / name).exists():
        return f"It is queued for {request['at']}. To cancel it, delete {home.outbox / name}."
    return "The request is queued, and the bridge will still send it, so do not repeat it."
