"""Finds people's names in a text as they are typed, and makes real mentions of them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from bridge.rules.values import Person

# Chinese, Japanese and Thai put no space after a name, so their letters do not lengthen it.
_UNSPACED_SCRIPTS = (range(0x0E00, 0x0E80), range(0x3040, 0x3100), range(0x3400, 0xA000))
# These characters before an `@` make it part of a link, a path or an address.
_JOINED_BEFORE = "/=+%"
# These characters after a name do so too, if a letter follows them, as in `@types/node`.
_JOINED_AFTER = "-./@"
_EMOJI_CATEGORIES = ("So", "Sk", "Me", "Cf", "Cn")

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


def find(text: str, names: Iterable[str]) -> Iterator[tuple[int, int, str]]:
    """Yields where each `@Name` starts and ends, and the name in lower case.

    A full-width `＠` counts too. The longest name wins, so that "@Ann Lee" is not taken for Ann.
    """
    if "@" not in text and "＠" not in text:
        return
    lowered = key(text)
    present = {name for name in map(key, names) if name and f"@{name}" in lowered}
    if not present:
        return
    choices = "|".join(map(re.escape, sorted(present, key=len, reverse=True)))
    for found in re.finditer(f"@(?:{choices})", lowered):
        start = found.start()
        if start and (_is_letter(text[start - 1]) or text[start - 1] in _JOINED_BEFORE):
            continue
        for end in range(found.end(), start + 1, -1):
            if lowered[start + 1 : end] in present and _ends_a_name(text, end):
                yield start, end, lowered[start + 1 : end]
                break


@lru_cache  # It is asked of our own name at each message.
def as_typed(name: str) -> tuple[str, str]:
    """Returns the ways in which people type a name: whole, and without its emoji."""
    plain = "".join(c for c in name if unicodedata.category(c) not in _EMOJI_CATEGORIES and c != "\ufe0f")
    return name, " ".join(plain.split())


def key(text: str) -> str:
    """Returns the form of a name that `find` yields. It is as long as the name."""
    # The dotted capital I is the one letter whose lower case is longer, which would shift every position.
    # The Greek final sigma becomes the ordinary one, since its form depends on what follows the name.
    return text.replace("İ", "i").lower().replace("\u03c2", "\u03c3").replace("＠", "@")


def _ends_a_name(text: str, end: int) -> bool:
    is_joined = end < len(text) and text[end] in _JOINED_AFTER
    after = end + 1 if is_joined else end
    return after == len(text) or not _is_letter(text[after])


def _is_letter(character: str) -> bool:
    is_in_a_word = character.isalnum() or character == "_"
    return is_in_a_word and not any(ord(character) in script for script in _UNSPACED_SCRIPTS)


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
    unplaced = {key(person.name): person for person in reversed(people)}
    found = find(prose, list(unplaced))
    return [(start, end, unplaced.pop(name)) for start, end, name in found if name in unplaced]
