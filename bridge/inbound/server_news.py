"""The frames that are worth keeping, and are not about a chat's messages."""

import logging
import sqlite3

from bridge.clawchat import events
from bridge.config.live import LiveSettings
from bridge.store.facts import Facts
from bridge.store.notices import Notices
from bridge.store.verdicts import Verdicts

log = logging.getLogger(__name__)

TRUNCATED = (
    "ClawChat discarded some messages before I could fetch them. If you wrote to me, please say it again."
)
KEPT = 100


class UnreadableFrames:
    """Keeps the beginnings of the latest unreadable frames, for a person to look at."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def add(self, cause: str, excerpt: str | None, at: float) -> None:
        added = self._sql.execute("INSERT INTO unreadable VALUES (NULL, ?, ?, ?)", (at, cause, excerpt))
        self._sql.execute("DELETE FROM unreadable WHERE n <= ? - ?", (added.lastrowid, KEPT))

    def expire(self, before: float) -> None:
        self._sql.execute("DELETE FROM unreadable WHERE at < ?", (before,))


class ServerNews:
    """Stores approval verdicts and unreadable frames, and tells the owner when the server has lost messages."""

    def __init__(
        self,
        settings: LiveSettings,
        verdicts: Verdicts,
        unreadable: UnreadableFrames,
        notices: Notices,
        facts: Facts,
    ) -> None:
        self._settings = settings
        self._verdicts = verdicts
        self._unreadable = unreadable
        self._notices = notices
        self._facts = facts
        self._is_first_connection = False

    def connected(self) -> None:
        self._is_first_connection = bool(self._facts.is_new_device.get())

    def store(self, news: events.News, now: float) -> None:
        match news:
            case events.Verdict():
                self._verdicts.add(*news, now)
            case events.ReplayDone() if self._is_first_connection:
                self._facts.is_new_device.put(None)
            case events.HistoryTruncated(key, may_be_new_device) if key != self._facts.last_truncation.get():
                self._facts.last_truncation.put(key)
                if not (may_be_new_device and self._is_first_connection):
                    log.warning("history.truncated: the server discarded messages that we never saw.")
                    self._notices.add(TRUNCATED)
            case events.Unreadable(cause, excerpt, surely_direct):
                log.warning("Set aside a frame that cannot be read: %s.", cause)
                # With groups off, no text that may be a group's is kept.
                self._unreadable.add(
                    cause, excerpt if surely_direct or self._settings.now.groups else None, now
                )
