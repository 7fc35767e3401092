"""Looking in `outbox/`: which files are ready to be claimed, and in what order."""

import asyncio
import logging
import math
import os
import stat
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bridge.basics.tasks import Tasks
from bridge.basics.text import one_line
from bridge.basics.waiting import until
from bridge.config.home import json_names
from bridge.formats.parsing import NotJson
from bridge.formats.receipt import Failure
from bridge.outbound.dispatcher import Dispatcher, Parsed
from bridge.outbound.request_file import read_request
from bridge.outbound.watcher import LATENCY, Watcher
from bridge.store.claims import Claims
from bridge.store.disk import Disk
from bridge.turns.states import Move
from bridge.turns.turns import Turns

log = logging.getLogger(__name__)

HALF_WRITTEN_SECONDS = 5
EMPTY_SECONDS = 60
RESCAN_SECONDS = 5
CLAIMS_IN_A_ROW = 100


class Signature(NamedTuple):
    """Enough about a file to tell that it has changed."""

    mtime_ns: int
    size: int
    inode: int
    is_plain_file: bool


class Parked(NamedTuple):
    """A file that stays where it is for now. It is read again as soon as it changes."""

    signature: Signature
    until_steady: float = math.inf  # unreadable: it may be half written
    until_wall: float = math.inf  # a reminder


class Outbox:
    """Claims each file in `outbox/` once it is whole and due, and hands it to the dispatcher."""

    def __init__(
        self, folder: Path, claims: Claims, dispatcher: Dispatcher, turns: Turns, disk: Disk, tasks: Tasks
    ) -> None:
        self._folder = folder
        self._claims = claims
        self._dispatcher = dispatcher
        self._turns = turns
        self._disk = disk
        self._tasks = tasks
        self._parked: dict[str, Parked] = {}
        self._changed = asyncio.Event()
        self._scanning = asyncio.Lock()
        self._expecting_since = -math.inf
        self._looking_closely = False

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        with Watcher(self._folder, partial(loop.call_soon_threadsafe, self._changed.set)):
            while True:
                self._changed.clear()
                await self.scan()
                next_due = min([RESCAN_SECONDS, *map(_time_left, self._parked.values())])
                await until(self._changed, max(next_due, LATENCY))

    def expect_request(self) -> None:
        """Lists the folder very often for a moment, since a script can answer a turn within milliseconds.

        The watcher is slower than that, because looking so closely all day would cost 3% of a core.
        """
        self._expecting_since = time.monotonic()
        if not self._looking_closely:
            self._looking_closely = True
            self._tasks.spawn(self._look_closely())

    async def _look_closely(self) -> None:
        while (pause := (time.monotonic() - self._expecting_since) / 20) < LATENCY:
            await asyncio.sleep(max(pause, 0.0005))
            if names := self._list().keys() - self._parked.keys():
                await self.scan(only=names)
        self._looking_closely = False

    async def scan(self, only: set[str] | None = None) -> None:
        """Lists the folder, and claims what is ready. The watcher only hints at when to do so."""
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
            if not (signature := _signature(f"{self._folder}/{name}")):
                continue
            parked = self._parked.get(name)
            if not signature.is_plain_file:
                if parked is None:
                    log.warning("outbox/%s is not a plain file, so it is left alone.", one_line(name))
                self._parked[name] = Parked(signature)
            elif parked is None or parked.signature != signature or _time_left(parked) <= 0:
                ready.append((signature, name))
        ready.sort(key=lambda entry: (entry[0].mtime_ns, entry[1]))
        while ready and ready[-1][1] not in first:
            ready.pop()
            self._changed.set()
        return ready

    async def _consider(self, name: str, signature: Signature) -> None:
        parked = self._parked.pop(name, None)
        parsed: Parsed | Failure
        try:
            parsed = self._dispatcher.with_destination(read_request(self._folder / name))
            await self._finish_turn(parsed, written_at=signature.mtime_ns / 1e9)
            if (send_at := parsed.request.send_at) and send_at > time.time():
                self._parked[name] = Parked(signature, until_wall=send_at)
                return
        except Failure as failure:
            if isinstance(failure, NotJson) and (parked is None or parked.signature != signature):
                patience = HALF_WRITTEN_SECONDS if signature.size else EMPTY_SECONDS
                self._parked[name] = Parked(signature, until_steady=time.monotonic() + patience)
                return
            parsed = failure
        if claim := await self._disk.write(partial(self._claims.take, name)):
            if _signature(claim.path) != signature:  # The host replaced the file after we read it.
                parsed = self._dispatcher.read(claim)
            self._dispatcher.enqueue(claim, parsed, signature.size)

    async def _finish_turn(self, parsed: Parsed, written_at: float) -> None:
        request, turn = parsed.request, parsed.destination.turn
        if turn and request.is_reply:
            await self._turns.move_each({turn.id: Move.REPLY_SEEN}, asked_at=written_at)
        if turn and request.send_at:
            await self._turns.keep_until(turn.id, request.send_at)


def _signature(path: Path | str) -> Signature | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return Signature(found.st_mtime_ns, found.st_size, found.st_ino, stat.S_ISREG(found.st_mode))


def _time_left(parked: Parked) -> float:
    return min(parked.until_steady - time.monotonic(), parked.until_wall - time.time())
