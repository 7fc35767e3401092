"""The words of voice notes. They are kept in their message's row, so whatever erases that erases them."""

import json
import sqlite3
from typing import NamedTuple


class Transcript(NamedTuple):
    """A note's words, or why there are none. It is final once the command has run on the note."""

    text: str | None = None
    error: str | None = None
    is_final: bool = True


def decode(stored: str) -> dict[int, Transcript]:
    return {int(position): Transcript(*fields) for position, fields in json.loads(stored).items()}


class Transcripts:
    """Reads and writes each message's transcripts, by the position of the attachment."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def of(self, message_id: str) -> dict[int, Transcript]:
        row = self._sql.execute("SELECT transcripts FROM messages WHERE id = ?", (message_id,)).fetchone()
        return decode(row[0]) if row and row[0] else {}

    def put(self, message_id: str, position: int, transcript: Transcript) -> None:
        self._sql.execute(
            "UPDATE messages SET transcripts = ? WHERE id = ? AND text IS NOT NULL",
            (json.dumps(self.of(message_id) | {position: transcript}), message_id),
        )
