"""Every part of a running bridge, and what each is handed."""

import asyncio
import contextlib
import shutil
from functools import partial

from bridge.basics.clock import Clock
from bridge.basics.ids import new_id
from bridge.basics.waiting import Tasks
from bridge.clawchat.catchup import CatchUp
from bridge.clawchat.connection import Connection
from bridge.clawchat.rest import Rest
from bridge.clawchat.tokens import Tokens
from bridge.config.home import Home
from bridge.config.live import LiveSettings
from bridge.config.settings import Settings
from bridge.daemon.following import follow_env_file, follow_machine_zone, keep_folders
from bridge.daemon.retention import Retention
from bridge.directory.directory import Directory
from bridge.directory.rooms import WorkRooms
from bridge.inbound.attachments import Attachments, Transcribe
from bridge.inbound.batches import Batches, HeldMessages
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer
from bridge.inbound.downloader import Downloader, DownloadSpace
from bridge.inbound.intake import Intake, ServerNews, UnreadableFrames
from bridge.inbound.scheduler import Scheduler
from bridge.inbound.triage import Triage
from bridge.inbound.turnmaker import TurnMaker
from bridge.inbound.waking import Charges, Waking
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.actions.conversations import Conversations
from bridge.outbound.actions.messages import Messages
from bridge.outbound.actions.orchestration import Orchestration
from bridge.outbound.actions.plans import Planner, Plans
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
from bridge.store.chats import Chats
from bridge.store.claims import Claims
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.store.errands import Errands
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

GREETING = "Hello! I am connected. Write to me here."
WIND_DOWN_SECONDS = 4


class Bridge:
    """Builds the core's parts from the bottom up, and starts them in order. The agents get only a port."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        pairing: Pairing,
        status: Status,
        database: Database,
        tasks: Tasks,
    ) -> None:
        self.home = home
        self.settings = LiveSettings(settings)
        self.pairing = pairing
        self.identity = pairing.identity
        self.status = status
        self.database = database
        self.tasks = tasks
        self.clock = Clock()
        self._build_store()
        self._build_service()
        self._build_inbound()
        self._build_outbound()
        self._build_upkeep()

    # fmt: off
    def _build_store(self) -> None:
        sql = self.database.sql
        self.disk = Disk(self.home, self.database, self.status)
        self.history = History(sql, self.identity.owner_chat)
        self.chats = Chats(sql)
        self.facts = Facts(sql)
        self.notices = Notices(sql, self.history.projects)
        self.questions = Questions(self.database, self.notices)
        self.verdicts = Verdicts(sql)
        self.plans = Plans(sql)
        self.schedules = Schedules(sql)
        self.errands = Errands(sql)
        self.charges = Charges(sql)
        self.unreadable = UnreadableFrames(sql)
        self.claims = Claims(self.home)
        self.turns = Turns(self.home, self.database, self.disk, self.tasks)

    def _build_service(self) -> None:
        settings = self.settings.now
        self.tokens = Tokens(self.pairing, pairings.device(self.home), self.clock, self._save_pairing)
        self.connection = Connection(settings.ws_url, self.tokens, self.clock, settings.reliable)
        self.catchup = CatchUp(self.clock)
        self.rest = Rest(self.tokens)
        self.directory = Directory(self.pairing, self.settings, self.rest, Rest(self.tokens), self.chats,
                                   self.history, self.facts, self.disk, self.tasks)
        self.rooms = WorkRooms(self.settings, self.directory, self.history, self.questions, self.notices, self.clock,
                               self.disk, self.tasks)

    def _build_inbound(self) -> None:
        space = DownloadSpace(self.home, self.settings.now.downloads_mb << 20)
        downloader = Downloader(self.settings.now.media_url, self.home.scratch, space)
        files = Attachments(self.home.downloads, downloader, space, self.history, self._transcriber(), self.disk)
        waking = Waking(self.settings, self.directory, self.history, self.chats, self.charges, self.facts,
                        self.notices, self.clock)
        waking.submit = lambda request: self.tasks.spawn(self.outbox.write(f"bridge-{new_id()}.json", request))
        self.composer = Composer(self.identity, self.settings, self.history, self.facts, self.directory, files)
        maker = TurnMaker(self.history, self.directory, waking, files, self.composer, self.turns, self.clock, self.disk)
        self.held = HeldMessages(self.history, self.directory, self.catchup, self.clock, self.disk, self.tasks)
        self.batches = Batches(self.history, self.directory, self.chats, self.held, waking, maker, self.catchup,
                               self.clock, self.tasks)

        self.commands = CommandQueue(self.history, self.notices, self.disk)
        self.scheduler = Scheduler(self.directory, self.settings, self.schedules, self.history, self.composer,
                                   self.turns, self.commands, self.catchup, self.disk)
        triage = Triage(self.settings, self.directory, self.rooms, self.history, self.chats,
                        self.facts, self.questions, self.commands, self.clock)
        self.server_news = ServerNews(self.settings, self.verdicts, self.unreadable, self.notices, self.facts)
        self.intake = Intake(triage, self.server_news, self.directory, self.held, self.batches, self.commands,
                             files, self.catchup, self.disk)

    def _build_outbound(self) -> None:
        self.queues = Queues()
        self.secrets = Secrets(self.home, self.settings.now, lambda: self.tokens.pairing)
        self.typing = TypingSignal(self.chats, self.directory, self.connection, self.tasks)
        self.delivery = Delivery(self.settings, self.rooms, self.history, self.chats, self.questions,
                                 self.directory, self.connection, self.clock, self.disk)
        self.asker = Asker(self.questions, self.delivery, self.notices, self.catchup, self.status, self.disk,
                           self.tasks)
        asking = Asking(self.home, self.history.projects, self.asker, self.questions, self.claims, self.disk)
        parked = ParkedFiles(self.clock)
        self.scheduling = Scheduling(self.home.outbox, self.settings, self.schedules, self.history.projects, parked,
                                     asking, self.clock, self.disk)
        destinations = Destinations(self.identity, self.settings, self.turns, self.chats, self.directory,
                                    self.queues, self.rest, self.disk)
        approvals = Approvals(self.rest, self.verdicts, self.catchup, self.clock, self.disk)
        orchestration = Orchestration(self.identity, approvals, self.rest, self.clock)
        messages = Messages(self.history, self.turns, self.directory, destinations, self.delivery, self.typing,
                            Uploader(self.home, self.settings, self.rest), self.clock, self.disk)
        chats = Conversations(self.settings, self.chats, self.directory, destinations, self.delivery, approvals,
                              self.rest)
        planner = Planner(self.identity, self.plans, self.history, self.directory, orchestration, self.delivery,
                          self.rest, self.clock, self.disk)
        searching = Searching(self.home.database, self.settings, self.history, self.chats, self.composer.lines)
        handlers = (messages.handlers | chats.handlers | orchestration.handlers | planner.handlers
                    | asking.handlers | self.scheduling.handlers | searching.handlers)
        previews = messages.previews | chats.previews | orchestration.previews | planner.previews
        consent = Consent(previews, self.settings, self.directory, destinations, asking, self.turns, self.claims,
                          self.disk)
        self.dispatcher = Dispatcher(handlers, consent, self.secrets, self.queues, destinations, self.claims,
                                     self.connection, self.disk, self.tasks)
        self.outbox = Outbox(self.home, parked, self.claims, self.dispatcher, self.turns, self.disk, self.tasks)

    def _build_upkeep(self) -> None:
        self.retention = Retention(self.home, self.settings, self.history, self.facts.forgotten_through, self.turns,
                                   self.catchup, self.disk)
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

        errands = self.errands.at(Step.ASKING) if self.settings.now.preset else []
        askers = {claim.id for claim in unfinished} | {errand.id for errand in errands}
        await self.disk.commit(partial(self.questions.abandon_except, askers, self.clock.server()))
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
        spawn(self.settings.groups_switched.on_each(self._on_groups_switch))

        spawn(self.rooms.keep_following_settings(self.settings.groups_switched))
        spawn(self.rooms.keep_following_settings(self.directory.settings_changes))
        spawn(follow_env_file(self.home, self.settings, self.status))
        spawn(follow_machine_zone())
        spawn(keep_folders(self.home, self.database))
        spawn(self.retention.expire_daily())

    async def _start_hosts(self) -> None:
        """Starts what the settings ask for. It is imported only then, to keep a plain bridge small."""
        settings = self.settings.now
        if settings.runs_a_host:
            from bridge.agents import starting
            from bridge.port import Port, Voice

            voice = Voice(
                self.outbox, self.queues, self.typing, self.asker, self.scheduling, self.secrets, self.history
            )
            port = Port(
                self.turns,
                self.rooms,
                self.directory,
                self.composer,
                self.history,
                self.commands,
                self.catchup,
                voice,
                self.disk,
            )
            self.retention.also.append(
                await starting.start(self.home, self.settings, port, self.disk, self.tasks)
            )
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
        self.chats.put(Chat(self.identity.owner_chat, False, self.identity.owner))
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
        await self.disk.write(partial(pairings.save, self.home, pairing))

    def _on_connection(self, connected: bool) -> None:
        self.catchup.connection_changed(connected)
        self.status.update(connected=connected)
        if connected:
            self.server_news.connected()
            self.directory.renew_all()
            self.rooms.review()
            self.held.resume()
            self.outbox.look_again()

    def _on_groups_switch(self) -> None:
        self.directory.renew_all()
        self.batches.check_all()
