"""Looking in `outbox/`: which files are ready to be claimed, in what order, and which stay."""

import asyncio
import contextlib
import math
import os
import stat
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bridge.basics.ids import id_at
from bridge.basics.running import Tasks, log, until
from bridge.basics.untrusted import Json, one_line
from bridge.config.home import Home, is_json_name
from bridge.formats.receipt import Failure
from bridge.formats.requests import NotJson
from bridge.outbound.dispatcher import Dispatcher
from bridge.outbound.job import Parsed, read_request
from bridge.outbound.parked import Parked, ParkedFiles, Signature
from bridge.outbound.watcher import Watcher
from bridge.store import files
from bridge.store.claims import Claims
from bridge.store.disk import Disk
from bridge.store.hatch import KNOCK
from bridge.turns.states import Move
from bridge.turns.turns import Turns

LONGEST_PAUSE = 0.08  # A close look that is slower than this would be no quicker than the watcher.
LEAST_PAUSE = 0.001
HALF_WRITTEN_SECONDS = 5
EMPTY_SECONDS = 60
RESCAN_SECONDS = 5
RESCANS_PER_FULL_LOOK = 12


@dataclass(kw_only=True, repr=False, eq=False)
class Outbox:
    """Claims each file in `outbox/` once it is whole and due, and hands it to the dispatcher."""

    parked: ParkedFiles
    dispatcher: Dispatcher
    turns: Turns
    tasks: Tasks
    disk: Disk
    claims: Claims
    home: Home

    def __post_init__(self) -> None:
        self._folder = self.home.outbox
        self._watcher = Watcher(self._folder, self._on_change)
        self.on_knock: Callable[[], object] = lambda: None
        self._changed = asyncio.Event()
        self._changed_names: set[str] = set()
        self._scanning = asyncio.Lock()
        self._expecting_since = -math.inf
        self._looking_closely = False
        self.dispatcher.claim_waiting = self.scan

    async def run(self) -> None:
        with self._watcher.watching():
            rescans = 0
            rescan_at = 0.0
            while True:
                self._changed.clear()
                names = self._changed_names
                self._changed_names = set()
                if names and self.parked.is_crowded and time.monotonic() < rescan_at:
                    await self.take(names | self.parked.due())
                else:
                    rescans = rescans + 1
                    rescan_at = time.monotonic() + RESCAN_SECONDS
                    await self.scan(self.parked.keys() if rescans % RESCANS_PER_FULL_LOOK == 0 else names)
                next_due = min(rescan_at - time.monotonic(), self.parked.seconds_left)
                await until(self._changed, max(next_due, LONGEST_PAUSE))

    def look_again(self) -> None:
        """Has the reminders checked now, as when the server's time has just become known."""
        self._changed.set()

    def expect_request(self) -> None:
        """Looks very often for a moment, since a script can answer a turn within milliseconds.

        The watcher is usually slower than that, because looking so closely all day would cost 3% of a core.
        """
        self._expecting_since = time.monotonic()
        if not self._looking_closely:
            self._looking_closely = True
            self.tasks.spawn(self._look_closely())

    async def scan(self, changed: Iterable[str] = ()) -> None:
        """Lists the folder and claims what is ready. `changed` names parked files that may have been edited."""
        async with self._scanning:
            first = self._list()
            for name in self.parked.keys() - first:
                self.parked.pop(name, None)
            again = {*(changed if self.parked.is_crowded else self.parked.keys()), *self.parked.due()}
            if not again and first <= self.parked.keys():
                return
            # A listing can miss a file that lands during it and still catch a later one. A second cannot.
            second = self._list() if len(first) > len(self.parked) else first
            ready = self._ready((second - self.parked.keys()) | again)
            while ready and ready[-1][1] not in first:
                self._on_change({ready.pop()[1]})
            await self._consider_all(ready)

    async def take(self, names: Iterable[str]) -> None:
        """Claims those of these files that are ready, without listing the folder."""
        async with self._scanning:
            await self._consider_all(self._ready(names))

    async def write(self, name: str, request: Json) -> None:
        """Writes a request of the bridge's own. The folder is synced with the claim that follows."""

        def write() -> None:
            files.write_synced(draft := self.home.scratch / name, files.encode(request))
            draft.rename(self._folder / name)

        await self.disk.write(write)

    def is_unfinished(self, name: str) -> bool:
        """Returns whether a request of that name has been written, and has no receipt yet."""
        return (self._folder / name).exists() or bool(self.claims.named(name))

    def _on_change(self, names: set[str]) -> None:
        if KNOCK in names:
            self.on_knock()
        self._changed_names |= names
        self._changed.set()

    async def _look_closely(self) -> None:
        """Lists the folder less and less often, until a request has come. A crowded one is left to the watcher."""
        while not self.parked.is_crowded:
            pause = (time.monotonic() - self._expecting_since) / 20
            if pause > LONGEST_PAUSE:
                break
            await asyncio.sleep(max(pause, LEAST_PAUSE))
            if not self._list() <= self.parked.keys():
                self._expecting_since = -math.inf
                await self.scan()
        self._looking_closely = False

    def _list(self) -> set[str]:
        try:
            names = set(os.listdir(self._folder))
        except OSError:
            return set()
        return names - {name for name in names.difference(self.parked.keys()) if not is_json_name(name)}

    def _ready(self, names: Iterable[str]) -> list[tuple[Signature, str]]:
        """Returns the files that are new, changed or due, in the order in which they were written."""
        ready = []
        for name in filter(is_json_name, names):
            signature = _signature(f"{self._folder}/{name}")
            parked = self.parked.get(name)
            if signature is None:
                self.parked.pop(name, None)
            elif not signature.is_plain_file:
                if parked is None:
                    log.warning("outbox/%s is not a plain file, so it is left alone.", one_line(name))
                self.parked.put(name, Parked(signature))
            elif parked is None or parked.signature != signature or self.parked.is_ready(parked):
                ready.append((signature, name))
        return sorted(ready, key=lambda entry: (entry[0].mtime_ns, entry[1]))

    async def _consider_all(self, ready: list[tuple[Signature, str]]) -> None:
        rested = time.monotonic()
        for signature, name in ready:
            await self._consider(name, signature)
            if time.monotonic() - rested > 0.02:  # A long backlog must not keep the loop to itself.
                await asyncio.sleep(0)
                rested = time.monotonic()

    async def _consider(self, name: str, signature: Signature) -> None:
        parked = self.parked.pop(name, None)
        parsed: Parsed | Failure
        try:
            parsed = self.dispatcher.resolve(read_request(f"{self._folder}/{name}"))
            await self._finish_turn(parsed, written_at=signature.mtime_ns / 1e9)
            send_at = parsed.send_at
            if send_at and not (parsed.asks_first or self.parked.is_due(send_at)):
                self.parked.put(name, Parked(signature, send_at=send_at))
                return
        except Failure as failure:
            if isinstance(failure, NotJson) and (parked is None or parked.signature != signature):
                patience = HALF_WRITTEN_SECONDS if signature.size else EMPTY_SECONDS
                self.parked.put(name, Parked(signature, until_steady=time.monotonic() + patience))
                return
            parsed = failure
        is_plain = isinstance(parsed, Parsed) and parsed.is_plain_send
        seed = id_at(signature.ctime_ns, (name, *signature)) if is_plain else ""
        if claim := await self.disk.write(self.claims.take, name, seed):
            moved = _signature(claim.path)  # The rename has changed its ctime.
            if not moved or moved._replace(ctime_ns=signature.ctime_ns) != signature:
                await self.disk.write(claim.sync)  # The host replaced the file after we read it.
                parsed = self.dispatcher.read(claim)
            self.dispatcher.enqueue(claim, parsed, signature.size)

    async def _finish_turn(self, parsed: Parsed, written_at: float) -> None:
        request = parsed.request
        turn = parsed.turn
        if turn and request.is_reply and not parsed.asks_first:
            await self.turns.move_each({turn.id: Move.REPLY_SEEN}, asked_at=written_at)
        if turn and parsed.send_at:
            await self.turns.keep_until(turn.id, parsed.send_at)


def _signature(path: str) -> Signature | None:
    with contextlib.suppress(OSError):
        found = os.lstat(path)
        is_plain_file = stat.S_ISREG(found.st_mode)
        return Signature(found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino, is_plain_file)
    return None
