"""Writing and committing, and waiting out a disk that is full, read-only or missing a folder."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from bridge.basics.language import phrase
from bridge.basics.running import Tasks, log
from bridge.basics.untrusted import one_line
from bridge.config.home import Home
from bridge.store.database import Database, is_disk_fault
from bridge.store.status import Status

T = TypeVar("T")
Args = TypeVarTuple("Args")

RETRY_SECONDS = 1


class Disk:
    """Repeats a write until the disk takes it, and tells the user meanwhile.

    On a healthy disk none of these methods yields to another task. Every step must be safe to repeat.
    """

    def __init__(self, home: Home, database: Database, status: Status, tasks: Tasks) -> None:
        self._tasks = tasks
        self.home = home
        self.database = database
        self.status = status
        self._stuck = 0

    async def commit(self, change: Callable[[*Args], T], *arguments: *Args, synced: bool = True) -> T:
        """Makes a change in one transaction. If it is not `synced`, call `sync` before it must survive a power cut."""
        return await self.write(lambda: self.database.commit(lambda: change(*arguments), synced=synced))

    def commit_soon(self, change: Callable[[*Args], object], *arguments: *Args) -> None:
        """Commits without holding up the caller. That survives a kill, if not a power cut."""
        self._tasks.spawn(self.commit(change, *arguments, synced=False))

    async def sync(self) -> None:
        await self.write(self.database.sync)

    async def write(self, step: Callable[[*Args], T], *arguments: *Args) -> T:
        """Runs a step that writes files. An error that waiting cannot cure is a bug, and is raised."""
        try:
            return step(*arguments)
        except (OSError, sqlite3.OperationalError) as error:
            if not is_disk_fault(error):
                raise
        self._stuck += 1
        try:
            result = await self._keep_trying(lambda: step(*arguments))
        finally:
            self._stuck -= 1
        if not self._stuck and self.status.resolve("disk"):
            log.info("The disk works again.")
        return result

    async def _keep_trying(self, step: Callable[[], T]) -> T:
        while True:
            with contextlib.suppress(OSError):
                self.home.repair()
            try:
                return step()
            except (OSError, sqlite3.OperationalError) as error:
                if not is_disk_fault(error):
                    raise
                self._report(error)
            await asyncio.sleep(RETRY_SECONDS)

    def _report(self, error: Exception) -> None:
        if "disk" not in self.status.problems:
            problem = phrase(
                "Cannot save under {home}: {error}. Free some space, or fix "
                "the folder. Nothing unsaved is acknowledged, and the bridge goes on by itself.",
                home=self.home.root,
                error=one_line(str(error), 300),
            )
            log.error("%s", problem)
            self.status.report("disk", problem)
