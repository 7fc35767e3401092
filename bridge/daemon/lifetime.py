"""A bridge from start to end: building its parts, running them until a signal or an error, and surely exiting."""

import asyncio
import contextlib
import os
import shutil
import signal
import sqlite3
import threading

from bridge.basics.clock import Clock
from bridge.basics.faults import Fault
from bridge.basics.ids import new_id
from bridge.basics.running import Part, Tasks, first_of, log
from bridge.basics.untrusted import Json
from bridge.clawchat.connection import CatchUp, Connection
from bridge.clawchat.rest import Rest, Tokens
from bridge.config.home import Home
from bridge.config.settings import LiveSettings, Settings
from bridge.daemon.chores import Retention, follow_env_file, follow_machine_zone, keep_folders
from bridge.directory import Directory, WorkRooms
from bridge.inbound.attachments import Attachments, Downloader, Transcribe
from bridge.inbound.batches import Batches, HeldMessages, TurnMaker
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer
from bridge.inbound.intake import Intake, Triage
from bridge.inbound.scheduler import Scheduler
from bridge.inbound.waking import Waking
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.actions.conversations import ChatActions, Searching
from bridge.outbound.actions.messages import Messages
from bridge.outbound.actions.orchestration import Orchestration, Planner
from bridge.outbound.actions.questions import Asking, Consent
from bridge.outbound.actions.scheduling import Scheduling
from bridge.outbound.asker import Asker
from bridge.outbound.delivery import Delivery, TypingSignal
from bridge.outbound.dispatcher import Dispatcher
from bridge.outbound.job import Destinations, Queues, handlers_in
from bridge.outbound.outbox import Outbox, ParkedFiles
from bridge.outbound.secrets import Secrets
from bridge.outbound.uploads import Uploader
from bridge.rules.values import Chat
from bridge.store.database import Database, damaged
from bridge.store.disk import Store
from bridge.store.pairing import Pairing
from bridge.store.status import Status
from bridge.turns.states import Move
from bridge.turns.turns import Turns

GREETING = "Hello! I am connected. Write to me here."
WIND_DOWN_SECONDS = 4
CANCEL_SECONDS = 4
EXIT_SECONDS = 15


class Bridge(Part):
    """Builds the core's parts from the bottom up, and starts them in order. The agents get only a port."""

    home: Home
    _first_settings: Settings
    pairing: Pairing
    status: Status
    database: Database
    tasks: Tasks

    def __post_init__(self) -> None:
        self.settings = LiveSettings(self._first_settings)
        self.clock = Clock()
        self.store = Store(self.home, self.database, self.status, self.pairing.owner_chat)
        self.turns = Turns(self.store, self.tasks)
        self._build_service()
        self._build_inbound()
        self._build_outbound()

    def _build_service(self) -> None:
        settings = self.settings
        store = self.store
        clock = self.clock
        self.tokens = Tokens(self.pairing, clock, store)
        self.catchup = CatchUp(clock)
        self.connection = Connection(settings.now, self.tokens, self.catchup)
        self.rest = Rest(self.tokens)
        self.directory = Directory(self.pairing, settings, self.rest, self.tasks, store)
        self.rooms = WorkRooms(settings, self.directory, clock, self.tasks, store)
        self.retention = Retention(settings, self.turns, self.catchup, store)

    def _build_inbound(self) -> None:
        settings = self.settings
        store = self.store
        clock = self.clock
        directory = self.directory
        catchup = self.catchup
        files = Attachments(Downloader(self.home, settings.now), self._transcriber(), store)
        waking = Waking(settings, directory, clock, self._submit, store)
        self.composer = composer = Composer(settings, directory, files, store)
        maker = TurnMaker(directory, waking, files, composer, self.turns, clock, store)
        self.held = HeldMessages(directory, catchup, self.tasks, store)
        self.batches = Batches(directory, self.held, waking, maker, catchup, self.tasks, store)
        self.commands = CommandQueue(store)
        self.scheduler = Scheduler(directory, settings, composer, self.turns, self.commands, catchup, store)
        triage = Triage(settings, directory, self.rooms, self.commands, clock, store)
        self.intake = Intake(triage, directory, self.batches, self.commands, files, catchup, store)

    def _build_outbound(self) -> None:
        settings = self.settings
        store = self.store
        clock = self.clock
        directory = self.directory
        rest = self.rest
        turns = self.turns
        tasks = self.tasks
        self.queues = Queues()
        self.secrets = secrets = Secrets(self.home, settings.now, lambda: self.tokens.pairing)
        self.typing = TypingSignal(directory, self.connection, tasks)
        delivery = Delivery(settings, self.rooms, directory, self.connection, clock, store)
        self.asker = Asker(delivery, self.catchup, tasks, store)
        destinations = Destinations(settings, turns, directory, self.queues, rest, store)
        approvals = Approvals(rest, self.catchup, store)
        parked = ParkedFiles(clock)

        asking = Asking(self.asker, store)
        self.scheduling = Scheduling(settings, parked, asking, clock, store)
        uploader = Uploader(self.home, settings, rest, secrets)
        messages = Messages(turns, directory, destinations, delivery, self.typing, uploader, clock, store)
        chats = ChatActions(settings, directory, destinations, delivery, approvals, rest)
        orchestration = Orchestration(directory, approvals, rest, clock)
        planner = Planner(directory, orchestration, delivery, rest, clock, store)
        searching = Searching(settings, self.composer.lines, store)
        handlers = handlers_in(messages, chats, orchestration, planner, asking, self.scheduling, searching)

        consent = Consent(settings, directory, destinations, asking, turns, store)
        self.dispatcher = Dispatcher(
            handlers, consent, secrets, uploader, destinations, self.connection, tasks, store
        )
        self.outbox = Outbox(parked, self.dispatcher, turns, tasks, store)

    def _transcriber(self) -> Transcribe | None:
        if not self.settings.now.transcribe_cmd:
            return None
        from bridge.programs.transcriber import Transcriber

        return Transcriber(self.home, self.settings.now.transcribe_cmd).transcribe

    async def start(self) -> None:
        """Finishes what the last run left half done, and then starts every part."""
        spawn = self.tasks.spawn
        shutil.rmtree(self.home.scratch, ignore_errors=True)
        await self.store.write(self.home.repair)
        await self.store.commit(self._take_up_the_pairing)
        await self.turns.recover()
        unfinished = await self.store.write(self.store.claims.recover)
        askers = {claim.id for claim in unfinished}
        if self.settings.now.preset:  # Nothing else would collect an errand's answer.
            errands = self.database.sql.execute("SELECT id FROM errands WHERE step = 'asking'")
            askers |= {errand_id for (errand_id,) in errands}
        await self.store.commit(self.store.questions.abandon_except, askers, self.clock.server())
        await self.store.commit(self.rooms.follow_settings)

        # Notices start first, so that the greeting goes before any queued request.
        self.asker.start_notices()
        await self.turns.end_finished_runs(self.outbox.is_unfinished)
        for claim in unfinished:
            self.dispatcher.enqueue(claim, self.dispatcher.read(claim))
        await self._start_hosts()
        self.batches.start()
        spawn(self.outbox.run())
        self.asker.start_questions()
        spawn(self.scheduler.run())
        spawn(self.tokens.keep_fresh())
        spawn(self.connection.run(self.intake, self._on_connection))
        spawn(self.catchup.give_up_while_offline())
        spawn(self.directory.settings_changes.on_each(self._follow_settings))
        spawn(follow_env_file(self.home, self.settings, self.status, self._on_groups_switch))
        spawn(follow_machine_zone())
        spawn(keep_folders(self.home, self.database))
        spawn(self.retention.expire_daily())

    async def _start_hosts(self) -> None:
        """Starts what the settings ask for. It is imported only then, to keep a plain bridge small."""
        settings = self.settings.now
        if settings.runs_a_host:
            from bridge.agents import starting
            from bridge.port import Port, Voice

            store = self.store
            inbound = (self.directory, self.composer, self.commands, self.catchup)
            outbound = (self.outbox, self.queues, self.typing, self.asker, self.scheduling, self.secrets)
            port = Port(self.turns, self.rooms, *inbound, Voice(*outbound, store), store)
            conversations = await starting.start(self.settings, port, self.store, self.tasks)
            self.retention.also.append(conversations.expire_guests)
        else:
            # A run that was cut off is not handed to another kind of host, as it may be half done.
            for records in self.turns.running().values():
                await self.turns.move([it.id for it in records], Move.RUN_FAILS)
            self.turns.on_landing.append(lambda _: self.outbox.expect_request())
        if settings.wake_cmd:
            from bridge.programs.doorbell import keep_ringing

            self.tasks.spawn(keep_ringing(self.home, settings, self.turns, self.outbox, self.status))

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
            hint = " /help lists what else you can do." if self.settings.now.preset else ""
            self.store.notices.add(GREETING + hint, is_context=True)

    def _submit(self, request: Json) -> None:
        self.tasks.spawn(self.outbox.write(f"bridge-{new_id()}.json", request))

    def _follow_settings(self) -> None:
        self.tasks.spawn(self.store.commit(self.rooms.follow_settings))

    def _on_connection(self, connected: bool) -> None:
        self.status.update(connected=connected)
        if connected:
            self.intake.connected()
            self.directory.renew_all()
            self.rooms.review()
            self.held.resume()
            self.outbox.look_again()

    def _on_groups_switch(self) -> None:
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
    bridge = Bridge(home, settings, pairing, status, database, tasks)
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
