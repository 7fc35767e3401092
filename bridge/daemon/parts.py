"""Every part of a running bridge, and what each is handed."""

import asyncio
import contextlib
import shutil
from typing import TYPE_CHECKING

from bridge.basics.clock import Clock
from bridge.basics.ids import new_id
from bridge.basics.part import Part
from bridge.basics.untrusted import Json
from bridge.basics.waiting import Tasks
from bridge.clawchat.connection import CatchUp, Connection
from bridge.clawchat.rest import Rest, Tokens
from bridge.config.home import Home
from bridge.config.settings import LiveSettings, Settings
from bridge.daemon.chores import Retention, follow_env_file, follow_machine_zone, keep_folders
from bridge.directory.directory import Directory
from bridge.directory.rooms import WorkRooms
from bridge.inbound.attachments import Attachments, Downloader, Transcribe
from bridge.inbound.batches import Batches, HeldMessages, TurnMaker
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer
from bridge.inbound.intake import Intake, Triage
from bridge.inbound.scheduler import Scheduler
from bridge.inbound.waking import Waking
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.actions.conversations import Conversations, Searching
from bridge.outbound.actions.messages import Messages
from bridge.outbound.actions.orchestration import Orchestration, Planner
from bridge.outbound.actions.questions import Asking, Consent
from bridge.outbound.actions.scheduling import Scheduling
from bridge.outbound.actions.uploader import Uploader
from bridge.outbound.asker import Asker
from bridge.outbound.delivery import Delivery, TypingSignal
from bridge.outbound.destinations import Destinations, Queues
from bridge.outbound.dispatcher import Dispatcher
from bridge.outbound.job import handlers_in
from bridge.outbound.outbox import Outbox, ParkedFiles
from bridge.outbound.secrets import Secrets
from bridge.rules.values import Chat
from bridge.store import pairing as pairings
from bridge.store.database import Database
from bridge.store.disk import Store
from bridge.store.pairing import Pairing
from bridge.store.status import Status
from bridge.turns.states import Move
from bridge.turns.turns import Turns

if TYPE_CHECKING:
    from bridge.port import Port

GREETING = "Hello! I am connected. Write to me here."
WIND_DOWN_SECONDS = 4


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
        self.identity = self.pairing.identity
        self.clock = Clock()
        self.store = Store(self.home, self.database, self.status, self.identity.owner_chat)
        self.turns = Turns(self.store, self.tasks)
        self._build_service()
        self._build_inbound()
        self._build_outbound()

    def _build_service(self) -> None:
        settings, store, clock = self.settings, self.store, self.clock
        device = pairings.device(self.home)
        self.tokens = Tokens(
            self.pairing, device, clock, lambda it: store.write(pairings.save, self.home, it)
        )
        self.catchup = CatchUp(clock)
        self.connection = Connection(settings.now, self.tokens, self.catchup)
        self.rest = Rest(self.tokens)
        self.directory = Directory(self.pairing, settings, self.rest, self.tasks, store)
        self.rooms = WorkRooms(settings, self.directory, clock, self.tasks, store)
        self.retention = Retention(settings, self.turns, self.catchup, store)

    def _build_inbound(self) -> None:
        settings, store, clock = self.settings, self.store, self.clock
        directory, catchup = self.directory, self.catchup
        files = Attachments(Downloader(self.home, settings.now), self._transcriber(), store)
        waking = Waking(settings, directory, clock, self._submit, store)
        self.composer = Composer(settings, directory, files, store)
        maker = TurnMaker(directory, waking, files, self.composer, self.turns, clock, store)
        self.held = HeldMessages(directory, catchup, self.tasks, store)
        self.batches = Batches(directory, self.held, waking, maker, catchup, self.tasks, store)
        self.commands = CommandQueue(store)
        self.scheduler = Scheduler(
            directory, settings, self.composer, self.turns, self.commands, catchup, store
        )
        triage = Triage(settings, directory, self.rooms, self.commands, clock, store)
        self.intake = Intake(triage, directory, self.batches, self.commands, files, catchup, store)

    def _build_outbound(self) -> None:
        settings, store, clock = self.settings, self.store, self.clock
        directory, rest, turns, tasks = self.directory, self.rest, self.turns, self.tasks
        self.queues = Queues()
        self.secrets = Secrets(self.home, settings.now, lambda: self.tokens.pairing)
        self.typing = TypingSignal(directory, self.connection, tasks)
        delivery = Delivery(settings, self.rooms, directory, self.connection, clock, store)
        self.asker = Asker(delivery, self.catchup, tasks, store)
        destinations = Destinations(settings, turns, directory, self.queues, rest, store)
        approvals = Approvals(rest, self.catchup, store)
        parked = ParkedFiles(clock)

        asking = Asking(self.asker, store)
        self.scheduling = Scheduling(settings, parked, asking, clock, store)
        uploader = Uploader(self.home, settings, rest)
        messages = Messages(turns, directory, destinations, delivery, self.typing, uploader, clock, store)
        chats = Conversations(settings, directory, destinations, delivery, approvals, rest)
        orchestration = Orchestration(self.identity, approvals, rest, clock)
        planner = Planner(directory, orchestration, delivery, rest, clock, store)
        searching = Searching(settings, self.composer.lines, store)
        handlers = handlers_in(messages, chats, orchestration, planner, asking, self.scheduling, searching)

        consent = Consent(settings, directory, destinations, asking, turns, store)
        self.dispatcher = Dispatcher(
            handlers, consent, self.secrets, destinations, self.connection, tasks, store
        )
        self.outbox = Outbox(parked, self.dispatcher, turns, tasks, store)

    def _build_port(self) -> "Port":
        from bridge.port import Port, Voice

        voice = Voice(
            self.outbox, self.queues, self.typing, self.asker, self.scheduling, self.secrets, self.store
        )
        return Port(
            self.turns,
            self.rooms,
            self.directory,
            self.composer,
            self.commands,
            self.catchup,
            voice,
            self.store,
        )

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
        askers |= {
            row[0] for row in self.database.sql.execute("SELECT id FROM errands WHERE step = 'asking'")
        }
        await self.store.commit(self.store.questions.abandon_except, askers, self.clock.server())
        await self.store.commit(self.rooms.follow_settings)

        # Notices start first, so that the greeting goes before any queued request.
        spawn(self.asker.keep_sending_notices())
        await self.turns.end_finished_runs(self.outbox.is_unfinished)
        self.dispatcher.resume(unfinished)
        await self._start_hosts()
        self.batches.start()
        spawn(self.outbox.run())
        spawn(self.asker.keep_asking())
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

            expire = await starting.start(
                self.home, self.settings, self._build_port(), self.store, self.tasks
            )
            self.retention.also.append(expire)
        else:
            # A run that was cut off is not handed to another kind of host, as it may be half done.
            await self.turns.move([record.id for record in self.turns.running()], Move.RUN_FAILS)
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
        self.store.chats.put(Chat(self.identity.owner_chat, False, self.identity.owner))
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
