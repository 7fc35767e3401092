"""Which conversation hears a turn, and which project each of the owner's own chats is in."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from bridge.agents import clis
from bridge.agents.checkpoints.keeper import Checkpoints, kept_in
from bridge.agents.clis.cli import Cli
from bridge.agents.conversation import Conversation
from bridge.agents.errands import ErrandDesk
from bridge.agents.failures import Failures
from bridge.agents.memory import Memory
from bridge.agents.new_guarded import NewGuardedFiles
from bridge.agents.owner import NOBODY
from bridge.agents.run.run import Run
from bridge.agents.workplace import Workplace, guests_folder
from bridge.basics.ids import folder_name
from bridge.basics.running import Tasks, in_own_thread
from bridge.config.home import Home
from bridge.config.settings import PRESETS, LiveSettings
from bridge.port import Port, TurnRecord, Voice
from bridge.rules.trust import Access
from bridge.store import files
from bridge.store.disk import Disk
from bridge.store.projects import Projects

PROSE_WAIT = 10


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
    projects: Projects
    disk: Disk

    def __post_init__(self) -> None:
        self._settings = now = self.live_settings.now
        self._open: dict[tuple[str, Access, Path | None], Conversation] = {}
        self.keeps_checkpoints = bool(now.preset and now.checkpoints)
        self._checkpoints: dict[Path, Checkpoints] = {}
        self._taken_up: set[Path] = set()
        clis_own = (path for name in PRESETS for path in clis.named(name).own_files())
        foreign = (*clis_own, guests_folder(self.home).parent) if self.keeps_checkpoints else ()
        self._not_the_projects = [*self.home.own_files, *(it.resolve() for it in foreign)]

    @property
    def folders(self) -> list[Path]:
        return self.live_settings.projects()

    def checkpoints_of(self, project: Path) -> Checkpoints | None:
        """Returns a project's checkpoints, which all its chats share. They outlast its place in the list."""
        if self.keeps_checkpoints and project not in self._checkpoints:
            self._checkpoints[project] = Checkpoints(
                home=self.home,
                folder=project,
                not_the_projects=self._not_the_projects,
                port=self.port,
                memory=self.memory,
                voice=self.voice,
                projects=self.projects,
                disk=self.disk,
                tasks=self.tasks,
            )
            self._checkpoints[project].take_up()
        return self._checkpoints.get(project)

    def folder_of(self, project: str) -> Path:
        """Returns the folder of a project, given the name under which it is stored."""
        return self.home.root / project

    def project_of(self, chat_id: str) -> Path:
        """Returns the current project of one of the owner's own chats."""
        return self.home.root / (self.projects.current_in(chat_id) or self._settings.workdir)

    def own(self, chat_id: str) -> Conversation:
        """Returns the conversation of one of the owner's own chats, in its current project."""
        return self._at(chat_id, Access.OWNER, self.project_of(chat_id))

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
                checkpoints=self.checkpoints_of(project) if project else None,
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
        if conversation.access is not Access.OWNER:
            self._forget(conversation)

    def _forget(self, conversation: Conversation) -> None:
        self._open = {key: it for key, it in self._open.items() if it is not conversation}

    async def start_afresh(self, chat_id: str) -> None:
        """Has the chat's next run begin a new session."""
        is_own = self.projects.current_in(chat_id)
        conversation = self.own(chat_id) if is_own else self._at(chat_id, Access.GUEST, None)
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
            elif not self.projects.is_work_room(chat_id):
                for conversation in self.of_chat(chat_id):
                    conversation.session_now.abandon()
                self.memory.forget_sessions(lambda of_chat, _: of_chat == chat_id)
            self.memory.of(chat_id).listed_sessions.put(None)
            self.projects.move_to(chat_id, name, after)
            return True

        return await self.disk.commit(record)

    async def close_former_rooms(self) -> None:
        """Closes the CLI of each work room that has closed, which ends any background work there."""
        for it in list(self._open.values()):
            if it.access.has_tools and not (it.run or self.projects.current_in(it.chat_id)):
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
        listed = [home.portable(it) for it in self.folders]
        self.projects.begin_in(chosen if chosen and chosen in listed else home.portable(workdir))
        unplaced = self.memory.session(owner_chat)
        if session := unplaced.get():
            self.memory.session(owner_chat, home.portable(workdir)).put(session)
            unplaced.put(None)

    async def end_cut_off_work(self) -> None:
        """Does once in each project what the end of a run would have done, had the bridge not stopped."""
        for project in [it for it in self.folders if it not in self._taken_up]:
            self._taken_up.add(project)
            if any(it.run and it.project == project for it in self._open.values()):
                continue
            new_guarded = NewGuardedFiles(
                project=project,
                project_key=self.home.portable(project),
                chat_id=self.port.owner_chat,
                voice=self.voice,
                memory=self.memory,
                disk=self.disk,
            )
            await new_guarded.after_run(NOBODY.has_agreed_to, may_ask=False)
            if kept_in(self.home, project).exists():
                self.checkpoints_of(project)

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
