"""What we last knew about chats, their members and people, and the project that each of the owner's own works in.

Their own chats are their direct chat and each work room.
"""

import sqlite3
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from bridge.rules.values import Chat, Person
from bridge.store.database import Table

T = TypeVar("T")

REMEMBERED = 1000


class Chats(Table):
    """Reads and writes the tables of chats, people and members."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        super().__init__(sql)
        self._chats: dict[str, Chat] = {}
        self._people: dict[str, Person] = {}

    def _remember(self, memo: dict[str, T], key: str, value: T) -> T:
        """Caches a row, since a turn reads the same few often. One that may yet be rolled back is not cached."""
        if len(memo) >= REMEMBERED:
            memo.clear()
        if not self._sql.in_transaction:
            memo[key] = value
        return value

    def get(self, chat_id: str) -> Chat | None:
        if chat := self._chats.get(chat_id):
            return chat
        query = "SELECT is_group, peer_id, title, description, owner_id, gone FROM chats WHERE id = ?"
        row = self._sql.execute(query, (chat_id,)).fetchone()
        return self._remember(self._chats, chat_id, Chat(chat_id, bool(row[0]), *row[1:])) if row else None

    def known(self, chat_id: str) -> Chat:
        """Returns a chat that has had a message or a turn, and so is certain to be on record."""
        chat = self.get(chat_id)
        assert chat is not None, chat_id
        return chat

    def name_of(self, chat_id: str) -> str:
        """Returns a group's title or the name of a direct chat's other person, or else the id."""
        chat = self.get(chat_id) or Chat(chat_id, is_group=True)
        peer = self.person(chat.peer_id) if chat.peer_id else None
        return (peer.name if peer else chat.title) or chat_id

    def direct_with(self, user_id: str) -> str | None:
        return self._one(str, "SELECT id FROM chats WHERE peer_id = ?", user_id)

    def put(self, chat: Chat) -> None:
        self._chats.pop(chat.id, None)
        query = """INSERT INTO chats (id, is_group, peer_id, title, description, owner_id, gone)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE
                   SET is_group = ?2, peer_id = coalesce(?3, peer_id),
                       title = ?4, description = ?5, owner_id = ?6, gone = ?7"""
        self._sql.execute(query, chat[:7])

    def door_used_at(self, chat_id: str) -> int | None:
        return self._one(int, "SELECT door_used_at FROM chats WHERE id = ?", chat_id)

    def shut_door(self, chat_id: str, n: int) -> None:
        self._sql.execute("UPDATE chats SET door_used_at = ? WHERE id = ?", (n, chat_id))

    def person(self, user_id: str) -> Person | None:
        if person := self._people.get(user_id):
            return person
        person = self._one(Person, "SELECT id, name, kind FROM people WHERE id = ?", user_id)
        return person and self._remember(self._people, user_id, person)

    def put_people(self, people: Iterable[Person]) -> None:
        """Stores people. An answer that leaves out a name or a type does not erase the one that we have."""
        self._people.clear()
        query = """INSERT INTO people VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE
                   SET name = coalesce(nullif(?2, ''), name), kind = coalesce(nullif(?3, 'unknown'), kind)
                   WHERE name != ?2 OR kind != ?3"""
        self._sql.executemany(query, people)

    def is_member(self, chat_id: str, user_id: str) -> bool:
        return bool(self._number("SELECT 1 FROM members WHERE chat_id = ? AND user_id = ?", chat_id, user_id))

    def members(self, chat_id: str) -> list[Person]:
        query = "SELECT id, name, kind FROM members JOIN people ON id = user_id WHERE chat_id = ?"
        return self._all(Person, query, chat_id)

    def put_members(self, chat_id: str, people: list[Person]) -> None:
        self.put_people(people)
        self._sql.execute("DELETE FROM members WHERE chat_id = ?", (chat_id,))
        rows = ((chat_id, person.id) for person in people)
        self._sql.executemany("INSERT OR IGNORE INTO members VALUES (?, ?)", rows)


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
        return f"In {name_of(project or '')}:\n" if is_elsewhere else ""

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
    return PurePath(project).name or "the home"
