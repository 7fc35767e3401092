import argparse

from bridge import client
from bridge.basics.terminal import Cell, print_json, print_table
from bridge.basics.text import one_line
from bridge.cli.state import in_force, queues
from bridge.config.home import Home, json_names
from bridge.store import pairing as pairings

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
    if state["running"]:
        bridge = (
            ("running and connected", "green") if state["connected"] else ("running, not connected", "yellow")
        )
    rows: list[tuple[Cell, Cell]] = [
        ("Home", str(home.root)),
        ("Bridge", bridge),
        (
            "Agent",
            f"{one_line(pairing.name)} ({pairing.user_id}) on {pairing.base_url}"
            if pairing
            else "not paired",
        ),
        ("Groups", "on" if state["groups"] else "off"),
        ("Host", state["host"]),
        ("Inbox", f"{counts['inbox']} waiting, {counts['quiet']} quiet, {counts['failed_turns']} failed"),
        ("Outbox", f"{counts['outbox']} waiting, {counts['failed_requests']} failed"),
    ]
    return print_table(rows + [(("Attention", "yellow"), problem) for problem in state["attention"]])
