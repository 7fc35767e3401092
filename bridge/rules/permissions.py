"""Puts a tool's request for permission into words that read well on a phone and hide nothing."""

import json
import re
import unicodedata
from typing import Literal, NamedTuple

MOST_CHARACTERS = 24_000  # Nobody can review more than this on a phone.

# These are letters or marks by their category, but show as nothing.
_BLANKS = {0x34F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0}
_SELECTORS = (range(0x180B, 0x1810), range(0xFE00, 0xFE10), range(0xE0100, 0xE01F0))
_LONG_GAP = re.compile(r"[ \t\n]{4,}")
_MARKER_COLON = re.compile(r"(?i)(?<=clawchat)(\s*):")
_LONG_FENCE = re.compile(r"`{19,}")

_HEADINGS = {
    "run": "May I run this command?",
    "write": "May I change this file?",
    "read": "May I read this?",
    "use": "May I use this tool?",
}


class Permission(NamedTuple):
    """What a tool wants to do."""

    does: Literal["run", "write", "read", "use"]
    tool: str
    subject: str  # the whole command, the paths, or the tool's arguments
    folder: str = ""  # where a command runs, if that is not the project
    note: str = ""  # anything more that the CLI says it would be granting

    @property
    def key(self) -> str:
        """What `always` remembers. A request is the same one only if all of it is the same."""
        return json.dumps(self)

    @property
    def step(self) -> str:
        return f"{self.tool}: {self.subject}"


def question_for(permission: Permission) -> str:
    # The name stands outside any block, so it must not be able to open one.
    tool = visible(" ".join(permission.tool[:100].replace("`", "'").split()))
    lines = [f"{_HEADINGS[permission.does]} ({tool})", code_block(permission.subject)]
    if permission.folder:
        lines += ["In this folder:", code_block(permission.folder)]
    if permission.note:
        lines += ["It also asks for:", code_block(permission.note)]
    return "\n".join(lines)


def visible(text: str) -> str:
    """Spells out whatever would not show, or would push the rest of the text off the screen."""
    spelled = "".join(f"<U+{ord(letter):04X}>" if _is_invisible(letter) else letter for letter in text)
    spelled = _LONG_GAP.sub(_gap, spelled)
    spelled = _LONG_FENCE.sub(lambda run: f"<{len(run[0])} backticks>", spelled)
    return _MARKER_COLON.sub(r"\1<U+003A>", spelled)  # A silence marker in it would be taken out.


def _is_invisible(letter: str) -> bool:
    if letter in " \n\t":
        return False
    code = ord(letter)
    return (
        unicodedata.category(letter)[0] in "CZ"
        or code in _BLANKS
        or any(code in codes for codes in _SELECTORS)
    )


def _gap(gap: re.Match[str]) -> str:
    breaks = gap[0].count("\n")
    if breaks <= 3 and len(gap[0].expandtabs(4)) <= 32:
        return gap[0]
    return f"\n<{breaks} line breaks>\n" if breaks else f" <{len(gap[0])} spaces> "


def code_block(text: str) -> str:
    """Returns the text as a code block that nothing in it can close, so the app gives none of it a meaning."""
    shown = visible(text)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence}\n{shown}\n{fence}"
