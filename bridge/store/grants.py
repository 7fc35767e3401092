"""What the owner has allowed for good, by answering `always`."""

import sqlite3


class Grants:
    """Reads and writes the table of standing permissions. The CLIs' own rules are never changed."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def has(self, project: str, key: str) -> bool:
        query = "SELECT 1 FROM grants WHERE project = ? AND key = ?"
        return self._sql.execute(query, (project, key)).fetchone() is not None

    def add(self, project: str, key: str) -> None:
        self._sql.execute("INSERT OR IGNORE INTO grants VALUES (?, ?)", (project, key))

    def revoke_all(self) -> int:
        return self._sql.execute("DELETE FROM grants WHERE 1").rowcount
