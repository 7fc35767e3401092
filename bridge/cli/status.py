"""`status`, and what `why` shares with it: the state of the bridge and of its queues."""

import argparse
import contextlib
import os
from typing import Any

from bridge import client
from bridge.basics.faults import NeedsPerson
from bridge.basics.loose import json_object, text_in
from bridge.basics.terminal import Cell, print_json, print_table
from bridge.basics.text import one_line
from bridge.config.home import Home, json_names
from bridge.store import lock
from bridge.store import pairing as pairings
from bridge.store.status import read_status

NEEDS = {
    "approvals": "{} request(s) wait for the owner's approval in the app.",
    "failed_turns": "{} turn(s) are in inbox/failed/. /retry in the owner's chat runs those still wanted.",
    "failed_requests": "{} request(s) are in outbox/failed/. Their receipts say why. Move one back to retry it.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="as one JSON object")


def run(home: Home, options: argparse.Namespace) -> None:
    state, counts, pairing = in_force(home), queues(home), pairings.load(home)
    unreported = sum(client.needs_attention(home, name) for name in json_names(home.failed_requests))
    needs = counts | {"failed_requests": unreported}
    state["attention"] += [sentence.format(needs[queue]) for queue, sentence in NEEDS.items() if needs[queue]]
    if state["question"]:
        state["attention"].append(f"A question waits for the owner's answer: {state['question']}")
    agent = pairing and {
        "name": pairing.name,
        "id": pairing.user_id,
        "agent_id": pairing.agent_id,
        "owner_id": pairing.owner_id,
        "owner_chat": pairing.owner_chat,
        "server": pairing.base_url,
    }
    if options.json:
        return print_json(state | {"home": str(home.root), "agent": agent, "queues": counts})

    bridge: Cell = ("not running; start it with: claw-bridge run", "red")
    if state["connected"]:
        bridge = ("running and connected", "green")
    elif state["running"]:
        bridge = ("running, not connected", "yellow")
    paired = pairing and f"{one_line(pairing.name)} ({pairing.user_id}) on {pairing.base_url}"
    rows: list[tuple[Cell, Cell]] = [
        ("Home", str(home.root)),
        ("Bridge", bridge),
        ("Agent", paired or "not paired"),
        ("Groups", "on" if state["groups"] else "off"),
        ("Host", state["host"]),
        ("Inbox", f"{counts['inbox']} waiting, {counts['quiet']} quiet, {counts['failed_turns']} failed"),
        ("Outbox", f"{counts['outbox']} waiting, {counts['failed_requests']} failed"),
    ]
    return print_table(rows + [(("Attention", "yellow"), problem) for problem in state["attention"]])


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
    with contextlib.suppress(OSError):
        journal = json_object((home.claims / claim_id / ".journal").read_bytes())
        return any(text_in(step, "stage") == "pending" for step in journal.values())
    return False
