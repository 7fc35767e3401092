"""Finding stored messages by their words."""

import itertools
import unicodedata
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from bridge.store.database import open_for_reading

CLUE_LETTERS = 20


class Search(NamedTuple):
    """Which messages are wanted. `before` is a message's number."""

    query: str
    chat_id: str | None
    before: int
    with_groups: bool
    limit: int


def numbers_of_matches(database: Path, search: Search) -> list[int]:
    """Returns the numbers of the newest matches. It has a connection of its own, so any thread may call it.

    This is a scan, because an index would slow every arrival and would keep the words of a recalled message.
    SQLite rules out the messages that lack a part of one word, and Python checks the rest.
    """
    words = _folded(search.query).split()
    clauses = ["n < :before", "text IS NOT NULL"]
    if search.chat_id:
        clauses.append("chat_id = :chat_id")
    if patterns := _patterns(_clue(words)):
        globs = " OR ".join(f"text GLOB :{name}" for name in patterns)
        clauses.append(f"({globs} OR instr(CAST(text AS BLOB), x'00'))")  # GLOB stops reading at a NUL.
    if not search.with_groups:
        clauses.append("+chat_id NOT IN (SELECT id FROM chats WHERE is_group)")
    values = search._asdict() | patterns
    with closing(open_for_reading(database)) as sql:
        rows = sql.execute(
            f"SELECT n, text FROM messages WHERE {' AND '.join(clauses)} ORDER BY n DESC", values
        )
        matches = (n for n, text in rows if all(map(_folded(text).__contains__, words)))
        return list(itertools.islice(matches, search.limit))


def _clue(words: list[str]) -> str:
    """Returns the longest part of a word whose letters each stand for one letter of the text.

    That leaves out i and s, for İ and ß, and a letter such as é, which a text may spell as two characters.
    """

    def is_plain(letter: str) -> bool:
        if letter.isascii():
            return letter.isalnum() and letter not in "is"
        return not (unicodedata.combining(letter) or unicodedata.decomposition(letter))

    parts = ("".join(part) for word in words for plain, part in itertools.groupby(word, is_plain) if plain)
    return max(parts, key=len, default="")[:CLUE_LETTERS]


def _patterns(clue: str) -> dict[str, str]:
    """Returns named GLOB patterns that together find the clue in any case. LIKE knows only the cases of ASCII.

    Each case of the first letter has a pattern of its own, because one that starts with a set is far slower.
    """
    if not clue:
        return {}
    rest = "".join(f"[{_cases(letter)}]" for letter in clue[1:])
    return {f"pattern{n}": f"*{first}{rest}*" for n, first in enumerate(_cases(clue[0]))}


def _cases(letter: str) -> str:
    # Greek has a final sigma, and the micro sign is a mu.
    variants = {"\u03c3": "\u03c2", "\u03bc": "\u00b5"}
    return "".join(dict.fromkeys(letter + letter.upper() + letter.lower() + variants.get(letter, "")))


def _folded(text: str) -> str:
    """Returns the text without case. Turkish pairs its dotted and dotless i differently, so all count as one."""
    folded = unicodedata.normalize("NFC", text).casefold()
    return folded if folded.isascii() else folded.replace("i\u0307", "i").replace("\u0131", "i")
