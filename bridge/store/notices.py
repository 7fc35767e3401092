"""What the bridge itself has yet to say to the owner, such as the greeting, a failure or the reply to a command."""

import sqlite3
from typing import NamedTuple

from bridge.basics.ids import new_id
from bridge.basics.running import Changes
from bridge.store.database import Table
from bridge.store.projects import Projects


class Notice(NamedTuple):
    """One message for the owner. Its message ids follow from `id`, so a repeat makes no second copy."""

    id: str
    text: str
    is_context: bool  # whether later turns may show it to the host
    chat_id: str
    interrupts: bool  # whether a bare answer could be meant for it, even if it is not context


class Notices(Table):
    """The queue of each own chat's unsent notices. It is a table, so a notice can share a commit with its cause."""

    def __init__(self, sql: sqlite3.Connection, projects: Projects) -> None:
        super().__init__(sql)
        self._projects = projects
        self.changes = Changes()

    def add(
        self,
        text: str,
        about: str | None = None,
        *,
        is_context: bool = False,
        interrupts: bool = False,
        notice_id: str = "",
    ) -> None:
        """Queues a notice for the direct chat, or for the chat that it is about if that is a work room."""
        notice = Notice(notice_id or new_id(), text, is_context, self._projects.own_chat(about), interrupts)
        self._sql.execute("INSERT OR IGNORE INTO notices VALUES (?, ?, ?, ?, ?)", notice)
        self.changes.announce()

    def chats(self) -> list[str]:
        return self._all(str, "SELECT DISTINCT chat_id FROM notices")

    def oldest(self, chat_id: str) -> Notice | None:
        return self._one(Notice, "SELECT * FROM notices WHERE chat_id = ? ORDER BY rowid LIMIT 1", chat_id)

    async def sent(self, chat_id: str) -> None:
        await self.changes.until(lambda: not self.oldest(chat_id))

    def redirect(self, chat_id: str, heading: str) -> None:
        query = "UPDATE notices SET chat_id = ?, text = ? || text WHERE chat_id = ?"
        self._sql.execute(query, (self._projects.owner_chat, heading, chat_id))
        self.changes.announce()

    def remove(self, notice_id: str) -> None:
        self._sql.execute("DELETE FROM notices WHERE id = ?", (notice_id,))
        self.changes.announce()
