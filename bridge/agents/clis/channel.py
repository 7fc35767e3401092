"""One running CLI, and the lines that pass to and from it."""

import asyncio
import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from bridge.agents.edits import Edit, extent_for
from bridge.agents.events import Listener, Prompt, SessionNamed
from bridge.agents.guarding import real_paths
from bridge.agents.memory import Listed
from bridge.agents.owner import Owner
from bridge.agents.permissions import Permission
from bridge.agents.words import Words
from bridge.agents.workplace import Workplace
from bridge.basics.language import phrase
from bridge.basics.running import Changes, T, first_of
from bridge.basics.untrusted import Json, JsonLines, text_in
from bridge.programs import process
from bridge.programs.process import Ended, HostFailed
from bridge.rules.commands import Command

Launch = tuple[Sequence[str], Mapping[str, str]]  # the arguments, and more variables


class Subagent(NamedTuple):
    """A helper that the model has started. It asks the owner as the run that started it would."""

    task: str
    owner: Owner


class Channel(ABC):
    """Holds one process, and speaks its CLI's protocol. `holder` is the task that keeps the process."""

    remembers_interrupted_turn = True  # If not, `/stop` only closes the CLI, so that its session is kept.
    can_resume = True  # If not, its session ends with it.
    holder: asyncio.Task[HostFailed]

    def __init__(self, place: Workplace, listener: Listener) -> None:
        self.place = place
        self.listener = listener
        self.words = Words(listener)
        self.changes = Changes()
        self.in_order = asyncio.Lock()  # A CLI that takes one prompt at a time holds this.
        self.limit_ends_at: float | None = None  # if the CLI has said that the account's usage is used up
        self.session: str | None = None
        self.model = ""
        self.last_heard = time.monotonic()
        self.is_open = False
        self._is_started = False
        self.subagents: dict[str, Subagent] = {}  # those at work, by id
        self.listed_commands: list[str] | None = None  # without their slashes, once the CLI has listed them
        self._program: process.Child | None = None
        self._unwritten: list[str] = []
        self._requests: dict[Hashable, asyncio.Task[None]] = {}

    # What each CLI fills in

    @abstractmethod
    async def launch(self, prompt: Prompt) -> Launch:
        """Returns how to start the CLI."""

    @abstractmethod
    async def open_session(self, prompt: Prompt) -> None:
        """Shakes hands, and begins the prompt's session or a new one."""

    @abstractmethod
    async def send(self, prompt: Prompt) -> None:
        """Gives the model a message, and returns when it has been dealt with. During another, it is steering."""

    @abstractmethod
    def read(self, message: Json) -> None:
        """Takes one line that the CLI has printed. An event that it does not know is ignored."""

    @abstractmethod
    async def interrupt(self) -> None:
        """Asks the CLI to end its turn, so that it saves the session in good order."""

    async def commands(self) -> list[str]:
        """Returns the names of the CLI's own commands."""
        return self.listed_commands or []

    async def obey(self, command: Command) -> None:
        """Gives the CLI one of those commands, and returns when it has been dealt with."""
        await self.send(Prompt(str(command)))

    async def list_sessions(self) -> list[Listed]:
        """Returns the project's sessions, if the CLI gives them over its channel."""
        return []

    async def has_background_work(self) -> bool:
        return False

    def failure(self, ended: Ended) -> HostFailed:
        """Describes the end of a CLI that was still wanted."""
        return ended.failure()

    def fits(self, prompt: Prompt) -> bool:
        """Returns whether it can take this prompt as it stands."""
        return bool(prompt.session) and (prompt.session, prompt.model) == (self.session, self.model)

    @property
    def is_outdated(self) -> bool:
        """Whether it would guard more if it were started again."""
        return False

    # Its process

    async def start(self, prompt: Prompt) -> None:
        self.model = prompt.model
        place = self.place._replace(lock_name=self.place.lock_name or "-channel")
        self.holder = self.listener.spawn(self._hold(place.command(*await self.launch(prompt))))
        self._is_started = True

    async def open(self, prompt: Prompt) -> None:
        await self.open_session(prompt)
        self.is_open = True

    @property
    def is_ready(self) -> bool:
        """Whether it can take a prompt. `holder` outlasts the process, while that is being cleared up."""
        has_exited = self._program and self._program.over.is_set()
        return self.is_open and not (self.holder.done() or self.holder.cancelling() or has_exited)

    def has_left_commands(self) -> bool:
        """Returns whether a command that it has let go of, as with `&`, is still running. That would end with it."""
        from bridge.programs import descendants

        program = self._program
        return bool(program and descendants.orphans(program.transport.get_pid(), program.mark))

    async def close(self, *, gently: bool) -> None:
        if self._program:
            self._program.leaves_when_input_closes = gently
        if not self._is_started:
            return
        if not self.holder.cancelling():
            self.holder.cancel()
        await asyncio.wait([self.holder])

    async def inquire(self, question: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Starts the CLI only to ask it something, such as its sessions, and closes it again."""
        await self.start(Prompt())
        asking = asyncio.ensure_future(question())
        try:
            await first_of(asking, self.holder)
            if not asking.done():
                raise self.holder.result()
            return asking.result()
        finally:
            asking.cancel()
            await self.close(gently=False)

    def write(self, message: Mapping[str, object]) -> None:
        write = self._program.write if self._program else self._unwritten.append
        write(json.dumps(message) + "\n")

    async def _hold(self, command: process.Startup) -> HostFailed:
        def read(message: Json) -> None:
            self.last_heard = time.monotonic()
            self.read(message)

        try:
            async with process.started(command, JsonLines(read).feed) as program:
                self._program = program
                program.write("".join(self._unwritten))
                try:
                    await program.over.wait()
                finally:
                    self.drop_requests()
        except HostFailed as failure:
            return failure
        return program.objection or self.failure(program.ended)

    # Helps for its events

    def begin_session(self, session: str | None) -> None:
        if not session:
            raise HostFailed(phrase("it named no session"))
        self.session = session
        self.listener.hear(SessionNamed(session))

    def take_commands(self, listed: Iterable[object]) -> None:
        self.listed_commands = [text_in(it, "name") for it in listed]
        self.changes.announce()

    def owner_for(self, subagent_id: object) -> Owner:
        """Returns whom a request goes to. A run's `all` covers its subagents to their end, and no later run."""
        subagent = self.subagents.get(text_in(subagent_id))
        return subagent.owner if subagent else self.listener.owner

    def folder_unless_project(self, folder: str) -> str:
        real = os.path.realpath(self.place.folder / folder) if "\0" not in folder else folder
        return "" if real == str(self.place.folder) else real

    def to_write(self, tool: str, paths: Sequence[str], edits: Sequence[Edit], note: str = "") -> Permission:
        """Describes a request to change these files."""
        folder = self.place.folder
        whole = [it._replace(path=os.path.join(folder, it.path)) for it in edits]
        extent = extent_for(paths, folder, self.place.guarded())
        return Permission("write", tool, real_paths(folder, paths), note=note, edits=whole, extent=extent)

    def to_read(self, tool: str, paths: Sequence[str]) -> Permission:
        return Permission("read", tool, real_paths(self.place.folder, paths))

    # The CLI's own requests, most of which wait for the owner

    @property
    def is_asking(self) -> bool:
        return bool(self._requests)

    def serve(self, request_id: Hashable, answering: Coroutine[Any, Any, None]) -> None:
        task = self._requests[request_id] = self.listener.spawn(answering)
        task.add_done_callback(lambda _: self._requests.pop(request_id, None))

    def drop_request(self, request_id: Hashable) -> None:
        """Stops serving a request, which withdraws its question and grants nothing."""
        if task := self._requests.get(request_id):
            task.cancel()

    def drop_requests(self) -> None:
        for task in self._requests.values():
            task.cancel()
