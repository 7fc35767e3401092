"""What the agents keep across restarts: sessions, the owner's choices and grants, and what they have been told."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from bridge.agents.permissions import as_spelled_now
from bridge.agents.usage import UsageTable
from bridge.port import Seen
from bridge.store.disk import Disk
from bridge.store.facts import Fact

TITLES_KEPT = 100


class StoredSession(NamedTuple):
    """A CLI's session, and the model that we chose for it. That is None if release 1.0.0 stored it."""

    id: str
    model: str | None = None
    has_pictures: bool = False
    seen: Seen = Seen()


class Listed(NamedTuple):
    """A session that a CLI knows."""

    id: str
    title: str
    is_renamed: bool = False  # The owner gave it that title.


class ProjectSet(Fact[list[str]]):
    """A stored set of projects."""

    def mark(self, project: str, is_in: bool) -> bool:
        """Adds or removes a project, and returns whether it was there before."""
        projects = set(self.get() or ())
        if (project in projects) != is_in:
            self.put(sorted(projects ^ {project}) or None)
        return project in projects


class ChatMemory:
    """Names the stored facts of one of the owner's own chats. `ending` tells a work room's from the direct chat's."""

    def __init__(self, sql: sqlite3.Connection, preset: str, ending: str) -> None:
        self.model = Fact[str](sql, f"model {preset}{ending}", str)
        # The last lists that the owner was shown, so that a number means what it did then.
        self.listed_schedules = Fact[list[str]](sql, f"listed_schedules{ending}", list)
        self.listed_grants = Fact[list[list[str]]](sql, f"listed_grants{ending}", list)
        self.listed_sessions = Fact[Sequence[Any]](sql, f"listed_sessions {preset}{ending}", list)
        # The projects in which a run has worked since the last failure, and those whose CLI has background work.
        self.succeeded_in = ProjectSet(sql, f"succeeded_in{ending}", list)
        self.background_in = ProjectSet(sql, f"background_in{ending}", list)


class Memory:
    """Names each stored fact of the agents', and writes their tables. The CLIs' own files are never changed."""

    def __init__(self, preset: str, owner_chat: str, sql: sqlite3.Connection) -> None:
        self._preset = preset
        self._owner_chat = owner_chat
        self._sql = sql
        self.usage = UsageTable(sql)
        # What the owner has chosen with `/project` in their direct chat.
        self.project = Fact[str](sql, "project", str)

        # The owner's first words in each session that we began. The CLIs would show only our rules.
        self.titles = Fact[dict[str, str]](sql, "session_titles", dict)

        # What the owner has been told, so that nothing is said twice.
        self.told_failures = Fact[list[str]](sql, "told_failures", list)
        self.told_guests_refused = Fact[list[str]](sql, "told_guests_refused", list)
        self.told_no_checkpoint = ProjectSet(sql, "told_no_checkpoint", list)
        # The settings under which tools were refused, and those of them that the owner has heard of.
        self.told_refusals = Fact[list[list[str]]](sql, "told_refusals", list)

    def of(self, chat_id: str) -> ChatMemory:
        return ChatMemory(self._sql, self._preset, "" if chat_id == self._owner_chat else f" {chat_id}")

    def session(self, chat_id: str, project: str = "") -> Fact[StoredSession]:
        place = f"{chat_id} in {project}" if project else chat_id
        return Fact(self._sql, f"session {self._preset} {place}", _decode_session, _encode_session)

    def untold_steps(self, chat_id: str, project: str) -> Fact[dict[str, str]]:
        """Returns what the agent has yet to hear of each `/undo` and `/redo`, by the id of the owner's message."""
        return Fact(self._sql, f"untold_steps {chat_id} {project}", dict)

    def missing_guarded(self, project: str) -> Fact[list[str]]:
        """Returns the guarded files that a project lacked when its run began. It is kept only until that run's end."""
        return Fact(self._sql, f"missing_guarded {project}", list)

    def forget_sessions(self, is_gone: Callable[[str, bool], bool]) -> None:
        """Forgets sessions, with any preset. `is_gone` takes a chat's id, and whether the session has a project."""
        for (name,) in self._sql.execute("SELECT name FROM facts WHERE name GLOB 'session * *'").fetchall():
            _, _, chat_id, *project = name.split(" ")
            if is_gone(chat_id, bool(project)):
                self._sql.execute("DELETE FROM facts WHERE name = ?", (name,))

    # The answers of `always`

    def grant(self, project: str, keys: list[str]) -> None:
        self._sql.executemany("INSERT OR IGNORE INTO grants VALUES (?, ?)", [(project, key) for key in keys])

    def grants(self, project: str) -> list[str]:
        return sorted({as_spelled_now(key) for key in self._stored_grants(project)})

    def revoke(self, project: str, key: str) -> bool:
        spellings = [it for it in self._stored_grants(project) if as_spelled_now(it) == as_spelled_now(key)]
        query = "DELETE FROM grants WHERE project = ? AND key = ?"
        self._sql.executemany(query, [(project, it) for it in spellings])
        return bool(spellings)

    def revoke_all(self) -> int:
        return self._sql.execute("DELETE FROM grants WHERE 1").rowcount

    def _stored_grants(self, project: str) -> list[str]:
        return [key for (key,) in self._sql.execute("SELECT key FROM grants WHERE project = ?", (project,))]


class Session:
    """The session that a conversation goes on with. A change shows here at once, and `store` makes it last."""

    def __init__(
        self, memory: Memory, disk: Disk, fact: Fact[StoredSession] | None, *, is_listed: bool
    ) -> None:
        self._memory = memory
        self._disk = disk
        self._fact = fact
        self._is_listed = is_listed  # `/sessions` may show it, so it needs a title.
        self.stored = fact.get() if fact else None
        self._first_words = ""
        self._gets_pictures = self._was_compacted = False

    @property
    def seen(self) -> Seen:
        return self.stored.seen if self.stored else Seen()

    @property
    def has_pictures(self) -> bool:
        return bool(self.stored and self.stored.has_pictures)

    @property
    def is_kept(self) -> bool:
        return self._fact is not None

    def abandon(self) -> None:
        """Lets a run finish in this session, but stores nothing more about it."""
        self._fact = None

    def prompted(self, first_words: str, with_pictures: bool) -> None:
        self._first_words = first_words
        self._gets_pictures = False
        self._was_compacted = False
        self.shown(with_pictures)

    def shown(self, pictures: bool) -> None:
        self._gets_pictures |= pictures
        if pictures and self.stored:
            self._change(self.stored._replace(has_pictures=True))

    def named(self, session_id: str, model: str) -> None:
        """Stores the id that the CLI has given at once, so that it outlasts a stop, a failure or a crash."""
        seen = self.seen if self.stored and self.stored.id == session_id else Seen()
        self._change(StoredSession(session_id, model, self.has_pictures or self._gets_pictures, seen))

    def compacted(self) -> None:
        """Forgets what the session has been sent, this run's prompt included, since only a summary is left."""
        self._was_compacted = True
        if self.stored:
            self._change(self.stored._replace(seen=Seen()))

    def put(self, session: StoredSession | None) -> None:
        self.stored = session
        self._first_words = ""
        self.store()

    def put_seen(self, seen: Seen) -> None:
        if self.stored and not self._was_compacted:
            self.put(self.stored._replace(seen=seen))

    def store(self) -> None:
        if not self._fact:
            return
        if self._is_listed and self.stored and self._first_words and not self._fact.get():
            titles = [*(self._memory.titles.get() or {}).items(), (self.stored.id, self._first_words)]
            self._memory.titles.put(dict(titles[-TITLES_KEPT:]))
        self._fact.put(self.stored)

    def _change(self, session: StoredSession) -> None:
        if session != self.stored:
            self.stored = session
            self._disk.commit_soon(self.store)


def _encode_session(session: StoredSession) -> list[Any]:
    seen = session.seen
    return [
        session.id,
        session.model,
        session.has_pictures,
        [seen.through, seen.own_through, seen.standing, seen.prompts],
    ]


def _decode_session(stored: str | list[Any]) -> StoredSession:
    if isinstance(stored, str):
        return StoredSession(stored)
    session_id, model, has_pictures, seen = stored
    return StoredSession(session_id, model, has_pictures, Seen(*seen))
