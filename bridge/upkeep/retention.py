"""CLAW_KEEP_DAYS: deleting what is old, at start and daily."""

import asyncio
import contextlib
import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from bridge.basics.clock import DAY, Clock
from bridge.basics.waiting import in_own_thread
from bridge.clawchat.catchup import CatchUp
from bridge.config.home import Home
from bridge.config.live import LiveSettings
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.store.facts import Fact
from bridge.store.history import History

ROWS_AT_A_TIME = 2000


class Expiring(Protocol):
    """A table that can delete its old rows."""

    def expire(self, before: float) -> None: ...


class Retention:
    """Deletes old files, messages and rows, in steps small enough that no message waits for it."""

    def __init__(
        self,
        home: Home,
        settings: LiveSettings,
        history: History,
        forgotten_through: Fact[float],
        tables: Sequence[Expiring],
        catchup: CatchUp,
        clock: Clock,
        database: Database,
        disk: Disk,
    ) -> None:
        self._home = home
        self._settings = settings
        self._history = history
        self._forgotten_through = forgotten_through
        self._tables = tables
        self._catchup = catchup
        self._clock = clock
        self._database = database
        self._disk = disk

    async def expire_daily(self) -> None:
        while True:
            await self._expire()
            # It sleeps in short spells, because a timer does not count the hours that a laptop is closed.
            began = time.time()
            while abs(time.time() - began) < DAY:
                await asyncio.sleep(600)

    async def _expire(self) -> None:
        home, age = self._home, self._settings.now.keep_days * DAY
        for folder in (home.quiet, home.receipts, home.downloads):
            await in_own_thread(partial(_delete_old_files, folder, time.time() - age))
        await self._catchup.wait()  # By then the server has told us the time, unless it is away.
        before = self._clock.server() - age
        done, last = 0, self._history.last_n()
        while (first := self._history.first_n_after(done)) is not None and first <= last:
            done = first + ROWS_AT_A_TIME
            await self._disk.commit(partial(self._delete_old_messages, before, first - 1, done))
            await asyncio.sleep(0)
        for table in self._tables:
            await self._disk.commit(partial(table.expire, before))
        self._database.wipe_log()

    def _delete_old_messages(self, before: float, after_n: int, through_n: int) -> None:
        """Deletes old messages, and notes how far that went so that no replay can bring them back."""
        newest = self._history.expire(before, after_n, through_n)
        if newest > (self._forgotten_through.get() or 0):
            self._forgotten_through.put(newest)


def _delete_old_files(folder: Path, before: float) -> None:
    for parent, _, names in os.walk(folder, topdown=False):
        old = [path for name in names if _is_older(path := os.path.join(parent, name), before)]
        with contextlib.suppress(OSError):
            for path in old:
                os.unlink(path)
            if old and parent != str(folder):
                os.rmdir(parent)


def _is_older(path: str, before: float) -> bool:
    try:
        return os.lstat(path).st_mtime < before
    except OSError:
        return False
