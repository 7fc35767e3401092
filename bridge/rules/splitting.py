"""Splits long text into several messages.

It cuts at a paragraph, or else at a line or a word, and never inside an emoji.
"""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

LIMIT = 4000  # The limit is in UTF-16 units, because that is how the apps count.

_FENCE = re.compile(r"^([ \t]{0,12})(`{3,20}(?!`)|~{3,20}(?!~))([^`\n]*)$", re.MULTILINE)
_TABLE_RULE = re.compile(r"^(?=[^\n]*\|)(?=[^\n]*-)[|: \t-]+\r?$", re.MULTILINE)  # the line under a header


class Fence(NamedTuple):
    """Holds the lines that open and close a code block, so that a split can close it and open it again."""

    opening: str
    closing: str


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split(text: str, limit: int = LIMIT) -> list[str]:
    """Returns parts that each fit the limit.

    A code block that is cut is closed, then reopened in the next part. A table gets its header again.
    """
    parts = []
    start = 0
    repeated = ""
    while start < len(text):
        rest = repeated + text[start : start + limit + 1]
        if units(rest) <= limit:
            parts.append(rest)
            break
        end, resume = _cut(rest, limit, len(repeated))
        if _open_fence(rest[:end]):
            longest = max(len(fence[1] + fence[2]) for fence in _FENCE.finditer(rest[:end]))
            end, resume = _cut(rest, limit - longest - 1, len(repeated))
        fence = _open_fence(rest[:end])
        parts.append(rest[:end] + (f"\n{fence.closing}" if fence else ""))
        start += resume - len(repeated)
        if fence:
            repeated = f"{fence.opening}\n"
        else:
            goes_on = "\n" not in rest[end:resume] or "|" in text[start : start + limit].partition("\n")[0]
            header = _open_table(rest[:end]) if goes_on and rest[end:resume].count("\n") < 2 else ""
            repeated = header if units(header) <= limit // 2 else ""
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
    poor_ends = _poor_ends(text)
    for separator in ("\n\n", "\r\n\r\n", "\n", " "):
        end = text.rfind(separator, floor, fits + len(separator))
        while end > floor and end in poor_ends:
            end = text.rfind(separator, floor, end)
        if end > floor:
            return end, end + len(separator)
    end = floor + len(first_characters(text[floor:], fits - floor))
    return end, end


def _poor_ends(text: str) -> set[int]:
    """Returns the places where a cut would leave an empty code block, or a table's header with no row."""
    ends = {end for end, fence in _fence_changes(text) if fence}
    for rule in _TABLE_RULE.finditer(text):
        ends.update(range(rule.start() - 1, rule.end() + 1))
    return ends


def _fence_changes(text: str) -> Iterator[tuple[int, Fence | None]]:
    """Yields the end of each line that opens a code block, with its fence, or closes one, with None."""
    fence = None
    for line in _FENCE.finditer(text):
        indent, marks, label = line.groups()
        if fence is None:
            fence = Fence(indent + marks + label.strip()[:20], indent + marks)
            yield line.end(), fence
        elif marks.startswith(fence.closing.strip()) and not label.strip():
            fence = None
            yield line.end(), None


def _open_fence(text: str) -> Fence | None:
    changes = list(_fence_changes(text))
    return changes[-1][1] if changes else None


def _open_table(text: str) -> str:
    """Returns the two header lines of the table that the text ends in, or nothing if it ends in none."""
    *lines, last = text.split("\n")
    rows = [last, *takewhile(lambda line: "|" in line, reversed(lines))][::-1]
    for header, rule in pairwise(rows):
        if _TABLE_RULE.fullmatch(rule):
            return f"{header}\n{rule}\n" if "|" in last else ""
    return ""
