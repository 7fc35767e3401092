"""The database's tables: how each release has changed them, which rows grow old, and how they are read."""

import sqlite3
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

MIGRATIONS = [
    """
    CREATE TABLE messages (
        n INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        chat_id TEXT NOT NULL,
        sender_id TEXT NOT NULL,
        sent_at REAL NOT NULL,
        arrived_at REAL NOT NULL,
        reason TEXT NOT NULL,
        addressed_by TEXT,
        provisional INTEGER NOT NULL DEFAULT 0,
        turn_id TEXT,
        -- The content is NULL once forgotten. The row stays, so that a repeat is still known as one.
        text TEXT,
        mentions TEXT,
        reply_to TEXT,
        attachments TEXT
    );
    CREATE INDEX history ON messages (chat_id, n) WHERE text IS NOT NULL;
    CREATE INDEX held ON messages (n) WHERE reason = 'held';
    CREATE INDEX batched ON messages (chat_id, n) WHERE reason = 'batched';
    CREATE INDEX own ON messages (chat_id, n) WHERE reason = 'own';
    CREATE INDEX commands ON messages (n) WHERE reason = 'command_due';

    CREATE TABLE turns (
        id TEXT PRIMARY KEY,
        chat_id TEXT NOT NULL,
        made_at REAL NOT NULL,
        trust TEXT NOT NULL,
        first_n INTEGER NOT NULL,
        last_n INTEGER NOT NULL,
        last_message_id TEXT NOT NULL,
        reason TEXT NOT NULL DEFAULT 'woke',
        needed_until REAL NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
    CREATE INDEX running ON turns (id) WHERE reason = 'running';

    CREATE TABLE chats (
        id TEXT PRIMARY KEY,
        is_group INTEGER NOT NULL,
        peer_id TEXT,
        title TEXT NOT NULL DEFAULT '',
        description TEXT NOT NULL DEFAULT '',
        owner_id TEXT,
        gone TEXT,
        door_used_at INTEGER
    );
    CREATE INDEX peers ON chats (peer_id) WHERE peer_id IS NOT NULL;
    CREATE TABLE people (id TEXT PRIMARY KEY, name TEXT NOT NULL, kind TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE members (chat_id TEXT, user_id TEXT, PRIMARY KEY (chat_id, user_id)) WITHOUT ROWID;

    CREATE TABLE notices (id TEXT PRIMARY KEY, text TEXT NOT NULL, is_context INTEGER NOT NULL);
    CREATE TABLE verdicts (
        n INTEGER PRIMARY KEY AUTOINCREMENT,
        message_id TEXT NOT NULL UNIQUE,
        request_id TEXT NOT NULL,
        outcome TEXT NOT NULL,
        result TEXT NOT NULL,
        at REAL NOT NULL
    );
    CREATE TABLE plans (id TEXT PRIMARY KEY, made_at REAL NOT NULL, plan TEXT NOT NULL);
    CREATE TABLE unreadable (n INTEGER PRIMARY KEY, at REAL NOT NULL, cause TEXT NOT NULL, frame TEXT);
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    """,
    """
    CREATE TABLE questions (
        n INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        text TEXT NOT NULL,
        form TEXT NOT NULL,
        timeout REAL NOT NULL,
        from_run INTEGER NOT NULL,
        asked_at REAL NOT NULL,
        stage TEXT NOT NULL DEFAULT 'waiting',
        showings INTEGER NOT NULL DEFAULT 0,
        again_because TEXT,
        message_ids TEXT,
        shown_at REAL,
        bare_from REAL,
        interrupted_at REAL,
        answer TEXT,
        answer_id TEXT,
        dropped_at REAL,
        collected INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX uncollected ON questions (n) WHERE NOT collected;

    CREATE TABLE grants (project TEXT, key TEXT, PRIMARY KEY (project, key)) WITHOUT ROWID;
    CREATE TABLE usage (
        day TEXT,
        chat_id TEXT,
        runs INTEGER NOT NULL,
        input_tokens INTEGER,
        output_tokens INTEGER,
        cost_usd REAL,
        PRIMARY KEY (day, chat_id)
    ) WITHOUT ROWID;

    CREATE TABLE charges (guest TEXT NOT NULL, at REAL NOT NULL);
    CREATE INDEX charges_by_guest ON charges (guest, at);
    CREATE INDEX charges_by_time ON charges (at);
    ALTER TABLE messages ADD COLUMN transcripts TEXT;

    CREATE TABLE schedules (
        id TEXT PRIMARY KEY,
        text TEXT,  -- NULL once it has ended
        cron TEXT,
        at REAL,
        through REAL NOT NULL,
        last_due REAL NOT NULL,
        last_turn TEXT
    );
    """,
    """
    ALTER TABLE questions RENAME COLUMN dropped_at TO quiet_until;
    UPDATE questions SET quiet_until = quiet_until + 10;
    CREATE INDEX quiet ON questions (quiet_until) WHERE quiet_until IS NOT NULL;
    ALTER TABLE questions ADD COLUMN must_quote INTEGER NOT NULL DEFAULT 0;

    ALTER TABLE schedules ADD COLUMN due REAL;  -- worked out again at each start, as the zone may have changed
    CREATE INDEX due ON schedules (due) WHERE text IS NOT NULL;
    """,
    """
    -- Only what belongs to the owner's direct chat has a project, and only once a host has been run there.
    ALTER TABLE messages ADD COLUMN project TEXT;
    ALTER TABLE turns ADD COLUMN project TEXT;
    ALTER TABLE questions ADD COLUMN project TEXT;
    ALTER TABLE schedules ADD COLUMN project TEXT;
    ALTER TABLE schedules ADD COLUMN retries TEXT;  -- the failed turns that it runs again, in place of its text
    """,
    """
    CREATE TABLE rooms (
        chat_id TEXT PRIMARY KEY,
        project TEXT,  -- NULL once it has closed
        wall INTEGER NOT NULL,
        closed_at REAL NOT NULL DEFAULT 0,
        private_until REAL NOT NULL DEFAULT 0
    ) WITHOUT ROWID;

    -- What an older release has stored is given the owner's direct chat at the next start.
    ALTER TABLE notices ADD COLUMN chat_id TEXT NOT NULL DEFAULT '';
    ALTER TABLE questions ADD COLUMN chat_id TEXT NOT NULL DEFAULT '';
    ALTER TABLE schedules ADD COLUMN chat_id TEXT NOT NULL DEFAULT '';
    DROP INDEX uncollected;
    CREATE INDEX uncollected ON questions (chat_id, n) WHERE NOT collected;
    DROP INDEX quiet;
    CREATE INDEX quiet ON questions (chat_id, quiet_until) WHERE quiet_until IS NOT NULL;
    ALTER TABLE notices ADD COLUMN interrupts INTEGER NOT NULL DEFAULT 0;

    CREATE TABLE errands (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL,
        message_id TEXT NOT NULL UNIQUE,
        chat_id TEXT NOT NULL,
        guest TEXT,  -- NULL if it is the owner's own
        made_at REAL NOT NULL,
        step TEXT NOT NULL,
        shown TEXT,
        turn_id TEXT
    );
    CREATE INDEX offered ON errands (made_at) WHERE shown IS NOT NULL;
    ALTER TABLE turns ADD COLUMN errand INTEGER;
    """,
]

# Each deletes a table's rows from before a time. Messages and turns have rules of their own.
EXPIRIES = (
    "DELETE FROM charges WHERE at < ?",
    "DELETE FROM errands WHERE made_at < ?",
    "DELETE FROM plans WHERE made_at < ?",
    "DELETE FROM questions WHERE collected AND asked_at + timeout < ?",
    "DELETE FROM schedules WHERE text IS NULL AND through < ?",
    "DELETE FROM unreadable WHERE at < ?",
    "DELETE FROM verdicts WHERE at < ?",
)


class Table:
    """Gives a subclass its rows as typed values. `kind` builds one from a row's columns."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def _one(self, kind: Callable[..., T], query: str, *values: object) -> T | None:
        """Returns the first row, or None if there is none or it begins with NULL."""
        row = self._sql.execute(query, values).fetchone()
        return None if row is None or row[0] is None else kind(*row)

    def _all(self, kind: Callable[..., T], query: str, *values: object) -> list[T]:
        return [kind(*row) for row in self._sql.execute(query, values)]

    def _number(self, query: str, *values: object) -> int:
        return self._one(int, query, *values) or 0
