"""What the four recipes have in common."""

import re
from pathlib import Path

from bridge.hosts.host import HostFailed, Prompt, SessionTooLong
from bridge.hosts.process import Ended
from bridge.hosts.workplace import Workplace, failed

GUEST_SYSTEM_PROMPT = "You take part in a chat. You have no tools. Follow the rules at the top of each turn."
# The whole of claw-bridge is not allowed, because `run` in another home would start any command at all.
OWN_COMMANDS = ("claw-bridge send", "claw-bridge do")

# These are the words in which the four CLIs say that a session no longer fits the model.
_TOO_LONG = re.compile(
    r"Prompt is too long|ran out of room|input token count|ContextOverflowError|context window"
)
_WORD_WITH_AT = re.compile(r"@[^ \n]*")
_NOT_A_NAME = re.compile(r"@(?=[^\w\x80-\U0010ffff]|$)|@(?=[\u00a0\u1680\u2000-\u206f\u3000\ufeff])")


def session_id(value: object) -> str | None:
    """Returns the value if it looks like an id. It comes back as an argument, so it must not pass for a flag."""
    return value if isinstance(value, str) and re.fullmatch(r"\w[\w.-]{0,127}", value) else None


def option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []


def may_edit(place: Workplace) -> bool:
    return place.settings.preset_access == "edit"


def is_too_long(error: str) -> bool:
    return bool(_TOO_LONG.search(error))


def failure(ended: Ended, reported: str) -> HostFailed:
    """Describes a CLI that ended without an answer. `reported` is any error that it printed as an event."""
    plain = failed(ended, reported)
    return SessionTooLong(plain.detail) if is_too_long(reported or ended.stderr[-2000:]) else plain


def inert_prompt(place: Workplace, prompt: Prompt) -> str:
    """Escapes each `@` of a guest's that Claude Code or Gemini CLI could replace with a file.

    A plain `@Name` stays, or the model would copy the backslash. As a path it leads only into the chat's
    own empty folder. The prompt's first line is ours, which already rules out a `/command`.
    """
    return prompt.text if place.has_tools else _WORD_WITH_AT.sub(_inert_word, prompt.text)


def _inert_word(word: re.Match[str]) -> str:
    if any(way_out in word[0] for way_out in ("..", "\\", ":/")):
        return word[0].replace("@", "\\@")
    return _NOT_A_NAME.sub(r"\\@", word[0])


def share_login(owners: Path, guests: Path) -> None:
    """Links the owner's login into a guest's folder, so that a token which the CLI renews is renewed for both."""
    guests.parent.mkdir(parents=True, exist_ok=True)
    guests.unlink(missing_ok=True)
    if owners.exists():
        guests.symlink_to(owners)
