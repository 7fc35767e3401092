"""One thing that we keep a copy of, and read from the server again when that is stale."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from bridge.basics.running import Backoff, Tasks, log
from bridge.clawchat.http import Outage, Refusal
from bridge.clawchat.rest import with_retries

FRESH_SECONDS = 3600  # After this a copy is read again, in case we missed the signal that it changed.


class Lookup:
    """Runs at most one read of its subject at a time, and lets any number of callers wait for it."""

    def __init__(self, tasks: Tasks, subject: str, read: Callable[[], Awaitable[None]]) -> None:
        self._tasks = tasks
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
        """Marks our copy as stale. A read in flight starts again, so an old answer never replaces a newer."""
        was_in_flight = self.in_flight
        self.confirm(seconds=0)
        if was_in_flight:
            self.start()

    def confirm(self, seconds: float = FRESH_SECONDS) -> None:
        """Marks our copy as fresh after we changed the thing ourselves, and drops any read in flight."""
        self._fresh_until = time.monotonic() + seconds
        if self._attempt:
            self._attempt.cancel()
            self._attempt = None

    def start(self) -> None:
        if not self.fresh and not self._attempt:
            self._began = time.monotonic()
            self._attempt = self._tasks.spawn(self._try())

    def renew(self) -> None:
        """Reads it again now, and keeps trying through an outage."""
        self.outdate()
        self.start()
        if not self._retrying:
            self._retrying = True
            self._tasks.spawn(self._keep_trying())

    async def ready(self, seconds: float = math.inf) -> bool:
        self.start()
        await self.settled(seconds)
        return self.fresh

    async def require(self) -> None:
        """Waits for a fresh copy, and raises Outage if the read fails."""
        if not await self.ready():
            raise Outage(f"{self._subject} could not be read", maybe_done=False)

    async def briefly(self, seconds: float) -> None:
        """Waits until the read is that old. Counting from its start means that an outage delays few turns."""
        self.start()
        await self.settled(self._began + min(seconds, 1 if self._failing else seconds) - time.monotonic())

    async def settled(self, seconds: float = math.inf) -> None:
        """Waits for a read in flight, if there is one."""
        deadline = time.monotonic() + seconds
        while self._attempt and (left := deadline - time.monotonic()) > 0:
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
            self._fresh_until = time.monotonic() + FRESH_SECONDS
        finally:
            if self._attempt is asyncio.current_task():
                self._attempt = None

    async def _keep_trying(self) -> None:
        await with_retries(self.require, pauses=Backoff(1, 30))
        self._retrying = False
