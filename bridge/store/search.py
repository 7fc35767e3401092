"""Finding stored messages by their words."""

import itertools
import unicodedata
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from bridge.store.database import open_for_reading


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
    SQLite rules out what it can. Python checks the rest, since only it knows the cases of other scripts.
    """
    words = _folded(search.query).split()
    clauses = ["n < :before", "text IS NOT NULL"]
    if search.chat_id:
        clauses.append("chat_id = :chat_id")
    if clue := _clue(words):
        clauses.append("(text LIKE :clue OR instr(text, char(0)))")  # LIKE stops reading at a NUL.
    if not search.with_groups:
        clauses.append("+chat_id NOT IN (SELECT id FROM chats WHERE is_group)")
    values = search._asdict() | {"clue": f"%{clue}%"}
    with closing(open_for_reading(database)) as sql:
        rows = sql.execute(
            f"SELECT n, text FROM messages WHERE {' AND '.join(clauses)} ORDER BY n DESC", values
        )
        matches = (n for n, text in rows if all(map(_folded(text).__contains__, words)))
        return list(itertools.islice(matches, search.limit))


def _clue(words: list[str]) -> str:
    """Returns the longest part of a word that SQLite finds in any case. That leaves out i and s, for İ and ß."""

    def is_plain(letter: str) -> bool:
        if letter.isascii():
            return letter.isprintable() and letter not in "is"
        return letter.upper() == letter and not unicodedata.combining(letter)

    parts = ("".join(part) for word in words for plain, part in itertools.groupby(word, is_plain) if plain)
    return max(parts, key=len, default="")


def _folded(text: str) -> str:
    """Returns the text without case. Turkish pairs its dotted and dotless i differently, so all count as one."""
    folded = unicodedata.normalize("NFC", text).casefold()
    return folded if folded.isascii() else folded.replace("i\u0307", "i").replace("\u0131", "i")
