"""Looking after the home's folders."""

import asyncio
import contextlib
import os

from bridge.basics.faults import NeedsPerson
from bridge.config.home import Home
from bridge.store.database import Database

LOOK_EVERY = 5


async def keep_folders(home: Home, database: Database) -> None:
    """Remakes deleted folders. If `.claw/` was moved it is waited for, and if it was deleted the bridge ends."""
    private = os.open(home.private, os.O_RDONLY)
    while True:
        await asyncio.sleep(LOOK_EVERY)
        if os.fstat(private).st_nlink == 0:
            raise NeedsPerson(f"{home.private} was deleted. Restore it, or pair again.")
        with contextlib.suppress(OSError):
            database.check_still_there()
            home.repair()
        if database.log_needs_wiping:
            database.wipe_log()
