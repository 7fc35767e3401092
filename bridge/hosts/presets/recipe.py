"""What the four recipes have in common."""

import json
import re
from pathlib import Path

from bridge.basics.loose import Json, object_in
from bridge.hosts.host import Events, Prompt
from bridge.hosts.workplace import Workplace

GUEST_SYSTEM_PROMPT = "You take part in a chat. You have no tools. Follow the rules at the top of each turn."
# Not the whole of claw-bridge: `run` in another home would start any command at all.
OWN_COMMANDS = ("claw-bridge send", "claw-bridge do")


def json_object(text: str | bytes) -> Json:
    try:
        return object_in(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def json_lines(stdout: str) -> list[Json]:
    return [event for event in map(json_object, stdout.split("\n")) if event]


def session_id(value: object) -> str | None:
    """It comes back as an argument, so it must not be able to pass for a flag."""
    return value if isinstance(value, str) and re.fullmatch(r"\w[\w.-]{0,127}", value) else None


def option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []


def may_edit(place: Workplace) -> bool:
    return place.settings.preset_access == "edit"


def inert_prompt(place: Workplace, prompt: Prompt) -> str:
    """Claude Code and Gemini CLI replace `@path` with that file. Our first line already rules out `/command`."""
    return prompt.text if place.has_tools else prompt.text.replace("@", "\\@")


def share_login(owners: Path, guests: Path) -> None:
    """A link, so that a token which the CLI renews is renewed for both."""
    guests.parent.mkdir(parents=True, exist_ok=True)
    guests.unlink(missing_ok=True)
    if owners.exists():
        guests.symlink_to(owners)


def conclude(report: Events, text: str, session: str | None, refused: tuple[str, ...]) -> None:
    if session:
        report.session(session)
    for tool in refused:
        report.refused(tool)
    report.answer(text)
