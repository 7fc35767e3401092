"""Opening the database, and committing to it."""

import itertools
import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from bridge.basics.faults import Fault, NeedsPerson
from bridge.store.tables import MIGRATIONS

T = TypeVar("T")

_PRAGMAS = """
    PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=8388608;
    PRAGMA fullfsync=ON;  -- only this reaches the drive on macOS
    PRAGMA secure_delete=ON;  -- recalled text leaves the file too
"""
_DISK_CODES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
)
# The event loop waits this long for another program's lock. After that, `Disk` tries again later.
BUSY_MS = 40
FEWEST_PAGES, MOST_PAGES, PAGES_A_CHAT = 250, 1250, 3
SYNCS_A_LOG = 12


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
            self.sql.execute(f"PRAGMA wal_autocheckpoint={pages * 4}")  # so that one serves several commits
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
        found, log = self._path.stat(), self._path.with_name(f"{self._path.name}-wal")
        logged = log.stat().st_size if log.exists() else 0
        return f"{found.st_ino} {found.st_size} {found.st_ctime_ns} {logged}"
