"""Putting the agents' parts together, on the port that the core hands them."""

from collections.abc import Collection, Sequence

from bridge.agents import clis
from bridge.agents.commands import Commands
from bridge.agents.conversations import Conversations
from bridge.agents.errands import ErrandDesk
from bridge.agents.failures import Failures
from bridge.agents.memory import Memory
from bridge.agents.runner import Runner, fail_cut_off_runs
from bridge.basics.language import phrase
from bridge.basics.running import Tasks, next_beat
from bridge.config.settings import PRESETS, LiveSettings
from bridge.port import Port, Voice
from bridge.store.disk import Disk

PROJECTS_EVERY = 2.5


class OwnHost:
    """Is what the core knows as `Agents`, in `turns/hosting.py`."""

    def __init__(self, *, settings: LiveSettings, port: Port, voice: Voice, disk: Disk, tasks: Tasks) -> None:
        self._has_preset = bool(settings.now.preset)
        self._port = port
        self._voice = voice
        self._disk = disk
        self._tasks = tasks
        cli = clis.named(settings.now.preset)
        self._memory = Memory(settings.now.preset, port.owner_chat, disk.database.sql)
        self._failures = Failures(
            settings=settings,
            port=port,
            voice=voice,
            memory=self._memory,
            turns=port.turns,
            projects=port.projects,
            disk=disk,
        )
        self._errands = ErrandDesk(
            takes_guests=cli.keeps_errands_apart and cli.can_be_live(settings.now),
            port=port,
            voice=voice,
            turns=port.turns,
            projects=port.projects,
            clock=port.clock,
            disk=disk,
            tasks=tasks,
        )
        self._conversations = Conversations(
            home=disk.home,
            live_settings=settings,
            cli=cli,
            port=port,
            voice=voice,
            memory=self._memory,
            failures=self._failures,
            errands=self._errands,
            projects=port.projects,
            disk=disk,
            tasks=tasks,
        )
        self._runner = Runner(
            conversations=self._conversations,
            port=port,
            voice=voice,
            turns=port.turns,
            disk=disk,
            tasks=tasks,
        )
        self._commands = Commands(
            home=disk.home,
            settings=settings,
            runner=self._runner,
            conversations=self._conversations,
            errands=self._errands,
            port=port,
            voice=voice,
            memory=self._memory,
            turns=port.turns,
            projects=port.projects,
            clock=port.clock,
            disk=disk,
            tasks=tasks,
        )

    def awaited_questions(self) -> set[str]:
        return self._errands.awaited_questions() if self._has_preset else set()

    async def start(self) -> None:
        # An answer command may be any of the CLIs, so all their keys count as secrets.
        self._voice.keep_secrets_of(path for name in PRESETS for path in clis.named(name).env_files())
        await self._disk.commit(self._conversations.take_up)
        await self._report_lost_background()
        await fail_cut_off_runs(self._port, self._voice, self._failures)
        await self._runner.clear_changed_rooms()
        await self._conversations.end_cut_off_work()
        # A reply that waits in `outbox/` finishes its turn, which must then not be run.
        await self._voice.collect()
        self._runner.start()
        if self._has_preset:
            self._errands.take_up()
        self._tasks.spawn(self._commands.keep_obeying())
        self._tasks.spawn(self._follow_projects())

    async def _follow_projects(self) -> None:
        """Prepares each project as it joins the list, ahead of the first message that needs it."""
        while True:
            await self._conversations.end_cut_off_work()
            await self._voice.note_new_projects()
            await next_beat(PROJECTS_EVERY)

    async def _report_lost_background(self) -> None:
        report = self._failures.report_lost_background
        for chat_id in self._port.own_chats():
            for project in self._memory.of(chat_id).background_in.get() or ():
                await self._disk.commit(report, chat_id, project, phrase("The bridge was restarted"))

    def is_live(self, chat_id: str) -> bool:
        return self._runner.is_live(chat_id)

    def errand_offered_by(self, message_ids: Sequence[str]) -> int | None:
        return self._errands.offered_by(message_ids)

    def halt(self, chat_id: str) -> None:
        self._runner.halt(chat_id)

    async def recalled(self, message_ids: Collection[str]) -> None:
        await self._runner.recalled(message_ids)

    async def before_question(self, chat_id: str) -> None:
        await self._conversations.send_prose(chat_id)

    async def expire(self, before: float) -> None:
        await self._conversations.expire_guests(before)
