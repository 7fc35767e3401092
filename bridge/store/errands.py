"""The errands, from being noticed to being started. The message itself stays in the history."""

from typing import NamedTuple

from bridge.rules.trust import Step
from bridge.store.tables import Table


class Errand(NamedTuple):
    """A message from another chat that needs tools, or the owner."""

    number: int  # the N of `/do N`, which is never used again
    id: str  # for its question, if it has one
    message_id: str
    chat_id: str
    guest: str | None  # who asked, unless that was the owner
    made_at: float
    step: Step
    shown: str | None = None  # a checksum of all that the owner was shown
    turn_id: str | None = None


class Errands(Table):
    """Reads and writes the table of errands."""

    def add(self, errand: Errand) -> Errand:
        """Stores an errand, and returns it with its number."""
        added = self._sql.execute("INSERT INTO errands VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", errand[1:])
        return errand._replace(number=added.lastrowid or 0)

    def put(self, errand: Errand) -> None:
        query = "UPDATE errands SET step = :step, shown = :shown, turn_id = :turn_id WHERE number = :number"
        self._sql.execute(query, errand._asdict())

    def numbered(self, number: int) -> Errand | None:
        return next(iter(self._where("number = ?", number)), None)

    def has(self, message_id: str) -> bool:
        return bool(self._where("message_id = ?", message_id))

    def at(self, *steps: Step) -> list[Errand]:
        return [errand for step in steps for errand in self._where("step = ?", step)]

    def guests_shown_since(self, moment: float) -> list[str]:
        """Returns the guest of each notice that the owner has had since then."""
        return [it.guest for it in self._where("shown IS NOT NULL AND made_at > ?", moment) if it.guest]

    def _where(self, condition: str, value: object) -> list[Errand]:
        found = self._all(Errand, f"SELECT * FROM errands WHERE {condition}", value)
        return [it._replace(step=Step(it.step)) for it in found]
