"""A conversation, and which conversation hears a turn. The direct chat, a work room and an errand are each one."""

import asyncio
import itertools
import shutil
from collections.abc import Collection, Coroutine, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from bridge.agents import clis
from bridge.agents.answers import Answers, Result
from bridge.agents.checkpoints.keeper import Checkpoints
from bridge.agents.clis.cli import Cli
from bridge.agents.clis.flags import MODEL_FLAGS, value_of, without
from bridge.agents.deeds import Ending, ToolUse
from bridge.agents.errands import ErrandDesk
from bridge.agents.events import ANSWER_LIMIT, Events, Prompt
from bridge.agents.failures import Failures, GuestsRefused
from bridge.agents.host import Host
from bridge.agents.memory import Memory, Session, StoredSession
from bridge.agents.new_guarded import NewGuardedFiles
from bridge.agents.owner import NOBODY, Owner, OwnerForGuest, OwnerInChat
from bridge.agents.run import Run
from bridge.agents.usage import Used
from bridge.agents.workplace import Workplace, guests_folder
from bridge.basics.ids import folder_name
from bridge.basics.running import T, Tasks, in_own_thread
from bridge.config.home import Home
from bridge.config.settings import PRESETS, LiveSettings
from bridge.port import Port, TurnRecord, Voice
from bridge.programs.process import HostFailed
from bridge.rules.silence import answer_text
from bridge.rules.trust import ERRAND, GUEST, OWNER, Access, Origin, access_for
from bridge.store import files
from bridge.store.disk import Disk
from bridge.store.projects import Projects

PROSE_WAIT = 10
SAME_LIMIT = 120  # A CLI may give the end of one limit a little differently each time.


def access_of(record: TurnRecord, port: Port) -> Access | None:
    """Gathers the facts by which `rules/trust.py` judges a turn."""
    origin = Origin("other", record.trust == "owner", record.project is not None, record.errand is not None)
    if record.chat_id == port.projects.own_chat(record.chat_id):
        origin = origin._replace(chat="direct" if record.chat_id == port.owner_chat else "work room")
    return access_for(origin)


@dataclass(kw_only=True, repr=False, eq=False)
class Conversation(Events):
    """One chat's dealings with the agent, at one access and in one project.

    It owns the session, the host and the run under way, and it is what the CLI reports to. Between runs, as when
    a background job ends, it deals with those reports itself.
    """

    workplace: Workplace
    checkpoints: Checkpoints | None
    cli: Cli
    settings: LiveSettings
    port: Port
    memory: Memory
    failures: Failures
    errands: ErrandDesk
    voice: Voice
    disk: Disk
    tasks: Tasks

    def __post_init__(self) -> None:
        place = self.workplace
        port = self.port
        memory = self.memory
        self.chat_id = place.chat_id
        self.access = place.access
        self.project = place.project
        self._project_key = place.project_key
        self._fact = memory.session(self.chat_id, self._project_key) if self.access.keeps_session else None
        self.session_now = Session(memory, self.disk, self._fact, is_listed=self.access.is_owners)
        self.host = Host(self.cli, self)
        self.run: Run | None = None
        self.new_guarded = None
        if place.project and not self.cli.guards_missing_files:
            self.new_guarded = NewGuardedFiles(
                project=place.project,
                project_key=place.project_key,
                chat_id=self.chat_id,
                voice=self.voice,
                memory=memory,
                disk=self.disk,
            )
        self._late = Answers(port.chat(self.chat_id), place, port, self.voice)
        self._late_owner = self.new_owner(None)
        self._has_background = self._is_told = False
        self._limited: tuple[float, dict[str, str]] = (0, {})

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

    @property
    def is_between_runs(self) -> bool:
        return not self.run or self.run.is_concluded

    def accepts(self, records: Sequence[TurnRecord]) -> bool:
        """Returns whether these turns may be added to its run."""
        is_here = not self.access.has_tools or all(it.project in (None, self._project_key) for it in records)
        return is_here and all(access_of(record, self.port) == self.access for record in records)

    def begin(self, records: list[TurnRecord]) -> Run:
        """Makes a run of the oldest of these turns: as many as belong here and fit in one prompt."""
        records = list(itertools.takewhile(lambda record: self.accepts([record]), records))
        self._end_follow_up()
        self.run = Run(self, records)
        return self.run

    def require_host(self) -> None:
        """Fails if its project is no longer listed, or if the preset cannot be trusted to withhold its tools."""
        settings = self.workplace.settings
        if self.project and self.project not in (settings.workdir, *settings.projects):
            raise HostFailed(f"it belongs to the project {self.project}, which .env no longer lists")
        if settings.preset and not (self.access.has_tools or settings.preset_guests):
            raise GuestsRefused(settings.preset)
        if self.access == ERRAND and not self.errands.takes_guests:
            raise HostFailed("this preset takes no guest's errand")

    async def prompt(self, prompt: Prompt, session: Session) -> None:
        """Has the host work on a prompt, in that session and with this conversation's model."""
        if session.stored:
            prompt = prompt._replace(session=session.stored.id, earlier_model=session.stored.model)
        await self.host.prompt(self.place, prompt._replace(model=self.model))

    def new_owner(self, run: Run | None) -> Owner:
        """Returns whom the CLI may ask. Each is new, since `all` lasts for one run."""
        if not self.workplace.is_live:
            return Owner(self.refused)
        place = self.workplace
        voice = self.voice
        memory = self.memory
        if self.access.is_owners:
            return OwnerInChat(
                place=place,
                voice=voice,
                memory=memory,
                pass_on=run.pass_on if run else None,
                disk=self.disk,
            )
        return (
            OwnerForGuest(place=place, voice=voice, memory=memory, brought_files=run.files(), disk=self.disk)
            if run
            else NOBODY
        )

    def limited_until(self, ends_at: float) -> dict[str, str]:
        """Returns the turns that wait for that limit to end, to be added to. A schedule has one, under its id."""
        if abs(self._limited[0] - ends_at) >= SAME_LIMIT:
            self._limited = ends_at, {}
        return self._limited[1]

    async def send_prose(self) -> None:
        """Sends what the model has written since its last message."""
        if self._listening:
            await self._listening.send_prose()
        else:
            await self._late.send_late(self._late.take_prose())

    # What the owner can change

    async def go_on_with(self, stored: StoredSession | None) -> None:
        """Gives the next run that session, or a new one. A run under way finishes in its own."""
        self.session_now.abandon()
        self.session_now = Session(self.memory, self.disk, self._fact, is_listed=self.access.is_owners)
        await self.disk.commit(self.session_now.put, stored)

    async def close(self) -> bool:
        """Closes the CLI, and returns whether that ended any background work, which the caller tells the owner."""
        was_busy = await self.host.has_work_to_lose()
        self._is_told = True
        try:
            await self.host.close()
        finally:
            self._is_told = False
        return was_busy

    async def leave_nothing_unless_kept(self) -> None:
        """Ends every process of a guest's errand, and deletes its session."""
        if self.access == ERRAND:
            await self.close()
            await in_own_thread(partial(shutil.rmtree, self.workplace.private, ignore_errors=True))

    # What the CLI reports

    @property
    def _listening(self) -> Run | None:
        return self.run if self.run and self.run.is_listening else None

    @property
    def owner(self) -> Owner:
        return self._listening.owner if self._listening else self._late_owner

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self.tasks.spawn(work)

    def session_named(self, session_id: str) -> None:
        if self._listening:
            self._listening.session.named(session_id, self.model)

    def compacted(self) -> None:
        (self._listening.session if self._listening else self.session_now).compacted()

    def used(self, used: Used) -> None:
        today = datetime.now(self.settings.now.timezone).date().isoformat()
        self.disk.commit_soon(self.memory.usage.add, self.chat_id, today, used)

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
        elif self._late.has_code_block and self.access.is_owners:
            self.spawn(self._late.send_late(self._late.take_prose(only_code=True)))

    def tool_used(self, call: ToolUse) -> None:
        if self._listening:
            self._listening.deeds.note(call)

    def tool_ended(self, call_id: str, ending: Ending) -> None:
        if self._listening:
            self._listening.deeds.note_end(call_id, ending)

    def unreported(self, *, is_certain: bool) -> None:
        if self._listening:
            self._listening.deeds.note_unreported(is_certain=is_certain)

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
        elif self.access.is_owners:
            self.spawn(self._send_late(self._late.result(text[:ANSWER_LIMIT])))
            self._end_follow_up()

    def _end_follow_up(self) -> None:
        """Forgets the prose, and any `all`, of what the CLI did between runs."""
        self._late.take_prose()
        self._late_owner = self.new_owner(None)

    async def _send_late(self, result: Result) -> None:
        await self._late.send_late([result])
        if answer_text(result.text):
            await self.voice.bring_question_forward(self.port.chat(self.chat_id))

    def dealt_with(self, prompt: Prompt) -> None:
        if self._listening:
            self._listening.dealt_with(prompt.turn_file.stem)

    def failed(self, failure: HostFailed) -> None:
        self._end_follow_up()
        if self.access.is_owners:
            report = self.failures.report_lost_follow_up
            self.disk.commit_soon(report, self.chat_id, self._project_key, failure)

    def background(self, is_at_work: bool) -> None:
        if is_at_work != self._has_background and self.access.is_owners:
            self._has_background = is_at_work
            projects = self.memory.of(self.chat_id).background_in
            self.disk.commit_soon(projects.mark, self._project_key, is_at_work)

    def closed(self) -> None:
        self._end_follow_up()
        if self._is_told:
            self.background(False)
        elif self._has_background:
            self._has_background = False
            report = self.failures.report_lost_background
            self.disk.commit_soon(report, self.chat_id, self._project_key, "The CLI has closed")


@dataclass(kw_only=True, repr=False, eq=False)
class Conversations:
    """Finds the conversation for a chat's turns. One of the owner's stays, and any other lasts for one run."""

    home: Home
    live_settings: LiveSettings
    cli: Cli
    port: Port
    memory: Memory
    failures: Failures
    errands: ErrandDesk
    tasks: Tasks
    voice: Voice
    chats_projects: Projects
    disk: Disk

    def __post_init__(self) -> None:
        self._settings = now = self.live_settings.now
        self._open: dict[tuple[str, Access, Path | None], Conversation] = {}
        self.projects = list(dict.fromkeys([now.workdir, *now.projects]))
        # All the chats that work in a project share its checkpoints.
        recorded = self.projects if now.preset and now.checkpoints else []
        clis_own = (path for name in PRESETS for path in clis.named(name).own_files())
        foreign = [it.resolve() for it in (*clis_own, guests_folder(self.home).parent)] if recorded else []
        self.checkpoints = {
            project: Checkpoints(
                home=self.home,
                folder=project,
                not_the_projects=[*self.home.own_files, *foreign],
                port=self.port,
                memory=self.memory,
                voice=self.voice,
                projects=self.port.projects,
                disk=self.disk,
                tasks=self.tasks,
            )
            for project in recorded
        }

    def folder_of(self, project: str) -> Path:
        """Returns the folder of a project, given the name under which it is stored."""
        return self.home.root / project

    def project_of(self, chat_id: str) -> Path:
        """Returns the current project of one of the owner's own chats."""
        return self.home.root / (self.chats_projects.current_in(chat_id) or self._settings.workdir)

    def own(self, chat_id: str) -> Conversation:
        """Returns the conversation of one of the owner's own chats, in its current project."""
        return self._at(chat_id, OWNER, self.project_of(chat_id))

    def for_turn(self, record: TurnRecord, access: Access) -> Conversation:
        project = self.home.root / record.project if record.project else self.project_of(record.chat_id)
        return self._at(record.chat_id, access, project if access.has_tools else None)

    def _at(self, chat_id: str, access: Access, project: Path | None) -> Conversation:
        settings = self._settings
        if (key := (chat_id, access, project)) not in self._open:
            is_live = access.has_tools and self.cli.can_be_live(settings)
            place = Workplace(self.home, settings, chat_id, access, project, is_live)
            self._open[key] = Conversation(
                workplace=place,
                checkpoints=self.checkpoints.get(project) if project else None,
                cli=self.cli,
                settings=self.live_settings,
                port=self.port,
                voice=self.voice,
                memory=self.memory,
                failures=self.failures,
                errands=self.errands,
                disk=self.disk,
                tasks=self.tasks,
            )
        return self._open[key]

    def end_run(self, conversation: Conversation) -> None:
        conversation.run = None
        if not conversation.access.is_owners:
            self._forget(conversation)

    def _forget(self, conversation: Conversation) -> None:
        self._open = {key: it for key, it in self._open.items() if it is not conversation}

    async def start_afresh(self, chat_id: str) -> None:
        """Has the chat's next run begin a new session."""
        is_own = self.chats_projects.current_in(chat_id)
        conversation = self.own(chat_id) if is_own else self._at(chat_id, GUEST, None)
        await conversation.go_on_with(None)
        if not (conversation.run or is_own):
            self._forget(conversation)

    def of_chat(self, chat_id: str) -> list[Conversation]:
        return [it for it in self._open.values() if it.chat_id == chat_id]

    @property
    def runs(self) -> dict[str, Run]:
        """The runs under way, by chat."""
        return {it.chat_id: it.run for it in self._open.values() if it.run}

    async def move_to(self, chat_id: str, project: Path, after: int) -> bool:
        """Makes it the chat's project for every message after that one. In a group, that opens a work room.

        Returns False if someone else has spoken in that group meanwhile.
        """
        port = self.port
        name = self.home.portable(project)

        def record() -> bool:
            if chat_id == port.owner_chat:
                self.memory.project.put(None if project == self._settings.workdir else name)
            elif port.has_guest_spoken(chat_id, after):
                return False
            elif not port.projects.is_work_room(chat_id):
                for conversation in self.of_chat(chat_id):
                    conversation.session_now.abandon()
                self.memory.forget_sessions(lambda of_chat, _: of_chat == chat_id)
            self.memory.of(chat_id).listed_sessions.put(None)
            port.projects.move_to(chat_id, name, after)
            return True

        return await self.disk.commit(record)

    async def close_former_rooms(self) -> None:
        """Closes the CLI of each work room that has closed, which ends any background work there."""
        for it in list(self._open.values()):
            if it.access.has_tools and not (it.run or self.chats_projects.current_in(it.chat_id)):
                self._forget(it)
                await it.close()

    async def send_prose(self, chat_id: str) -> None:
        """Sends what the agent has written so far, and waits for it to go, as its question is about to be shown."""
        for conversation in self.of_chat(chat_id):
            await conversation.send_prose()
        await self.voice.drain(self.port.chat(chat_id), PROSE_WAIT)

    def take_up(self) -> None:
        """Begins in the project that the owner chose, if it is still listed. Release 1.0.0 stored no project."""
        home = self.home
        owner_chat = self.port.owner_chat
        workdir = self._settings.workdir
        chosen = self.memory.project.get() if self._settings.preset else None
        listed = [home.portable(it) for it in self.projects]
        self.chats_projects.begin_in(chosen if chosen and chosen in listed else home.portable(workdir))
        unplaced = self.memory.session(owner_chat)
        if session := unplaced.get():
            self.memory.session(owner_chat, home.portable(workdir)).put(session)
            unplaced.put(None)

    async def end_cut_off_work(self) -> None:
        """Does in each project what the end of a run would have done, had the bridge not stopped."""
        for project in self.projects:
            new_guarded = NewGuardedFiles(
                project=project,
                project_key=self.home.portable(project),
                chat_id=self.port.owner_chat,
                voice=self.voice,
                memory=self.memory,
                disk=self.disk,
            )
            await new_guarded.after_run(NOBODY.has_agreed_to, may_ask=False)
            if checkpoints := self.checkpoints.get(project):
                checkpoints.take_up()

    async def expire_guests(self, before: float) -> None:
        """Deletes the folder and the CLI's session of each guest chat that has not been used since then."""
        roots = await in_own_thread(lambda: list(guests_folder(self.home).glob("*")))
        gone = set()
        for root in roots:
            folders = [root, *self.cli.sessions_kept_elsewhere(root / "empty")]
            is_old = await in_own_thread(_last_used, folders) < before
            if is_old and root.name not in map(folder_name, self.runs):  # Nothing is awaited from here on.
                for folder in folders:
                    shutil.rmtree(folder, ignore_errors=True)
                for lock in self.home.private.glob(f"runs/{root.name}*"):
                    lock.unlink(missing_ok=True)
                gone.add(root.name)
        forget = self.memory.forget_sessions
        await self.disk.commit(forget, lambda chat, project: not project and folder_name(chat) in gone)


def _last_used(folders: list[Path]) -> float:
    """Returns when anything in these folders was last written."""
    entries = (found for folder in folders for _, found in files.under(folder, with_folders=True))
    return max((found.st_mtime for found in entries), default=0)
