"""The conversation with one running CLI."""

import asyncio
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Hashable, Mapping, Sequence
from typing import Any

from bridge.basics.loose import Json
from bridge.hosts.host import Events, Prompt
from bridge.hosts.workplace import Workplace

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
Launch = tuple[Sequence[str], Mapping[str, str]]  # the arguments, and more variables


class Channel(ABC):
    """Speaks one CLI's protocol for the life of one process.

    `events` is where it reports. The live host points that at each run, and away again between runs.
    """

    remembers_interrupted_turn = True  # If not, `/stop` only closes the CLI, so that its session is kept.

    def __init__(self, place: Workplace, events: Events, spawn: Spawn) -> None:
        self.place = place
        self.events = events
        self.session: str | None = None
        self.write_line: Callable[[str], None] = lambda line: None
        self._spawn = spawn
        self._requests: dict[Hashable, asyncio.Task[None]] = {}

    @staticmethod
    @abstractmethod
    def cannot_honour(arguments: Sequence[str]) -> str | None:
        """Returns the first of CLAW_PRESET_ARGS that would lose its meaning in a live session."""

    @abstractmethod
    async def launch(self, prompt: Prompt) -> Launch:
        """Returns how to start the CLI."""

    @abstractmethod
    async def open(self, prompt: Prompt) -> None:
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

    @abstractmethod
    async def has_background_work(self) -> bool: ...

    def is_stale(self, stderr: str) -> bool:
        """Returns whether a CLI that exited with these words had lost the session."""
        return False

    def write(self, message: Mapping[str, object]) -> None:
        self.write_line(json.dumps(message) + "\n")

    def begin_session(self, session: str) -> None:
        self.session = session
        self.events.session(session)

    def folder_unless_project(self, folder: str) -> str:
        real = os.path.realpath(self.place.folder / folder) if "\0" not in folder else folder
        return "" if real == str(self.place.folder) else real

    def real_paths(self, paths: Sequence[str]) -> str:
        """Returns the paths one on each line, with where any link in them leads. That is what will be touched."""
        lines = []
        for path in dict.fromkeys(paths):
            given = os.path.join(self.place.folder, path)
            real = given if "\0" in given else os.path.realpath(given)
            lines.append(given if real == given else f"{given} -> {real}")
        return "\n".join(lines)

    # The CLI's own requests, most of which wait for the owner

    @property
    def is_asking(self) -> bool:
        return bool(self._requests)

    def serve(self, request_id: Hashable, answering: Coroutine[Any, Any, None]) -> None:
        task = self._requests[request_id] = self._spawn(answering)
        task.add_done_callback(lambda _: self._requests.pop(request_id, None))

    def drop_request(self, request_id: Hashable) -> None:
        """Stops serving a request, which withdraws its question and grants nothing."""
        if task := self._requests.get(request_id):
            task.cancel()

    def drop_requests(self) -> None:
        for task in self._requests.values():
            task.cancel()
