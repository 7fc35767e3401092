"""The stored errands."""

import json
from typing import NamedTuple

from bridge.rules.trust import ErrandStep
from bridge.store.database import Table


class Errand(NamedTuple):
    """A message from another chat that needs tools, or the owner."""

    number: int  # the N of `/do N`, which is never used again
    id: str  # for its question, if it has one
    message_id: str
    chat_id: str
    guest: str | None  # who asked, unless that was the owner
    made_at: float
    step: ErrandStep
    shown: str | None = None  # a checksum of all that the owner was shown
    turn_id: str | None = None
    brought: tuple[str, ...] = ()  # the ids of the earlier messages that it is about
    answer: str | None = None  # It is kept only for the owner's own.
    answered_n: int | None = None  # the number of the newest message by then


class Errands(Table):
    """Reads and writes the table of errands."""

    def add(self, errand: Errand) -> Errand:
        """Stores an errand, and returns it with its number."""
        query = """INSERT INTO errands (id, message_id, chat_id, guest, made_at, step, brought)
                   VALUES (:id, :message_id, :chat_id, :guest, :made_at, :step, :brought)"""
        added = self._sql.execute(query, errand._asdict() | {"brought": json.dumps(errand.brought)})
        return errand._replace(number=added.lastrowid or 0)

    def put(self, errand: Errand) -> None:
        query = "UPDATE errands SET step = :step, shown = :shown, turn_id = :turn_id WHERE number = :number"
        self._sql.execute(query, errand._asdict())

    def put_answer(self, number: int, answer: str, answered_n: int) -> None:
        query = "UPDATE errands SET answer = ?, answered_n = ? WHERE number = ?"
        self._sql.execute(query, (answer, answered_n, number))

    def numbered(self, number: int) -> Errand | None:
        return next(iter(self._where("number = ?", number)), None)

    def of_message(self, message_id: str) -> Errand | None:
        return next(iter(self._where("message_id = ?", message_id)), None)

    def latest_in(self, chat_id: str, most: int) -> list[Errand]:
        return self._where("chat_id = ? ORDER BY number DESC LIMIT ?", chat_id, most)[::-1]

    def latest_answered(self, since_n: int, most: int) -> list[Errand]:
        return self._where("answered_n >= ? ORDER BY number DESC LIMIT ?", since_n, most)[::-1]

    def at(self, *steps: ErrandStep) -> list[Errand]:
        return [errand for step in steps for errand in self._where("step = ?", step)]

    def guests_shown_since(self, moment: float) -> list[str]:
        """Returns the guest of each notice that the owner has had since then."""
        return [it.guest for it in self._where("shown IS NOT NULL AND made_at > ?", moment) if it.guest]

    def _where(self, condition: str, *values: object) -> list[Errand]:
        query = f"SELECT {', '.join(Errand._fields)} FROM errands WHERE {condition}"
        rows = (Errand(*row) for row in self._sql.execute(query, values))
        return [
            it._replace(step=ErrandStep(it.step), brought=tuple(json.loads(str(it.brought)))) for it in rows
        ]
