"""The words of voice notes, stored with their messages."""

import json
from typing import NamedTuple

from bridge.store.tables import Table


class Transcript(NamedTuple):
    """A note's words, or why there are none. It is final once the command has run on the note."""

    text: str | None = None
    error: str | None = None
    is_final: bool = True


def decode(stored: str) -> dict[int, Transcript]:
    return {int(position): Transcript(*fields) for position, fields in json.loads(stored).items()}


class Transcripts(Table):
    """Reads and writes each message's transcripts, by the position of the attachment."""

    def of(self, message_id: str) -> dict[int, Transcript]:
        return self._one(decode, "SELECT transcripts FROM messages WHERE id = ?", message_id) or {}

    def put(self, message_id: str, position: int, transcript: Transcript) -> None:
        self._sql.execute(
            "UPDATE messages SET transcripts = ? WHERE id = ? AND text IS NOT NULL",
            (json.dumps(self.of(message_id) | {position: transcript}), message_id),
        )
