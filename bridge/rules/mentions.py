"""Puts real mentions into what we send, because a name that is only typed notifies nobody."""

import re
from collections import Counter
from collections.abc import Sequence

from bridge.rules import names
from bridge.rules.values import Person

Piece = str | Person

_CODE_OR_LINK = re.compile(
    r"""
      ```.*?(?:```|\Z) | ^[ ]{0,3}~~~.*?(?:^[ ]{0,3}~~~|\Z)                     # a fenced block
    | (?<=\n\n) (?: (?:[ ]{4}|\t) (?![ \t]*(?:[-*+]|\d+[.)])[ ]) [^\n]*\n? )+   # an indented one, but not a list
    | ``[^\n]{1,200}?`` | `[^`\n]+`                                             # code within a line
    | (?:://|www\.)[!-~]+ | \[[^][\n]{1,200}\](?=\()                            # a link, and its label
    | (?<=[\w:])\\@                                                             # a Windows path
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


def named_in(text: str, members: Sequence[Person]) -> list[Person]:
    """Returns the members whose `@Name` is in the text, except those who share their name with another."""
    namesakes = Counter(member.name.casefold() for member in members)
    return [member for _, _, member in _spans(text, members) if namesakes[member.name.casefold()] == 1]


def weave(parts: Sequence[str], people: Sequence[Person]) -> list[list[Piece]]:
    """Turns each part of a text into pieces of text and mentions.

    Each person is mentioned once: at their first `@Name`, or at the very start if the text does not name
    them.
    """
    unplaced = list(people)
    woven = []
    for part in parts:
        pieces: list[Piece] = []
        position = 0
        for start, end, person in _spans(part, unplaced):
            pieces += [part[position:start], person]
            position = end
            unplaced.remove(person)
        woven.append([*pieces, part[position:]])
    leading: list[Piece] = [piece for person in unplaced for piece in (person, " ")]
    if leading and parts[0].startswith(("```", "~~~")):
        leading[-1] = "\n"  # A code fence works only at the start of a line.
    woven[0][:0] = leading
    return [[piece for piece in pieces if piece] for pieces in woven]


def as_text(pieces: Sequence[Piece]) -> str:
    return "".join(piece if isinstance(piece, str) else f"@{piece.name}" for piece in pieces)


def _spans(text: str, people: Sequence[Person]) -> list[tuple[int, int, Person]]:
    """Returns where each person is first named, outside code and links."""
    if not people or ("@" not in text and "＠" not in text):
        return []
    prose = _CODE_OR_LINK.sub(lambda found: " " * len(found[0]), text)
    unplaced = {names.key(person.name): person for person in reversed(people)}
    found = names.find(prose, list(unplaced))
    return [(start, end, unplaced.pop(name)) for start, end, name in found if name in unplaced]
