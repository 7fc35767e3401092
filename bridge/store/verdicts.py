"""The owner's answers to ClawChat's approval cards."""

import json
import sqlite3
from typing import NamedTuple

from bridge.basics.running import Changes
from bridge.store.database import Table


class StoredVerdict(NamedTuple):
    """One answer to a card. `n` counts verdicts in the order they came."""

    n: int
    outcome: str
    result: object


class Verdicts(Table):
    """Keeps each verdict from the moment that its frame arrives, so a restart cannot lose one."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        super().__init__(sql)
        self.changes = Changes()

    def add(self, message_id: str, request_id: str, outcome: str, result: object, at: float) -> None:
        query = "INSERT OR IGNORE INTO verdicts VALUES (NULL, ?, ?, ?, ?, ?)"
        self._sql.execute(query, (message_id, request_id, outcome, json.dumps(result), at))
        self.changes.announce()

    def first(self, request_id: str, after: int) -> StoredVerdict | None:
        query = "SELECT n, outcome, result FROM verdicts WHERE n > ? AND request_id = ? ORDER BY n LIMIT 1"
        found = self._one(StoredVerdict, query, after, request_id)
        return found and found._replace(result=json.loads(str(found.result)))

    def last_n(self) -> int:
        return self._number("SELECT max(n) FROM verdicts")
