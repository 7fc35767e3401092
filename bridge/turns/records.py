"""The row of each turn. It outlives the file, so the id stays a good destination."""

import sqlite3
from collections.abc import Container, Iterable
from typing import NamedTuple

from bridge.formats.turn import Trust
from bridge.rules.scheduled import is_scheduled
from bridge.turns.states import State


class TurnRecord(NamedTuple):
    """What never changes about a turn. `first_n` and `last_n` number its first and last stored messages."""

    id: str
    chat_id: str
    made_at: float
    trust: Trust
    first_n: int
    last_n: int
    last_message_id: str

    @property
    def is_scheduled(self) -> bool:
        return is_scheduled(self.last_message_id)


def lowest_trust(records: Iterable[TurnRecord]) -> Trust:
    return "owner" if {record.trust for record in records} == {"owner"} else "guest"


_COLUMNS = ", ".join(TurnRecord._fields)


class TurnRecords:
    """Reads and writes the table of turns, whose column `reason` holds the state."""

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

    def state(self, turn_id: str) -> State | None:
        row = self._sql.execute("SELECT reason FROM turns WHERE id = ?", (turn_id,)).fetchone()
        return State(row[0]) if row else None

    def set_state(self, turn_id: str, state: State) -> None:
        self._sql.execute("UPDATE turns SET reason = ? WHERE id = ?", (state.value, turn_id))

    def keep_until(self, turn_id: str, moment: float) -> None:
        self._sql.execute(
            "UPDATE turns SET needed_until = ?1 WHERE id = ?2 AND needed_until < ?1", (moment, turn_id)
        )

    def expire(self, before: float, keep: Container[str]) -> None:
        old = self._sql.execute(
            "SELECT id FROM turns WHERE max(made_at, needed_until) < ?", (before,)
        ).fetchall()
        self._sql.executemany("DELETE FROM turns WHERE id = ?", (row for row in old if row[0] not in keep))
