"""Looking in `outbox/`, soon and at little cost: which files are ready to be claimed, in what order, and which stay."""

import asyncio
import contextlib
import math
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bridge.basics.clock import Clock
from bridge.basics.ids import id_at
from bridge.basics.running import Tasks, log, until
from bridge.basics.untrusted import Json, one_line
from bridge.config.home import Home, is_json_name
from bridge.formats.receipt import Failure
from bridge.formats.requests import NotJson
from bridge.outbound.dispatcher import Dispatcher
from bridge.outbound.job import Parsed, read_request
from bridge.store import files
from bridge.store.claims import Claims
from bridge.store.disk import Disk
from bridge.turns.states import Move
from bridge.turns.turns import Turns

LATENCY = 0.08  # Each look costs about 0.15 ms of CPU, all day.
CHECK_MS = 2000
FIRST_LOOKS = 12

HALF_WRITTEN_SECONDS = 5
EMPTY_SECONDS = 60
RESCAN_SECONDS = 5
# The loop's timers take at least 1 ms, so for the first 4 ms after a turn lands we take naps in their place.
LEAST_PAUSE = 0.0002
NAP = 0.00005
# With more parked files than this, listing the folder costs more than an answer. The watcher's word on which
# files changed is then trusted between rescans, and only every twelfth rescan looks at the parked files.
CROWDED = 200
RESCANS_PER_FULL_LOOK = 12


class Watcher:
    """Watches a folder with watchfiles, and follows it if it is deleted or replaced."""

    def __init__(self, folder: Path, on_change: Callable[[set[str]], object]) -> None:
        self._folder = folder
        self._on_change = on_change
        self._stop = threading.Event()
        self._wake = threading.Event()
        self._hurried_at = -math.inf
        self._has_begun = self._pauses = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Has the event loop call `on_change` with the names that changed, until the block ends."""
        self._loop = asyncio.get_running_loop()
        thread = threading.Thread(target=self._keep_watching, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            self._wake.set()
            thread.join(2)

    def hurry(self) -> None:
        """Looks very often now, and less and less often until it is back at its usual pace."""
        self._hurried_at = time.monotonic()
        self._wake.set()

    def is_set(self) -> bool:
        """Stands in for watchfiles' stop event, which it consults before each look at its queue of changes.

        It reports a change once two looks agree. With its own even steps that takes two pauses. With a pause before
        every other look it takes one, which is the same delay for half the wake-ups.
        """
        if not self._has_begun:  # Something may have landed before the watch began.
            self._has_begun = True
            self._loop.call_soon_threadsafe(self._on_change, set())
        self._pauses = not self._pauses
        pause = min(LATENCY, max((time.monotonic() - self._hurried_at) / 20, 0.001))
        if self._pauses and self._hurried_at == -math.inf:
            time.sleep(pause)  # This takes 30% less CPU than a wait that can be cut short.
        elif self._pauses and self._wake.wait(pause):
            self._wake.clear()
        return self._stop.is_set()

    def _keep_watching(self) -> None:
        # Loading watchfiles would slow the connect and its replay, so at first the folder is simply said to change.
        for _ in range(FIRST_LOOKS):
            if self._stop.wait(LATENCY):
                return
            self._loop.call_soon_threadsafe(self._on_change, set())
        complained = False
        while not self._stop.is_set():
            try:
                self._watch()
            except FileNotFoundError:
                self._stop.wait(0.2)
            except (OSError, RuntimeError) as error:  # No watches are left, or a name is not Unicode.
                if not complained:
                    cause = one_line(str(error))
                    log.warning("Cannot watch %s (%s). It is still listed every 5 s.", self._folder, cause)
                complained = True
                self._stop.wait(2)

    def _watch(self) -> None:
        import watchfiles

        watched = self._folder.stat()
        self._has_begun = self._pauses = False
        for changes in watchfiles.watch(
            self._folder,
            watch_filter=None,
            recursive=False,
            debounce=1,
            step=0,
            stop_event=self,
            rust_timeout=CHECK_MS,
            yield_on_timeout=True,
        ):
            self._pauses = False
            if names := {os.path.basename(path) for _, path in changes}:
                self._loop.call_soon_threadsafe(self._on_change, names)
            # A watch on a deleted folder goes silent, and its successor may well have the same inode.
            deleted = (watchfiles.Change.deleted, str(self._folder)) in changes
            if deleted or not os.path.samestat(watched, self._folder.stat()):
                return


class Signature(NamedTuple):
    """Enough about a file to tell that it has changed."""

    mtime_ns: int
    ctime_ns: int
    size: int
    inode: int
    is_plain_file: bool


class Parked(NamedTuple):
    """One file, and when to look at it again even if it has not changed."""

    signature: Signature
    until_steady: float = math.inf  # for a file that does not parse
    send_at: float = math.inf  # for a reminder, by the server's clock


class ParkedFiles(dict[str, Parked]):
    """Remembers the parked files by name. It knows the nearest deadline, so thousands cost no more than one."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._nearest = (math.inf, math.inf)  # Either may be too early, but neither is too late.

    @property
    def seconds_left(self) -> float:
        return min(self._nearest[0] - time.monotonic(), self._clock.seconds_until(self._nearest[1]))

    @property
    def is_crowded(self) -> bool:
        return len(self) > CROWDED

    def is_due(self, send_at: float) -> bool:
        return self._clock.seconds_until(send_at) <= 0

    def is_ready(self, parked: Parked) -> bool:
        return parked.until_steady <= time.monotonic() or self.is_due(parked.send_at)

    def put(self, name: str, parked: Parked) -> None:
        self[name] = parked
        self._nearest = (min(self._nearest[0], parked.until_steady), min(self._nearest[1], parked.send_at))

    def due(self) -> set[str]:
        if self.seconds_left > 0:
            return set()
        steady_at = min((parked.until_steady for parked in self.values()), default=math.inf)
        send_at = min((parked.send_at for parked in self.values()), default=math.inf)
        self._nearest = steady_at, send_at
        return {name for name, parked in self.items() if self.is_ready(parked)}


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
        self._changed = asyncio.Event()
        self._changed_names: set[str] = set()
        self._scanning = asyncio.Lock()
        self._expecting_since = -math.inf
        self._looking_closely = False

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
                await until(self._changed, max(next_due, LATENCY))

    def look_again(self) -> None:
        """Has the reminders checked now, as when the server's time has just become known."""
        self._changed.set()

    def expect_request(self) -> None:
        """Looks very often for a moment, since a script can answer a turn within milliseconds.

        The watcher is usually slower than that, because looking so closely all day would cost 3% of a core.
        """
        self._expecting_since = time.monotonic()
        if self.parked.is_crowded:
            self._watcher.hurry()
        elif not self._looking_closely:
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
        self._changed_names |= names
        self._changed.set()

    async def _look_closely(self) -> None:
        while (pause := (time.monotonic() - self._expecting_since) / 20) < LATENCY:
            if pause <= LEAST_PAUSE:
                time.sleep(NAP)
            await asyncio.sleep(pause if pause > LEAST_PAUSE else 0)
            if not self._list() <= self.parked.keys():
                await self.scan()
                await asyncio.sleep(LEAST_PAUSE)  # What was found goes out before we look again.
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
