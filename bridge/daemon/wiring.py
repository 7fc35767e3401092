"""Which part is handed which. It builds the running bridge, and starts nothing."""

from dataclasses import dataclass

from bridge.attached.commands import AttachedCommands
from bridge.attached.handing import Handing
from bridge.attached.keeper import SessionKeeper
from bridge.attached.thread import OpenThread
from bridge.attached.unheard import Unheard
from bridge.basics.clock import Clock
from bridge.basics.ids import new_id
from bridge.basics.running import Tasks
from bridge.basics.untrusted import Json
from bridge.clawchat.catching_up import CatchUp
from bridge.clawchat.connection import Connection
from bridge.clawchat.rest import Rest, Tokens
from bridge.config.home import Home
from bridge.config.settings import LiveSettings, Settings
from bridge.daemon.chores import Retention
from bridge.daemon.locale import OwnersLanguage
from bridge.directory.directory import Directory
from bridge.directory.work_rooms import WorkRooms
from bridge.inbound.attachments import Attachments, Downloader, Transcribe
from bridge.inbound.batches import Batches
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer
from bridge.inbound.group_notices import GroupNotices
from bridge.inbound.held import HeldMessages
from bridge.inbound.intake import Intake
from bridge.inbound.recalls import Recalls
from bridge.inbound.router import Router
from bridge.inbound.scheduler import Scheduler
from bridge.inbound.triage import Triage
from bridge.inbound.turn_maker import TurnMaker
from bridge.inbound.waking import Waking
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.actions.conversations import ChatActions
from bridge.outbound.actions.messages import Messages
from bridge.outbound.actions.orchestration import Orchestration
from bridge.outbound.actions.plans import Planner
from bridge.outbound.actions.questions import Asking
from bridge.outbound.actions.scheduling import Scheduling
from bridge.outbound.actions.searching import Searching
from bridge.outbound.actions.table import handlers_for
from bridge.outbound.asker import Asker
from bridge.outbound.consent import Consent
from bridge.outbound.delivery import Delivery
from bridge.outbound.destinations import Destinations
from bridge.outbound.dispatcher import Dispatcher
from bridge.outbound.late_failures import LateFailures
from bridge.outbound.outbox import Outbox
from bridge.outbound.parked import ParkedFiles
from bridge.outbound.queues import Queues
from bridge.outbound.secrets import Secrets
from bridge.outbound.typing_signal import TypingSignal
from bridge.outbound.uploads import Uploader
from bridge.store.database import Database
from bridge.store.hatch import Hatch, OpenSession
from bridge.store.pairing import Pairing
from bridge.store.status import Status
from bridge.store.tables import Store
from bridge.turns.hosting import Hosting
from bridge.turns.taking import Taking
from bridge.turns.turns import Turns


@dataclass(kw_only=True, repr=False, eq=False)
class Parts:
    """Builds the core's parts from the bottom up. The agents get only a port."""

    home: Home
    first_settings: Settings
    pairing: Pairing
    status: Status
    database: Database
    tasks: Tasks

    def __post_init__(self) -> None:
        self.settings = LiveSettings(self.first_settings)
        self.clock = Clock()
        self.store = Store(self.home, self.database, self.status, self.tasks, self.pairing.owner_chat)
        self.turns = Turns(self.store, self.tasks)
        self.hosting = Hosting()
        self.hatch = Hatch(self.home)
        self.taking = Taking(
            owner_chat=self.pairing.owner_chat,
            settings=self.settings,
            history=self.store.history,
            questions=self.store.questions,
        )
        self._build_service()
        self._build_inbound()
        self._build_outbound()
        self._build_attached()
        if self.settings.now.runs_a_host:
            self._build_agents()

    def _build_service(self) -> None:
        settings = self.settings
        store = self.store
        clock = self.clock
        self.tokens = Tokens(pairing=self.pairing, clock=clock, disk=store)
        self.catchup = CatchUp(clock)
        self.connection = Connection(
            settings=settings.now, tokens=self.tokens, catchup=self.catchup, clock=clock
        )
        self.rest = Rest(self.tokens)
        self.language = OwnersLanguage(
            settings=settings,
            rest=self.rest,
            tasks=self.tasks,
            disk=store,
            facts=store.facts,
            status=self.status,
        )
        self.directory = Directory(
            pairing=self.pairing,
            settings=settings,
            rest=self.rest,
            tasks=self.tasks,
            disk=store,
            history=store.history,
            projects=store.projects,
            chats=store.chats,
            facts=store.facts,
        )
        self.rooms = WorkRooms(
            settings=settings,
            directory=self.directory,
            clock=clock,
            tasks=self.tasks,
            disk=store,
            history=store.history,
            projects=store.projects,
            notices=store.notices,
            questions=store.questions,
        )
        self.retention = Retention(
            hosting=self.hosting,
            settings=settings,
            turns=self.turns,
            catchup=self.catchup,
            clock=clock,
            disk=store,
            history=store.history,
            facts=store.facts,
            home=self.home,
            database=self.database,
        )

    def _build_inbound(self) -> None:
        settings = self.settings
        store = self.store
        clock = self.clock
        directory = self.directory
        catchup = self.catchup
        files = Attachments(
            downloader=Downloader(self.home, settings.now, self.pairing.owner_id),
            transcriber=self._transcriber(),
            disk=store,
            history=store.history,
            home=self.home,
        )
        waking = Waking(
            settings=settings,
            directory=directory,
            clock=clock,
            submit=self._submit,
            history=store.history,
            chats=store.chats,
            facts=store.facts,
            notices=store.notices,
            database=self.database,
        )
        group_notices = GroupNotices(
            settings=settings,
            directory=directory,
            history=store.history,
            chats=store.chats,
            facts=store.facts,
            notices=store.notices,
        )
        self.composer = Composer(
            settings=settings,
            directory=directory,
            files=files,
            history=store.history,
            projects=store.projects,
            facts=store.facts,
        )
        maker = TurnMaker(
            directory=directory,
            waking=waking,
            group_notices=group_notices,
            files=files,
            composer=self.composer,
            turns=self.turns,
            clock=clock,
            disk=store,
            history=store.history,
            projects=store.projects,
        )
        self.held = HeldMessages(
            directory=directory,
            catchup=catchup,
            tasks=self.tasks,
            clock=clock,
            disk=store,
            history=store.history,
        )
        self.batches = Batches(
            directory=directory,
            held=self.held,
            waking=waking,
            maker=maker,
            catchup=catchup,
            tasks=self.tasks,
            clock=clock,
            history=store.history,
            projects=store.projects,
            chats=store.chats,
        )
        self.commands = CommandQueue(
            hosting=self.hosting, disk=store, history=store.history, notices=store.notices
        )
        self.scheduler = Scheduler(
            directory=directory,
            settings=settings,
            composer=self.composer,
            turns=self.turns,
            commands=self.commands,
            catchup=catchup,
            clock=clock,
            disk=store,
            history=store.history,
            schedules=store.schedules,
            database=self.database,
        )
        self.recalls = Recalls(
            hosting=self.hosting,
            turns=self.turns,
            hatch=self.hatch,
            disk=store,
            history=store.history,
            notices=store.notices,
        )
        router = Router(
            hosting=self.hosting,
            taking=self.taking,
            directory=directory,
            history=store.history,
            projects=store.projects,
            notices=store.notices,
            questions=store.questions,
        )
        triage = Triage(
            router=router,
            taking=self.taking,
            hosting=self.hosting,
            settings=settings,
            directory=directory,
            rooms=self.rooms,
            commands=self.commands,
            clock=clock,
            history=store.history,
            projects=store.projects,
            chats=store.chats,
            facts=store.facts,
            questions=store.questions,
        )
        self.intake = Intake(
            triage=triage,
            recalls=self.recalls,
            directory=directory,
            batches=self.batches,
            commands=self.commands,
            files=files,
            catchup=catchup,
            held=self.held,
            disk=store,
            facts=store.facts,
            notices=store.notices,
            verdicts=store.verdicts,
            database=self.database,
        )

    def _build_outbound(self) -> None:
        settings = self.settings
        store = self.store
        clock = self.clock
        directory = self.directory
        rest = self.rest
        turns = self.turns
        tasks = self.tasks
        self.queues = Queues()
        self.secrets = Secrets(self.home, settings, lambda: self.tokens.pairing)
        self.typing = TypingSignal(directory=directory, connection=self.connection, tasks=tasks)
        delivery = Delivery(
            settings=settings,
            rooms=self.rooms,
            directory=directory,
            connection=self.connection,
            clock=clock,
            disk=store,
            history=store.history,
            projects=store.projects,
            chats=store.chats,
            questions=store.questions,
        )
        self.asker = Asker(
            hosting=self.hosting,
            delivery=delivery,
            catchup=self.catchup,
            tasks=tasks,
            rooms=self.rooms,
            clock=clock,
            disk=store,
            projects=store.projects,
            notices=store.notices,
            questions=store.questions,
            status=self.status,
        )
        destinations = Destinations(
            settings=settings,
            turns=turns,
            directory=directory,
            queues=self.queues,
            rest=rest,
            disk=store,
            projects=store.projects,
            chats=store.chats,
        )
        approvals = Approvals(
            rest=rest, catchup=self.catchup, clock=clock, disk=store, verdicts=store.verdicts
        )
        parked = ParkedFiles(clock)

        asking = Asking(
            asker=self.asker,
            tasks=tasks,
            disk=store,
            projects=store.projects,
            questions=store.questions,
            claims=store.claims,
            home=self.home,
        )
        self.scheduling = Scheduling(
            settings=settings,
            parked=parked,
            asking=asking,
            notices=store.notices,
            secrets=self.secrets,
            clock=clock,
            disk=store,
            projects=store.projects,
            schedules=store.schedules,
            home=self.home,
        )
        uploader = Uploader(home=self.home, settings=settings, rest=rest, secrets=self.secrets)
        messages = Messages(
            turns=turns,
            directory=directory,
            destinations=destinations,
            delivery=delivery,
            typing_signal=self.typing,
            uploader=uploader,
            clock=clock,
            rooms=self.rooms,
            disk=store,
            history=store.history,
            projects=store.projects,
            guest_uses=store.guest_uses,
        )
        chats = ChatActions(
            settings=settings,
            directory=directory,
            destinations=destinations,
            delivery=delivery,
            approvals=approvals,
            rest=rest,
        )
        orchestration = Orchestration(directory=directory, approvals=approvals, rest=rest, clock=clock)
        planner = Planner(
            directory=directory,
            orchestration=orchestration,
            delivery=delivery,
            rest=rest,
            clock=clock,
            approvals=approvals,
            disk=store,
            history=store.history,
            projects=store.projects,
            chats=store.chats,
            notices=store.notices,
            database=self.database,
        )
        searching = Searching(
            settings=settings,
            as_lines=self.composer.lines,
            messages=store.history,
            chats=store.chats,
            home=self.home,
        )
        handlers = handlers_for(
            messages=messages,
            chats=chats,
            orchestration=orchestration,
            planner=planner,
            asking=asking,
            scheduling=self.scheduling,
            searching=searching,
        )

        consent = Consent(
            settings=settings,
            directory=directory,
            destinations=destinations,
            asking=asking,
            turns=turns,
            disk=store,
            chats=store.chats,
        )
        late_failures = LateFailures(
            directory=directory,
            secrets=self.secrets,
            clock=clock,
            disk=store,
            notices=store.notices,
            questions=store.questions,
        )
        self.dispatcher = Dispatcher(
            late_failures=late_failures,
            handlers=handlers,
            consent=consent,
            secrets=self.secrets,
            uploader=uploader,
            destinations=destinations,
            connection=self.connection,
            tasks=tasks,
            queues=self.queues,
            disk=store,
            claims=store.claims,
        )
        self.outbox = Outbox(
            parked=parked,
            dispatcher=self.dispatcher,
            turns=turns,
            tasks=tasks,
            disk=store,
            claims=store.claims,
            home=self.home,
        )

    def _build_attached(self) -> None:
        store = self.store
        self.keeper = SessionKeeper(
            home=self.home,
            settings=self.settings,
            taking=self.taking,
            hatch=self.hatch,
            turns=self.turns,
            outbox=self.outbox,
            secrets=self.secrets,
            disk=store,
            history=store.history,
            facts=store.facts,
            notices=store.notices,
        )
        unheard = Unheard(
            home=self.home,
            settings=self.settings,
            keeper=self.keeper,
            hatch=self.hatch,
            turns=self.turns,
            submit=self._submit,
            owner_chat=self.pairing.owner_chat,
            catchup=self.catchup,
            disk=store,
            history=store.history,
            facts=store.facts,
            notices=store.notices,
            questions=store.questions,
        )
        self.handing = Handing(
            keeper=self.keeper,
            unheard=unheard,
            open_thread=_open_thread,
            settings=self.settings,
            taking=self.taking,
            hatch=self.hatch,
            turns=self.turns,
            directory=self.directory,
            composer=self.composer,
            commands=self.commands,
            catchup=self.catchup,
            outbox=self.outbox,
            queues=self.queues,
            disk=store,
            history=store.history,
        )
        self.attached_commands = AttachedCommands(
            settings=self.settings,
            keeper=self.keeper,
            taking=self.taking,
            hatch=self.hatch,
            turns=self.turns,
            commands=self.commands,
        )

    def _transcriber(self) -> Transcribe | None:
        if not self.settings.now.transcribe_cmd:
            return None
        from bridge.programs.transcriber import Transcriber

        return Transcriber(self.home, self.settings.now.transcribe_cmd).transcribe

    def _build_agents(self) -> None:
        """Imports them only now, to keep a plain bridge small."""
        from bridge.agents.starting import OwnHost
        from bridge.outbound.guest_calls import GuestCalls
        from bridge.port import Port, Voice

        store = self.store
        port = Port(
            taking=self.taking,
            attached_commands=self.attached_commands,
            turns=self.turns,
            projects=store.projects,
            rooms=self.rooms,
            commands=self.commands,
            clock=self.clock,
            directory=self.directory,
            composer=self.composer,
            catchup=self.catchup,
            chats=store.chats,
            history=store.history,
            status=self.status,
        )
        guest_calls = GuestCalls(
            settings=self.settings,
            scheduling=self.scheduling,
            outbox=self.outbox,
            as_lines=self.composer.lines,
            fresh_from=self.composer.fresh_from,
            clock=self.clock,
            disk=store,
            history=store.history,
            projects=store.projects,
            chats=store.chats,
            uses=store.guest_uses,
            home=self.home,
        )
        voice = Voice(
            guest_calls=guest_calls,
            outbox=self.outbox,
            queues=self.queues,
            typing=self.typing,
            asker=self.asker,
            scheduling=self.scheduling,
            secrets=self.secrets,
            history=store.history,
            notices=store.notices,
            questions=store.questions,
            schedules=store.schedules,
        )
        self.hosting.agents = OwnHost(
            settings=self.settings, port=port, voice=voice, disk=store, tasks=self.tasks
        )

    def _submit(self, request: Json) -> None:
        self.tasks.spawn(self.outbox.write(f"bridge-{new_id()}.json", request))


def _open_thread(session: OpenSession) -> OpenThread:
    from bridge.agents import clis  # Only a session that has a server of its own loads its CLI's module.

    return clis.named(session.cli).open_thread(session)
