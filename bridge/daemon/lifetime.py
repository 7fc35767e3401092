"""A bridge from start to end: starting its parts, running them until a signal or an error, and surely exiting."""

import asyncio
import contextlib
import os
import shutil
import signal
import sqlite3
import threading

from bridge.basics.faults import Fault
from bridge.basics.language import sentences, tr
from bridge.basics.running import Tasks, first_of, log
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.daemon.chores import follow_env_file, follow_machine_zone, keep_folders
from bridge.daemon.wiring import Parts
from bridge.rules.values import Chat
from bridge.store.database import Database, damaged
from bridge.store.pairing import Pairing
from bridge.store.status import Status
from bridge.turns.states import Move

WIND_DOWN_SECONDS = 4
CANCEL_SECONDS = 4
EXIT_SECONDS = 15


class Bridge(Parts):
    """Starts the parts in order, and has each follow the changes that concern it."""

    async def start(self) -> None:
        """Finishes what the last run left half done, and then starts every part."""
        spawn = self.tasks.spawn
        shutil.rmtree(self.home.scratch, ignore_errors=True)
        await self.store.write(self.home.repair)
        self.language.apply()
        spawn(self.tokens.keep_fresh())
        if self.store.facts.greeted.get() != self.pairing.id:
            await self.language.learn_for_greeting()
        await self.store.commit(self._take_up_the_pairing)
        await self.turns.recover()
        await self.recalls.take_up()
        await self.keeper.take_up()
        unfinished = await self.store.write(self.store.claims.recover)
        askers = {claim.id for claim in unfinished} | self.hosting.agents.awaited_questions()
        await self.store.commit(self.store.questions.abandon_except, askers, self.clock.server())
        await self.store.commit(self.rooms.follow_settings)

        # Notices start first, so that the greeting goes before any queued request.
        self.asker.start_notices()
        await self.turns.end_finished_runs(self.outbox.is_unfinished)
        for claim in unfinished:
            self.dispatcher.enqueue(claim, self.dispatcher.read(claim))
        await self.keeper.look()
        await self._start_hosts()
        spawn(self.handing.run())
        self.batches.start()
        spawn(self.outbox.run())
        self.asker.start_questions()
        spawn(self.scheduler.run())
        spawn(self.connection.run(self.intake, self._on_connection))
        spawn(self.catchup.give_up_while_offline())
        spawn(self.directory.settings_changes.on_each(self._follow_settings))
        spawn(follow_env_file(self.home, self.settings, self.status, self._on_edit))
        spawn(follow_machine_zone())
        spawn(keep_folders(self.home, self.database))
        spawn(self.retention.expire_daily())

    async def _start_hosts(self) -> None:
        """Starts what the settings ask for."""
        settings = self.settings.now
        if settings.runs_a_host:
            await self.hosting.agents.start()
        else:
            # A run that was cut off is not handed to another kind of host, as it may be half done.
            for records in self.turns.running().values():
                await self.turns.move([it.id for it in records], Move.RUN_FAILS)
            self.turns.on_landing.append(lambda _: self.outbox.expect_request())
            self.tasks.spawn(self.attached_commands.keep_obeying())
        if settings.wake_cmd:
            from bridge.programs.doorbell import keep_ringing

            self.tasks.spawn(
                keep_ringing(self.home, settings, self.turns, self.taking, self.outbox, self.status)
            )

    async def wind_down(self) -> None:
        """Does what makes a stop clean: ends typing, saves the last frames, and lets a token refresh finish."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(WIND_DOWN_SECONDS):
                await self.typing.end_all()
                await self.connection.close()
        await self.tokens.finish()

    def _take_up_the_pairing(self) -> None:
        self.store.chats.put(Chat(self.pairing.owner_chat, False, self.pairing.owner_id))
        self.store.projects.move_to_direct_chat("")  # An older release stored no chat with these.
        self.store.history.pull_arrivals_back(self.clock.steady())
        if not self.store.facts.made_private.get():
            self.home.make_folders_private()
            self.store.facts.made_private.put(True)
        if self.store.facts.greeted.get() is None:
            self.store.facts.is_new_device.put(True)
        if self.store.facts.greeted.get() != self.pairing.id:
            self.store.facts.greeted.put(self.pairing.id)
            hint = tr("/help lists what else you can do.") if self.settings.now.preset else ""
            self.store.notices.add(
                sentences(tr("Hello! I am connected. Write to me here."), hint), is_context=True
            )

    def _follow_settings(self) -> None:
        self.tasks.spawn(self.store.commit(self.rooms.follow_settings))

    def _on_connection(self, connected: bool) -> None:
        self.status.update(connected=connected)
        if connected:
            self.intake.connected()
            self.directory.renew_all()
            self.language.locale.renew()
            self.rooms.review()
            self.held.resume()
            self.outbox.look_again()

    def _on_edit(self, before: Settings) -> None:
        self.language.apply()
        if self.settings.now.groups != before.groups:
            self.directory.renew_all()
            self.batches.check_all()
            self._follow_settings()


def run(home: Home, settings: Settings, pairing: Pairing, status: Status) -> None:
    """Returns after SIGINT or SIGTERM, or raises what ended the bridge. The caller holds the home's lock."""
    database = Database(home.database)
    tasks = Tasks()
    # `asyncio.run` is not used, because at its end it waits without a limit for every task.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    bridge = Bridge(
        home=home, first_settings=settings, pairing=pairing, status=status, database=database, tasks=tasks
    )
    loop.run_until_complete(_serve(bridge, tasks))
    if type(tasks.error) is sqlite3.DatabaseError:
        raise damaged(home.database, tasks.error)
    if tasks.error:
        raise tasks.error  # Unless it is a Fault, it is a bug. What is stored makes it safe to end here.
    database.close()
    log.info("Stopped.")


async def _serve(bridge: Bridge, tasks: Tasks) -> None:
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()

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
