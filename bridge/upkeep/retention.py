"""CLAW_KEEP_DAYS: deleting what is old, at start and daily."""

import asyncio
import contextlib
import os
import time
from functools import partial
from pathlib import Path

from bridge.basics.clock import DAY
from bridge.basics.waiting import in_own_thread
from bridge.runtime import Runtime

ROWS_AT_A_TIME = 2000


async def expire_daily(runtime: Runtime) -> None:
    while True:
        await expire(runtime)
        # In short naps, because a timer does not count the hours that a laptop sleeps.
        began = time.time()
        while abs(time.time() - began) < DAY:
            await asyncio.sleep(600)


async def expire(runtime: Runtime) -> None:
    home, age = runtime.home, runtime.settings.keep_days * DAY
    for folder in (home.quiet, home.receipts, home.downloads):
        await in_own_thread(partial(_delete_old_files, folder, time.time() - age))
    await runtime.caught_up.wait()  # by then the server has told us the time, unless it is away
    before = runtime.clock.server() - age
    done, last = 0, runtime.history.last_n()
    while (first := runtime.history.first_n_after(done)) is not None and first <= last:
        done = first + ROWS_AT_A_TIME
        await runtime.save(partial(_delete_old_messages, runtime, before, first - 1, done))
        await asyncio.sleep(0)

    def delete_the_rest() -> None:
        runtime.turns.expire(before, keep={*runtime.inbox.waiting(), *runtime.inbox.failed()})
        runtime.records.expire(before)

    await runtime.save(delete_the_rest)
    runtime.database.wipe_log()


def _delete_old_messages(runtime: Runtime, before: float, after_n: int, through_n: int) -> None:
    """With their ids gone, this mark stops a replay bringing them back, whatever the setting becomes."""
    newest = runtime.history.expire(before, after_n, through_n)
    if newest > runtime.records.fact("forgotten_through", 0):
        runtime.records.put_fact("forgotten_through", newest)


def _delete_old_files(folder: Path, before: float) -> None:
    for parent, _, names in os.walk(folder, topdown=False):
        old = [path for name in names if _is_older(path := os.path.join(parent, name), before)]
        with contextlib.suppress(OSError):
            for path in old:
                os.unlink(path)
            if old and parent != str(folder):
                os.rmdir(parent)


def _is_older(path: str, before: float) -> bool:
    try:
        return os.lstat(path).st_mtime < before
    except OSError:
        return False
