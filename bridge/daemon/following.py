"""Following what changes around a running bridge: its `.env`, its folders and the machine's zone."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable

from bridge.basics.faults import BadUsage, NeedsPerson
from bridge.config import settings
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.store.database import Database
from bridge.store.status import Status

log = logging.getLogger(__name__)

ENV_EVERY = 1.25
SETTLE = 0.2
ZONE_EVERY = 2.5
FOLDERS_EVERY = 5


async def keep_folders(home: Home, database: Database) -> None:
    """Remakes deleted folders. If `.claw/` was moved it is waited for, and if it was deleted the bridge ends."""
    private = os.open(home.private, os.O_RDONLY)
    while True:
        await asyncio.sleep(FOLDERS_EVERY)
        if os.fstat(private).st_nlink == 0:
            raise NeedsPerson(f"{home.private} was deleted. Restore it, or pair again.")
        with contextlib.suppress(OSError):
            database.check_still_there()
            home.repair()
        if database.log_needs_wiping:
            database.wipe_log()


async def follow_env_file(
    home: Home, live: LiveSettings, status: Status, on_groups_switch: Callable[[], None]
) -> None:
    """Applies each edit to a live setting, and asks for a restart after an edit to any other."""

    def content() -> bytes:
        try:
            return home.env_file.read_bytes()
        except OSError:
            return b""

    applied: bytes | None = None  # it may have changed since start-up read it
    while True:
        await asyncio.sleep(ENV_EVERY)
        if (seen := content()) == applied:
            continue
        # An editor empties the file before it writes. Taking that for "groups off" would lose messages.
        await asyncio.sleep(SETTLE)
        if content() == seen:
            had_groups = live.now.groups
            _reload(home, live, status, announce=applied is not None)
            applied = seen
            if live.now.groups != had_groups:
                on_groups_switch()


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
        await asyncio.sleep(ZONE_EVERY)


def _reload(home: Home, live: LiveSettings, status: Status, announce: bool) -> None:
    try:
        edited, warnings = settings.load(home)
    except BadUsage as error:
        log.error("%s The last good settings stay in force.", error)
        status.report("settings", f"{error} The last good settings are in force.")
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
            status.report("settings", f"{name} changed in .env. Restart the bridge to apply it.")
    status.update(groups=live.now.groups)
