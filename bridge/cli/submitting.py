"""What `send` and `do` share: drop a request in `outbox/`, and wait for its receipt."""

import argparse
import json
import os
import sys
import time
from typing import Any

from bridge.faults import BadUsage, Fault, NeedsPerson, StillPending
from bridge.home import Home
from bridge.store import files, lock
from bridge.terminal import print_json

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
    # In the wrong folder, a request would otherwise wait for ever in an outbox that nobody reads.
    if not os.path.exists(home.pairing) and os.access(home.root, os.R_OK) and not home.outbox.is_dir():
        raise NeedsPerson(
            f"{home.root} is not paired. Pass --home or set CLAW_HOME, or: claw-bridge pair CODE"
        )
    name = f"cli-{time.time_ns()}-{os.getpid()}.json"
    home.outbox.mkdir(parents=True, exist_ok=True)
    files.publish(home.outbox / name, json.dumps(request).encode(), home.outbox)

    # A reminder has no receipt until its time, so it gets only long enough to be refused.
    usual = 1 if request.get("at") else DEFAULT_WAIT
    receipt = _await_receipt(home, name, usual if wait is None else wait)
    if receipt:
        print_json(receipt)
    match receipt.get("status"):
        case None:
            raise StillPending(f"{_hold_up(home, name, request)} The receipt will be {home.receipts / name}")
        case "pending_approval":
            raise StillPending(f"The owner was asked. Do not ask again: {home.receipts / name} will say.")
        case "failed":
            raise Fault(receipt["error"]["message"])


def _await_receipt(home: Home, name: str, patience: float) -> dict[str, Any]:
    began = time.monotonic()
    receipt: dict[str, Any] = {}
    while True:
        if os.path.exists(home.receipts / name):
            receipt = json.loads((home.receipts / name).read_bytes())
        waited = time.monotonic() - began
        settled = receipt.get("status") not in (None, "pending_approval")
        # A second's grace, for a bridge that is just starting or restarting.
        if (
            settled
            or waited >= patience
            or (waited > 1 and patience == DEFAULT_WAIT and not lock.is_running(home))
        ):
            return receipt
        time.sleep(0.003 if waited < 1 else 0.05)


def _hold_up(home: Home, name: str, request: dict[str, Any]) -> str:
    if not lock.is_running(home):
        return f"No bridge is running in {home.root}. The request is queued until `claw-bridge run`."
    if request.get("at") and (home.outbox / name).exists():
        return f"It is queued for {request['at']}. To cancel it, delete {home.outbox / name}."
    return "The request is queued, and the bridge will still send it, so do not repeat it."
