"""What `send` and `do` share: drop a request in `outbox/`, and wait for its receipt."""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from bridge.basics.faults import BadUsage, Fault, NeedsPerson, StillPending
from bridge.basics.terminal import print_json
from bridge.config.home import Home
from bridge.store import files, lock

MOST_INPUT = 2 << 20
DEFAULT_WAIT = 30
GRACE = 2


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
    # In the wrong folder, a request would otherwise wait for ever in an outbox that nobody reads.
    if not os.path.exists(home.pairing) and os.access(home.root, os.R_OK) and not home.outbox.is_dir():
        raise NeedsPerson(
            f"{home.root} is not paired. Pass --home or set CLAW_HOME, or: claw-bridge pair CODE"
        )
    name = f"cli-{time.time_ns()}-{os.getpid()}.json"
    home.outbox.mkdir(parents=True, exist_ok=True)
    files.publish(home.outbox / name, json.dumps(request).encode(), home.outbox)

    patience = DEFAULT_WAIT if wait is None else wait
    # No receipt can come from a stopped bridge or for a distant reminder, unless it is starting, or refuses.
    is_distant = "at" in request and _seconds_until(request["at"]) > patience
    receipt = _await_receipt(
        home, name, patience, lambda: is_distant or (wait is None and not lock.is_running(home))
    )
    if receipt:
        print_json(receipt)
    match receipt.get("status"):
        case None:
            raise StillPending(f"{_hold_up(home, name, request)} The receipt will be {home.receipts / name}")
        case "pending_approval":
            raise StillPending(f"The owner was asked. Do not ask again: {home.receipts / name} will say.")
        case "failed":
            raise Fault(receipt["error"]["message"])


def _await_receipt(home: Home, name: str, patience: float, is_futile: Callable[[], bool]) -> dict[str, Any]:
    began = time.monotonic()
    receipt: dict[str, Any] = {}
    while True:
        if os.path.exists(home.receipts / name):
            receipt = json.loads((home.receipts / name).read_bytes())
        waited = time.monotonic() - began
        settled = receipt.get("status") not in (None, "pending_approval")
        if settled or waited >= patience or (waited > GRACE and is_futile()):
            return receipt
        time.sleep(0.003 if waited < 1 else 0.05)


def _seconds_until(moment: object) -> float:
    try:
        return datetime.fromisoformat(str(moment)).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0  # the receipt will say what is wrong with it


def _hold_up(home: Home, name: str, request: dict[str, Any]) -> str:
    if not lock.is_running(home):
        return f"No bridge is running in {home.root}. The request is queued until `claw-bridge run`."
    if request.get("at") and (home.outbox / name).exists():
        return f"It is queued for {request['at']}. To cancel it, delete {home.outbox / name}."
    return "The request is queued, and the bridge will still send it, so do not repeat it."
