"""One thing that we read from the server, and whether our copy of it is still good."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from bridge.basics.waiting import Backoff
from bridge.clawchat.http import Outage, Refusal
from bridge.runtime import Runtime

log = logging.getLogger(__name__)

SHELF_LIFE = 3600  # in case a signal was missed


class Reading:
    def __init__(self, runtime: Runtime, subject: str, read: Callable[[], Awaitable[None]]) -> None:
        self._runtime = runtime
        self._subject = subject
        self._read = read
        self._attempt: asyncio.Task[None] | None = None
        self._retrying = False
        self._fresh_until = 0.0
        self._failing = False
        self._began = 0.0

    @property
    def fresh(self) -> bool:
        return time.monotonic() < self._fresh_until

    @property
    def in_flight(self) -> bool:
        return self._attempt is not None

    def outdate(self) -> None:
        """A read in flight began too early. Cancelling it means that an old answer never replaces a newer."""
        self._fresh_until = 0
        if self._attempt:
            self._attempt.cancel()
            self._attempt = None
            self.start()

    def confirm(self) -> None:
        """We have just changed it ourselves, so we know better than any read in flight."""
        self._fresh_until = time.monotonic() + SHELF_LIFE
        if self._attempt:
            self._attempt.cancel()
            self._attempt = None

    def start(self) -> None:
        if not self.fresh and not self._attempt:
            self._began = time.monotonic()
            self._attempt = self._runtime.spawn(self._try())

    def renew(self) -> None:
        """Reads it again now, and keeps trying through an outage."""
        self.outdate()
        self.start()
        if not self._retrying:
            self._retrying = True
            self._runtime.spawn(self._keep_trying())

    async def ready(self, seconds: float | None = None) -> bool:
        self.start()
        await self.settled(seconds)
        return self.fresh

    async def briefly(self, seconds: float) -> None:
        """For what we can do without. Counted from the start of the read, so an outage delays few turns."""
        self.start()
        await self.settled(self._began + min(seconds, 1 if self._failing else seconds) - time.monotonic())

    async def settled(self, seconds: float | None) -> None:
        """Waits for a read in flight, if there is one."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while self._attempt:
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and left <= 0:
                return
            await asyncio.wait([self._attempt], timeout=left)

    async def _try(self) -> None:
        try:
            await self._read()
        except (Outage, Refusal) as error:
            if not self._failing:
                log.warning("Could not read %s: %s", self._subject, error)
            self._failing = True
        else:
            self._failing = False
            self._fresh_until = time.monotonic() + SHELF_LIFE
        finally:
            if self._attempt is asyncio.current_task():
                self._attempt = None

    async def _keep_trying(self) -> None:
        backoff = Backoff(1, 30)
        while not await self.ready():
            await asyncio.sleep(backoff.take())
        self._retrying = False
