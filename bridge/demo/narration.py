"""What happens in the sandbox, as lines for a person to read."""

import re

from bridge.basics.terminal import paint
from bridge.basics.text import one_line, plain_lines
from bridge.sandbox.world import Json, World
from bridge.turns.outcomes import Fate, explain


def pieces_of(world: World, typed: str) -> list[str | Json]:
    """As in the app, where picking a name from the @ list makes a real mention."""
    ids = {person["nickname"].lower(): user for user, person in world.people.items()} | {"all": "all"}
    parts = re.split(r"(?<!\S)(@\w+)", typed)
    return [
        world.mention(ids[part[1:].lower()]) if part[:1] == "@" and part[1:].lower() in ids else part
        for part in parts
        if part
    ]


def chat_line(world: World, chat_id: str, speaker: str, text: str) -> str:
    place = one_line(world.rooms[chat_id].title or "direct")
    name = paint(world.people[speaker]["nickname"], "cyan" if speaker == world.me else "bold")
    return f"[{place}] {name}: " + "\n    ".join(plain_lines(text))


def happening(world: World, event: Json) -> str:
    if event["event"] == "card":
        return paint(
            f"The owner is asked to allow {one_line(event['call'])}. Type /approve or /deny.", "yellow"
        )
    payload = event["payload"]
    if event["event"] == "message.reaction":
        text = f"({'takes back' if payload['removed'] else 'reacts with'} {payload['emoji']})"
    else:
        text = "".join(map(_fragment, payload["message"]["body"]["fragments"]))
    return chat_line(world, event["chat_id"], world.me, text)


def decision(fate: Fate) -> str:
    reason = explain(fate)
    return paint(f"    bridge: {reason.outcome}. {reason.sentence}", "dim")


def _fragment(fragment: Json) -> str:
    if fragment["kind"] in ("text", "mention"):
        return str(fragment.get("text") or f"@{fragment.get('display')}")
    return f" [{fragment['kind']} {fragment['name']}, {fragment['size']} bytes]"
