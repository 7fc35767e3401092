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
    SQLite rules out most plain ASCII texts by itself. Only Python knows the cases of other scripts.
    """
    words = _folded(search.query).split()
    clauses = ["n < :before", "text IS NOT NULL"]
    if search.chat_id:
        clauses.append("chat_id = :chat_id")
    if words:
        clauses.append("(instr(lower(text), :longest) OR length(text) != length(CAST(text AS BLOB)))")
    if not search.with_groups:
        clauses.append("+chat_id NOT IN (SELECT id FROM chats WHERE is_group)")
    values = search._asdict() | {"longest": max(words, key=len, default="")}
    with closing(open_for_reading(database)) as sql:
        rows = sql.execute(
            f"SELECT n, text FROM messages WHERE {' AND '.join(clauses)} ORDER BY n DESC", values
        )
        matches = (n for n, text in rows if all(map(_folded(text).__contains__, words)))
        return list(itertools.islice(matches, search.limit))


def _folded(text: str) -> str:
    """Returns the text without case. Turkish pairs its dotted and dotless i differently, so all count as one."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return folded if folded.isascii() else folded.replace("i\u0307", "i").replace("\u0131", "i")
