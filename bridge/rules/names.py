"""Finds `@Name` in text, both in what people type to us and in what the host writes."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

# Chinese, Japanese and Thai put no space after a name, so their letters do not lengthen it.
_UNSPACED_SCRIPTS = (range(0x0E00, 0x0E80), range(0x3040, 0x3100), range(0x3400, 0xA000))
# These characters before an `@` make it part of a link, a path or an address.
_JOINED_BEFORE = "/=+%"
# These characters after a name do so too, if a letter follows them, as in `@types/node`.
_JOINED_AFTER = "-./@"
_EMOJI_CATEGORIES = ("So", "Sk", "Me", "Cf", "Cn")


def find(text: str, names: Iterable[str]) -> Iterator[tuple[int, int, str]]:
    """Yields where each `@Name` starts and ends, and the name in lower case.

    A full-width `＠` counts too. The longest name wins, so that "@Ann Lee" is not taken for Ann.
    """
    if "@" not in text and "＠" not in text:
        return
    lowered = _lower(text).replace("＠", "@")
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


def key(name: str) -> str:
    """Returns the form of a name that `find` yields."""
    return _lower(name).replace("＠", "@")


def as_typed(name: str) -> list[str]:
    """Returns the ways in which people type a name: whole, and without its emoji."""
    plain = "".join(c for c in name if unicodedata.category(c) not in _EMOJI_CATEGORIES and c != "\ufe0f")
    return [name, " ".join(plain.split())]


def _lower(text: str) -> str:
    # The dotted capital I is the one letter whose lower case is longer, which would shift every position.
    # The Greek final sigma becomes the ordinary one, since its form depends on what follows the name.
    return text.replace("İ", "i").lower().replace("\u03c2", "\u03c3")


def _ends_a_name(text: str, end: int) -> bool:
    is_joined = end < len(text) and text[end] in _JOINED_AFTER
    after = end + 1 if is_joined else end
    return after == len(text) or not _is_letter(text[after])


def _is_letter(character: str) -> bool:
    is_in_a_word = character.isalnum() or character == "_"
    return is_in_a_word and not any(ord(character) in script for script in _UNSPACED_SCRIPTS)
