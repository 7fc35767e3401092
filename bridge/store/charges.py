"""Each wake that a guest has caused."""

import sqlite3


class Charges:
    """Reads and writes the table that the guests' allowance is counted from."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def add(self, guest: str, at: float) -> None:
        self._sql.execute("INSERT INTO charges VALUES (?, ?)", (guest, at))

    def to_guest(self, guest: str, since: float) -> int:
        query = "SELECT count(*) FROM charges WHERE guest = ? AND at > ?"
        return int(self._sql.execute(query, (guest, since)).fetchone()[0])

    def to_all(self, since: float) -> int:
        return int(self._sql.execute("SELECT count(*) FROM charges WHERE at > ?", (since,)).fetchone()[0])

    def expire(self, before: float) -> None:
        self._sql.execute("DELETE FROM charges WHERE at < ?", (before,))
