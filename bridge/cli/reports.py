"""The commands that report on a bridge from outside: its state and queues, its decisions, and what it has used."""

import contextlib
import os
import sqlite3
import sys
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from bridge import client
from bridge.agents.usage import UsageTable, in_words
from bridge.basics.clock import timestamp
from bridge.basics.faults import BadUsage, NeedsPerson
from bridge.basics.terminal import Cell, print_json, print_table
from bridge.basics.untrusted import object_at, one_line, text_in
from bridge.cli import hosts
from bridge.config.home import Home, is_json_name, json_names
from bridge.rules.values import Reason, is_scheduled
from bridge.store import pairing as pairings
from bridge.store.chats import Chats
from bridge.store.database import damaged, read_only
from bridge.store.status import is_running, read_status
from bridge.turns import outcomes
from bridge.turns.outcomes import Outcome

NEEDS = {
    "approvals": "{} request(s) wait for the owner's approval in the app.",
    "failed_turns": "{} turn(s) are in inbox/failed/. /retry in the owner's chat runs those still wanted.",
    "failed_requests": "{} request(s) in outbox/failed/ need a look. Receipts say why. Move one back to retry it.",
}
# `/retry` is a command only where the bridge runs the agent.
FAILED_WITH_NO_HOST = "{} turn(s) are in inbox/failed/. Move one back to inbox/ to retry it."

FIRST_WORDS = 40  # characters
MOST_NAMED = 5

COLOURS = {"woke": "green", "answered": "green", "waiting": "cyan", "command": "cyan", "host_failed": "red"}


def configure_status(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="as one JSON object")


def status(home: Home, options: Namespace) -> None:
    state = in_force(home)
    counts = queues(home)
    pairing = pairings.load(home)
    unreported = sum(client.needs_attention(home, name) for name in json_names(home.failed_requests))
    needs = counts | {"failed_requests": unreported}
    runs_a_host = state.pop("runs_a_host")
    advice = NEEDS if runs_a_host else NEEDS | {"failed_turns": FAILED_WITH_NO_HOST}
    state["attention"] += [it.format(needs[queue]) for queue, it in advice.items() if needs[queue]]
    state["attention"] += _ignored_files(home)
    session = hosts.attached(home)
    if not runs_a_host and (unheard := hosts.unheard(home)):
        state["attention"].append(unheard)
    state["attached"] = session and {"cli": session.cli, "folder": session.folder}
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
        *([("Attached", f"{session.title} in {one_line(session.folder, 500)}")] if session else []),
        *([] if session or runs_a_host else [("Attach", hosts.how_to_attach(home))]),
        ("Inbox", f"{counts['inbox']} waiting, {counts['quiet']} quiet, {counts['failed_turns']} failed"),
        ("Outbox", f"{counts['outbox']} waiting, {counts['failed_requests']} failed"),
    ]
    return print_table(rows + [(("Attention", "yellow"), problem) for problem in state["attention"]])


def _ignored_files(home: Home) -> list[str]:
    """Names the files in `outbox/` that only their suffix keeps from being read. A hidden one is a draft."""
    names = []
    with contextlib.suppress(OSError), os.scandir(home.outbox) as entries:
        visible = (it for it in entries if it.name[0] != "." and not is_json_name(it.name))
        names = sorted(it.name for it in visible if it.is_file())
    advice = "is ignored, as its name does not end in .json. Rename it if it is a request, or remove it."
    lines = [f"outbox/{one_line(name)} {advice}" for name in names[:MOST_NAMED]]
    if names[MOST_NAMED:]:
        lines.append(f"{len(names) - MOST_NAMED} more file(s) in outbox/ are ignored for the same reason.")
    return lines


def in_force(home: Home) -> dict[str, Any]:
    """Returns what a running bridge reports, even if `.env` is broken, or else what a start would find."""
    reported = read_status(home)
    state = {"running": is_running(home), "connected": False, "pid": None, "question": None}
    if state["running"] and "groups" in reported:
        problems = list(reported["problems"].values())
        if not os.statvfs(home.root).f_bavail:  # A full disk is the one problem that it cannot write down.
            problems.append("The disk is full. Free some space, and the bridge goes on by itself.")
        keys = ("connected", "groups", "host", "runs_a_host", "pid", "question")
        return state | {key: reported.get(key) for key in keys} | {"attention": problems}

    # This is imported late, because dotenv takes longer to import than all the rest of `status` takes to run.
    from bridge.config import settings

    current, attention = settings.load(home)
    try:
        pairings.require(home, current.base_url)
        attention += [f"It stopped: {reported['stopped_because']}"] if "stopped_because" in reported else []
    except NeedsPerson as fault:
        attention.append(str(fault))
    host = {"host": current.host_name, "runs_a_host": current.runs_a_host}
    return state | {"groups": current.groups, **host, "attention": attention}


def queues(home: Home) -> dict[str, int]:
    claims = [name for name in os.listdir(home.claims) if name[0] != "."] if home.claims.is_dir() else []
    journals = [object_at(home.claims / claim_id / ".journal").values() for claim_id in claims]
    return {
        "inbox": len(json_names(home.inbox)),
        "quiet": len(json_names(home.quiet)),
        "outbox": len(json_names(home.outbox)) + len(claims),
        "approvals": sum(any(text_in(step, "stage") == "pending" for step in it) for it in journals),
        "failed_turns": len(json_names(home.failed_turns)),
        "failed_requests": len(json_names(home.failed_requests)),
    }


def configure_why(parser: ArgumentParser) -> None:
    parser.add_argument("--chat", metavar="ID", help="only this conversation, or owner")
    parser.add_argument("--last", metavar="N", type=int, help="how many (default: 20, or 200 as JSON)")
    parser.add_argument("--json", action="store_true", help="as one JSON array")


def why(home: Home, options: Namespace) -> None:
    if options.last is not None and not 0 < options.last < 10**9:
        raise BadUsage("--last is a number of messages, such as 50.")
    state = in_force(home)
    chat_id = options.chat and one_line(options.chat, 256)
    if chat_id == "owner" and (pairing := pairings.load(home)):
        chat_id = pairing.owner_chat
    try:
        recent = outcomes.recent(home, options.last or (200 if options.json else 20), chat_id)
        words = _first_words(home, recent)
    except sqlite3.DatabaseError as error:
        raise damaged(home.database, error) from None
    if options.json:
        return print_json([_as_json(it, words.get(it.message_id), state["groups"]) for it in recent])

    rows = [_as_row(it, words.get(it.message_id), state["groups"]) for it in recent]
    print_table(rows or [["No message has arrived."]])
    if not state["running"]:
        print("The bridge is not running, so newer messages wait on the server. Start it: claw-bridge run")
    elif not state["connected"]:
        print("The bridge is not connected, so newer messages wait on the server. Try: claw-bridge doctor")
    for problem in state["attention"]:
        print(problem, file=sys.stderr)
    return None


def _first_words(home: Home, recent: list[Outcome]) -> dict[str, str]:
    """Returns how each message begins, by its id and safe for a terminal. One that is not kept is left out."""
    query = "SELECT id, text FROM messages WHERE id = ? AND text IS NOT NULL"
    with read_only(home.database, "messages") as sql:
        rows = (row for it in recent for row in sql.execute(query, (it.message_id,)))
        return {message_id: one_line(text.lstrip(), FIRST_WORDS) for message_id, text in rows}


def _sentence(outcome: Outcome, groups_on: bool) -> str:
    if outcome.fate == Reason.GROUPS_OFF and groups_on:
        return "CLAW_GROUPS was off when it came. It is on now, so send it again."
    origin = "A schedule was due. " if is_scheduled(outcome.message_id) else ""
    return origin + outcome.sentence


def _as_json(outcome: Outcome, first_words: str | None, groups_on: bool) -> dict[str, object]:
    return {
        "message_id": outcome.message_id,
        "chat_id": outcome.chat_id,
        "sender_id": outcome.sender_id or None,
        "sent_at": timestamp(outcome.sent_at),
        "first_words": first_words,
        "turn": outcome.turn_id,
        "outcome": outcome.fate.outcome,
        "sentence": _sentence(outcome, groups_on),
    }


def _as_row(outcome: Outcome, first_words: str | None, groups_on: bool) -> list[Cell]:
    name = outcome.fate.outcome
    return [
        (time.strftime("%b %d %H:%M:%S", time.localtime(outcome.sent_at)), "dim"),
        one_line(outcome.chat_title, 30) or outcome.chat_id,
        one_line(outcome.sender_name, 20) or outcome.sender_id,
        f'"{first_words}"' if first_words else "",
        (name, COLOURS.get(name, "yellow")),
        _sentence(outcome, groups_on),
    ]


def configure_usage(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="as a JSON array, by chat and day")


def usage(home: Home, options: Namespace) -> None:
    with read_only(home.database, "usage") as sql:
        rows = UsageTable(sql).rows()
        chats = Chats(sql)
        table = [[day, one_line(chats.name_of(chat), 30), in_words(used)] for day, chat, used in rows]
    if options.json:
        return print_json([{"chat_id": chat, "day": day} | used._asdict() for day, chat, used in rows])
    return print_table(table or [["The bridge has not run a host yet."]])
