"""Spells a tool's arguments as lines of `name: value`, which read better on a phone than JSON and say the same.

Every line begins with a name, a dash or a bar that is put there by this module, so no value can pose as another
argument. Different arguments never read alike: a text that could be taken for anything else is quoted.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from bridge.basics.language import tr
from bridge.basics.untrusted import Json

DEEPEST = 8  # Any deeper, the indentation would no longer fit a phone.
INDENT = "  "

_PLAIN_NAME = re.compile(r"[\w$@][\w$@./-]*")
_NOT_PLAIN_TEXT = re.compile(
    r"""(true|false|null|NaN|-?Infinity|-?\d+(\.\d+)?([eE][-+]?\d+)?)\Z|["(\uff08]|.*:( |\Z)"""
)


class _Numeral(NamedTuple):
    """A number as it was written, since reading it could round it."""

    spelling: str


def as_lines(text: str) -> str | None:
    """Returns the JSON object that the text spells as lines, or None if it is none or lines would lose anything."""
    try:
        found = json.loads(
            text, object_pairs_hook=_whole, parse_int=_Numeral, parse_float=_Numeral, parse_constant=_Numeral
        )
        return (
            ("\n".join(_members(found, 0)) or _remark(tr("no arguments")))
            if isinstance(found, dict)
            else None
        )
    except (ValueError, RecursionError):
        return None


def _whole(pairs: list[tuple[str, object]]) -> Json:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a name comes twice, and one of its values would be hidden")
    return members


def _members(value: Json | list[object], depth: int) -> Iterator[str]:
    if depth > DEEPEST:
        raise ValueError("it is nested too deeply")
    if isinstance(value, dict):
        labelled = [(f"{it if _PLAIN_NAME.fullmatch(it) else _quoted(it)}:", value[it]) for it in value]
    else:
        labelled = [("-", it) for it in value]
    margin = INDENT * depth
    for label, member in labelled:
        if isinstance(member, dict | list) and member:
            yield margin + label
            yield from _members(member, depth + 1)
        elif isinstance(member, str) and _reads_as_lines(member):
            yield margin + label
            yield from (f"{margin}{INDENT}| {line}".rstrip() for line in member.split("\n"))
        else:
            yield f"{margin}{label} {_single(member)}"


def _reads_as_lines(text: str) -> bool:
    """Returns whether a text has several lines, and none ends in a blank, which only quotes would show."""
    return "\n" in text and all(line == line.rstrip() for line in text.split("\n"))


def _single(value: object) -> str:
    match value:
        case _Numeral(spelling):
            return spelling
        case str():
            is_plain = value and value == value.strip() and value.isprintable()
            return value if is_plain and not _NOT_PLAIN_TEXT.match(value) else _quoted(value)
        case dict():
            return _remark(tr("empty object"))
        case list():
            return _remark(tr("empty list"))
    return json.dumps(value)


def _remark(words: str) -> str:
    """Marks words as this module's own, in any language. A text that begins with a bracket is quoted."""
    return f"({words})"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
