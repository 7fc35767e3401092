"""Which project each of the owner's own chats works in, and which groups are work rooms."""

import sqlite3
from pathlib import PurePath
from typing import NamedTuple

from bridge.basics.language import phrase, tr
from bridge.store.database import Table


class WorkRoom(NamedTuple):
    """A group that is a work room, or once was."""

    project: str | None = None  # while it is open
    wall: int = 0  # the last message before it opened or closed, which no later prompt may look past
    closed_at: float = 0  # by the machine's clock, as it is compared with the times of files
    private_until: float = 0  # by the server's clock; what the owner sent up to then was for the room


class Projects(Table):
    """Notes each message's project as it is stored. A project is a folder's path, as `Home.portable` gives it.

    The core only keeps these. Without a host to run there is no current project, and nothing is noted.
    """

    def __init__(self, sql: sqlite3.Connection, owner_chat: str) -> None:
        super().__init__(sql)
        self.owner_chat = owner_chat
        self._remembered: dict[str, WorkRoom] | None = None
        self.current: str | None = None  # in the direct chat

    def current_in(self, chat_id: str) -> str | None:
        """Returns the project that a chat works in. Any but the owner's own has none."""
        return self.current and (self.current if chat_id == self.owner_chat else self.room(chat_id).project)

    def own_chat(self, chat_id: str | None) -> str:
        """Returns where the owner is told or asked about a chat: in it if it is a work room, or else directly."""
        return chat_id if chat_id and self.is_work_room(chat_id) else self.owner_chat

    def of_message(self, message_id: str) -> str | None:
        return self._one(str, "SELECT project FROM messages WHERE id = ?", message_id)

    def assign(self, message_id: str, chat_id: str, project: str | None = None) -> None:
        """Gives a message that project, or else its chat's current one."""
        if current := self.current_in(chat_id):
            query = "UPDATE messages SET project = ? WHERE id = ?"
            self._sql.execute(query, (project or current, message_id))

    def heading(self, chat_id: str, project: str | None) -> str:
        """Returns the line that goes before a run's words, if they come from another project than the current."""
        is_elsewhere = project and self.current_in(chat_id) not in (None, project)
        return tr("In {place}:", place=name_of(project or "")) + "\n" if is_elsewhere else ""

    def begin_in(self, project: str) -> None:
        """Makes it the current one at a start. Whatever has no project yet, as from an older release, gets it."""
        self._sql.execute("UPDATE schedules SET project = ? WHERE project IS NULL", (project,))
        for table, rows in (("turns", "1"), ("messages", "text IS NOT NULL")):
            query = f"UPDATE {table} SET project = ? WHERE chat_id = ? AND project IS NULL AND {rows}"
            self._sql.execute(query, (project, self.owner_chat))
        self.current = project

    def move_to(self, chat_id: str, project: str, after: int) -> None:
        """Makes it the chat's current one from that message on, which opens a group as a work room.

        Later messages may have come before the move was carried out.
        """
        values = (project, chat_id, after)
        query = """UPDATE messages SET project = ? WHERE +chat_id = ? AND n > ?
                   AND reason IN ('held', 'batched', 'woke', 'command_due')"""
        self._sql.execute(query, values)
        self._sql.execute("UPDATE turns SET project = ? WHERE chat_id = ? AND first_n > ?", values)
        if chat_id == self.owner_chat:
            self.current = project
        else:
            room = self.room(chat_id)
            self.put_room(chat_id, room._replace(project=project, wall=room.wall if room.project else after))

    # Work rooms

    def _rooms(self) -> dict[str, WorkRoom]:
        """Returns the whole table, which is small and read for every message. What may be rolled back is not kept."""
        if (rooms := self._remembered) is None:
            rooms = {chat_id: WorkRoom(*rest) for chat_id, *rest in self._sql.execute("SELECT * FROM rooms")}
            self._remembered = None if self._sql.in_transaction else rooms
        return rooms

    def room(self, chat_id: str) -> WorkRoom:
        return self._rooms().get(chat_id) or WorkRoom()

    def is_work_room(self, chat_id: str) -> bool:
        return chat_id != self.owner_chat and self.room(chat_id).project is not None

    def work_rooms(self) -> list[str]:
        return [chat_id for chat_id, room in self._rooms().items() if room.project is not None]

    def put_room(self, chat_id: str, room: WorkRoom) -> None:
        self._remembered = None
        self._sql.execute("REPLACE INTO rooms VALUES (?, ?, ?, ?, ?)", (chat_id, *room))

    def move_to_direct_chat(self, chat_id: str) -> None:
        """Hands a chat's notices, questions and schedules to the direct chat."""
        for table in ("notices", "questions", "schedules"):
            query = f"UPDATE {table} SET chat_id = ? WHERE chat_id = ?"
            self._sql.execute(query, (self.owner_chat, chat_id))


def name_of(project: str) -> str:
    return PurePath(project).name or phrase("the home")
