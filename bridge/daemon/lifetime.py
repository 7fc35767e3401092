"""Running the event loop until a signal or an error, and making sure that the process then ends."""

import asyncio
import contextlib
import logging
import os
import signal
import sqlite3
import threading

from bridge.basics.faults import Fault
from bridge.basics.waiting import Tasks, first_of
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.daemon.parts import Bridge
from bridge.store.database import Database, damaged
from bridge.store.pairing import Pairing
from bridge.store.status import Status

log = logging.getLogger(__name__)

CANCEL_SECONDS = 4
EXIT_SECONDS = 15


def run(home: Home, settings: Settings, pairing: Pairing, status: Status) -> None:
    """Returns after SIGINT or SIGTERM, or raises what ended the bridge. The caller holds the home's lock."""
    database, tasks = Database(home.database), Tasks()
    # `asyncio.run` is not used, because at its end it waits without a limit for every task.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    bridge = Bridge(home, settings, pairing, status, database, tasks)
    loop.run_until_complete(_serve(bridge, tasks))
    if type(tasks.error) is sqlite3.DatabaseError:
        raise damaged(home.database, tasks.error)
    if tasks.error:
        raise tasks.error  # Unless it is a Fault, it is a bug. What is stored makes it safe to end here.
    database.close()
    log.info("Stopped.")


async def _serve(bridge: Bridge, tasks: Tasks) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal(*_: object) -> None:
        _exit_within(EXIT_SECONDS, tasks)  # It is set here, since the loop itself may be what is stuck.
        loop.call_soon_threadsafe(stop.set)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # This respects nohup.
            # This wakes the loop, whichever thread gets the signal.
            loop.add_signal_handler(number, stop.set)
            signal.signal(number, on_signal)

    async def live() -> None:
        starting = tasks.spawn(bridge.start())
        await stop.wait()
        starting.cancel()
        await bridge.wind_down()

    await first_of(tasks.spawn(live()), tasks.spawn(tasks.failed.wait()))
    _exit_within(EXIT_SECONDS, tasks)
    if not await tasks.cancel_all(CANCEL_SECONDS):
        log.warning("A part of the bridge did not stop in %d s, and is left behind.", CANCEL_SECONDS)


def _exit_within(seconds: float, tasks: Tasks) -> None:
    """Ends the process from another thread if it is still here by then. That is as safe as `kill -9`."""

    def exit_now() -> None:
        with contextlib.suppress(OSError):
            os.set_blocking(2, False)  # A log that nobody reads may be the very thing that is stuck.
            os.write(2, f"claw-bridge: {tasks.error or 'Stopped'} (forced after {seconds} s)\n".encode())
        os._exit(tasks.error.status if isinstance(tasks.error, Fault) else 1 if tasks.error else 0)

    timer = threading.Timer(seconds, exit_now)
    timer.daemon = True
    timer.start()
