"""Every part of a running bridge, and what each is handed."""

import asyncio
import contextlib
import shutil
from typing import TYPE_CHECKING

from bridge.basics.clock import Clock
from bridge.basics.ids import new_id
from bridge.basics.loose import Json
from bridge.basics.part import Part
from bridge.basics.waiting import Tasks
from bridge.clawchat.catchup import CatchUp
from bridge.clawchat.connection import Connection
from bridge.clawchat.rest import Rest
from bridge.clawchat.tokens import Tokens
from bridge.config.home import Home
from bridge.config.settings import LiveSettings, Settings
from bridge.daemon.following import follow_env_file, follow_machine_zone, keep_folders
from bridge.daemon.retention import Retention
from bridge.directory.directory import Directory
from bridge.directory.rooms import WorkRooms
from bridge.inbound.attachments import Attachments, Transcribe
from bridge.inbound.batches import Batches, HeldMessages
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer
from bridge.inbound.downloader import Downloader
from bridge.inbound.intake import Intake, ServerNews
from bridge.inbound.scheduler import Scheduler
from bridge.inbound.triage import Triage
from bridge.inbound.turnmaker import TurnMaker
from bridge.inbound.waking import Charges, Waking
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.actions.conversations import Conversations
from bridge.outbound.actions.messages import Messages
from bridge.outbound.actions.orchestration import Orchestration
from bridge.outbound.actions.plans import Planner
from bridge.outbound.actions.questions import Asking
from bridge.outbound.actions.scheduling import Scheduling
from bridge.outbound.actions.searching import Searching
from bridge.outbound.actions.uploader import Uploader
from bridge.outbound.asker import Asker
from bridge.outbound.consent import Consent
from bridge.outbound.delivery import Delivery
from bridge.outbound.destinations import Destinations
from bridge.outbound.dispatcher import Dispatcher
from bridge.outbound.outbox import Outbox, ParkedFiles
from bridge.outbound.queues import Queues
from bridge.outbound.secrets import Secrets
from bridge.outbound.typing_signal import TypingSignal
from bridge.rules.trust import Step
from bridge.rules.values import Chat
from bridge.store import pairing as pairings
from bridge.store.claims import Claims
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.store.facts import Facts
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.store.pairing import Pairing
from bridge.store.questions import Questions
from bridge.store.schedules import Schedules
from bridge.store.status import Status
from bridge.store.verdicts import Verdicts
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
        self._build_store()
        self._build_service()
        self._build_inbound()
        self._build_outbound()

    # fmt: off
    def _build_store(self) -> None:
        sql = self.database.sql
        self.disk = Disk(self.home, self.database, self.status)
        self.history = History(sql, self.identity.owner_chat)
        self.facts = Facts(sql)
        self.notices = Notices(sql, self.history.projects)
        self.questions = Questions(self.database, self.notices)
        self.verdicts = Verdicts(sql)
        self.schedules = Schedules(sql)
        self.claims = Claims(self.home)
        self.turns = Turns(self.home, self.database, self.disk, self.tasks)

    def _build_service(self) -> None:
        settings, history, clock, disk = self.settings, self.history, self.clock, self.disk
        self.tokens = Tokens(self.pairing, pairings.device(self.home), clock, self._save_pairing)
        self.connection = Connection(settings.now.ws_url, self.tokens, clock, settings.now.reliable)
        self.catchup = CatchUp(clock)
        self.rest = Rest(self.tokens)
        self.directory = Directory(self.pairing, settings, self.rest, history, self.facts, disk, self.tasks)
        self.rooms = WorkRooms(settings, self.directory, history, self.questions, clock, disk, self.tasks)
        self.retention = Retention(self.home, settings, history, self.facts.forgotten_through, self.turns,
                                   self.catchup, disk)

    def _build_inbound(self) -> None:
        settings, history, clock, disk = self.settings, self.history, self.clock, self.disk
        directory, facts, catchup, sql = self.directory, self.facts, self.catchup, self.database.sql
        downloader = Downloader(self.home, settings.now.media_url, settings.now.downloads_mb << 20)
        files = Attachments(self.home.downloads, downloader, history, self._transcriber(), disk)
        waking = Waking(settings, directory, history, Charges(sql), facts, self.notices, clock, self._submit)
        self.composer = Composer(settings, history, facts, directory, files)
        maker = TurnMaker(history, directory, waking, files, self.composer, self.turns, clock, disk)
        self.held = HeldMessages(history, directory, catchup, disk, self.tasks)
        self.batches = Batches(history, directory, self.held, waking, maker, catchup, self.tasks)
        self.commands = CommandQueue(history, self.notices, disk)
        self.scheduler = Scheduler(directory, settings, self.schedules, history, self.composer, self.turns,
                                   self.commands, catchup, disk)
        triage = Triage(settings, directory, self.rooms, history, facts, self.questions, self.commands, clock)
        self.news = ServerNews(settings, self.verdicts, self.notices, facts, sql)
        self.intake = Intake(triage, self.news, directory, self.held, self.batches, self.commands, files, catchup, disk)

    def _build_outbound(self) -> None:
        settings, history, clock, disk = self.settings, self.history, self.clock, self.disk
        directory, home, rest, turns = self.directory, self.home, self.rest, self.turns
        self.queues = Queues()
        self.secrets = Secrets(home, settings.now, lambda: self.tokens.pairing)
        self.typing = TypingSignal(directory, self.connection, self.tasks)
        delivery = Delivery(settings, self.rooms, history, self.questions, directory, self.connection, clock, disk)
        self.asker = Asker(self.questions, delivery, self.catchup, disk, self.tasks)
        destinations = Destinations(settings, turns, directory, self.queues, rest, disk)
        approvals = Approvals(rest, self.verdicts, self.catchup, disk)
        parked = ParkedFiles(clock)

        asking = Asking(home, history.projects, self.asker, self.claims, disk)
        self.scheduling = Scheduling(home.outbox, settings, self.schedules, history.projects, parked, asking, clock,
                                     disk)
        uploader = Uploader(home, settings, rest)
        messages = Messages(history, turns, directory, destinations, delivery, self.typing, uploader, clock, disk)
        chats = Conversations(settings, directory, destinations, delivery, approvals, rest)
        orchestration = Orchestration(self.identity, approvals, rest, clock)
        planner = Planner(history, directory, orchestration, delivery, rest, clock, disk)
        searching = Searching(home.database, settings, history, directory.chats, self.composer.lines)
        handlers = (messages.handlers | chats.handlers | orchestration.handlers | planner.handlers
                    | asking.handlers | self.scheduling.handlers | searching.handlers)
        previews = messages.previews | chats.previews | orchestration.previews | planner.previews

        consent = Consent(previews, settings, directory, destinations, asking, turns, self.claims, disk)
        self.dispatcher = Dispatcher(handlers, consent, self.secrets, self.queues, destinations, self.claims,
                                     self.connection, disk, self.tasks)
        self.outbox = Outbox(home, parked, self.claims, self.dispatcher, turns, disk, self.tasks)

    def _build_port(self) -> "Port":
        from bridge.port import Port, Voice

        voice = Voice(self.outbox, self.queues, self.typing, self.asker, self.scheduling, self.secrets, self.history)
        return Port(self.turns, self.rooms, self.directory, self.composer, self.history, self.commands, self.catchup,
                    voice, self.disk)
    # fmt: on

    def _transcriber(self) -> Transcribe | None:
        if not self.settings.now.transcribe_cmd:
            return None
        from bridge.programs.transcriber import Transcriber

        return Transcriber(self.home, self.settings.now.transcribe_cmd).transcribe

    async def start(self) -> None:
        """Finishes what the last run left half done, and then starts every part."""
        spawn = self.tasks.spawn
        shutil.rmtree(self.home.scratch, ignore_errors=True)
        await self.disk.write(self.home.repair)
        await self.disk.commit(self._take_up_the_pairing)
        await self.turns.recover()
        unfinished = await self.disk.write(self.claims.recover)
        askers = {claim.id for claim in unfinished}
        if self.settings.now.preset:
            from bridge.agents.errands import Errands

            askers |= {errand.id for errand in Errands(self.database.sql).at(Step.ASKING)}
        await self.disk.commit(self.questions.abandon_except, askers, self.clock.server())
        await self.disk.commit(self.rooms.follow_settings)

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

            expire = await starting.start(self.home, self.settings, self._build_port(), self.disk, self.tasks)
            self.retention.also.append(expire)
        else:
            # A run that was cut off is not handed to another kind of host, as it may be half done.
            await self.turns.move([record.id for record in self.turns.running()], Move.RUN_FAILS)
            self.turns.on_landing(lambda _: self.outbox.expect_request())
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
        self.directory.chats.put(Chat(self.identity.owner_chat, False, self.identity.owner))
        self.history.projects.move_to_direct_chat("")  # An older release stored no chat with these.
        self.history.pull_arrivals_back(self.clock.steady())
        if not self.facts.made_private.get():
            self.home.make_folders_private()
            self.facts.made_private.put(True)
        if self.facts.greeted.get() is None:
            self.facts.is_new_device.put(True)
        if self.facts.greeted.get() != self.pairing.id:
            self.facts.greeted.put(self.pairing.id)
            self.notices.add(
                f"{GREETING} /help lists what else you can do." if self.settings.now.preset else GREETING
            )

    async def _save_pairing(self, pairing: Pairing) -> None:
        await self.disk.write(pairings.save, self.home, pairing)

    def _submit(self, request: Json) -> None:
        self.tasks.spawn(self.outbox.write(f"bridge-{new_id()}.json", request))

    def _follow_settings(self) -> None:
        self.tasks.spawn(self.disk.commit(self.rooms.follow_settings))

    def _on_connection(self, connected: bool) -> None:
        self.catchup.connection_changed(connected)
        self.status.update(connected=connected)
        if connected:
            self.news.connected()
            self.directory.renew_all()
            self.rooms.review()
            self.held.resume()
            self.outbox.look_again()

    def _on_groups_switch(self) -> None:
        self.directory.renew_all()
        self.batches.check_all()
        self._follow_settings()
