"""CLAW_KEEP_DAYS: deleting what is old, at start and daily."""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Container
from pathlib import Path

from bridge.basics.clock import DAY
from bridge.basics.part import Part
from bridge.basics.waiting import in_own_thread
from bridge.clawchat.catchup import CatchUp
from bridge.config.home import Home, json_names
from bridge.config.settings import LiveSettings
from bridge.store.disk import Disk
from bridge.store.facts import Fact
from bridge.store.history import History
from bridge.store.tables import EXPIRIES
from bridge.turns.turns import Turns

ROWS_AT_A_TIME = 2000


class Retention(Part):
    """Deletes old files, messages and rows, in steps small enough that no message waits for it."""

    _home: Home
    _settings: LiveSettings
    _history: History
    _forgotten_through: Fact[float]
    _turns: Turns
    _catchup: CatchUp
    _disk: Disk

    def __post_init__(self) -> None:
        self._clock = self._catchup.clock
        self._database = self._disk.database
        self.also: list[Callable[[float], Awaitable[None]]] = []  # Each deletes files from before that time.

    async def expire_daily(self) -> None:
        while True:
            # Only then is the time known.
            await self._catchup.changes.until(lambda: self._catchup.up_to_date)
            await self._expire()
            # It sleeps in short spells, because a timer does not count the hours that a laptop is closed.
            began = self._clock.server()
            while abs(self._clock.server() - began) < DAY:
                await asyncio.sleep(600)

    async def _expire(self) -> None:
        before, files_before = cutoffs(self._settings.now.keep_days, self._clock.server(), time.time())
        await in_own_thread(_delete_old_files, self._home, files_before)
        for expire in self.also:
            await expire(files_before)
        done, last = 0, self._history.last_n()
        while (first := self._history.first_n_after(done)) is not None and first <= last:
            done = first + ROWS_AT_A_TIME
            await self._disk.commit(self._delete_old_messages, before, first - 1, done)
            await asyncio.sleep(0)
        await self._disk.commit(self._turns.expire, before)
        for statement in EXPIRIES:
            await self._disk.commit(self._database.sql.execute, statement, (before,))
        self._database.wipe_log()

    def _delete_old_messages(self, before: float, after_n: int, through_n: int) -> None:
        """Deletes old messages, and notes how far that went so that no replay can bring them back."""
        newest = self._history.expire(before, after_n, through_n)
        if newest > (self._forgotten_through.get() or 0):
            self._forgotten_through.put(newest)


def cutoffs(keep_days: int, server_now: float, machine_now: float) -> tuple[float, float]:
    """Returns the times before which a row, and a file, is old enough to go.

    A row's times are the server's. A file's are the machine's, so it must be old by both clocks.
    """
    return server_now - keep_days * DAY, min(server_now, machine_now) - keep_days * DAY


def _delete_old_files(home: Home, before: float) -> None:
    needed: set[str] = set()
    for name in json_names(home.inbox):
        with contextlib.suppress(OSError):  # It may have been answered meanwhile.
            needed |= home.downloads_named_in(name)
    for folder in (home.quiet, home.receipts, home.downloads):
        _delete_old_in(folder, before, needed)


def _delete_old_in(folder: Path, before: float, needed: Container[str]) -> None:
    for parent, _, names in os.walk(folder, topdown=False):
        if os.path.basename(parent) in needed:
            continue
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
