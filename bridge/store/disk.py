"""Waiting out a disk that is full, read-only or missing a folder."""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Callable
from typing import TypeVar

from bridge.basics.text import one_line
from bridge.config.home import Home
from bridge.store.status import Status

T = TypeVar("T")
log = logging.getLogger(__name__)

DISK_FAULTS = (OSError, sqlite3.OperationalError)
RETRY_SECONDS = 1


class Disk:
    def __init__(self, home: Home, status: Status) -> None:
        self._home = home
        self._status = status
        self._stuck = 0

    async def insist(self, step: Callable[[], T]) -> T:
        """Repeats the step until the disk takes it. The step must be safe to repeat."""
        with contextlib.suppress(*DISK_FAULTS):
            return step()
        self._stuck += 1
        try:
            while True:
                with contextlib.suppress(OSError):
                    self._home.repair()
                try:
                    result = step()
                    break
                except DISK_FAULTS as error:
                    self._complain(error)
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            self._stuck -= 1
        if not self._stuck and self._status.resolve("disk"):
            log.info("The disk works again.")
        return result

    def _complain(self, error: Exception) -> None:
        if "disk" not in self._status.problems:
            problem = (
                f"Cannot save under {self._home.root}: {one_line(str(error), 300)}. Free some space, or fix "
                "the folder. Nothing unsaved is acknowledged, and the bridge goes on by itself."
            )
            log.error("%s", problem)
            self._status.report("disk", problem)
