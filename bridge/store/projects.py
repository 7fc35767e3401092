"""Which project the owner's orders, and all else in their direct chat, belong to."""

import sqlite3
from pathlib import PurePath


class Projects:
    """Notes each message's project as it is stored. A project is a folder's path, as `Home.portable` gives it.

    The core only keeps these. Without a host to run there is no current project, and nothing is noted.
    """

    def __init__(self, sql: sqlite3.Connection, owner_chat: str) -> None:
        self._sql = sql
        self._owner_chat = owner_chat
        self.current: str | None = None

    def are_kept_for(self, chat_id: str) -> bool:
        return self.current is not None and chat_id == self._owner_chat

    def of_message(self, message_id: str) -> str | None:
        row = self._sql.execute("SELECT project FROM messages WHERE id = ?", (message_id,)).fetchone()
        return row[0] if row else None

    def assign(self, message_id: str, chat_id: str, project: str | None = None) -> None:
        """Gives a message that project, or else the current one."""
        if self.are_kept_for(chat_id):
            self._sql.execute(
                "UPDATE messages SET project = ? WHERE id = ?", (project or self.current, message_id)
            )

    def heading(self, chat_id: str, project: str | None) -> str:
        """Returns the line that goes before a run's words, if they come from another project than the current."""
        is_elsewhere = self.are_kept_for(chat_id) and project not in (None, self.current)
        return f"In {name_of(project or '')}:\n" if is_elsewhere else ""

    def begin_in(self, project: str) -> None:
        """Makes it the current one at a start. Whatever has no project yet, as from an older release, gets it."""
        self._sql.execute("UPDATE schedules SET project = ? WHERE project IS NULL", (project,))
        for table, rows in (("turns", "1"), ("messages", "text IS NOT NULL")):
            query = f"UPDATE {table} SET project = ? WHERE chat_id = ? AND project IS NULL AND {rows}"
            self._sql.execute(query, (project, self._owner_chat))
        self.current = project

    def move_to(self, project: str, after: int) -> None:
        """Makes it the current one from that message on. Later ones may have come before the move was carried out."""
        values = (project, self._owner_chat, after)
        self._sql.execute(
            "UPDATE messages SET project = ? WHERE +chat_id = ? AND n > ? AND reason IN ('batched', 'woke')",
            values,
        )
        self._sql.execute("UPDATE turns SET project = ? WHERE chat_id = ? AND first_n > ?", values)
        self.current = project


def name_of(project: str) -> str:
    return PurePath(project).name or "the home"
