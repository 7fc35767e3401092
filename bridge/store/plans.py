"""The plans for a team or a stage that the owner has been shown."""

import json
import sqlite3
from typing import Literal, NamedTuple


class Step(NamedTuple):
    """One change to a group or an agent."""

    kind: Literal["description", "reply_mode", "line"]
    agent_id: str
    value: str
    label: str


class Plan(NamedTuple):
    """The steps that set up one group, and how many of them are done."""

    group_id: str
    steps: list[Step]
    done: int
    shown_at: int  # the number of the last stored message when the owner was shown the plan


class Plans:
    """Reads and writes the table of plans."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def get(self, plan_id: str) -> Plan | None:
        row = self._sql.execute("SELECT plan FROM plans WHERE id = ?", (plan_id,)).fetchone()
        if row is None:
            return None
        stored = json.loads(row[0])
        return Plan(**stored | {"steps": [Step(*step) for step in stored["steps"]]})

    def put(self, plan_id: str, plan: Plan, now: float) -> None:
        self._sql.execute("REPLACE INTO plans VALUES (?, ?, ?)", (plan_id, now, json.dumps(plan._asdict())))

    def expire(self, before: float) -> None:
        self._sql.execute("DELETE FROM plans WHERE made_at < ?", (before,))
