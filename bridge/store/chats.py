"""What we last knew about chats, their members and people, and the project that each of the owner's own works in.

Their own chats are their direct chat and each work room.
"""

import sqlite3
from collections.abc import Iterable
from typing import TypeVar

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
        row = (chat.id, chat.is_group, chat.peer_id, chat.title, chat.description, chat.owner_id, chat.gone)
        self._sql.execute(query, row)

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
