"""A conversation, and the one decision of which conversation may hear a turn. Trust is decided here alone."""

import asyncio
import itertools
import shutil
from collections.abc import Collection, Coroutine, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bridge.agents.answers import Answers, Result
from bridge.agents.checkpoints.keeper import Checkpoints
from bridge.agents.clis.base import MODEL_FLAGS, Cli, value_of, without
from bridge.agents.events import ANSWER_LIMIT, Events, Prompt
from bridge.agents.failures import Failures, GuestsRefused
from bridge.agents.host import Host
from bridge.agents.memory import Memory, Session, StoredSession
from bridge.agents.permissions import Owner, OwnerInChat
from bridge.agents.prompts import Prompts
from bridge.agents.run import Run
from bridge.agents.usage import Used
from bridge.agents.workplace import Workplace, guests_folder, last_used
from bridge.basics.ids import folder_name
from bridge.basics.tasks import Tasks
from bridge.basics.waiting import in_own_thread
from bridge.config.home import Home
from bridge.config.live import LiveSettings
from bridge.port import Port, TurnRecord, lowest_trust
from bridge.programs.process import HostFailed
from bridge.rules.silence import answer_text

T = TypeVar("T")

PROSE_WAIT = 10
SAME_LIMIT = 120  # A CLI may give the end of one limit a little differently each time.


class Access(NamedTuple):
    """How far a conversation is trusted."""

    has_tools: bool  # It works in a project, with the CLI's tools and the bridge's.
    is_private: bool  # Only the owner reads it, so progress and the bridge's remarks belong there.
    keeps_session: bool


OWNER = Access(has_tools=True, is_private=True, keeps_session=True)
GUEST = Access(has_tools=False, is_private=False, keeps_session=True)
# These are somebody else's words in the owner's direct chat. They must not enter the session that has tools.
STRAY = Access(has_tools=False, is_private=False, keeps_session=False)


def access_for(chat_id: str, records: Sequence[TurnRecord], owner_chat: str) -> Access:
    """Gives tools only to the owner's own words in their direct chat. Any other prompt holds other people's."""
    if chat_id != owner_chat:
        return GUEST
    return OWNER if not records or lowest_trust(records) == "owner" else STRAY


class Conversation(Events):
    """One chat's dealings with the agent, at one access and in one project.

    It owns the session, the host and the run under way, and it is what the CLI reports to. Between runs, as when
    a background job ends, it deals with those reports itself.
    """

    def __init__(
        self,
        place: Workplace,
        access: Access,
        cli: Cli,
        settings: LiveSettings,
        port: Port,
        memory: Memory,
        failures: Failures,
        tasks: Tasks,
    ) -> None:
        self._place = place
        self.access = access
        self.cli = cli
        self._settings = settings
        self._port = port
        self._memory = memory
        self._failures = failures
        self._tasks = tasks
        self.chat_id = place.chat_id
        self.project = place.project
        self._project_key = place.project_key
        self._fact = memory.session(self.chat_id, self._project_key) if access.keeps_session else None
        self.session_now = Session(memory, self._fact, is_listed=access.is_private)
        self.host = Host(cli, self)
        is_recorded = place.project and place.settings.preset and place.settings.checkpoints
        self.checkpoints = Checkpoints(place.home, place.folder, port, memory, tasks) if is_recorded else None
        self.run: Run | None = None
        self._late = Answers(port.chat(self.chat_id), place, port)
        self._late_owner = self.new_owner(None)
        self._has_background = self._is_told = False
        self._limited: tuple[float, dict[str, str]] = (0, {})

    # What it works with

    @property
    def place(self) -> Workplace:
        """Its workplace. CLAW_PRESET_ARGS names no model there, since `model` has the last word."""
        settings = self._place.settings
        arguments = without(settings.preset_args, *MODEL_FLAGS) if self.access.has_tools else ()
        return self._place._replace(settings=settings._replace(preset_args=arguments))

    @property
    def model(self) -> str:
        """The model to run: that of `/model`, or else of CLAW_PRESET_ARGS, or else of CLAW_PRESET_MODEL."""
        settings = self._place.settings
        chosen = self._memory.model.get() or value_of(settings.preset_args, *MODEL_FLAGS)
        return (chosen if self.access.has_tools else None) or settings.preset_model

    @property
    def is_between_runs(self) -> bool:
        return not self.run or self.run.is_concluded

    def accepts(self, records: Sequence[TurnRecord]) -> bool:
        """Returns whether these turns may be added to its run."""
        is_here = not self.access.has_tools or all(it.project in (None, self._project_key) for it in records)
        return is_here and access_for(self.chat_id, records, self._port.owner_chat) == self.access

    def begin(self, records: list[TurnRecord]) -> Run:
        """Makes a run of the oldest of these turns: as many as belong here and fit in one prompt."""
        records = list(itertools.takewhile(lambda record: self.accepts([record]), records))
        chat = self._port.chat(self.chat_id)
        self._end_follow_up()
        prompts = Prompts(chat, self.place, self.cli, self._settings, self._port)
        self.run = Run(self, records, prompts, self._port, self._memory, self._failures, self._settings)
        return self.run

    def require_host(self) -> None:
        """Fails if its project is no longer listed, or if the preset cannot be trusted to withhold its tools."""
        settings = self._place.settings
        if self.project and self.project not in (settings.workdir, *settings.projects):
            raise HostFailed(f"it belongs to the project {self.project}, which .env no longer lists")
        if settings.preset and not (self.access.has_tools or settings.preset_guests):
            raise GuestsRefused(settings.preset)

    async def prompt(self, prompt: Prompt, session: Session) -> None:
        """Has the host work on a prompt, in that session and with this conversation's model."""
        if session.stored:
            prompt = prompt._replace(session=session.stored.id, earlier_model=session.stored.model)
        await self.host.prompt(self.place, prompt._replace(model=self.model))

    def new_owner(self, run: Run | None) -> Owner:
        """Returns whom the CLI may ask. Each is new, since `all` lasts for one run."""
        if not self._place.is_live:
            return Owner(self.refused)
        return OwnerInChat(self._place, self._port.voice, self._memory, run.pass_on if run else None)

    def limited_until(self, ends_at: float) -> dict[str, str]:
        """Returns the turns that wait for that limit to end, to be added to. A schedule has one, under its id."""
        if abs(self._limited[0] - ends_at) >= SAME_LIMIT:
            self._limited = ends_at, {}
        return self._limited[1]

    async def send_prose(self) -> None:
        """Sends what the model has written since its last message."""
        await (
            self._listening.send_prose() if self._listening else self._late.send_late(self._late.take_prose())
        )

    # What the owner can change

    async def go_on_with(self, stored: StoredSession | None) -> None:
        """Gives the next run that session, or a new one. A run under way finishes in its own."""
        self.session_now.abandon()
        self.session_now = Session(self._memory, self._fact, is_listed=self.access.is_private)
        await self._memory.commit(partial(self.session_now.put, stored))

    async def close(self) -> bool:
        """Closes the CLI, and returns whether that ended any background work, which the caller tells the owner."""
        was_busy = await self.host.has_work_to_lose()
        self._is_told = True
        try:
            await self.host.close()
        finally:
            self._is_told = False
        return was_busy

    # What the CLI reports

    @property
    def _listening(self) -> Run | None:
        return self.run if self.run and self.run.is_listening else None

    @property
    def _session(self) -> Session:
        return self._listening.session if self._listening else self.session_now

    @property
    def owner(self) -> Owner:
        return self._listening.owner if self._listening else self._late_owner

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self._tasks.spawn(work)

    def session_named(self, session_id: str) -> None:
        if self._listening:
            self._session.named(session_id, self.model)

    def compacted(self) -> None:
        self._session.compacted()

    def used(self, used: Used) -> None:
        self._memory.count(self.chat_id, datetime.now(self._settings.now.timezone).date(), used)

    def commanded(self) -> None:
        if self._listening:
            self._listening.commanded()

    def accepted(self) -> None:
        if self._listening:
            self._listening.is_accepted = True

    def active(self) -> None:
        if self._listening:
            self._listening.pace.heard()

    def retrying(self, cause: str) -> None:
        if self._listening:
            self._listening.pace.trouble = cause

    def tool(self, step: str) -> None:
        if self._listening:
            self._listening.tool(step)
        elif self._late.has_code_block:
            self.spawn(self._late.send_late(self._late.take_prose(only_code=True)))

    def refused(self, tool: str) -> None:
        if self._listening:
            self._listening.refused_tools.append(tool)

    def prose(self, text: str, message_ids: Collection[str]) -> None:
        (self._listening.answers if self._listening else self._late).note_prose(text, message_ids)

    def withdrawn(self, message_ids: Collection[str]) -> None:
        (self._listening.answers if self._listening else self._late).withdraw(message_ids)

    def answer(self, text: str) -> None:
        if self._listening:
            self._listening.answer(text)
        else:
            self.spawn(self._send_late(self._late.result(text[:ANSWER_LIMIT])))
            self._end_follow_up()

    def _end_follow_up(self) -> None:
        """Forgets the prose, and any `all`, of what the CLI did between runs."""
        self._late.take_prose()
        self._late_owner = self.new_owner(None)

    async def _send_late(self, result: Result) -> None:
        await self._late.send_late([result])
        if answer_text(result.text):
            await self._port.voice.bring_question_forward(self._port.chat(self.chat_id))

    def dealt_with(self, prompt: Prompt) -> None:
        if self._listening:
            self._listening.dealt_with(prompt.turn_file.stem)

    def failed(self, failure: HostFailed) -> None:
        self._end_follow_up()
        if self.access.is_private:
            self._memory.commit_soon(
                partial(self._failures.report_lost_follow_up, self._project_key, failure)
            )

    def background(self, is_at_work: bool) -> None:
        if is_at_work != self._has_background:
            self._has_background = is_at_work
            self._memory.commit_soon(partial(self._memory.background_in.mark, self._project_key, is_at_work))

    def closed(self) -> None:
        self._end_follow_up()
        if self._is_told:
            self.background(False)
        elif self._has_background:
            self._has_background = False
            self._memory.commit_soon(
                partial(self._failures.report_lost_background, self._project_key, "The CLI has closed")
            )


class Conversations:
    """Finds the conversation for a chat's turns. One with tools stays, and any other lasts for one run."""

    def __init__(
        self,
        home: Home,
        settings: LiveSettings,
        cli: Cli,
        port: Port,
        memory: Memory,
        failures: Failures,
        tasks: Tasks,
    ) -> None:
        self._home = home
        self._settings = now = settings.now
        self._cli = cli
        self._port = port
        self._owner_chat = port.owner_chat
        self._memory = memory
        self._new = partial(
            Conversation, cli=cli, settings=settings, port=port, memory=memory, failures=failures, tasks=tasks
        )
        self._open: dict[tuple[str, Access, Path | None], Conversation] = {}
        self.projects = list(dict.fromkeys([now.workdir, *now.projects]))

    @property
    def project(self) -> Path:
        """The project that the owner has chosen. One that has since left CLAW_PROJECTS no longer counts."""
        chosen = self._memory.project.get() if self._settings.preset else None
        return next((it for it in self.projects if self._home.portable(it) == chosen), self._settings.workdir)

    @property
    def direct(self) -> Conversation:
        """The conversation of the owner's direct chat, in the current project."""
        return self.for_turns(self._owner_chat, [])

    def for_turns(self, chat_id: str, records: Sequence[TurnRecord]) -> Conversation:
        access = access_for(chat_id, records, self._owner_chat)
        named = records[0].project if records else None
        project = (self._home.root / named if named else self.project) if access.has_tools else None
        return self._at(chat_id, access, project)

    def _at(self, chat_id: str, access: Access, project: Path | None) -> Conversation:
        settings = self._settings
        if (key := (chat_id, access, project)) not in self._open:
            is_live = access.has_tools and self._cli.can_be_live(settings)
            self._open[key] = self._new(Workplace(self._home, settings, chat_id, project, is_live), access)
        return self._open[key]

    def end_run(self, conversation: Conversation) -> None:
        conversation.run = None
        if not conversation.access.has_tools:
            del self._open[conversation.chat_id, conversation.access, None]

    async def start_afresh(self, chat_id: str) -> None:
        """Has the chat's next run begin a new session."""
        conversation = self.for_turns(chat_id, [])
        await conversation.go_on_with(None)
        if not (conversation.run or conversation.access.has_tools):
            self._open.pop((chat_id, conversation.access, None), None)

    def of_chat(self, chat_id: str) -> list[Conversation]:
        return [it for it in self._open.values() if it.chat_id == chat_id]

    @property
    def runs(self) -> dict[str, Run]:
        """The runs under way, by chat."""
        return {it.chat_id: it.run for it in self._open.values() if it.run}

    async def move_to(self, project: Path, after: int) -> None:
        """Makes it the current project, for every message after that one."""

        def record() -> None:
            self._memory.project.put(
                None if project == self._settings.workdir else self._home.portable(project)
            )
            self._memory.listed_sessions.put(None)
            self._port.projects.move_to(self._home.portable(project), after)

        await self._memory.commit(record)

    async def send_prose(self) -> None:
        """Sends what the agent has written so far, and waits for it to go, as its question is about to be shown."""
        for conversation in self.of_chat(self._owner_chat):
            await conversation.send_prose()
        await self._port.voice.drain(self._port.chat(self._owner_chat), PROSE_WAIT)

    def take_up(self) -> None:
        """Gives a project to what was stored without one. Release 1.0.0 stored its session for CLAW_WORKDIR."""
        self._port.projects.begin_in(self._home.portable(self.project))
        unplaced = self._memory.session(self._owner_chat)
        if session := unplaced.get():
            self._memory.session(self._owner_chat, self._home.portable(self._settings.workdir)).put(session)
            unplaced.put(None)

    def take_up_checkpoints(self) -> None:
        for project in self.projects:
            if checkpoints := self._at(self._owner_chat, OWNER, project).checkpoints:
                checkpoints.take_up()

    async def expire_guests(self, before: float) -> None:
        """Deletes the folder and the CLI's session of each guest chat that has not been used since then."""
        roots = await in_own_thread(lambda: list(guests_folder(self._home).glob("*")))
        gone = set()
        for root in roots:
            folders = [root, *self._cli.sessions_kept_elsewhere(root / "empty")]
            is_old = await in_own_thread(partial(last_used, folders)) < before
            if is_old and root.name not in map(folder_name, self.runs):  # Nothing is awaited from here on.
                for folder in folders:
                    shutil.rmtree(folder, ignore_errors=True)
                for lock in self._home.private.glob(f"runs/{root.name}*"):
                    lock.unlink(missing_ok=True)
                gone.add(root.name)
        await self._memory.commit(
            partial(self._memory.forget_sessions, lambda chat_id: folder_name(chat_id) in gone)
        )
