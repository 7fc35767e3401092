"""Carrying out the owner's chat commands, which `rules/commands.py` lists and recognises."""

import asyncio
import contextlib
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bridge.agents.checkpoints.keeper import Checkpoints
from bridge.agents.conversation import Conversation, access_of
from bridge.agents.conversations import Conversations
from bridge.agents.errands import ErrandDesk
from bridge.agents.holds import Hold
from bridge.agents.memory import ChatMemory, Listed, Memory, StoredSession
from bridge.agents.permissions import grant_in_words
from bridge.agents.runner import Runner
from bridge.agents.usage import in_words
from bridge.basics import language
from bridge.basics.clock import Clock
from bridge.basics.language import local, phrase, sentences, tr, trn
from bridge.basics.running import Tasks
from bridge.basics.untrusted import one_line
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.formats.turn import UNREADABLE
from bridge.port import Move, Port, State, TurnRecord, Turns, Voice, outcomes
from bridge.programs.process import HostFailed
from bridge.rules.commands import CHANGED, COMMANDS, WITH_PRESET, Command, help_row, parse
from bridge.rules.showing import code_block, time_in_words
from bridge.rules.undoing import wish_in
from bridge.rules.values import Stored
from bridge.store.disk import Disk
from bridge.store.projects import Projects, name_of

MOST_ROWS = 10
MOST_QUOTED = 5
MOST_SCHEDULES = 30
MOST_GRANTS = 50
NO_CHECKPOINTS = phrase("Checkpoints are off. Set CLAW_CHECKPOINTS=on in .env, and restart the bridge.")
LISTING_SECONDS = 30
MEMBERS_SECONDS = 5
NOT_ALONE = phrase("Someone else has written there, so it is no work room.")
BUSY = phrase("The agent is at work in this chat. Wait for it to finish, or send /stop, and then try again.")

KINDS = {
    "schedule": phrase("schedule"),
    "reminder": phrase("reminder"),
    "guest's reminder": phrase("guest's reminder"),
}
OUTCOMES = {
    "woke": phrase("passed on"),
    "host_failed": phrase("failed"),
    "waiting": phrase("waiting"),
    "command": phrase("command"),
    "groups_off": phrase("groups_off"),
    "muted": phrase("muted"),
    "not_addressed": phrase("not_addressed"),
    "agent_sender": phrase("agent_sender"),
    "unknown_sender": phrase("unknown_sender"),
    "over_budget": phrase("over_budget"),
    "too_old": phrase("too_old"),
    "recalled": phrase("recalled"),
    "left_group": phrase("left_group"),
    "answered": phrase("answered"),
    "silent": phrase("silent"),
}

_MODEL = re.compile(r"\w[\w.:/@\[\]-]{0,199}")  # It becomes an argument, so it must not pass for a flag.


class Given(NamedTuple):
    """Where and when a command was given, and what followed its name."""

    chat_id: str
    n: int  # the number of its message
    argument: str
    message_id: str
    sent_at: float
    own_chat: str  # the work room that it was given in, or else the direct chat

    @property
    def number(self) -> int:
        """The argument as a number from a list, or 0 if it is none."""
        digits = self.argument.strip(" .。#")
        return int(digits) if digits.isdecimal() and len(digits) < 6 else 0


class FileWork(NamedTuple):
    """What is left to do of a command that calls git. That can take long, so it must not hold up the others."""

    project: Path
    reply: Callable[[], Awaitable[str]]


def to_retry(
    failed: Sequence[TurnRecord], schedules: Mapping[str, str | None], project: str | None
) -> tuple[list[TurnRecord], list[str]]:
    """Returns the turns to run again, and the ids of those that a newer turn of the same schedule replaces.

    An order from another project is neither. `failed` is oldest first, and `schedules` is by turn.
    """
    here = [record for record in failed if record.project in (None, project)]
    newest = {schedules[record.id] or record.id: record for record in here}
    again = [record for record in here if record in newest.values()]
    return again, [record.id for record in here if record not in again]


@dataclass(kw_only=True, repr=False, eq=False)
class Commands:
    """Has a method for each command, which returns the reply.

    Those about the project, the session or the model concern a work room if typed there, or else the direct chat.
    """

    home: Home
    settings: LiveSettings
    runner: Runner
    conversations: Conversations
    errands: ErrandDesk
    port: Port
    memory: Memory
    voice: Voice
    turns: Turns
    projects: Projects
    clock: Clock
    disk: Disk
    tasks: Tasks

    def __post_init__(self) -> None:
        self._handlers: dict[str, Callable[[Given], Awaitable[str | FileWork]]] = {
            "/stop": self.stop,
            "/new": self.new,
            "/retry": self.retry,
            "/status": self.status,
            "/project": self.project,
            "/close": self.close,
            "/do": self.do,
            "/sessions": self.sessions,
            "/resume": self.resume,
            "/handoff": self.handoff,
            "/model": self.model,
            "/diff": self.diff,
            "/undo": self.undo,
            "/redo": self.redo,
            "/allowed": self.allowed,
            "/revoke": self.revoke,
            "/schedules": self.schedules,
            "/cancel": self.cancel,
            "/usage": self.usage,
            "/why": self.why,
            "/help": self.help,
        }

    async def keep_obeying(self) -> None:
        known = WITH_PRESET if self.settings.now.preset else COMMANDS
        while True:
            stored = await self.port.commands.oldest()
            line = stored.message.text
            reply: str | FileWork = CHANGED
            # Release 1.0.0 stored the line with its mention, before or after the command.
            without_mention = line.replace(f"@{self.port.me.name}", "").removeprefix("@all")
            first_try = without_mention if line[:1] == "@" else line
            if command := parse(first_try, WITH_PRESET) or parse(without_mention, WITH_PRESET):
                if (of_session := await self.port.sessions_reply(command, stored)) is not None:
                    reply = await self._beside(of_session, command, stored)
                elif command.name in known:
                    reply = await self._obey(command, stored)
            if isinstance(reply, FileWork):
                self.port.commands.set_aside(stored)
                self.tasks.spawn(self._work_on_files(stored, reply, self.runner.holds.take(reply.project)))
            else:
                await self._conclude(stored, reply)

    async def _beside(self, of_session: str, command: Command, stored: Stored) -> str:
        """Adds the host's part to a command that the attached session has had, as schedules and errands still run."""
        chat_id = stored.message.chat_id
        has_work = chat_id in self.conversations.runs or self.runner.has_waiting(chat_id, stored.n)
        if command.name == "/status" or (command.is_stop and has_work):
            heading = tr("The bridge's own agent:")
            return f"{of_session}\n\n{heading}\n{await self._obey(command, stored)}"
        if command.is_stop:
            await self._obey(command, stored)
        return of_session

    async def _conclude(self, command: Stored, reply: str) -> None:
        await self.port.commands.conclude(command, self.voice.masked(local(reply)))

    async def _work_on_files(self, stored: Stored, work: FileWork, hold: Hold) -> None:
        """Keeps the project until the command is concluded, as the ledger would know only the last after a crash."""
        await self.runner.holds.its_turn(hold)
        await self._conclude(stored, await work.reply())
        self.runner.holds.release(hold)

    async def _obey(self, command: Command, stored: Stored) -> str | FileWork:
        projects = self.projects
        chat_id = stored.message.chat_id
        message_id = stored.message.id
        if projects.of_message(message_id) and not projects.current_in(chat_id):
            return tr(
                "I did not carry out {command}, since its work room had closed. Send it again if you want it.",
                command=command.name,
            )
        sent_at = stored.message.sent_at
        own_chat = projects.own_chat(chat_id)
        given = Given(chat_id, stored.n, command.argument, message_id, sent_at, own_chat)
        reply: str | FileWork = await self._handlers[command.name](given)
        return reply

    def _conversation(self, given: Given) -> Conversation:
        return self.conversations.own(given.own_chat)

    def _remembered(self, given: Given) -> ChatMemory:
        return self.memory.of(given.own_chat)

    def _name(self, chat_id: str, given: Given) -> str:
        return self.port.name_of(chat_id, given.own_chat)

    # Work

    async def stop(self, given: Given) -> str:
        place = self._name(given.chat_id, given)
        run = self.conversations.runs.get(given.chat_id)
        was_running = run and run.can_be_stopped
        stopped = await self.runner.stop(given.chat_id, given.n)

        def is_its_errand(record: TurnRecord) -> bool:
            return record.first_n < given.n and self.errands.chat_of(record) == given.chat_id

        stopped |= await self.runner.stop_turns(self.port.owner_chat, is_its_errand)
        retryable = self.turns.retryable()
        failed = [it.id for it in retryable if it.chat_id == given.chat_id and it.first_n < given.n]
        await self.turns.move(failed, Move.ABANDON, partial(self._cancel_retries, given.chat_id))
        reply = (
            tr("Stopped the work in {place}.", place=place)
            if stopped
            else tr("Nothing was running in {place}.", place=place)
        )
        for conversation in self.conversations.of_chat(given.chat_id):
            if conversation.is_between_runs and await conversation.close() and not was_running:
                reply = tr("Stopped the background work in {place}.", place=place)
        if failed:
            reply = sentences(reply, tr("/retry will now skip what has failed there."))
        if given.argument:
            reply = sentences(
                reply, tr("I dropped what came after /stop, so send that again if you still want it.")
            )
        return reply

    def _cancel_retries(self, chat_id: str, project: str | None = None) -> None:
        self.voice.cancel_retries(chat_id, project, self.clock.server())

    async def new(self, given: Given) -> str:
        await self.conversations.start_afresh(given.chat_id)
        is_busy = given.chat_id == given.own_chat and await self._conversation(given).host.is_busy()
        warning = tr("That will end this one's background work.") if is_busy else ""
        place = self._name(given.chat_id, given)
        return sentences(tr("The next message in {place} starts a new session.", place=place), warning)

    async def retry(self, given: Given) -> str:
        turns = self.turns
        projects = self.projects
        current = projects.current_in(given.own_chat)
        failed = [it for it in turns.retryable() if projects.own_chat(it.chat_id) == given.own_chat]
        if not (failed := [it for it in failed if access_of(it, self.port)]):
            return tr("Nothing has failed that could be tried again.")
        quotes = {it.id: f"- {self._first_words(it.id)}" for it in failed if it.project}
        is_open = [it for it in failed if not self.port.closed_to_us(it.chat_id)]
        again, outdated = to_retry(is_open, {it.id: turns.schedule_of(it.id) for it in failed}, current)
        await turns.move(outdated, Move.ABANDON, partial(self._cancel_retries, given.own_chat, current))
        await turns.move([record.id for record in again], Move.RETRY)
        running = trn(
            "Running {count} failed message again.", "Running {count} failed messages again.", len(again)
        )
        lines = [running if again else tr("Nothing here is waiting to run again.")]
        lines += [quotes[it.id] for it in again if it.project][:MOST_QUOTED]
        others = {self.home.portable(it) for it in self.conversations.folders} - {current}
        if elsewhere := sorted({name_of(it.project) for it in failed if it.project and it.project in others}):
            lines.append(
                tr(
                    "There is failed work in {projects} too. Send /project NAME first to run that.",
                    projects=language.listed(elsewhere),
                )
            )
        if kept := len(failed) - len(is_open):
            lines.append(
                tr("{count} stay in inbox/failed/, as their groups are off, muted or left.", count=kept)
            )
        return "\n".join(lines)

    def _first_words(self, turn_id: str) -> str:
        with contextlib.suppress(*UNREADABLE):
            text = self.turns.read(turn_id, failed=True)["messages"][0]["text"]
            return one_line(self.voice.masked(text), 60) or tr("(a file)")
        return tr("(a message that cannot be read)")

    # The project, the session and the model

    async def project(self, given: Given) -> str:
        projects = self.conversations.folders
        wanted = given.argument
        current = self.conversations.project_of(given.own_chat)
        matches = [it for it in projects if wanted in (it.name, str(it))]
        matches = matches or [it for it in projects if wanted.casefold() == it.name.casefold()]
        if len(matches) != 1:
            rows = [_marked(f"- {it.name}: {it}", is_current=it == current) for it in projects]
            problem = tr("No project has that name.")
            if matches:
                problem = tr("Several projects have that name. Give its whole path.")
            hint = tr("Send /project NAME to move. CLAW_PROJECTS in .env adds more.")
            return "\n".join([problem if wanted else tr("The projects:"), *rows, hint])
        [folder] = matches
        if folder != self.home.work and not folder.is_dir():
            return tr("{folder} is not there. Make it, or fix its name in .env.", folder=folder)
        if given.chat_id != given.own_chat and (reply := await self._open_room(given, folder)):
            return reply
        if await self._is_busy(given):
            return BUSY
        ended = await self._close(given) if folder != current else ""
        if not await self.conversations.move_to(given.own_chat, folder, given.n):
            return NOT_ALONE
        return sentences(
            tr("Now working in {project} ({folder}).", project=folder.name, folder=folder), ended
        )

    async def _open_room(self, given: Given, folder: Path) -> str:
        """Makes the group a work room, and returns the reply. Returns nothing if others are in it."""
        port = self.port
        is_alone = None
        chat = port.chat(given.chat_id)
        if not chat.is_group:
            return ""
        with contextlib.suppress(TimeoutError):  # A `/stop` may be waiting behind this.
            async with asyncio.timeout(MEMBERS_SECONDS):
                is_alone = await port.rooms.are_we_alone(chat.id)
        if is_alone is None and len(port.members(chat.id)) <= 2:
            return tr(
                "I could not read who is in {place}, so nothing has changed. Send that again.",
                place=port.name_of(chat.id),
            )
        if not is_alone:
            return ""
        if not await self.conversations.move_to(chat.id, folder, given.n):
            return NOT_ALONE
        port.rooms.opened()
        await port.commands.drop_batch(chat.id, given.n)
        await self.runner.clear_changed_rooms()
        return tr(
            "This is now a work room for {project} ({folder}). It works as our direct chat does, and knows "
            "nothing from before. It closes if anyone joins, or with /close.",
            project=folder.name,
            folder=folder,
        )

    async def close(self, given: Given) -> str:
        if not self.projects.is_work_room(given.chat_id):
            return tr("/close ends the work room that it is sent in, and that chat is none.")
        await self.disk.commit(self.port.rooms.close, given.chat_id, phrase("you sent /close"), given.sent_at)
        return ""  # The closing has its own notice.

    async def do(self, given: Given) -> str:
        if given.chat_id != self.port.owner_chat:
            return tr("Send /do in our direct chat, where you were shown the errand.")
        return await self.errands.do(given.number, given.n) if given.number else self.errands.listing()

    async def sessions(self, given: Given) -> str:
        own = self._conversation(given)
        titles = self.memory.titles.get() or {}
        place = own.place._replace(lock_name="-listing")
        try:
            place.prepare()
            async with asyncio.timeout(LISTING_SECONDS):
                found = (await own.cli.sessions(place))[:MOST_ROWS]
        except (HostFailed, TimeoutError) as error:
            cause = error.cause if isinstance(error, HostFailed) else tr("it took too long")
            return tr("The CLI did not list its sessions: {cause}. Try `claw-bridge doctor`.", cause=cause)
        except OSError as error:
            advice = tr("The CLI did not list its sessions. Try `claw-bridge doctor`.")
            return f"{advice}\n{code_block(str(error))}"
        listed = []
        for session in found:
            title = session.title if session.is_renamed else titles.get(session.id, session.title)
            listed.append(session._replace(title=one_line(self.voice.masked(title), 80)))
        await self.disk.commit(self._remembered(given).listed_sessions.put, listed or None)
        if not listed:
            return tr("There are no sessions in {project} yet.", project=place.folder.name)
        current = own.session_now.stored and own.session_now.stored.id
        rows = [_marked(it.title or tr("no title"), is_current=it.id == current) for it in listed]
        heading = tr("Sessions in {project}, newest first:", project=place.folder.name)
        return _numbered(heading, rows, 0, tr("Send /resume N to go on."))

    async def resume(self, given: Given) -> str:
        if await self._is_busy(given):
            return BUSY
        # A number means nothing until they have seen a list.
        if not (listed := self._remembered(given).listed_sessions.get()):
            return await self.sessions(given)
        if not 0 < given.number <= len(listed):
            return tr("Send /resume and a number from 1 to {last}. /sessions lists them.", last=len(listed))
        chosen = Listed(*listed[given.number - 1])
        own = self._conversation(given)
        if own.cli.is_open_in_terminal(chosen.id):
            return tr("That session is open in a terminal. Quit it there, and then send /resume again.")
        for chat_id in {self.port.owner_chat, *self.projects.work_rooms()} - {given.own_chat}:
            theirs = self.memory.session(chat_id, own.place.project_key).get()
            if theirs and theirs.id == chosen.id:
                return tr(
                    "That session is in use in {place}. Send /new there first.",
                    place=self._name(chat_id, given),
                )
        ended = await self._close(given)
        await own.go_on_with(StoredSession(chosen.id, model=""))
        reply = tr(
            'Your next message goes on with "{title}". Close it in the terminal first.', title=chosen.title
        )
        return sentences(reply, ended)

    async def handoff(self, given: Given) -> str:
        own = self._conversation(given)
        if await self._is_busy(given):
            return BUSY
        if not (session := own.session_now.stored):
            return tr("This project has no session yet. /sessions lists earlier ones.")
        ended = await self._close(given)
        if not own.cli.resume_command:
            # The id can be any text, so the app must give none of it a meaning.
            opening = sentences(
                tr("I have closed the agent."), ended, tr("To go on in a terminal, open this session:")
            )
            return f"{opening}\n{code_block(session.id)}"
        command = f"cd {shlex.quote(str(own.project))} && {own.cli.resume_command.format(session.id)}"
        opening = tr("To go on in a terminal:")
        closing = sentences(tr("Quit it there before you write here again."), ended)
        return f"{opening}\n```\n{command}\n```\n{closing}"

    async def model(self, given: Given) -> str:
        name = given.argument
        own = self._conversation(given)
        if not own.cli.takes_model:
            return tr("This agent's own command or settings choose its model.")
        if name and await self._is_busy(given):
            return BUSY
        if name and not _MODEL.fullmatch(name):
            return tr("A model's name is one word, as the CLI spells it.")
        if name:
            chosen = None if name.lower() == "default" else name
            await self.disk.commit(self._remembered(given).model.put, chosen)
        hint = await self._close(given) if name else tr("Send /model NAME to change it, or /model default.")
        if own.model:
            return sentences(tr("The model is {model}.", model=own.model), hint)
        return sentences(tr("The model is the default of the CLI."), hint)

    # Changes and permissions

    async def diff(self, given: Given) -> str | FileWork:
        async def show(checkpoints: Checkpoints, project: Path) -> str:
            await self.runner.let_end(given.own_chat)
            return await checkpoints.diff(given.own_chat, wish_in(given.argument))

        return self._with_checkpoints(given, show)

    async def undo(self, given: Given) -> str | FileWork:
        async def put_back(checkpoints: Checkpoints, project: Path) -> str:
            refusal = await self._why_not_now(given, project)
            return refusal or await checkpoints.undo(
                given.own_chat, given.message_id, wish_in(given.argument)
            )

        return self._with_checkpoints(given, put_back)

    async def redo(self, given: Given) -> str | FileWork:
        async def do_again(checkpoints: Checkpoints, project: Path) -> str:
            return await self._why_not_now(given, project) or await checkpoints.redo(
                given.own_chat, given.message_id
            )

        return self._with_checkpoints(given, do_again)

    def _with_checkpoints(
        self, given: Given, work: Callable[[Checkpoints, Path], Awaitable[str]]
    ) -> str | FileWork:
        """Goes by the project in which the command was given. After a crash, a later `/project` may have run."""
        named = self.projects.of_message(given.message_id)
        project = (
            self.conversations.folder_of(named) if named else self.conversations.project_of(given.own_chat)
        )
        if self.conversations.keeps_checkpoints and not self.settings.now.has_project(project):
            return tr(
                "CLAW_PROJECTS no longer lists {project}. Its checkpoints are kept, so list it again first.",
                project=project,
            )
        if checkpoints := self.conversations.checkpoints_of(project):
            return FileWork(project, partial(work, checkpoints, project))
        return NO_CHECKPOINTS

    async def _why_not_now(self, given: Given, project: Path) -> str:
        """Returns the refusal if a run is at work on the project's files, or if an earlier message waits for one."""
        for run in self.runner.runs_in(project):
            await self.runner.let_end(run.chat.id)
        for run in self.runner.runs_in(project):
            if run.chat.id == given.own_chat:
                return BUSY
            return tr(
                "The agent is at work on these files from {place}. Try again after that.",
                place=self._name(run.chat.id, given),
            )
        return BUSY if self.runner.has_waiting(given.own_chat, given.n) else ""

    async def allowed(self, given: Given) -> str:
        project = self._conversation(given).place.project_key
        keys = self.memory.grants(project)
        listed = [[project, key] for key in keys[:MOST_GRANTS]]
        await self.disk.commit(self._remembered(given).listed_grants.put, listed)
        if not keys:
            return tr('Nothing is allowed with "always" in {project}.', project=name_of(project))
        rows = [grant_in_words(key, self.voice.masked) for key in keys[:MOST_GRANTS]]
        heading = tr("Allowed in {project}:", project=name_of(project))
        return _numbered(heading, rows, len(keys), tr("Send /revoke N to forget one."))

    async def revoke(self, given: Given) -> str:
        if not given.argument:
            count = await self.disk.commit(self.memory.revoke_all)
            return trn(
                'Forgot {count} answer of "always". Those tools will ask again.',
                'Forgot {count} answers of "always". Those tools will ask again.',
                count,
            )
        project = self._conversation(given).place.project_key
        last_shown = self._remembered(given).listed_grants.get() or []
        listed = [key for place, key in last_shown if place == project] or self.memory.grants(project)
        if not 0 < given.number <= len(listed):
            return tr("Send /revoke and a number from the list that /allowed gives. Alone, it forgets all.")
        key = listed[given.number - 1]
        if not await self.disk.commit(self.memory.revoke, project, key):
            return tr("That one is already forgotten. /allowed gives a fresh list.")
        return tr("No longer allowed: {grant}", grant=grant_in_words(key, self.voice.masked))

    async def _is_busy(self, given: Given) -> bool:
        return await self.runner.has_work(given.own_chat, given.n)

    async def _close(self, given: Given) -> str:
        return tr("That ended its background work.") if await self._conversation(given).close() else ""

    # Schedules

    async def schedules(self, given: Given) -> str:
        entries = await self.voice.scheduled(given.own_chat)
        zone = self.settings.now.timezone
        shown = entries[:MOST_SCHEDULES]
        await self.disk.commit(self._remembered(given).listed_schedules.put, [entry.id for entry in shown])
        if not entries:
            return tr("Nothing is scheduled.")
        rows = []
        for it in shown:
            kind = _in_project(KINDS[it.kind], it.project)
            if it.chat_id and it.chat_id != given.own_chat:
                kind = tr("{kind} in {chat}", kind=KINDS[it.kind], chat=self._name(it.chat_id, given))
            time = time_in_words(it.next, zone)
            rows.append(tr("{time}, {kind}: {text}", time=time, kind=kind, text=one_line(it.text, 100)))
        return _numbered("", rows, len(entries), tr("Send /cancel N to cancel one."))

    async def cancel(self, given: Given) -> str:
        waiting = {entry.id: entry for entry in await self.voice.scheduled(given.own_chat)}
        listed = self._remembered(given).listed_schedules.get() or list(waiting)
        if not 0 < given.number <= len(listed):
            return tr("Send /cancel and a number from the list that /schedules gives.")
        chosen = waiting.get(listed[given.number - 1])
        if not (chosen and await self.voice.cancel_scheduled(chosen.id)):
            return tr("That one has already run, or was cancelled. /schedules gives a fresh list.")
        return tr("Cancelled the {kind}: {text}", kind=KINDS[chosen.kind], text=one_line(chosen.text, 100))

    # Reports

    async def status(self, given: Given) -> str:
        settings = self.settings.now
        port = self.port
        runs = self.conversations.runs
        in_inbox = filter(None, map(port.turns.get, port.turns.in_inbox()))
        waiting = sum(port.is_hosts(it) and port.turns.state(it.id) is not State.RUNNING for it in in_inbox)
        groups = tr("Groups are on.") if settings.groups else tr("Groups are off.")
        lines = [
            sentences(tr("Connected, with {host}.", host=settings.host_name), groups),
            tr(
                "Runs: {runs}. Waiting: {waiting}. Failed: {failed}.",
                runs=len(runs),
                waiting=waiting,
                failed=len(port.turns.retryable()),
            ),
        ]
        if settings.preset:
            own = self._conversation(given)
            model = own.model or tr("default")
            lines.append(
                tr("Project: {project}. Model: {model}.", project=own.place.folder.name, model=model)
            )
            for chat_id, run in runs.items():
                elsewhere = run.project if run.project != own.place.project_key else None
                place = _in_project(self._name(chat_id, given), elsewhere)
                lines.append(tr("Running in {place}: {pace}", place=place, pace=run.pace))
            for chat_id in port.projects.work_rooms():
                place = _in_project(self._name(chat_id, given), port.projects.current_in(chat_id))
                if self.voice.open_questions(chat_id)[0]:
                    lines.append(tr("Work room: {place}, with a question for you.", place=place))
                else:
                    lines.append(tr("Work room: {place}.", place=place))
        for conversation in self.conversations.of_chat(given.own_chat):
            for subagent in conversation.host.subagents:
                task = one_line(self.voice.masked(subagent.task), 80)
                if subagent.owner.allows_all:
                    lines.append(tr("A subagent is at work, with all allowed: {task}", task=task))
                else:
                    lines.append(tr("A subagent is at work: {task}", task=task))
        count, first = self.voice.open_questions(given.own_chat)
        if count > 1:
            lines.append(
                tr(
                    "Waiting for your answer ({count} more behind it): {question}",
                    count=count - 1,
                    question=first,
                )
            )
        elif count:
            lines.append(tr("Waiting for your answer: {question}", question=first))
        return "\n".join([*lines, *map(local, port.problems())])

    async def help(self, given: Given) -> str:
        heading = tr("Write to the agent as usual, even while it works. These go to the bridge:")
        return "\n".join([heading, *map(help_row, WITH_PRESET)])

    async def usage(self, given: Given) -> str:
        lines = []
        today = datetime.now(self.settings.now.timezone).date()
        for heading, first_day in ((tr("Today:"), today), (tr("In 30 days:"), today - timedelta(days=29))):
            totals = list(self.memory.usage.totals(first_day.isoformat()).items())
            rows = [
                tr("- {place}: {used}", place=self._name(chat, given), used=in_words(used))
                for chat, used in totals[:MOST_ROWS]
            ]
            lines += [heading, *(rows or [tr("- nothing")])]
            if totals[MOST_ROWS:]:
                lines.append(
                    tr("- and {count} more chats; see `claw-bridge usage`", count=len(totals) - MOST_ROWS)
                )
        return "\n".join(lines)

    async def why(self, given: Given) -> str:
        rows = []
        for outcome in outcomes.recent(self.home, MOST_ROWS, except_chat=self.port.owner_chat):
            row = tr(
                "- {time}, {who} in {place}: {outcome}. {explanation}",
                time=time_in_words(outcome.sent_at, self.settings.now.timezone),
                who=one_line(outcome.sender_name, 30) or tr("someone"),
                place=self._name(outcome.chat_id, given),
                outcome=OUTCOMES[outcome.fate.outcome],
                explanation=outcome.sentence,
            )
            rows.append(row)
        heading = (
            tr("The latest messages in other chats:") if rows else tr("No other chat has had a message.")
        )
        return "\n".join([heading, *rows])


def _in_project(name: str, project: str | None) -> str:
    return tr("{name} in {project}", name=name, project=name_of(project)) if project else name


def _marked(row: str, *, is_current: bool) -> str:
    return tr("{row} (current)", row=row) if is_current else row


def _numbered(heading: str, rows: list[str], total: int, advice: str) -> str:
    """Returns a list whose numbers a later command can name. The rows may be only the first of `total`."""
    more = tr("There are {count} more.", count=total - len(rows)) if total > len(rows) else ""
    return "\n".join(filter(None, [heading, *(f"{n}. {row}" for n, row in enumerate(rows, 1)), more, advice]))
