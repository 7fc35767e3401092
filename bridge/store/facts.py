"""Single values that must outlast a restart, stored by name as JSON."""

import json
import sqlite3
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from bridge.rules.values import GroupSettings

T = TypeVar("T")


class Fact(Generic[T]):
    """One stored value. `decode` builds it from its JSON, and `encode` gives that unless it is JSON as it is."""

    def __init__(
        self,
        sql: sqlite3.Connection,
        name: str,
        decode: Callable[[Any], T],
        encode: Callable[[T], object] | None = None,
    ) -> None:
        self._sql = sql
        self._name = name
        self._decode = decode
        self._encode = encode

    def get(self) -> T | None:
        row = self._sql.execute("SELECT value FROM facts WHERE name = ?", (self._name,)).fetchone()
        return self._decode(json.loads(row[0])) if row else None

    def put(self, value: T | None) -> None:
        """Stores the value, or forgets it if that is None."""
        if value is None:
            self._sql.execute("DELETE FROM facts WHERE name = ?", (self._name,))
        else:
            stored = json.dumps(self._encode(value) if self._encode else value)
            self._sql.execute("REPLACE INTO facts VALUES (?, ?)", (self._name, stored))


class Facts:
    """Names each stored fact of the core, and gives its type."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        # The agent's own name and behavior, as the server last gave them.
        self.profile = Fact[tuple[str, str]](sql, "profile", tuple)
        self.group_settings = Fact(sql, "group_settings", _decode_group_settings, _encode_group_settings)
        self.locale = Fact[str](sql, "locale", str)  # the owner's
        # The id of the pairing whose owner has been greeted.
        self.greeted = Fact[str](sql, "greeted", str)
        # Set once the two folders have been made private, so that a later chmod stands.
        self.made_private = Fact[bool](sql, "made_private", bool)
        # When the newest message that retention has deleted was sent.
        self.forgotten_through = Fact[float](sql, "forgotten_through", float)
        # The last `history.truncated` that the owner was told of.
        self.last_truncation = Fact[str](sql, "last_truncation", str)
        # Set from a home's first start until its first replay has ended.
        self.is_new_device = Fact[bool](sql, "is_new_device", bool)
        # When the owner last heard of each of the two allowances running out.
        self.told_over_budget = Fact[dict[str, float]](sql, "told_over_budget", dict)
        # When each guest was last shown that theirs has.
        self.shown_over_budget = Fact[dict[str, float]](sql, "shown_over_budget", dict)
        # Set once a turn has been finished here, or the owner has been told that nobody reads `inbox/`.
        self.knows_of_hosts = Fact[bool](sql, "knows_of_hosts", bool)
        # Set once the owner has heard that the attached session is held up, until it takes another turn.
        self.told_of_hold_up = Fact[bool](sql, "told_of_hold_up", bool)

    def fresh_from(self, chat_id: str) -> Fact[int]:
        """Returns the fact that holds the number of the chat's last `/new`."""
        return Fact(self._sql, f"fresh_from {chat_id}", int)

    def told_of_door(self, chat_id: str) -> Fact[int]:
        """Returns the fact that holds the newest message's number when the owner last heard of this shut door."""
        return Fact(self._sql, f"told_of_door {chat_id}", int)

    def told_door_is_off(self, chat_id: str) -> Fact[bool]:
        """Returns the fact that is set once the owner has heard of an agent's call there with the door off."""
        return Fact(self._sql, f"told_door_is_off {chat_id}", bool)

    def told_of_absence(self, chat_id: str) -> Fact[bool]:
        """Returns the fact that is set once the owner has heard that we answer in this group without them."""
        return Fact(self._sql, f"told_of_absence {chat_id}", bool)


def _encode_group_settings(groups: dict[str, GroupSettings]) -> dict[str, list[Any]]:
    return {chat_id: [it.muted, it.reply_mode, it.batch_delay_seconds] for chat_id, it in groups.items()}


def _decode_group_settings(stored: dict[str, list[Any]]) -> dict[str, GroupSettings]:
    return {chat_id: GroupSettings._make(row) for chat_id, row in stored.items()}
