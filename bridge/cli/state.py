"""The state of a home as seen from outside, for `status`, `why` and `doctor`."""

import contextlib
import json
import os
from typing import Any

from bridge.basics.faults import NeedsPerson
from bridge.config.home import Home, json_names
from bridge.store import lock
from bridge.store import pairing as pairings
from bridge.store.status import read_status


def in_force(home: Home) -> dict[str, Any]:
    """Returns what a running bridge reports, even if `.env` is broken, or else what a start would find."""
    reported = read_status(home)
    if lock.is_running(home) and "groups" in reported:
        problems = list(reported["problems"].values())
        if not os.statvfs(home.root).f_bavail:  # A full disk is the one problem that it cannot write down.
            problems.append("The disk is full. Free some space, and the bridge goes on by itself.")
        return {key: reported[key] for key in ("connected", "groups", "host", "pid")} | {
            "running": True,
            "question": reported.get("question"),
            "attention": problems,
        }

    # This is imported late, because dotenv takes longer to import than all the rest of `status` takes to run.
    from bridge.config import settings

    current, attention = settings.load(home)
    try:
        pairings.require(home, current.base_url)
        attention += [f"It stopped: {reported['stopped_because']}"] if "stopped_because" in reported else []
    except NeedsPerson as fault:
        attention.append(str(fault))
    facts = {
        "connected": False,
        "groups": current.groups,
        "host": current.host_name,
        "pid": None,
        "question": None,
    }
    return facts | {"running": lock.is_running(home), "attention": attention}


def queues(home: Home) -> dict[str, int]:
    claims = [name for name in os.listdir(home.claims) if name[0] != "."] if home.claims.is_dir() else []
    return {
        "inbox": len(json_names(home.inbox)),
        "quiet": len(json_names(home.quiet)),
        "outbox": len(json_names(home.outbox)) + len(claims),
        "approvals": sum(_awaits_approval(home, claim_id) for claim_id in claims),
        "failed_turns": len(json_names(home.failed_turns)),
        "failed_requests": len(json_names(home.failed_requests)),
    }


def _awaits_approval(home: Home, claim_id: str) -> bool:
    with contextlib.suppress(OSError, ValueError), open(f"{home.claims}/{claim_id}/.journal", "rb") as file:
        return any(
            isinstance(step, dict) and step.get("stage") == "pending" for step in json.load(file).values()
        )
    return False
