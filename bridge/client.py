"""Working the folders from another process: drop a request, and wait for a receipt or a turn. It prints nothing."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from bridge.basics.clock import parse_timestamp
from bridge.basics.faults import NeedsPerson
from bridge.basics.untrusted import Json, object_at, text_in
from bridge.config.home import Home, json_names
from bridge.formats.receipt import Receipt
from bridge.rules.takers import Taker, Takers, Waiter, taker_of
from bridge.store import files
from bridge.store import pairing as pairings
from bridge.store.hatch import Hatch
from bridge.store.status import is_running, read_status

GRACE = 2
RESTART_SECONDS = 10  # A bridge that is back within this time still has the question.
LOOK_EVERY = 0.05
REPORTED = ".reported.json"


def require_home(home: Home) -> None:
    """Fails in a folder that is no home, where a request would wait for ever in an outbox that nobody reads."""
    if not os.path.exists(home.pairing) and os.access(home.root, os.R_OK) and not home.outbox.is_dir():
        raise NeedsPerson(
            f"{home.root} is not paired. Pass --home or set CLAW_HOME, or: claw-bridge init CODE"
        )


def require_no_own_host(home: Home) -> None:
    """Fails while the bridge runs a host itself, since a second host would carry out each order again."""
    status = read_status(home)
    if status.get("runs_a_host") and is_running(home):
        raise NeedsPerson(
            f"The bridge answers turns itself, with {status.get('host')}, so waiting for one would have it done "
            "twice. To answer them here, remove CLAW_PRESET or CLAW_ANSWER_CMD from .env, and restart the bridge."
        )


def _new_name() -> str:
    return f"cli-{time.time_ns()}-{os.getpid()}.json"


def drop(home: Home, request: Mapping[str, object], name: str = "") -> str:
    """Writes a request in `outbox/`, and returns its name."""
    require_home(home)
    name = name or _new_name()
    chat_id = os.environ.get("CLAW_CHAT_ID", "")  # The bridge sets this for a host that it runs.
    origin = {"run_in": chat_id} if chat_id.startswith("cnv_") else {}
    if origin and (project := os.environ.get("CLAW_PROJECT")):
        origin["project"] = home.portable(Path(project))
    home.outbox.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.publish(home.outbox / name, json.dumps({**origin, **request}).encode(), home.outbox)
    return name


def ask(home: Home, keys: Json, is_wanted: Callable[[], bool] = lambda: True) -> tuple[str, Receipt | None]:
    """Asks the owner. Returns the request's name and its final receipt, or None if the bridge has stayed away.

    A question that is no longer wanted, or whose caller is interrupted, is taken back.
    """
    name = _new_name()
    receipt = None
    seen_at = time.monotonic()
    try:
        drop(home, {"action": "ask"} | keys, name)
        while not is_final(receipt) and is_wanted() and time.monotonic() < seen_at + RESTART_SECONDS:
            time.sleep(LOOK_EVERY)
            receipt = read_receipt(home, name)
            seen_at = time.monotonic() if is_running(home) else seen_at
    finally:
        if not is_final(receipt):
            try:
                (home.outbox / name).unlink()
            except FileNotFoundError:  # The bridge has claimed it.
                drop(home, {"action": "withdraw", "name": name})
    return name, receipt if is_final(receipt) else None


def is_distant(home: Home, name: str, request: Mapping[str, object], seconds: float) -> bool:
    """Returns whether it is a reminder that waits in `outbox/` for longer than that. It has no receipt meanwhile."""
    due = parse_timestamp(str(request.get("at"))) or 0
    is_reminder = request.get("action", "send") == "send" and due - time.time() > seconds
    return is_reminder and (home.outbox / name).exists()


def mark_reported(home: Home, name: str, receipt: Receipt) -> None:
    """Renames a malformed request whose caller has been told. It is kept, but `status` no longer asks about it."""
    if receipt["status"] == "failed" and receipt["error"]["code"] in ("invalid_request", "too_large"):
        with contextlib.suppress(OSError):
            (home.failed_requests / name).rename(home.failed_requests / (name[:-5] + REPORTED))


def needs_attention(home: Home, name: str) -> bool:
    """Returns False for a failed request whose caller has been told, or that only lacked the owner's yes."""
    if name.endswith(REPORTED):
        return False
    noted = object_at(home.failure_codes / name) or object_at(home.receipts / name).get("error")
    if code := text_in(noted, "code"):
        return code not in ("denied", "withdrawn", "expired")
    # Releases up to 1.2.0 noted no code. A question of theirs is long past answering once its receipt has gone.
    return object_at(home.failed_requests / name).get("action") != "ask"


def is_final(receipt: Receipt | None) -> bool:
    return receipt is not None and not receipt["status"].startswith("pending")


def read_receipt(home: Home, name: str) -> Receipt | None:
    return cast(Receipt, object_at(home.receipts / name)) or None


def await_receipt(home: Home, name: str, seconds: float, give_up: Callable[[], bool]) -> Receipt | None:
    """Waits for a final receipt, and returns the latest one. `give_up` can end the wait after the first 2 s."""
    began = time.monotonic()
    while True:
        receipt = read_receipt(home, name)
        waited = time.monotonic() - began
        if is_final(receipt) or waited >= seconds or (waited > GRACE and give_up()):
            return receipt
        time.sleep(0.003 if waited < 1 else 0.05)


def await_turn(
    home: Home, is_wanted: Callable[[Json], bool], seconds: float, give_up: Callable[[], bool] = bool
) -> Json | None:
    """Waits for the oldest wanted turn that is not an attached session's. Returns None if the time runs out."""
    deadline = time.monotonic() + seconds
    passed_over: set[str] = set()
    while True:
        require_no_own_host(home)
        for name in json_names(home.inbox):
            # It may have been answered since the listing.
            if name not in passed_over and (turn := object_at(home.inbox / name)):
                if not is_wanted(turn):
                    passed_over.add(name)
                elif not _is_the_sessions(home, turn):
                    return turn
        if not time.monotonic() < deadline or give_up():
            return None
        time.sleep(LOOK_EVERY)


def _is_the_sessions(home: Home, turn: Json) -> bool:
    if not ((session := Hatch(home).session()) and (pairing := pairings.load(home))):
        return False
    there = Takers(session.terminal_id, runs_a_host=False, groups=bool(read_status(home).get("groups")))
    return (
        taker_of(Waiter(is_direct=text_in(turn, "chat", "id") == pairing.owner_chat), there) is Taker.SESSION
    )
