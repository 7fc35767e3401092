"""The small tables: loose facts, notices for the owner, approval verdicts, plans, unreadable frames."""

import json
import sqlite3
from typing import Any, NamedTuple

from bridge.basics.ids import new_id

UNREADABLE_KEPT = 100


class Notice(NamedTuple):
    id: str
    text: str
    is_context: bool


class StoredVerdict(NamedTuple):
    n: int
    outcome: str
    result: Any


class Records:
    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def fact(self, name: str, default: Any = None) -> Any:
        row = self._sql.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def put_fact(self, name: str, value: object) -> None:
        if value is None:
            self._sql.execute("DELETE FROM facts WHERE name = ?", (name,))
        else:
            self._sql.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def add_notice(self, text: str, is_context: bool) -> None:
        self._sql.execute("INSERT INTO notices VALUES (?, ?, ?)", (new_id(), text, is_context))

    def next_notice(self) -> Notice | None:
        row = self._sql.execute("SELECT * FROM notices ORDER BY rowid LIMIT 1").fetchone()
        return Notice(*row) if row else None

    def drop_notice(self, notice_id: str) -> None:
        self._sql.execute("DELETE FROM notices WHERE id = ?", (notice_id,))

    def add_verdict(self, message_id: str, request_id: str, outcome: str, result: object, at: float) -> None:
        self._sql.execute(
            "INSERT OR IGNORE INTO verdicts VALUES (NULL, ?, ?, ?, ?, ?)",
            (message_id, request_id, outcome, json.dumps(result), at),
        )

    def verdict(self, request_id: str, after: int) -> StoredVerdict | None:
        query = "SELECT n, outcome, result FROM verdicts WHERE n > ? AND request_id = ? ORDER BY n LIMIT 1"
        row = self._sql.execute(query, (after, request_id)).fetchone()
        return StoredVerdict(row[0], row[1], json.loads(row[2])) if row else None

    def last_verdict(self) -> int:
        return int(self._sql.execute("SELECT max(n) FROM verdicts").fetchone()[0] or 0)

    def plan(self, plan_id: str) -> Any:
        row = self._sql.execute("SELECT plan FROM plans WHERE id = ?", (plan_id,)).fetchone()
        return json.loads(row[0]) if row else None

    def put_plan(self, plan_id: str, plan: object, now: float) -> None:
        self._sql.execute("REPLACE INTO plans VALUES (?, ?, ?)", (plan_id, now, json.dumps(plan)))

    def set_aside(self, cause: str, frame: str | None, at: float) -> None:
        added = self._sql.execute("INSERT INTO unreadable VALUES (NULL, ?, ?, ?)", (at, cause, frame))
        self._sql.execute("DELETE FROM unreadable WHERE n <= ? - ?", (added.lastrowid, UNREADABLE_KEPT))

    def expire(self, before: float) -> None:
        for table, column in (("verdicts", "at"), ("plans", "made_at"), ("unreadable", "at")):
            self._sql.execute(f"DELETE FROM {table} WHERE {column} < ?", (before,))
