"""Looking in `outbox/`: which files are ready to be claimed, and in what order."""

import asyncio
import logging
import math
import os
import stat
import time
from functools import partial
from typing import NamedTuple

from bridge.basics.text import one_line
from bridge.basics.waiting import until
from bridge.config.home import json_names
from bridge.outbound import messages
from bridge.outbound.dispatcher import Dispatcher
from bridge.outbound.job import destination_of
from bridge.outbound.parsing import NotJson, read_request
from bridge.outbound.request import Failure, Request
from bridge.outbound.watcher import LATENCY, Watcher
from bridge.runtime import Runtime
from bridge.store.claims import Claims

log = logging.getLogger(__name__)

HALF_WRITTEN_SECONDS = 5
EMPTY_SECONDS = 60
RESCAN_SECONDS = 5
CLAIMS_IN_A_ROW = 100

Signature = tuple[int, int, int]  # mtime first, since that is the order of sending


class Parked(NamedTuple):
    """A file that stays where it is for now. It is read again as soon as it changes."""

    signature: Signature
    until_steady: float = math.inf  # unreadable: it may be half written
    until_wall: float = math.inf  # a reminder


class Outbox:
    def __init__(self, runtime: Runtime, claims: Claims, dispatcher: Dispatcher) -> None:
        self._runtime = runtime
        self._folder = runtime.home.outbox
        self._claims = claims
        self._dispatcher = dispatcher
        self._parked: dict[str, Parked] = {}
        self._stirred = asyncio.Event()
        self._scanning = asyncio.Lock()
        self._expecting_since = -math.inf
        self._glancing = False

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        with Watcher(self._folder, partial(loop.call_soon_threadsafe, self._stirred.set)):
            while True:
                self._stirred.clear()
                await self.scan()
                next_due = min([RESCAN_SECONDS, *map(_time_left, self._parked.values())])
                await until(self._stirred, max(next_due, LATENCY))

    def look_closely(self) -> None:
        """A script answers within milliseconds. Looking that closely all day would cost 3% of a core."""
        self._expecting_since = time.monotonic()
        if not self._glancing:
            self._glancing = True
            self._runtime.spawn(self._glance())

    async def _glance(self) -> None:
        while (pause := (time.monotonic() - self._expecting_since) / 20) < LATENCY:
            await asyncio.sleep(max(pause, 0.0005))
            if names := self._list().keys() - self._parked.keys():
                await self.scan(only=names)
        self._glancing = False

    async def scan(self, only: set[str] | None = None) -> None:
        """An event is only a hint to list the folder. The listing is the truth."""
        async with self._scanning:
            ready = self._ready(only)
            for count, (signature, name) in enumerate(ready, 1):
                await self._consider(name, signature)
                if count % CLAIMS_IN_A_ROW == 0:
                    await asyncio.sleep(0)

    def _list(self) -> dict[str, None]:
        try:
            return dict.fromkeys(json_names(self._folder))
        except OSError:
            return {}

    def _ready(self, only: set[str] | None) -> list[tuple[Signature, str]]:
        first = self._list().keys() if only is None else only
        if only is None:
            self._parked = {name: parked for name, parked in self._parked.items() if name in first}
        if not first:
            return []
        # A listing can miss a file that lands during it and still catch a later one. A second cannot.
        ready = []
        for name in self._list():
            try:
                found = os.lstat(f"{self._folder}/{name}")
            except OSError:
                continue
            signature = (found.st_mtime_ns, found.st_size, found.st_ino)
            parked = self._parked.get(name)
            if not stat.S_ISREG(found.st_mode):
                if parked is None:
                    log.warning("outbox/%s is not a plain file, so it is left alone.", one_line(name))
                self._parked[name] = Parked(signature)
            elif parked is None or parked.signature != signature or _time_left(parked) <= 0:
                ready.append((signature, name))
        ready.sort(key=lambda entry: (entry[0][0], entry[1]))
        while ready and ready[-1][1] not in first:
            ready.pop()
            self._stirred.set()
        return ready

    async def _consider(self, name: str, signature: Signature) -> None:
        parked = self._parked.pop(name, None)
        request = None
        try:
            request = read_request(self._folder / name)
            await self._finish_turn(request, written_at=signature[0] / 1e9)
            if request.values.get("at", 0) > time.time():
                self._parked[name] = Parked(signature, until_wall=request.values["at"])
                return
        except NotJson:
            if parked is None or parked.signature != signature:
                patience = HALF_WRITTEN_SECONDS if signature[1] else EMPTY_SECONDS
                self._parked[name] = Parked(signature, until_steady=time.monotonic() + patience)
                return
        except Failure:
            request = None  # its queue reads it again, and writes the receipt
        if claim := await self._runtime.disk.insist(partial(self._claims.take, name)):
            self._dispatcher.enqueue(claim, request)

    async def _finish_turn(self, request: Request, written_at: float) -> None:
        turn, inbox = destination_of(request, self._runtime).turn, self._runtime.inbox
        answers = request.action in ("send", "react") and not messages.names_in_place_of_ids(request.values)
        if turn and answers and turn.id not in inbox.in_a_run:
            await self._runtime.disk.insist(partial(inbox.finish, turn.id, written_at))
        if turn and "at" in request.values:
            await self._runtime.save(partial(self._runtime.turns.keep_until, turn.id, request.values["at"]))


def _time_left(parked: Parked) -> float:
    return min(parked.until_steady - time.monotonic(), parked.until_wall - time.time())
