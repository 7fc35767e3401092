"""One chat's dealings with the agent. The direct chat, a work room and an errand are each a conversation."""

import asyncio
import itertools
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from bridge.agents import events
from bridge.agents.checkpoints.keeper import Checkpoints
from bridge.agents.clis.cli import Cli
from bridge.agents.clis.flags import MODEL_FLAGS, value_of, without
from bridge.agents.errands import ErrandDesk
from bridge.agents.events import Event, Listener
from bridge.agents.failures import Failures
from bridge.agents.host import Host
from bridge.agents.memory import Memory, Session, StoredSession
from bridge.agents.new_guarded import NewGuardedFiles
from bridge.agents.owner import Owner
from bridge.agents.run.between_runs import BetweenRuns
from bridge.agents.run.conclusion import LimitWait
from bridge.agents.run.run import Run
from bridge.agents.usage import Used
from bridge.agents.workplace import Workplace
from bridge.basics.running import T, Tasks
from bridge.config.settings import LiveSettings
from bridge.port import Port, TurnRecord, Voice
from bridge.rules.trust import Access, Origin, access_for
from bridge.store.disk import Disk


def access_of(record: TurnRecord, port: Port) -> Access | None:
    """Gathers the facts by which `rules/trust.py` judges a turn."""
    origin = Origin("other", record.trust == "owner", record.project is not None, record.errand is not None)
    if record.chat_id == port.projects.own_chat(record.chat_id):
        origin = origin._replace(chat="direct" if record.chat_id == port.owner_chat else "work room")
    return access_for(origin)


@dataclass(kw_only=True, repr=False, eq=False)
class Conversation(Listener):
    """One chat's dealings with the agent, at one access and in one project.

    It owns the session, the host and the run under way. The CLI outlasts a run, so it reports here, and this passes
    each event on to whoever has the CLI: the run, or what stands in between runs.
    """

    workplace: Workplace
    checkpoints: Checkpoints | None
    cli: Cli
    settings: LiveSettings
    memory: Memory
    failures: Failures
    errands: ErrandDesk
    port: Port
    voice: Voice
    disk: Disk
    tasks: Tasks

    def __post_init__(self) -> None:
        place = self.workplace
        self.chat_id = place.chat_id
        self.access = place.access
        self.project = place.project
        self._fact = (
            self.memory.session(self.chat_id, place.project_key) if self.access.keeps_session else None
        )
        self.session_now = self._new_session()
        self.host = Host(self.cli, self)
        self.run: Run | None = None
        self._limit_wait = LimitWait()
        self._between_runs = BetweenRuns(
            place=place,
            memory=self.memory,
            failures=self.failures,
            port=self.port,
            voice=self.voice,
            disk=self.disk,
            tasks=self.tasks,
        )

    def _new_session(self) -> Session:
        return Session(self.memory, self.disk, self._fact, is_listed=self.access.is_owners)

    # What it works with

    @property
    def place(self) -> Workplace:
        """Its workplace. CLAW_PRESET_ARGS names no model there, since `model` has the last word."""
        settings = self.workplace.settings
        arguments = without(settings.preset_args, *MODEL_FLAGS) if self.access.is_owners else ()
        return self.workplace._replace(settings=settings._replace(preset_args=arguments))

    @property
    def model(self) -> str:
        """The model to run: that of `/model`, or else of CLAW_PRESET_ARGS, or else of CLAW_PRESET_MODEL."""
        settings = self.workplace.settings
        chosen = self.memory.of(self.chat_id).model.get() or value_of(settings.preset_args, *MODEL_FLAGS)
        return (chosen if self.access.is_owners else None) or settings.preset_model

    # Its runs

    def accepts(self, records: Sequence[TurnRecord]) -> bool:
        """Returns whether these turns may be added to its run."""
        project = self.workplace.project_key
        is_here = not self.access.has_tools or all(it.project in (None, project) for it in records)
        return is_here and all(access_of(record, self.port) is self.access for record in records)

    def begin(self, records: list[TurnRecord]) -> Run:
        """Makes a run of the oldest of these turns: as many as belong here and fit in one prompt."""
        self._between_runs.end_follow_up()
        self.run = Run(
            offered=list(itertools.takewhile(lambda record: self.accepts([record]), records)),
            accepts=self.accepts,
            count_run=partial(self.hear, Used(runs=1)),
            place=self.place,
            cli=self.cli,
            host=self.host,
            session=self.session_now,
            model=self.model,
            limit_wait=self._limit_wait,
            checkpoints=self.checkpoints,
            new_guarded=self._new_guarded(),
            settings=self.settings.now,
            memory=self.memory,
            failures=self.failures,
            errands=self.errands,
            turns=self.port.turns,
            port=self.port,
            voice=self.voice,
            disk=self.disk,
            tasks=self.tasks,
        )
        return self.run

    def _new_guarded(self) -> NewGuardedFiles | None:
        if not self.project or self.cli.guards_missing_files:
            return None
        return NewGuardedFiles(
            project=self.project,
            project_key=self.workplace.project_key,
            chat_id=self.chat_id,
            voice=self.voice,
            memory=self.memory,
            disk=self.disk,
        )

    @property
    def is_between_runs(self) -> bool:
        """Whether no run has its CLI, so that all which that may be doing is background work."""
        return self._listener is self._between_runs

    async def send_prose(self) -> None:
        """Sends what the model has written since its last message."""
        await self._listener.send_prose()

    # What the owner can change

    async def go_on_with(self, stored: StoredSession | None) -> None:
        """Gives the next run that session, or a new one. A run under way finishes in its own."""
        self.session_now.abandon()
        self.session_now = self._new_session()
        await self.disk.commit(self.session_now.put, stored)

    async def close(self) -> bool:
        """Closes the CLI, and returns whether that ended any background work, which the caller tells the owner."""
        was_busy = await self.host.has_work_to_lose()
        self._between_runs.expects_closing = True
        try:
            await self.host.close()
        finally:
            self._between_runs.expects_closing = False
        return was_busy

    # What the CLI reports

    @property
    def _listener(self) -> Run | BetweenRuns:
        return self.run if self.run and self.run.has_the_cli else self._between_runs

    @property
    def owner(self) -> Owner:
        return self._listener.owner

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self.tasks.spawn(work)

    def hear(self, event: Event) -> None:
        match event:
            case Used():
                today = datetime.now(self.settings.now.timezone).date().isoformat()
                self.disk.commit_soon(self.memory.usage.add, self.chat_id, today, event)
            case events.Compacted() if self.is_between_runs:
                self.session_now.compacted()
            case (
                events.FollowUpFailed() | events.BackgroundWork() | events.Closed()
            ):  # These outlast any run.
                self._between_runs.hear(event)
            case _:
                self._listener.hear(event)
