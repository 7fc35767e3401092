"""The schedules that the owner has agreed to."""

import sqlite3
from datetime import tzinfo
from typing import NamedTuple

from bridge.basics.running import Changes
from bridge.store.database import Table

MOST_SCHEDULES = 1000


class Schedule(NamedTuple):
    """The owner's words, and either a cron expression or one time. No time up to `through` is due any more."""

    id: str
    text: str
    cron: str | None
    at: float | None
    through: float
    last_due: float = 0
    last_turn: str | None = None
    due: float | None = None  # the next time, which may be in the past
    project: str | None = None
    retries: str | None = None  # the ids of failed turns, parted by spaces, to run in place of its text
    chat_id: str = ""  # the owner's direct chat, or a work room

    def with_due(self, zone: tzinfo | None) -> "Schedule":
        """Returns the schedule with its next time worked out, in that zone."""
        if not self.cron:
            return self._replace(due=self.at)
        from bridge.rules import cron  # A bridge with no schedule does not load cronsim.

        return self._replace(due=cron.next_after(self.cron, self.through, zone))


_COLUMNS = ", ".join(Schedule._fields)


class Schedules(Table):
    """Reads and writes the table of schedules.

    One that has ended keeps its row without its text, so that a request which a crash repeats cannot revive it.
    """

    def __init__(self, sql: sqlite3.Connection) -> None:
        super().__init__(sql)
        self.changes = Changes()

    def add(self, schedule: Schedule) -> None:
        self._insert("INSERT OR IGNORE INTO schedules", schedule)
        self.changes.announce()

    def active(self) -> list[Schedule]:
        return self._all(Schedule, f"SELECT {_COLUMNS} FROM schedules WHERE text IS NOT NULL ORDER BY id")

    def count_except(self, schedule_id: str) -> int:
        query = "SELECT count(*) FROM schedules INDEXED BY due WHERE text IS NOT NULL AND id != ?"
        return self._number(query, schedule_id)

    def soonest(self) -> Schedule | None:
        query = f"SELECT {_COLUMNS} FROM schedules WHERE text IS NOT NULL AND due IS NOT NULL ORDER BY due LIMIT 1"
        return self._one(Schedule, query)

    def advance(self, schedule: Schedule) -> None:
        """Stores how far it has got. One that is for a single time ends when it has been due."""
        query = """UPDATE schedules SET through = :through, last_due = :last_due, last_turn = :last_turn, due = :due,
                   text = CASE WHEN cron IS NULL AND :last_due THEN NULL ELSE text END WHERE id = :id"""
        self._sql.execute(query, schedule._asdict())

    def end(self, schedule_id: str, now: float) -> bool:
        """Ends a schedule. Returns False if there never was one of that id, or if it was for one time and has run."""
        query = """UPDATE schedules SET text = NULL, through = ?
                   WHERE id = ? AND (cron NOT NULL OR NOT last_due)"""
        return self._sql.execute(query, (now, schedule_id)).rowcount == 1

    def end_retries(self, chat_id: str, project: str | None) -> None:
        """Ends a chat's waits for a usage limit, in that project or in all."""
        query = """UPDATE schedules SET text = NULL
                   WHERE retries IS NOT NULL AND chat_id = ? AND project = coalesce(?, project)"""
        self._sql.execute(query, (chat_id, project))
