"""The chores, which no message or request waits for.

They follow what changes around a running bridge, which is its `.env`, its folders and the machine's zone. At start
and daily they delete what is older than CLAW_KEEP_DAYS.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from bridge.basics.clock import DAY, Clock
from bridge.basics.faults import BadUsage, NeedsPerson
from bridge.basics.language import phrase
from bridge.basics.running import in_own_thread, log, next_beat
from bridge.clawchat.catching_up import CatchUp
from bridge.config import settings
from bridge.config.home import Home, json_names
from bridge.config.settings import LiveSettings, Settings
from bridge.store import files
from bridge.store.database import EXPIRIES, Database
from bridge.store.disk import Disk
from bridge.store.facts import Facts
from bridge.store.history import History
from bridge.store.status import Status
from bridge.turns.hosting import Hosting
from bridge.turns.turns import Turns

ENV_EVERY = 1.25
SETTLE = 0.2
ZONE_EVERY = 2.5
FOLDERS_EVERY = 5
ROWS_AT_A_TIME = 2000


async def keep_folders(home: Home, database: Database) -> None:
    """Remakes deleted folders. If `.claw/` was moved it is waited for, and if it was deleted the bridge ends."""
    private = os.open(home.private, os.O_RDONLY)
    while True:
        await next_beat(FOLDERS_EVERY)
        if os.fstat(private).st_nlink == 0:
            raise NeedsPerson(f"{home.private} was deleted. Restore it, or pair again.")
        with contextlib.suppress(OSError):
            database.check_still_there()
            home.repair()
        if database.log_needs_wiping:
            database.wipe_log()


async def follow_env_file(
    home: Home, live: LiveSettings, status: Status, on_edit: Callable[[Settings], None]
) -> None:
    """Applies each edit to a live setting, and asks for a restart after an edit to any other.

    `on_edit` is given the settings from before.
    """

    def content() -> bytes:
        with contextlib.suppress(OSError):
            return home.env_file.read_bytes()
        return b""

    applied: bytes | None = None  # it may have changed since start-up read it
    while True:
        await next_beat(ENV_EVERY)
        if (seen := content()) == applied:
            continue
        # An editor empties the file before it writes. Taking that for "groups off" would lose messages.
        await asyncio.sleep(SETTLE)
        if content() == seen:
            before = live.now
            _reload(home, live, status, announce=applied is not None)
            applied = seen
            on_edit(before)


async def follow_machine_zone() -> None:
    """Has the C library read the zone again when its file changes, as when a laptop travels."""
    named = os.environ.get("TZ", "").removeprefix(":")
    known = None
    while True:
        with contextlib.suppress(OSError):
            found = os.stat(named if os.path.isabs(named) else "/etc/localtime")
            if known != (known := (found.st_ino, found.st_size, found.st_mtime_ns)):
                if named:  # It reads the file that TZ names only when TZ changes.
                    os.environ["TZ"], spelled = "UTC0", os.environ["TZ"]
                    time.tzset()
                    os.environ["TZ"] = spelled
                time.tzset()
        await next_beat(ZONE_EVERY)


def _reload(home: Home, live: LiveSettings, status: Status, announce: bool) -> None:
    try:
        edited, warnings = settings.load(home)
    except BadUsage as error:
        log.error("%s The last good settings stay in force.", error)
        status.report("settings", phrase("{error} The last good settings are in force.", error=str(error)))
        return
    for warning in warnings if announce else ():
        log.warning("%s", warning)
    status.resolve("settings")
    for name, setting in settings.TABLE.items():
        field = settings.field_of(name)
        if getattr(edited, field) == getattr(live.now, field):
            continue
        if setting.live:
            live.now = live.now._replace(**{field: getattr(edited, field)})
            log.info("%s changed, and is in force.", name)
        else:
            log.warning("%s changed. Restart the bridge for it to take effect.", name)
            status.report(
                "settings", phrase("{name} changed in .env. Restart the bridge to apply it.", name=name)
            )
    status.update(groups=live.now.groups)


@dataclass(kw_only=True, repr=False, eq=False)
class Retention:
    """Deletes old files, messages and rows, in steps small enough that no message waits for it."""

    settings: LiveSettings
    turns: Turns
    catchup: CatchUp
    clock: Clock
    disk: Disk
    history: History
    facts: Facts
    home: Home
    database: Database
    hosting: Hosting

    async def expire_daily(self) -> None:
        while True:
            # Only then is the time known.
            await self.catchup.changes.until(lambda: self.catchup.up_to_date)
            await self._expire()
            # It sleeps in short spells, because a timer does not count the hours that a laptop is closed.
            began = self.clock.server()
            while abs(self.clock.server() - began) < DAY:
                await asyncio.sleep(600)

    async def _expire(self) -> None:
        before, files_before = cutoffs(self.settings.now.keep_days, self.clock.server(), time.time())
        await in_own_thread(_delete_old_files, self.home, files_before)
        await self.hosting.agents.expire(files_before)
        done = 0
        last = self.history.last_n()
        while (first := self.history.first_n_after(done)) is not None and first <= last:
            done = first + ROWS_AT_A_TIME
            await self.disk.commit(self._delete_old_messages, before, first - 1, done)
            await asyncio.sleep(0)
        await self.disk.commit(self.turns.expire, before)
        for statement in EXPIRIES:
            await self.disk.commit(self.database.sql.execute, statement, (before,))
        while self.database.give_back_space():
            await asyncio.sleep(0)
        self.database.wipe_log()

    def _delete_old_messages(self, before: float, after_n: int, through_n: int) -> None:
        """Deletes old messages, and notes how far that went so that no replay can bring them back."""
        newest = self.history.expire(before, after_n, through_n)
        if newest > (self.facts.forgotten_through.get() or 0):
            self.facts.forgotten_through.put(newest)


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
        for path, found in files.under(folder):
            if found.st_mtime < before and path.parent.name not in needed:
                with contextlib.suppress(OSError):
                    files.delete(path, folder)
    for path, found in files.under(home.failure_codes):
        if found.st_mtime < before and not os.path.lexists(home.failed_requests / path.name):
            with contextlib.suppress(OSError):
                path.unlink()
