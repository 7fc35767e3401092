"""Working the folders from another process: drop a request, and wait for a receipt or a turn. It prints nothing."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from bridge.basics.clock import parse_timestamp
from bridge.basics.faults import NeedsPerson
from bridge.basics.loose import Json, json_object, object_in
from bridge.config.home import Home, json_names
from bridge.formats.receipt import Receipt
from bridge.store import files

GRACE = 2
LOOK_EVERY = 0.05
REPORTED = ".reported.json"


def require_home(home: Home) -> None:
    """Fails in a folder that is no home, where a request would wait for ever in an outbox that nobody reads."""
    if not os.path.exists(home.pairing) and os.access(home.root, os.R_OK) and not home.outbox.is_dir():
        raise NeedsPerson(
            f"{home.root} is not paired. Pass --home or set CLAW_HOME, or: claw-bridge init CODE"
        )


def new_name() -> str:
    return f"cli-{time.time_ns()}-{os.getpid()}.json"


def drop(home: Home, request: Mapping[str, object], name: str = "") -> str:
    """Writes a request in `outbox/`, and returns its name."""
    require_home(home)
    name = name or new_name()
    chat_id = os.environ.get("CLAW_CHAT_ID", "")  # The bridge sets this for a host that it runs.
    origin = {"run_in": chat_id} if chat_id.startswith("cnv_") else {}
    if origin and (project := os.environ.get("CLAW_PROJECT")):
        origin["project"] = home.portable(Path(project))
    home.outbox.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.publish(home.outbox / name, json.dumps({**origin, **request}).encode(), home.outbox)
    return name


def withdraw(home: Home, name: str) -> None:
    """Takes a question back: out of `outbox/` if the bridge has not claimed it yet, or else by a request."""
    try:
        (home.outbox / name).unlink()
    except FileNotFoundError:
        drop(home, {"action": "withdraw", "name": name})


def is_distant(home: Home, name: str, request: Mapping[str, object], seconds: float) -> bool:
    """Returns whether it is a reminder that waits in `outbox/` for longer than that. It has no receipt meanwhile."""
    due = parse_timestamp(str(request.get("at"))) or 0
    return (
        request.get("action", "send") == "send"
        and due - time.time() > seconds
        and (home.outbox / name).exists()
    )


def mark_reported(home: Home, name: str, receipt: Receipt) -> None:
    """Renames a malformed request whose caller has been told. It is kept, but `status` no longer asks about it."""
    if receipt["status"] == "failed" and receipt["error"]["code"] in ("invalid_request", "too_large"):
        with contextlib.suppress(OSError):
            (home.failed_requests / name).rename(home.failed_requests / (name[:-5] + REPORTED))


def needs_attention(home: Home, name: str) -> bool:
    """Returns False for a failed request whose caller has been told, or that only lacked the owner's yes."""
    with contextlib.suppress(OSError):
        error = object_in(json_object((home.receipts / name).read_bytes()), "error")
        if error.get("code") in ("denied", "withdrawn", "expired"):
            return False
    return not name.endswith(REPORTED)


def is_final(receipt: Receipt | None) -> bool:
    return receipt is not None and not receipt["status"].startswith("pending")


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
        if is_final(receipt) or waited >= seconds or (waited > GRACE and give_up()):
            return receipt
        time.sleep(0.003 if waited < 1 else 0.05)


def await_turn(
    home: Home, is_wanted: Callable[[Json], bool], seconds: float, give_up: Callable[[], bool] = bool
) -> Json | None:
    """Waits for the oldest wanted turn in `inbox/`. Returns None if the time runs out."""
    deadline = time.monotonic() + seconds
    passed_over: set[str] = set()
    while True:
        for name in json_names(home.inbox):
            if name not in passed_over and (turn := _read_turn(home, name)):
                if is_wanted(turn):
                    return turn
                passed_over.add(name)
        if not time.monotonic() < deadline or give_up():
            return None
        time.sleep(LOOK_EVERY)


def _read_turn(home: Home, name: str) -> Json:
    try:
        return json_object((home.inbox / name).read_bytes())
    except OSError:  # It was answered meanwhile.
        return {}
