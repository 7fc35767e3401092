"""The record of each turn. It outlives the file, so the id stays a good destination."""

import sqlite3
from collections.abc import Container, Iterable
from typing import NamedTuple

from bridge.rules.reasons import Reason


class TurnRecord(NamedTuple):
    id: str
    chat_id: str
    made_at: float
    trust: str
    first_n: int
    last_n: int
    last_message_id: str


_COLUMNS = ", ".join(TurnRecord._fields)


class Turns:
    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def add(self, turn: TurnRecord) -> None:
        self._sql.execute(f"INSERT INTO turns ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", turn)

    def get(self, turn_id: str) -> TurnRecord | None:
        row = self._sql.execute(f"SELECT {_COLUMNS} FROM turns WHERE id = ?", (turn_id,)).fetchone()
        return TurnRecord(*row) if row else None

    def last_id(self) -> str:
        return str(self._sql.execute("SELECT max(id) FROM turns").fetchone()[0] or "")

    def running(self) -> list[TurnRecord]:
        rows = self._sql.execute(f"SELECT {_COLUMNS} FROM turns WHERE reason = 'running' ORDER BY id")
        return [TurnRecord(*row) for row in rows]

    def mark(self, turn_ids: Iterable[str], reason: Reason) -> None:
        rows = ((reason.value, turn_id) for turn_id in turn_ids)
        self._sql.executemany("UPDATE turns SET reason = ? WHERE id = ?", rows)

    def mark_reply(self, turn_id: str, reason: Reason) -> None:
        """A request settles its turn, unless a run has it or an answer has already gone out."""
        self._sql.execute(
            "UPDATE turns SET reason = ? WHERE id = ? AND reason NOT IN ('running', 'answered')",
            (reason.value, turn_id),
        )

    def keep_until(self, turn_id: str, moment: float) -> None:
        """For a reminder that names the turn and is due after it would have expired."""
        self._sql.execute(
            "UPDATE turns SET needed_until = ?1 WHERE id = ?2 AND needed_until < ?1", (moment, turn_id)
        )

    def expire(self, before: float, keep: Container[str]) -> None:
        old = self._sql.execute(
            "SELECT id FROM turns WHERE max(made_at, needed_until) < ?", (before,)
        ).fetchall()
        self._sql.executemany("DELETE FROM turns WHERE id = ?", (row for row in old if row[0] not in keep))
