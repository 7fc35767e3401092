import argparse
import sqlite3
import sys
import time

from bridge.basics.clock import timestamp
from bridge.basics.faults import BadUsage
from bridge.basics.terminal import Cell, print_json, print_table
from bridge.basics.text import one_line
from bridge.cli.status import in_force
from bridge.config.home import Home
from bridge.rules.reasons import Reason
from bridge.rules.values import is_scheduled
from bridge.store import pairing as pairings
from bridge.store.database import damaged
from bridge.turns import outcomes
from bridge.turns.outcomes import Outcome

COLOURS = {"woke": "green", "answered": "green", "waiting": "cyan", "command": "cyan", "host_failed": "red"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--chat", metavar="ID", help="only this conversation, or owner")
    parser.add_argument("--last", metavar="N", type=int, help="how many (default: 20, or 200 as JSON)")
    parser.add_argument("--json", action="store_true", help="as one JSON array")


def run(home: Home, options: argparse.Namespace) -> None:
    if options.last is not None and not 0 < options.last < 10**9:
        raise BadUsage("--last is a number of messages, such as 50.")
    state, chat_id = in_force(home), options.chat and one_line(options.chat, 256)
    if chat_id == "owner" and (pairing := pairings.load(home)):
        chat_id = pairing.owner_chat
    try:
        recent = outcomes.recent(home, options.last or (200 if options.json else 20), chat_id)
    except sqlite3.DatabaseError as error:
        raise damaged(home.database, error) from None
    if options.json:
        return print_json([_as_json(outcome, state["groups"]) for outcome in recent])

    print_table([_as_row(outcome, state["groups"]) for outcome in recent] or [["No message has arrived."]])
    if not state["running"]:
        print("The bridge is not running, so newer messages wait on the server. Start it: claw-bridge run")
    elif not state["connected"]:
        print("The bridge is not connected, so newer messages wait on the server. Try: claw-bridge doctor")
    for problem in state["attention"]:
        print(problem, file=sys.stderr)
    return None


def _sentence(outcome: Outcome, groups_on: bool) -> str:
    if outcome.fate == Reason.GROUPS_OFF and groups_on:
        return "CLAW_GROUPS was off when it came. It is on now, so send it again."
    origin = "A schedule was due. " if is_scheduled(outcome.message_id) else ""
    return origin + outcome.sentence


def _as_json(outcome: Outcome, groups_on: bool) -> dict[str, object]:
    return {
        "message_id": outcome.message_id,
        "chat_id": outcome.chat_id,
        "sender_id": outcome.sender_id or None,
        "sent_at": timestamp(outcome.sent_at),
        "turn": outcome.turn_id,
        "outcome": outcomes.explain(outcome.fate).outcome,
        "sentence": _sentence(outcome, groups_on),
    }


def _as_row(outcome: Outcome, groups_on: bool) -> list[Cell]:
    name = outcomes.explain(outcome.fate).outcome
    return [
        (time.strftime("%b %d %H:%M:%S", time.localtime(outcome.sent_at)), "dim"),
        one_line(outcome.chat_title, 30) or outcome.chat_id,
        one_line(outcome.sender_name, 20) or outcome.sender_id,
        (name, COLOURS.get(name, "yellow")),
        _sentence(outcome, groups_on),
    ]
