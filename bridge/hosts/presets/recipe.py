"""What the four recipes have in common."""

import re
from collections.abc import Container, Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from bridge.basics.loose import Json, list_in, object_in, text_in
from bridge.hosts.host import HostFailed, Prompt, SessionTooLong
from bridge.hosts.pictures import as_files
from bridge.hosts.process import Ended
from bridge.hosts.workplace import Workplace, failed
from bridge.store.usage import Used

# The whole of claw-bridge is not allowed, because `run` in another home would start any command at all.
OWN_COMMANDS = ("claw-bridge send", "claw-bridge do")
MODEL_FLAGS = ("--model", "-m")

# These are the words in which the four CLIs say that a session no longer fits the model.
_TOO_LONG = re.compile(
    r"Prompt is too long|ran out of room|input token count|ContextOverflowError|context window"
)
_WORD_WITH_AT = re.compile(r"@[^ \n]*")
_NOT_A_NAME = re.compile(r"@(?=[^\w\x80-\U0010ffff]|$)|@(?=[\u00a0\u1680\u2000-\u206f\u3000\ufeff])")


class Listed(NamedTuple):
    """A session that a CLI knows."""

    id: str
    title: str


def first_flag_among(arguments: Sequence[str], flags: Container[str]) -> str | None:
    return next((flag for word in arguments if (flag := word.partition("=")[0]) in flags), None)


def value_of(arguments: Sequence[str], *flags: str) -> str | None:
    words = [part for word in arguments for part in word.split("=", 1)]
    return next((value for flag, value in pairwise(words) if flag in flags), None)


def without(arguments: Sequence[str], *flags: str) -> tuple[str, ...]:
    """Returns the arguments without those flags and their values."""
    return tuple(
        word
        for before, word in pairwise(["", *arguments])
        if before not in flags and word.partition("=")[0] not in flags
    )


def step(tool: str, arguments: Json) -> str:
    """Names a tool with its command or path, under whichever key its CLI gives that."""
    keys = (
        "command",
        "file_path",
        "filePath",
        "notebook_path",
        "url",
        "pattern",
        "path",
        "query",
        "description",
    )
    subject = next(filter(None, (text_in(arguments.get(key)) for key in keys)), "")
    return f"{tool}: {subject}" if subject else tool


def used(read: object, written: object, cost: object = None) -> Used:
    """Returns a CLI's figures, with None for any that is missing or absurd."""
    tokens_in, tokens_out = (
        count if type(count) is int and 0 <= count < 10**12 else None for count in (read, written)
    )
    return Used(
        0, tokens_in, tokens_out, cost if isinstance(cost, int | float) and 0 <= cost < 10**9 else None
    )


def question_with_options(question: str, options: object) -> tuple[str, list[str]]:
    """Returns a CLI's question with what it says about each option, and the options' labels."""
    listed = [
        (text_in(it.get("label")), text_in(it.get("description"))) for it in map(object_in, list_in(options))
    ]
    explained = [f"- {label}: {description}" for label, description in listed if description]
    return "\n".join([question, *explained]), [label for label, _ in listed]


def session_id(value: object) -> str | None:
    """Returns the value if it looks like an id. It comes back as an argument, so it must not pass for a flag."""
    return value if isinstance(value, str) and re.fullmatch(r"\w[\w.-]{0,127}", value) else None


def option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []


def may_edit(place: Workplace) -> bool:
    return place.settings.preset_access == "edit"


def guest_system_prompt(prompt: Prompt) -> str:
    """Returns the system prompt for a guest. It repeats the rules, so that they outlast a compaction."""
    return f"You take part in a chat. You have no tools.\n\n{prompt.rules}"


def pictures_as_files(place: Workplace, prompt: Prompt) -> AbstractContextManager[list[Path]]:
    return as_files(prompt.pictures, (place.private if place.has_tools else place.folder) / "pictures")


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
