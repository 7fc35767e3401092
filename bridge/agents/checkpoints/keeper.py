"""Checkpoints as a run and the owner's commands meet them. Whatever goes wrong here costs only the checkpoint."""

import asyncio
import contextlib
import io
import json
import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from pathlib import Path

from dotenv import dotenv_values

from bridge.agents.checkpoints.ledger import KEPT, Checkpoint, HasChanged, Ledger, Step, Whose
from bridge.agents.checkpoints.snapshots import NoCheckpoint, Snapshot
from bridge.agents.memory import Memory
from bridge.basics.ids import folder_name
from bridge.basics.running import T, in_own_thread
from bridge.basics.untrusted import one_line
from bridge.config.home import Home
from bridge.port import Port
from bridge.rules import masking
from bridge.rules.showing import code_block, visible
from bridge.rules.values import Chat
from bridge.store.chats import name_of

FIRST_RECORD_SECONDS = 10
ANSWER_WAIT = 10
TIDY_EVERY = 10
LONGEST_TEXT = 3000
STILL_RECORDING = "I am still recording this project. Send that again in a minute."
MOST_NAMES = 5
MOST_NAMES_IN_PROMPT = 50

_ENV_FILE = re.compile(r"(?ms)^diff --git [^\n]*\.env[^\n/]*\n(.*?)(?=^diff --git |\Z)")
_PLAIN_NAME = re.compile(r"[^\W_](?:(?!__)[\w./-])*|\.[^\W_][\w./-]*")


class Checkpoints:
    """One project's checkpoints. The work on its ledger is done on threads, one piece after another."""

    def __init__(self, home: Home, project: Path, port: Port, memory: Memory) -> None:
        self._project = home.portable(project)
        folder = home.private / "checkpoints" / folder_name(self._project)
        self._ledger = Ledger(folder, project, home.own_files)
        self._port = port
        self._memory = memory
        self._in_order = asyncio.Lock()
        self._runs = 0
        self._recording: asyncio.Task[Snapshot | NoCheckpoint | HasChanged] | None = None
        self._alive: asyncio.Task[None] | None = None  # while a run is being recorded

    def _do(self, work: Callable[[], T]) -> asyncio.Task[T | NoCheckpoint | HasChanged]:
        """Queues work that goes on even if nobody waits for it. Its failure is its result."""

        async def in_its_turn() -> T | NoCheckpoint | HasChanged:
            async with self._in_order:
                try:
                    return await in_own_thread(work)
                except (NoCheckpoint, HasChanged) as failure:
                    return failure
                except OSError as error:
                    return NoCheckpoint(f"the disk said: {error.strerror}")

        return self._memory.spawn(in_its_turn())

    # Around a run

    def take_up(self) -> None:
        """Finishes the step, or ends the record of the run, that a crash has cut off."""
        self._do(self._ledger.finish_step)
        if self._ledger.started.exists():
            self._memory.spawn(self._tell(self._do(partial(self._ledger.end_run, was_cut_off=True)), None))

    async def before_run(self, chat_id: str) -> None:
        """Records the project, if that can be done in time. A slow record goes on, so that the next is quick."""
        before: Snapshot | Exception = NoCheckpoint(f"recording it takes over {FIRST_RECORD_SECONDS} s")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_RECORD_SECONDS):
                if self._recording:  # It may be left from an earlier run, and would be out of date.
                    await asyncio.wait([self._recording])
                self._recording = self._do(self._ledger.record)
                before = await asyncio.shield(self._recording)
        failure = before if isinstance(before, Exception) else None
        if not isinstance(before, Exception):
            self._alive = self._alive or self._memory.spawn(self._keep_alive())
            failure = await asyncio.shield(self._do(partial(self._ledger.start_run, before, chat_id)))
        if failure:
            self._end_recording()
            self._memory.commit_soon(self._report, failure, chat_id)

    def _end_recording(self) -> bool:
        """Returns whether a run was being recorded."""
        alive, self._alive = self._alive, None
        return bool(alive and alive.cancel())

    async def _keep_alive(self) -> None:
        while True:
            self._ledger.note_alive()
            await asyncio.sleep(1)

    async def _is_still_recording(self) -> bool:
        """Waits a little for a slow record. A command must not wait it out, as `/stop` would be queued behind."""
        recording = self._recording
        return bool(recording and (await asyncio.wait([recording], timeout=FIRST_RECORD_SECONDS))[1])

    async def after_run(self, chat_id: str, *, is_silent: bool) -> None:
        """Records the project again, and names the files that have changed."""
        if self._end_recording():
            await self._tell(self._do(self._ledger.end_run), chat_id, is_silent)
            if self._runs % TIDY_EVERY == 0:
                self._do(self._ledger.tidy)
            self._runs += 1

    async def _tell(
        self, ending: Awaitable[Checkpoint | Exception | None], chat_id: str | None, is_silent: bool = False
    ) -> None:
        run = await ending
        if isinstance(run, Exception):
            await self._memory.commit(self._report, run, chat_id)
            return
        if self._project in (self._memory.told_no_checkpoint.get() or ()):
            await self._memory.commit(self._memory.told_no_checkpoint.mark, self._project, False)
        if run and not is_silent:
            projects = self._port.projects
            await self._port.voice.drain(self._port.chat(run.chat_id), ANSWER_WAIT)
            line = projects.heading(projects.own_chat(run.chat_id), self._project) + summary(run)
            await self._memory.commit(self._port.voice.notice, line, run.chat_id)

    def _report(self, failure: Exception, chat_id: str | None) -> None:
        if not self._memory.told_no_checkpoint.mark(self._project, True):
            self._port.voice.notice(
                f"I have no checkpoint of {name_of(self._project)}, since {failure}. /diff and /undo will not cover "
                "this work. CLAW_CHECKPOINTS=off in .env stops me trying.",
                chat_id,
            )

    # The owner's commands

    def _runs_of(self, chat_id: str) -> Whose:
        """Picks a work room's own runs. The direct chat has all others, such as those of a room that has closed."""
        rooms = self._port.projects.work_rooms()
        return lambda ran_in: ran_in == chat_id or (chat_id not in rooms and ran_in not in rooms)

    async def go(self, chat_id: str, command: str, *, is_undo: bool) -> str:
        whose, stored = self._runs_of(chat_id), self._memory.untold_steps(chat_id, self._project)

        def work() -> tuple[Step, Checkpoint] | None:
            step = self._ledger.go(command, whose, is_undo=is_undo)
            return step and (step, self._ledger.checkpoint(step.checkpoint))

        if await self._is_still_recording():
            return STILL_RECORDING
        name, result = "/undo" if is_undo else "/redo", await self._do(work)
        if isinstance(result, HasChanged):
            return f"I touched nothing, as that would lose later changes to {names(result.args)}."
        if isinstance(result, NoCheckpoint):
            return f"{name} could not finish, since {result}. Mend that, and send it again."
        if not result:
            return f"There is nothing to {name[1:]} in {name_of(self._project)}."
        untold = (stored.get() or {}) | {command: for_prompt(*result)}
        await self._memory.commit(stored.put, dict(list(untold.items())[-KEPT:]))
        return outcome(*result)

    def news(self, chat_id: str) -> str:
        """Returns what the next prompt must say of the owner's `/undo` and `/redo`."""
        return "\n".join((self._memory.untold_steps(chat_id, self._project).get() or {}).values())

    def forget_news(self, chat_id: str) -> None:
        self._memory.untold_steps(chat_id, self._project).put(None)

    async def diff(self, chat_id: str) -> str:
        whose = self._runs_of(chat_id)

        def work() -> tuple[Checkpoint, str] | None:
            run = self._ledger.latest(whose)
            return run and (run, _without_env_values(self._ledger.diff(run)))

        if await self._is_still_recording():
            return STILL_RECORDING
        if isinstance(result := await self._do(work), Exception):
            return f"I cannot show the changes, since {result}."
        if not result:
            return f"There are no changes to show in {name_of(self._project)}."
        line, diff = summary(result[0]), self._port.voice.masked_diff(result[1])
        short = re.sub(r"(?m)^(?:index|(?:new|deleted) file mode) .*\n", "", diff)
        short = re.sub(r"(?m)^diff --git .*\n(?=--- )", "", short).removesuffix("\n")
        if len(short) <= LONGEST_TEXT:
            return code_block(short) if short else line
        try:
            await self._send_file(self._port.chat(self._port.projects.own_chat(chat_id)), diff)
        except OSError as error:
            return f"{line} I could not save the diff: {error.strerror}."
        return line

    async def _send_file(self, chat: Chat, diff: str) -> None:
        """Sends it from the temporary folder, which is open to a session's own chat whatever CLAW_FILE_ROOTS says."""
        voice, folder = self._port.voice, Path(tempfile.mkdtemp(prefix="claw-"))
        (path := folder / "changes.diff").write_text(diff, "utf-8")
        await voice.submit("diff", chat, {"files": [str(path)], "by_model": True, "project": self._project})

        async def clear_up() -> None:
            await voice.drain(chat)
            shutil.rmtree(folder, ignore_errors=True)

        self._memory.spawn(clear_up())


def _without_env_values(diff: str) -> str:
    """Masks the secrets in any `.env` that the diff shows. An old value may be known from nowhere else."""
    secrets: dict[str, str] = {}
    for section in _ENV_FILE.findall(diff):
        for line in re.findall(r"(?m)^[-+ ]((?:export )?\w+ ?=.*)", section):
            secrets |= masking.secrets_in(dotenv_values(stream=io.StringIO(line), interpolate=False))
    return masking.masked(diff, secrets)


def _name(name: str) -> str:
    """Puts an odd name in backticks, so that the app gives none of it a meaning."""
    shown = visible(one_line(name[-80:].replace("`", "'")))
    return shown if _PLAIN_NAME.fullmatch(shown) else f"`{shown}`"


def _listing(entries: list[str], count: int) -> str:
    more = f" and {count - MOST_NAMES:,} more" if count > MOST_NAMES else ""
    return ", ".join(entries[:MOST_NAMES]) + more


def names(files: Collection[str]) -> str:
    return _listing([_name(name) for name in list(files)[:MOST_NAMES]], len(files))


def summary(run: Checkpoint) -> str:
    """Returns one line that names the files, with the lines added and removed."""
    entries = []
    for name, (added, removed) in list(run.counts.items())[:MOST_NAMES]:
        before, after = (bool(it and it.blob) for it in run.changes[name])
        holds = {"new": not before, "deleted": not after, f"+{added}": added, f"-{removed}": removed}
        marks = [mark for mark in holds if holds[mark]]
        entries.append(f"{_name(name)} ({' '.join(marks)})" if marks else _name(name))
    count = len(run.counts)
    sentences = [f"Changed {count:,} file{'s' * (count != 1)}: {_listing(entries, count)}."] * bool(count)
    if run.unheld:
        sentences.append(f"/undo cannot cover {names(run.unheld)}, as too large, moved in or changed since.")
    return " ".join(sentences)


def outcome(step: Step, run: Checkpoint) -> str:
    files = names([name for name in run.counts if name not in (step.left or ())])
    opening = f"Redid the changes to {files}."
    if step.is_undo:
        opening = f"Put back {files}. /redo takes that back."
    left = f" I left {names(step.left)} alone, as changed meanwhile." if step.left else ""
    return opening + left + " The run's commits are still there." * (run.has_commits and step.is_undo)


def for_prompt(step: Step, run: Checkpoint) -> str:
    listed = [name[-200:] for name in list(run.counts)[:MOST_NAMES_IN_PROMPT]]
    files = visible(json.dumps(listed, ensure_ascii=False))
    more = " and more" * (len(run.counts) > MOST_NAMES_IN_PROMPT)
    if step.is_undo:
        return f"Your owner sent /undo, which took back a run's changes to the files {files}{more}."
    return f"Your owner sent /redo, which made a run's changes to the files {files}{more} again."
