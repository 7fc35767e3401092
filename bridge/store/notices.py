"""What the bridge itself has to say to the owner: the greeting, a failure, the reply to a command."""

import sqlite3
from typing import NamedTuple

from bridge.basics.ids import new_id
from bridge.basics.waiting import Changes


class Notice(NamedTuple):
    """One message for the owner. Its message ids follow from `id`, so a repeat makes no second copy."""

    id: str
    text: str
    is_context: bool  # whether later turns may show it to the host


class Notices:
    """The queue of unsent notices. It is a table, so a notice can share a commit with its cause."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        self._changes = Changes()

    def add(self, text: str, *, is_context: bool = True) -> None:
        self._sql.execute("INSERT INTO notices VALUES (?, ?, ?)", (new_id(), text, is_context))
        self._changes.announce()

    async def oldest(self) -> Notice:
        """Returns the oldest notice, waiting for one if there is none."""
        while not (row := self._sql.execute("SELECT * FROM notices ORDER BY rowid LIMIT 1").fetchone()):
            await self._changes.wait()
        return Notice(*row)

    async def sent(self) -> None:
        await self._changes.until(lambda: not self._sql.execute("SELECT 1 FROM notices").fetchone())

    def remove(self, notice_id: str) -> None:
        self._sql.execute("DELETE FROM notices WHERE id = ?", (notice_id,))
        self._changes.announce()
