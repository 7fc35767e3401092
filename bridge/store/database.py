"""The database: how each release has changed its tables, which rows grow old, and opening, reading and committing."""

import itertools
import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from bridge.basics.faults import Fault, NeedsPerson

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
    """
    -- Only a message that we sent for a terminal has these.
    ALTER TABLE messages ADD COLUMN terminal TEXT;
    ALTER TABLE messages ADD COLUMN terminal_id TEXT;

    CREATE INDEX woke ON messages (chat_id, n) WHERE reason = 'woke';
    ALTER TABLE errands ADD COLUMN brought TEXT NOT NULL DEFAULT '[]';  -- the earlier messages that it is about
    -- Only the owner's own errand has these: its answer, and the number of the newest message by then.
    ALTER TABLE errands ADD COLUMN answer TEXT;
    ALTER TABLE errands ADD COLUMN answered_n INTEGER;
    CREATE INDEX errands_by_chat ON errands (chat_id, number);
    CREATE TABLE guest_uses (
        chat_id TEXT NOT NULL,
        reminder TEXT,  -- the name of one that was posted, or NULL for a web search
        at REAL NOT NULL
    );
    CREATE INDEX guest_uses_by_time ON guest_uses (at);
    """,
]

# Each deletes a table's rows from before a time. Messages and turns have rules of their own.
EXPIRIES = (
    "DELETE FROM charges WHERE at < ?",
    "DELETE FROM errands WHERE made_at < ?",
    "DELETE FROM guest_uses WHERE at < ?",
    "DELETE FROM plans WHERE made_at < ?",
    "DELETE FROM questions WHERE collected AND asked_at + timeout < ?",
    "DELETE FROM schedules WHERE text IS NULL AND through < ?",
    "DELETE FROM unreadable WHERE at < ?",
    "DELETE FROM verdicts WHERE at < ?",
)

_PRAGMAS = """
    PRAGMA auto_vacuum=INCREMENTAL;  -- It takes effect in a new file, and in an older one once that is rewritten.
    PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=8388608;
    PRAGMA fullfsync=ON;  -- only this reaches the drive on macOS
    PRAGMA secure_delete=ON;  -- recalled text leaves the file too
"""
_DISK_FAULTS = ("BUSY", "CANTOPEN", "FULL", "IOERR", "PERM", "PROTOCOL", "READONLY")
_DISK_CODES = {getattr(sqlite3, f"SQLITE_{name}") for name in _DISK_FAULTS}
# The event loop waits this long for another program's lock. After that, `Disk` tries again later.
BUSY_MS = 40
FEWEST_PAGES = 250
MOST_PAGES = 1250
PAGES_A_CHAT = 3
SYNCS_A_LOG = 12
PAGES_GIVEN_BACK = 500  # at a time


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

    def _insert(self, statement: str, row: NamedTuple) -> None:
        """Completes the start of an INSERT with a row whose fields are named after its columns."""
        self._sql.execute(f"{statement} ({', '.join(row._fields)}) VALUES ({', '.join('?' * len(row))})", row)


def damaged(path: Path, cause: object) -> NeedsPerson:
    return NeedsPerson(
        f"The database {path} is damaged ({cause}) and was left as it is. Restore it from a backup, "
        f"or move {path.name}* away to start with no history. The pairing is kept either way."
    )


def is_disk_fault(error: Exception) -> bool:
    """Returns whether waiting could cure the error. SQLite raises the same class for a bug in a query."""
    if isinstance(error, sqlite3.OperationalError):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_CODES
    return isinstance(error, OSError)


def open_for_reading(path: Path, *, thorough: bool = False) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    try:
        if _version(connection) > len(MIGRATIONS):
            raise NeedsPerson(f"The database {path} is from a newer claw-bridge. Upgrade this one.")
        if thorough and connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise damaged(path, "it fails SQLite's check")
    except sqlite3.OperationalError as error:
        raise Fault(f"Cannot open {path}: {error}. Check its permissions and the disk.") from None
    except sqlite3.DatabaseError as error:
        raise damaged(path, error) from None
    return connection


def read_only(path: Path, table: str) -> closing[sqlite3.Connection]:
    """Opens the database from outside the bridge. Until a bridge has made that table, this gives empty ones."""
    if path.exists():
        sql = open_for_reading(path)
        if sql.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone():
            return closing(sql)
        sql.close()
    return closing(sqlite3.connect(":memory:").executescript("".join(MIGRATIONS)).connection)


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


class Database:
    """The one writable connection to SQLite. Opening it checks the file and runs any migrations.

    The full check grows with the history, so it is left out if nothing has touched the file since a clean stop.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._closed_as = path.with_name(f"{path.name}-closed")
        if path.exists():
            # Read-only first: closing a writable connection would checkpoint into a file that we refuse.
            open_for_reading(path, thorough=not self._is_as_we_closed_it()).close()
        self.sql = sqlite3.connect(path, isolation_level=None)
        self.sql.executescript(_PRAGMAS)
        self._cache_pages = 0
        self.make_room_for(chats=1)
        for version in range(_version(self.sql), len(MIGRATIONS)):
            self.sql.executescript(f"BEGIN; {MIGRATIONS[version]}; PRAGMA user_version={version + 1}; COMMIT")
        self.sql.execute(f"PRAGMA busy_timeout={BUSY_MS}")
        self.log_needs_wiping = False
        self._identity = path.stat()
        self._syncs = itertools.count(1)
        self._unsynced = True  # a killed run may have left commits that only the page cache has

    def make_room_for(self, *, chats: int) -> None:
        """Sizes the page cache for a commit with messages from that many chats.

        Each chat changes index pages of its own. If they do not fit, every insert writes one out.
        """
        pages = min(max(chats * PAGES_A_CHAT, FEWEST_PAGES), MOST_PAGES)
        if pages != self._cache_pages:
            self.sql.execute(f"PRAGMA cache_size={pages}")
            self.sql.execute(f"PRAGMA wal_autocheckpoint={pages * 8}")  # so that `sync` mostly comes first
            self._cache_pages = pages

    def commit(self, change: Callable[[], T], *, synced: bool = True) -> T:
        """Makes the change in one transaction. Called during another commit, it becomes part of that one.

        One that is not `synced` does not wait for the disk. It survives a kill at once, and a power cut after `sync`.
        """
        if self.sql.in_transaction:
            return change()
        self.check_still_there()
        if synced:
            self.sql.execute("PRAGMA synchronous=FULL")
        self._unsynced |= not synced
        try:
            self.sql.execute("BEGIN IMMEDIATE")
            with self.sql:  # commits, or rolls back if the change or the commit fails
                return change()
        finally:
            if synced:
                self.sql.execute("PRAGMA synchronous=NORMAL")

    def sync(self) -> None:
        """Saves the unsynced commits. No turn waits for this, so now and then it also starts the log afresh.

        A commit that overwrites the log takes about a third less time than one that lengthens it.
        """
        if not self._unsynced:
            return
        if next(self._syncs) % SYNCS_A_LOG == 0:
            with suppress(sqlite3.OperationalError):
                self.sql.execute("PRAGMA wal_checkpoint(PASSIVE)")
        # Any real write will do, as its commit syncs the whole log.
        self.commit(lambda: self.sql.execute(f"PRAGMA user_version={len(MIGRATIONS)}"))
        self._unsynced = False

    def check_still_there(self) -> None:
        """Fails if the file has gone. SQLite would still commit to it, and we would acknowledge what is lost."""
        try:
            is_ours = os.path.samestat(self._path.stat(), self._identity)
        except FileNotFoundError:
            self._path.parent.stat()  # raises if the whole folder is away, which is worth waiting out
            is_ours = False
        if not is_ours:
            raise Fault(f"{self._path} was deleted or replaced while the bridge ran. Start the bridge again.")

    def give_back_space(self) -> bool:
        """Shortens the file by some of its free pages, and returns whether more are left.

        A file from before release 1.3.0 cannot be shortened. It is rewritten once, when most of it is free.
        """
        free, pages, is_incremental = (
            self.sql.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("freelist_count", "page_count", "auto_vacuum")
        )
        with suppress(sqlite3.OperationalError):  # The next day's retention tries again.
            if is_incremental and free:
                self.sql.executescript(f"PRAGMA incremental_vacuum({PAGES_GIVEN_BACK})")
                return bool(free > PAGES_GIVEN_BACK)
            if free > pages / 2 and shutil.disk_usage(self._path).free > 2 * self._path.stat().st_size:
                self.sql.execute("VACUUM")
        return False

    def wipe_log(self) -> None:
        """Empties the write-ahead log, which still holds deleted text.

        It does not wait for another program that is reading. `log_needs_wiping` then says to try again.
        """
        self.log_needs_wiping = True
        self.sql.execute("PRAGMA busy_timeout=0")
        with suppress(sqlite3.OperationalError):
            self.log_needs_wiping = bool(self.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
        self.sql.execute(f"PRAGMA busy_timeout={BUSY_MS}")

    def close(self) -> None:
        self.sql.close()
        with suppress(OSError):
            self._closed_as.write_text(self._signature())

    def _is_as_we_closed_it(self) -> bool:
        with suppress(OSError):
            return self._closed_as.read_bytes() == self._signature().encode()
        return False

    def _signature(self) -> str:
        """Returns a text that changes with any write to the database or its log."""
        found = self._path.stat()
        log = self._path.with_name(f"{self._path.name}-wal")
        logged = log.stat().st_size if log.exists() else 0
        return f"{found.st_ino} {found.st_size} {found.st_ctime_ns} {logged}"
