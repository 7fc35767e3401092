"""Frames that could not be read."""

import sqlite3

KEPT = 100


class UnreadableFrames:
    """Keeps the beginnings of the latest unreadable frames, for a person to look at."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def add(self, cause: str, excerpt: str | None, at: float) -> None:
        added = self._sql.execute("INSERT INTO unreadable VALUES (NULL, ?, ?, ?)", (at, cause, excerpt))
        self._sql.execute("DELETE FROM unreadable WHERE n <= ? - ?", (added.lastrowid, KEPT))

    def expire(self, before: float) -> None:
        self._sql.execute("DELETE FROM unreadable WHERE at < ?", (before,))
