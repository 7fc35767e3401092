"""Splits long text into several messages.

It cuts at a paragraph, or else at a line or a word, and never inside an emoji.
"""

import re
from typing import NamedTuple

LIMIT = 4000  # The limit is in UTF-16 units, because that is how the apps count.

_FENCE = re.compile(r"^([ \t]{0,12})(`{3,20}(?!`)|~{3,20}(?!~))([^`\n]*)$", re.MULTILINE)


class Fence(NamedTuple):
    """Holds the lines that open and close a code block, so that a split can close it and open it again."""

    opening: str
    closing: str


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split(text: str, limit: int = LIMIT) -> list[str]:
    """Returns parts that each fit the limit.

    A code block that is cut is closed, then reopened in the next.
    """
    parts = []
    start = 0
    reopened = ""
    while start < len(text):
        rest = reopened + text[start : start + limit + 1]
        if units(rest) <= limit:
            parts.append(rest)
            break
        end, resume = _cut(rest, limit, len(reopened))
        if _open_fence(rest[:end]):
            longest = max(len(fence[1] + fence[2]) for fence in _FENCE.finditer(rest[:end]))
            end, resume = _cut(rest, limit - longest - 1, len(reopened))
        fence = _open_fence(rest[:end])
        parts.append(rest[:end] + (f"\n{fence.closing}" if fence else ""))
        start += resume - len(reopened)
        reopened = f"{fence.opening}\n" if fence else ""
    return [part for part in parts if part.strip()]


def first_characters(text: str, count: int) -> str:
    """Returns at most `count` characters from the start of the text, without cutting an emoji in half."""
    if len(text) <= count or text[: count + 1].isascii():
        return text[:count]
    import regex  # It is imported late, because it takes over a MiB and most bridges never need it.

    ends = [grapheme.end() for grapheme in regex.finditer(r"\X", text[: count + 1])]
    return text[: ends[-2] if len(ends) > 1 else count]


def is_lone_emoji(text: str) -> bool:
    if text.isascii() or len(text.encode()) > 64:
        return False
    import regex

    pictured = regex.search(r"\p{Extended_Pictographic}|\p{Regional_Indicator}|\u20e3", text)
    return bool(pictured and regex.fullmatch(r"\X", text))


def _cut(text: str, limit: int, floor: int) -> tuple[int, int]:
    """Returns where this part ends and where the next begins. The separator between them is dropped."""
    fits = len(text.encode("utf-16-le")[: limit * 2].decode("utf-16-le", "ignore"))
    for separator in ("\n\n", "\r\n\r\n", "\n", " "):
        end = text.rfind(separator, floor, fits + len(separator))
        while end > floor and _just_opened(text, end):
            end = text.rfind(separator, floor, end)
        if end > floor:
            return end, end + len(separator)
    end = floor + len(first_characters(text[floor:], fits - floor))
    return end, end


def _just_opened(text: str, end: int) -> bool:
    """Says whether a code block opens just before `end`. A cut there would leave an empty block."""
    last_line = text[:end].rpartition("\n")[2]
    return bool(_FENCE.match(last_line) and _open_fence(text[:end]))


def _open_fence(text: str) -> Fence | None:
    fence = None
    for indent, marks, label in _FENCE.findall(text):
        if fence is None:
            fence = Fence(indent + marks + label.strip()[:20], indent + marks)
        elif marks.startswith(fence.closing.strip()) and not label.strip():
            fence = None
    return fence
