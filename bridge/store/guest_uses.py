"""What guests' runs have used up: web searches, and reminders that were posted."""

from bridge.store.database import Table


class GuestUses(Table):
    """Keeps the counts that must outlast a restart. It holds none of a guest's words."""

    def add_search(self, chat_id: str, at: float) -> None:
        self._sql.execute("INSERT INTO guest_uses VALUES (?, NULL, ?)", (chat_id, at))

    def add_reminder(self, chat_id: str, name: str, at: float) -> None:
        self._sql.execute("INSERT INTO guest_uses VALUES (?, ?, ?)", (chat_id, name, at))

    def searches_since(self, moment: float) -> int:
        return self._number("SELECT count(*) FROM guest_uses WHERE at > ? AND reminder IS NULL", moment)

    def reminders_since(self, chat_id: str, moment: float) -> list[str]:
        """Returns the names of those that were posted in the chat."""
        query = "SELECT reminder FROM guest_uses WHERE at > ? AND chat_id = ? AND reminder IS NOT NULL"
        return self._all(str, query, moment, chat_id)
