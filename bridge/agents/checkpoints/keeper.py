"""Checkpoints as a run and the owner's commands meet them. Whatever goes wrong here costs only the checkpoint."""

import asyncio
import contextlib
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bridge.agents.checkpoints import wording
from bridge.agents.checkpoints.ledger import KEPT, Diff, Ledger, NoRun, NoSuchPath, Taken, Whose
from bridge.agents.checkpoints.snapshots import Snapshot
from bridge.agents.checkpoints.store import NoCheckpoint
from bridge.agents.checkpoints.stored import Checkpoint
from bridge.agents.deeds import Deeds
from bridge.agents.memory import Memory
from bridge.basics.ids import folder_name
from bridge.basics.language import local, phrase, sentences, tr
from bridge.basics.running import T, Tasks, in_own_thread
from bridge.config.home import Home
from bridge.port import Port, Voice
from bridge.rules.showing import code_block
from bridge.rules.undoing import Wish, Wrote
from bridge.rules.values import Chat
from bridge.store.disk import Disk
from bridge.store.projects import Projects, name_of

FIRST_RECORD_SECONDS = 10
ANSWER_WAIT = 10
TIDY_EVERY = 10
LONGEST_TEXT = 3000
STILL_RECORDING = phrase("I am still recording this project. Send that again in a minute.")


def kept_in(home: Home, project: Path) -> Path:
    """Returns the folder of a project's checkpoints."""
    return home.private / "checkpoints" / folder_name(home.portable(project))


@dataclass(frozen=True)
class Mishap:
    """Why some work on the ledger failed. It is no exception, as a traceback would keep a whole listing in memory."""

    cause: str


@dataclass(kw_only=True, repr=False, eq=False)
class Checkpoints:
    """One project's checkpoints. The work on its ledger is done on threads, one piece after another."""

    home: Home
    folder: Path
    not_the_projects: Sequence[Path]
    port: Port
    memory: Memory
    voice: Voice
    projects: Projects
    disk: Disk
    tasks: Tasks

    def __post_init__(self) -> None:
        self._project = self.home.portable(self.folder)
        self._ledger = Ledger(kept_in(self.home, self.folder), self.folder, self.not_the_projects)
        self._in_order = asyncio.Lock()
        self._runs = 0
        self._recording: asyncio.Task[Snapshot | Mishap] | None = None
        self._alive: asyncio.Task[None] | None = None  # from a run's start to its end
        self._has_record = False  # of the project before that run

    def _do(self, work: Callable[[], T]) -> asyncio.Task[T | Mishap]:
        """Queues work that goes on even if nobody waits for it. Its failure is its result."""

        def attempt() -> T | Mishap:
            try:
                return work()
            except NoCheckpoint as failure:
                return Mishap(failure.cause)
            except OSError as error:
                return Mishap(phrase("the disk said: `{error}`", error=error.strerror))

        async def in_its_turn() -> T | Mishap:
            async with self._in_order:
                return await in_own_thread(attempt)

        return self.tasks.spawn(in_its_turn())

    # Around a run

    def take_up(self) -> None:
        """Finishes the step, or ends the record of the run, that a crash has cut off. Its edits are not known."""
        self._do(self._ledger.finish_step)
        if self._ledger.has_unended_run:
            ending = self._do(partial(self._ledger.end_run, Wrote.ANYTHING, was_cut_off=True))
            self.tasks.spawn(self._tell(ending, None))

    async def before_run(self, chat_id: str) -> None:
        """Records the project, if that can be done in time. A slow record goes on, so that the next is quick."""
        before: Snapshot | Mishap = Mishap(
            phrase("recording it takes over {seconds} s", seconds=FIRST_RECORD_SECONDS)
        )
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_RECORD_SECONDS):
                if self._recording:  # It may be left from an earlier run, and would be out of date.
                    await asyncio.wait([self._recording])
                self._recording = self._do(self._ledger.record)
                before = await asyncio.shield(self._recording)
                self._recording = None
        self._alive = self._alive or self.tasks.spawn(self._keep_alive())
        self._has_record = not isinstance(before, Mishap)
        starting = self._do(
            partial(self._ledger.start_run, None if isinstance(before, Mishap) else before, chat_id)
        )
        if mishap := before if isinstance(before, Mishap) else await asyncio.shield(starting):
            self._has_record = False
            self.disk.commit_soon(self._report, mishap, chat_id)

    async def _keep_alive(self) -> None:
        while True:
            self._ledger.note_alive()
            await asyncio.sleep(1)

    async def after_run(self, chat_id: str, deeds: Deeds) -> None:
        """Records the project again, and names the files that have changed."""
        if not self._alive:  # The run never got as far as its CLI.
            return
        self._alive.cancel()
        self._alive = None
        whose = self._runs_of(chat_id)
        ending = self._do(lambda: self._ledger.end_run(deeds.wrote(), deeds.edited, whose=whose))
        if self._has_record:
            await self._tell(ending, chat_id)
            if self._runs % TIDY_EVERY == 0:
                self._do(self._ledger.tidy)
            self._runs += 1

    async def _tell(self, ending: asyncio.Task[Checkpoint | Mishap | None], chat_id: str | None) -> None:
        run = await ending
        if isinstance(run, Mishap):
            await self.disk.commit(self._report, run, chat_id)
            return
        if not run:
            return
        if self._project in (self.memory.told_no_checkpoint.get() or ()):
            await self.disk.commit(self.memory.told_no_checkpoint.mark, self._project, False)
        if summary := wording.summary(run):
            projects = self.projects
            await self.voice.drain(self.port.chat(run.chat_id), ANSWER_WAIT)
            line = projects.heading(projects.own_chat(run.chat_id), self._project) + summary
            await self.disk.commit(self.voice.notice, line, run.chat_id)

    def _report(self, mishap: Mishap, chat_id: str | None) -> None:
        if not self.memory.told_no_checkpoint.mark(self._project, True):
            self.voice.notice(
                tr(
                    "I have no checkpoint of {project}, since {cause}. /diff and /undo will not "
                    "cover this work. CLAW_CHECKPOINTS=off in .env stops me trying.",
                    project=name_of(self._project),
                    cause=mishap.cause,
                ),
                chat_id,
            )

    # The owner's commands

    def _runs_of(self, chat_id: str) -> Whose:
        """Picks a work room's own runs. The direct chat has all others, such as those of a room that has closed."""
        rooms = self.projects.work_rooms()
        return lambda ran_in: ran_in == chat_id or (chat_id not in rooms and ran_in not in rooms)

    async def _is_still_recording(self) -> bool:
        """Waits a little for a slow record. A command must not wait it out, as the project's runs wait for it."""
        if self._recording:
            await asyncio.wait([self._recording], timeout=FIRST_RECORD_SECONDS)
        return bool(self._recording and not self._recording.done())

    async def undo(self, chat_id: str, command: str, wish: Wish) -> str:
        if await self._is_still_recording():
            return local(STILL_RECORDING)
        result = await self._do(partial(self._ledger.undo, command, wish, self._runs_of(chat_id)))
        if isinstance(result, Mishap):
            return wording.unfinished("/undo", result.cause)
        if isinstance(result, Taken):
            await self._note_for_the_agent(chat_id, result)
        return wording.reply_to_undo(result, name_of(self._project))

    async def redo(self, chat_id: str, command: str) -> str:
        if await self._is_still_recording():
            return local(STILL_RECORDING)
        result = await self._do(partial(self._ledger.redo, command, self._runs_of(chat_id)))
        if isinstance(result, Mishap):
            return wording.unfinished("/redo", result.cause)
        if isinstance(result, Taken):
            await self._note_for_the_agent(chat_id, result)
        return wording.reply_to_redo(result, name_of(self._project))

    async def _note_for_the_agent(self, chat_id: str, taken: Taken) -> None:
        if news := wording.for_prompt(taken):
            stored = self.memory.untold_steps(chat_id, self._project)
            untold = (stored.get() or {}) | {taken.step.command: news}
            await self.disk.commit(stored.put, dict(list(untold.items())[-KEPT:]))

    def news(self, chat_id: str) -> str:
        """Returns what the next prompt must say of the owner's `/undo` and `/redo`."""
        return "\n".join((self.memory.untold_steps(chat_id, self._project).get() or {}).values())

    def forget_news(self, chat_id: str) -> None:
        self.memory.untold_steps(chat_id, self._project).put(None)

    async def diff(self, chat_id: str, wish: Wish) -> str:
        if await self._is_still_recording():
            return local(STILL_RECORDING)
        result = await self._do(partial(self._ledger.diff, wish, self._runs_of(chat_id)))
        if isinstance(result, Mishap):
            return tr("I cannot show the changes, since {cause}.", cause=result.cause)
        if isinstance(result, NoRun):
            return tr("There are no changes to show in {project}.", project=name_of(self._project))
        if isinstance(result, NoSuchPath):
            return wording.no_such_path(result)
        return await self._shown(chat_id, result)

    async def _shown(self, chat_id: str, diff: Diff) -> str:
        await self.voice.note_secrets(self._project)
        line = wording.changed(diff.run, diff.files)
        text = self.voice.masked_diff(diff.text)
        private = (
            "\n" + tr("Private, and so not shown: {files}.", files=wording.names(diff.private))
            if diff.private
            else ""
        )
        short = re.sub(r"(?m)^(?:index|(?:new|deleted) file mode) .*\n", "", text)
        short = re.sub(r"(?m)^diff --git .*\n(?=--- )", "", short).removesuffix("\n")
        if len(short) <= LONGEST_TEXT:
            return (code_block(short) if short else line) + private
        try:
            await self._send_file(self.port.chat(self.projects.own_chat(chat_id)), text)
        except OSError as error:
            return sentences(line, tr("I could not save the diff: `{error}`.", error=error.strerror))
        return line + private

    async def _send_file(self, chat: Chat, diff: str) -> None:
        """Sends it from the temporary folder, which is open to a session's own chat whatever CLAW_FILE_ROOTS says."""
        voice = self.voice
        folder = Path(tempfile.mkdtemp(prefix="claw-"))
        (path := folder / "changes.diff").write_text(diff, "utf-8")
        await voice.submit("diff", chat, {"files": [str(path)], "by_model": True, "project": self._project})

        async def clear_up() -> None:
            await voice.drain(chat)
            shutil.rmtree(folder, ignore_errors=True)

        self.tasks.spawn(clear_up())
