"""Finding messages by their words or their files, in scans that are made off the event loop."""

import itertools
import re
import unicodedata
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from bridge.store.database import open_for_reading
from bridge.store.history import decode_transcripts

CLUE_LETTERS = 20
# These are parts of İ, ß, the Greek letters with an iota below, and the Armenian word for "and".
_PARTS_OF_OTHER_LETTERS = "is\u0131\u03b9\u0565\u0582"
# The final sigma, the micro sign and the Kelvin sign are forms of these letters.
_VARIANTS = {"\u03c3": "\u03c2", "\u03bc": "\u00b5", "k": "\u212a"}
# Text copied from a PDF can have one character for each of these.
_LIGATURES = re.compile(r"(?i)f[fil]+|st")
# GLOB would miss a voice note's words, and any text after a NUL.
_BEYOND_GLOB = ("transcripts IS NOT NULL", "instr(CAST(text AS BLOB), x'00')")


class Search(NamedTuple):
    """Which messages are wanted. `before` and `after` are messages' numbers.

    A rare variant of a letter, such as the ohm sign for omega, may be found only by a query that spells it so.
    """

    query: str
    chat_id: str | None
    before: int
    with_groups: bool
    limit: int
    after: int = 0


def numbers_of_matches(database: Path, search: Search) -> list[int]:
    """Returns the numbers of the newest matches. It has a connection of its own, so any thread may call it.

    This is a scan, because an index would slow every arrival and would keep the words of a recalled message.
    SQLite rules out the messages that lack a part of one word, and Python checks the rest.
    """
    words = _folded(search.query).split()
    clauses = ["n < :before", "n > :after", "text IS NOT NULL"]
    if search.chat_id:
        clauses.append("chat_id = :chat_id")
    if patterns := _patterns(_clue(search.query)):
        globs = [f"text GLOB :{name}" for name in patterns]
        clauses.append(f"({' OR '.join([*globs, *_BEYOND_GLOB])})")
    if not search.with_groups:
        clauses.append("+chat_id NOT IN (SELECT id FROM chats WHERE is_group)")
    values = search._asdict() | patterns
    with closing(open_for_reading(database)) as sql:
        query = f"SELECT n, text, transcripts FROM messages WHERE {' AND '.join(clauses)} ORDER BY n DESC"
        matches = (n for n, text, spoken in sql.execute(query, values) if _holds(words, text, spoken))
        return list(itertools.islice(matches, search.limit))


def ids_with_files_from(database: Path, sender_id: str) -> list[str]:
    """Returns the ids of that sender's messages that have files. Any thread may call it."""
    with closing(open_for_reading(database)) as sql:
        query = "SELECT id FROM messages WHERE sender_id = ? AND attachments IS NOT NULL"
        return [message_id for (message_id,) in sql.execute(query, (sender_id,))]


def _holds(words: list[str], text: str, stored_transcripts: str | None) -> bool:
    if stored_transcripts:
        text = " ".join([text, *(it.text or "" for it in decode_transcripts(stored_transcripts).values())])
    return all(map(_folded(text).__contains__, words))


def _clue(query: str) -> str:
    """Returns the longest part of a word whose letters each stand for one letter of the text, in lower case."""

    def is_plain(letter: str) -> bool:
        folded = letter.casefold()
        if len(folded) > 1 or folded in _PARTS_OF_OTHER_LETTERS or letter not in _cases(folded):
            return False
        if letter.isascii():
            return letter.isalnum()
        # A text may spell a letter such as é as two characters.
        return not (unicodedata.combining(letter) or unicodedata.decomposition(letter))

    words = _LIGATURES.sub(" ", query).split() if unicodedata.is_normalized("NFC", query) else []
    parts = ("".join(part) for word in words for plain, part in itertools.groupby(word, is_plain) if plain)
    return max(parts, key=len, default="")[:CLUE_LETTERS].casefold()


def _patterns(clue: str) -> dict[str, str]:
    """Returns named GLOB patterns that together find the clue in any case. LIKE knows only the cases of ASCII.

    Each case of the first letter has a pattern of its own, because one that starts with a set is far slower.
    """
    # A Korean syllable can be spelled as its letters, as in a file's name on macOS.
    spellings = dict.fromkeys([clue, unicodedata.normalize("NFD", clue)] if clue else [])
    patterns = (
        f"*{first}{''.join(f'[{_cases(letter)}]' for letter in spelling[1:])}*"
        for spelling in spellings
        for first in _cases(spelling[0])
    )
    return {f"pattern{n}": pattern for n, pattern in enumerate(patterns)}


def _cases(letter: str) -> str:
    return "".join(dict.fromkeys(letter + letter.upper() + letter.lower() + _VARIANTS.get(letter, "")))


def _folded(text: str) -> str:
    """Returns the text without case. Turkish pairs its dotted and dotless i differently, so all count as one."""
    folded = unicodedata.normalize("NFC", text).casefold()
    return folded if folded.isascii() else folded.replace("i\u0307", "i").replace("\u0131", "i")
