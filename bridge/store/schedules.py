"""The schedules that the owner has agreed to."""

import sqlite3
from typing import NamedTuple

from bridge.basics.waiting import Changes


class Schedule(NamedTuple):
    """The owner's words, and either a cron expression or one time. No time up to `through` is due any more."""

    id: str
    text: str
    cron: str | None
    at: float | None
    through: float
    last_due: float = 0
    last_turn: str | None = None


_COLUMNS = ", ".join(Schedule._fields)


class Schedules:
    """Reads and writes the table of schedules.

    One that has ended keeps its row without its text, so that a request which a crash repeats cannot revive it.
    """

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        self.changes = Changes()

    def add(self, schedule: Schedule) -> None:
        self._sql.execute(
            f"INSERT OR IGNORE INTO schedules ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", schedule
        )
        self.changes.announce()

    def active(self) -> list[Schedule]:
        rows = self._sql.execute(f"SELECT {_COLUMNS} FROM schedules WHERE text IS NOT NULL ORDER BY id")
        return list(map(Schedule._make, rows))

    def advance(self, schedule: Schedule) -> None:
        self._sql.execute(
            "UPDATE schedules SET through = :through, last_due = :last_due, last_turn = :last_turn WHERE id = :id",
            schedule._asdict(),
        )

    def end(self, schedule_id: str, now: float) -> bool:
        """Ends a schedule, and returns whether there ever was one of that id."""
        query = "UPDATE schedules SET text = NULL, through = ? WHERE id = ?"
        return self._sql.execute(query, (now, schedule_id)).rowcount == 1

    def expire(self, before: float) -> None:
        self._sql.execute("DELETE FROM schedules WHERE text IS NULL AND through < ?", (before,))
