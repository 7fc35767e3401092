"""Working the folders from another process: drop a request, and wait for its receipt. It prints nothing."""

import json
import os
import time
from collections.abc import Callable, Mapping

from bridge.basics.faults import NeedsPerson
from bridge.config.home import Home
from bridge.formats.receipt import Receipt
from bridge.formats.request_names import run_prefix
from bridge.store import files

GRACE = 2


def drop(home: Home, request: Mapping[str, object]) -> str:
    """Writes a request in `outbox/`, and returns its name."""
    # In the wrong folder, a request would otherwise wait for ever in an outbox that nobody reads.
    if not os.path.exists(home.pairing) and os.access(home.root, os.R_OK) and not home.outbox.is_dir():
        raise NeedsPerson(
            f"{home.root} is not paired. Pass --home or set CLAW_HOME, or: claw-bridge pair CODE"
        )
    chat_id = os.environ.get("CLAW_CHAT_ID")  # The bridge sets this for a host that it runs.
    name = f"{run_prefix(chat_id) if chat_id else 'cli-'}{time.time_ns()}-{os.getpid()}.json"
    home.outbox.mkdir(parents=True, exist_ok=True)
    files.publish(home.outbox / name, json.dumps(request).encode(), home.outbox)
    return name


def read_receipt(home: Home, name: str) -> Receipt | None:
    try:
        receipt: Receipt = json.loads((home.receipts / name).read_bytes())
    except FileNotFoundError:
        return None
    return receipt


def await_receipt(home: Home, name: str, seconds: float, give_up: Callable[[], bool]) -> Receipt | None:
    """Waits for a final receipt, and returns the latest one. `give_up` can end the wait after the first 2 s."""
    began = time.monotonic()
    while True:
        receipt, waited = read_receipt(home, name), time.monotonic() - began
        is_final = receipt is not None and not receipt["status"].startswith("pending")
        if is_final or waited >= seconds or (waited > GRACE and give_up()):
            return receipt
        time.sleep(0.003 if waited < 1 else 0.05)
