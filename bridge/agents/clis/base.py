"""What each CLI's module builds on: a `Channel` to one running process, a `Cli` that describes it, and some helps."""

import asyncio
import itertools
import json
import os
import re
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Coroutine, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    contextmanager,
    nullcontext,
    suppress,
)
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from bridge.agents.edits import Edit, extent_for
from bridge.agents.events import Events, Prompt, SessionTooLong, Words
from bridge.agents.guarding import real_paths
from bridge.agents.memory import Listed
from bridge.agents.owner import Owner
from bridge.agents.permissions import Permission
from bridge.agents.workplace import Workplace
from bridge.basics.faults import Fault
from bridge.basics.running import Changes, T, first_of
from bridge.basics.untrusted import METHOD_NOT_FOUND, Json, JsonLines, list_in, object_in, one_line, text_in
from bridge.config.settings import Settings
from bridge.programs import process
from bridge.programs.process import Ended, HostFailed
from bridge.rules.commands import Command

Launch = tuple[Sequence[str], Mapping[str, str]]  # the arguments, and more variables
MODEL_FLAGS = ("--model", "-m")
# The bridge's own MCP server has a name that no owner is told to use, since some CLIs merge namesakes.
SERVER = "clawchat"
TYPED_TOOLS = ("send", "react", "ask", "history", "receipt", "do")
PATH_KEYS = ("file_path", "filePath", "notebook_path")
SUBJECT_KEYS = ("command", *PATH_KEYS, "url", "pattern", "path", "query", "description")
MOST_SESSIONS = 20
PATIENCE = 30

# These are the words in which the CLIs say that a session no longer fits the model.
_TOO_LONG = re.compile(
    r"Prompt is too long|ran out of room|input token count|ContextOverflowError|context window"
)
_PROVIDERS = re.compile(
    r"(?i)overload|rate.?limit|usage.?limit|quota|too many requests|resource.?exhausted|high demand|at capacity"
    r"|unauthori[sz]ed|authentication|(?:status|code|error)\W{1,3}(?:401|429|503|529)\b"
)
_WORD_WITH_AT = re.compile(r"@[^ \n]*")
_NOT_A_NAME = re.compile(r"@(?=[^\w\x80-\U0010ffff]|$)|@(?=[\u00a0\u1680\u2000-\u206f\u3000\ufeff])")


class Subagent(NamedTuple):
    """A helper that the model has started. It asks the owner as the run that started it would."""

    task: str
    owner: Owner


class Channel(ABC):
    """Holds one process, and speaks its CLI's protocol. `holder` is the task that keeps the process."""

    remembers_interrupted_turn = True  # If not, `/stop` only closes the CLI, so that its session is kept.
    can_resume = True  # If not, its session ends with it.
    holder: asyncio.Task[HostFailed]

    def __init__(self, place: Workplace, events: Events) -> None:
        self.place = place
        self.events = events
        self.words = Words(events)
        self.changes = Changes()
        self.in_order = asyncio.Lock()  # A CLI that takes one prompt at a time holds this.
        self.limit_ends_at: float | None = None  # if the CLI has said that the account's usage is used up
        self.session: str | None = None
        self.model = ""
        self.last_heard = time.monotonic()
        self.is_open = False
        self.subagents: dict[str, Subagent] = {}  # those at work, by id
        self.listed_commands: list[str] | None = None  # without their slashes, once the CLI has listed them
        self._program: process.Program | None = None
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
        self.holder = self.events.spawn(self._hold(place.command(*await self.launch(prompt))))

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
        if not hasattr(self, "holder"):  # It was never started.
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
            raise HostFailed("it named no session")
        self.session = session
        self.events.session_named(session)

    def take_commands(self, listed: Iterable[object]) -> None:
        self.listed_commands = [text_in(it, "name") for it in listed]
        self.changes.announce()

    def owner_for(self, subagent_id: object) -> Owner:
        """Returns whom a request goes to. A run's `all` covers its subagents to their end, and no later run."""
        subagent = self.subagents.get(text_in(subagent_id))
        return subagent.owner if subagent else self.events.owner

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
        task = self._requests[request_id] = self.events.spawn(answering)
        task.add_done_callback(lambda _: self._requests.pop(request_id, None))

    def drop_request(self, request_id: Hashable) -> None:
        """Stops serving a request, which withdraws its question and grants nothing."""
        if task := self._requests.get(request_id):
            task.cancel()

    def drop_requests(self) -> None:
        for task in self._requests.values():
            task.cancel()


class RpcError(HostFailed):
    """The CLI answered a call with an error. `detail` has the error's words."""

    def __init__(self, error: Json) -> None:
        data = json.dumps(error["data"], ensure_ascii=False) if error.get("data") else ""
        super().__init__("it reported an error", f"{text_in(error, 'message')} {data}".strip())
        self.code = error.get("code")


class RpcChannel(Channel):
    """A channel on which each side can call the other."""

    def __init__(self, place: Workplace, events: Events) -> None:
        super().__init__(place, events)
        self._ids = itertools.count(1)
        self._calls: dict[int, asyncio.Future[Json]] = {}

    @abstractmethod
    def on_notification(self, method: str, params: Json) -> None: ...

    @abstractmethod
    async def on_request(self, method: str, params: Json) -> Json | None:
        """Returns the result for a request of the CLI's, or None if we do not know the method."""

    def on_request_dropped(self, request_id: str | int) -> None:
        """Lets a subclass tell the CLI that a request will get no answer."""

    async def call(self, method: str, params: Mapping[str, object]) -> Json:
        call_id = next(self._ids)
        self._calls[call_id] = asyncio.get_running_loop().create_future()
        self.write({"jsonrpc": "2.0", "id": call_id, "method": method, "params": params})
        try:
            response = await self._calls[call_id]
        finally:
            del self._calls[call_id]
        if "error" in response:
            raise RpcError(object_in(response["error"]))
        return object_in(response, "result")

    def notify(self, method: str, params: Mapping[str, object]) -> None:
        self.write({"jsonrpc": "2.0", "method": method, "params": params})

    def read(self, message: Json) -> None:
        method = text_in(message, "method")
        params = object_in(message, "params")
        message_id = message.get("id")
        if method and isinstance(message_id, str | int):
            self.serve(message_id, self._respond(message_id, method, params))
        elif method:
            self.on_notification(method, params)
        elif isinstance(message_id, int) and (call := self._calls.get(message_id)) and not call.done():
            call.set_result(message)

    async def _respond(self, request_id: str | int, method: str, params: Json) -> None:
        try:
            result = await self.on_request(method, params)
        except asyncio.CancelledError:
            self.on_request_dropped(request_id)
            raise
        unknown = {"error": {"code": METHOD_NOT_FOUND, "message": f"{method} is not supported"}}
        self.write({"jsonrpc": "2.0", "id": request_id} | (unknown if result is None else {"result": result}))


class Cli:
    """Describes one CLI. A subclass sets what it has, and overrides what differs."""

    program = ""
    package = ""  # on npm
    tried_version = ""
    resume_command = ""  # It opens a session in a terminal, with {} for its id.
    how_to_allow = ""  # This completes "To allow more, …".
    channel: type[Channel]
    starting: AbstractAsyncContextManager[object] = nullcontext()  # This is held until a channel is open.
    variables: tuple[str, ...] = ()  # patterns for those that set it up or log it in, which a service keeps
    takes_model = True
    keeps_errands_apart = False  # It can work in a project with none of the owner's set-up, asking first.
    forgets_unanswered_prompt = False  # A prompt that got an empty reply is left out of its session.
    reports_every_call = True  # If not, a run that ends early may have called any tool.
    guards_missing_files = True  # If not, it can make a guarded file that was not there, with nobody asked.

    # Running it

    def cannot_honour(self, arguments: Sequence[str]) -> str | None:
        """Returns the first of CLAW_PRESET_ARGS that would lose its meaning in its channel."""
        return None

    def can_be_live(self, settings: Settings) -> bool:
        return settings.preset_live and not self.cannot_honour(settings.preset_args)

    def uses_channel(self, place: Workplace) -> bool:
        """Returns whether a prompt goes through its channel. If not, it goes to `run_once`."""
        return place.is_live

    async def run_once(self, place: Workplace, prompt: Prompt, events: Events) -> None:
        """Starts a program on one prompt, and reads what it prints."""
        raise NotImplementedError

    def takes_extras(self, place: Workplace) -> bool:
        """Returns whether it can be handed pictures and the bridge's typed tools."""
        return True

    # Its files

    async def sessions(self, place: Workplace) -> list[Listed]:
        """Returns the project's sessions, those begun in a terminal too, newest first."""
        channel = self.channel(place, Events())
        return await channel.inquire(channel.list_sessions)

    def sessions_kept_elsewhere(self, folder: Path) -> list[Path]:
        """Returns where it keeps the sessions of a guest's folder, if that is not in the guest's own."""
        return []

    def env_files(self) -> list[Path]:
        """Returns the files in which it looks for keys."""
        return []

    def own_files(self) -> list[Path]:
        """Returns what it writes for itself in the user's home, which is no part of any project."""
        return []

    def variables_it_names(self) -> list[str]:
        """Returns the variables that its own settings refer to, as for another provider's key."""
        return []

    def is_open_in_terminal(self, session: str) -> bool:
        return False

    # For `doctor`

    def how_to_log_in(self, project: Path) -> str | None:
        """Returns what the owner must do, or None unless it is surely logged out. It calls no model."""
        return None

    def check(self, settings: Settings) -> str:
        """Says that it is ready, or raises a Fault that names the fix."""
        program = self.program
        install = f"npm install -g {self.package}"
        if not shutil.which(program):
            raise Fault(f"{program} is not on PATH. Install it: {install}")
        said = output_of(program, "--version")
        if said.returncode or not (found := re.search(r"\d+\.\d+\.\d+", said.stdout)):
            raise Fault(f"`{program} --version` gives no version. Install it again: {install}")
        if [*map(int, found[0].split("."))] < [*map(int, self.tried_version.split("."))]:
            raise Fault(f"{program} {found[0]} is unsupported: it needs {self.tried_version}. Run: {install}")
        if remedy := self.how_to_log_in(settings.workdir):
            raise Fault(f"{program} is not logged in. {remedy}")
        remarks = "" if found[0] == self.tried_version else f" The preset was tried on {self.tried_version}."
        if settings.preset_live and (flag := self.cannot_honour(settings.preset_args)):
            remarks += (
                f" A live session cannot honour {one_line(flag, 60)} in CLAW_PRESET_ARGS, "
                "so the CLI is started for each turn, and refuses tools without asking."
            )
        return f"{program} {found[0]} is installed.{remarks}"


# Arguments


def first_flag_among(arguments: Sequence[str], flags: Container[str]) -> str | None:
    return next((flag for word in arguments if (flag := word.partition("=")[0]) in flags), None)


def values_of(arguments: Sequence[str], *flags: str) -> list[str]:
    words = [part for word in arguments for part in word.split("=", 1)]
    return [value for flag, value in pairwise(words) if flag in flags]


def value_of(arguments: Sequence[str], *flags: str) -> str | None:
    return next(iter(values_of(arguments, *flags)), None)


def without(arguments: Sequence[str], *flags: str) -> tuple[str, ...]:
    """Returns the arguments without those flags and their values."""
    rest = (word for before, word in pairwise(["", *arguments]) if before not in flags)
    return tuple(word for word in rest if word.partition("=")[0] not in flags)


def option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []


# Events


def first_text(arguments: Json, keys: Sequence[str]) -> str:
    return next(filter(None, (text_in(arguments, key) for key in keys)), "")


def step(tool: str, arguments: Json) -> str:
    """Names a tool with its command or path, under whichever key its CLI gives that."""
    subject = first_text(arguments, SUBJECT_KEYS)
    return f"{tool}: {subject}" if subject else tool


def has_command(line: str, start: str) -> bool:
    """Returns whether a command in a line may start with these words. It errs towards yes."""
    plain = " ".join(re.sub(r"""["']""", "", line).split())
    return bool(re.search(rf"(?:^|[ ;&|]){re.escape(start.strip())}", plain))


def question_with_options(question: Json) -> tuple[str, list[str]]:
    """Returns a CLI's question with what it says about each option, and the options' labels."""
    listed = [(text_in(it, "label"), text_in(it, "description")) for it in list_in(question, "options")]
    explained = [f"- {label}: {description}" for label, description in listed if description]
    return "\n".join([text_in(question, "question"), *explained]), [label for label, _ in listed]


async def ask_each(owner: Owner, questions: Iterable[Json], key: str) -> dict[str, str]:
    """Asks a CLI's questions until one gets no answer. Returns the answers by each question's `key`."""
    answers = {}
    for question in questions:
        text, labels = question_with_options(question)
        if (answer := await owner.chooses(text, labels, several=bool(question.get("multiSelect")))) is None:
            break
        answers[text_in(question, key)] = answer
    return answers


def session_id(value: object) -> str | None:
    """Returns the value if it looks like an id. It comes back as an argument, so it must not pass for a flag."""
    return value if isinstance(value, str) and re.fullmatch(r"\w[\w.-]{0,127}", value) else None


def is_too_long(error: str) -> bool:
    return bool(_TOO_LONG.search(error)) and not is_providers(error)


def is_providers(error: str) -> bool:
    """Returns whether an error is an overload, a limit or a refused login, whatever else it mentions."""
    return bool(_PROVIDERS.search(error))


def trouble(status: object, words: str = "") -> str:
    """Says why a CLI is trying again, from the provider's HTTP status or its words."""
    if status == 429 or re.search(r"(?i)rate.?limit|quota|too many requests|\b429\b", words):
        return "the provider's rate limit is reached"
    if status in (503, 529) or re.search(r"(?i)overload|capacity|high demand", words):
        return "the provider is overloaded"
    if status in (401, 403):
        return "the provider refuses the login"
    return f"the provider fails with {status}" if status else "the provider does not answer"


def failure(ended: Ended, reported: str) -> HostFailed:
    """Describes a CLI that ended without an answer. `reported` is any error that it printed as an event."""
    plain = ended.failure(reported)
    return SessionTooLong(plain.detail) if is_too_long(reported or ended.stderr[-2000:]) else plain


def as_json(arguments: object) -> str:
    return json.dumps(arguments, ensure_ascii=False, indent=1, sort_keys=True)


def listed(rows: Iterable[tuple[object, str]]) -> list[Listed]:
    return [Listed(found, _owners_words(title)) for given, title in rows if (found := session_id(given))]


def _owners_words(title: str) -> str:
    """Returns the owner's first line if the title is a whole prompt of ours, as for an old session."""
    if not title.startswith("You are an agent in a ClawChat"):
        return title
    said = re.search(r"(?m)^> (.+)", title.partition("\n# New (")[2])
    return said[1] if said else "begun in this chat"


# Guests


def guest_system_prompt(prompt: Prompt) -> str:
    """Returns the system prompt for a guest. It repeats the rules, so that they outlast a compaction."""
    return f"You take part in a chat. You have no tools.\n\n{prompt.rules}"


@contextmanager
def pictures_as_files(place: Workplace, prompt: Prompt) -> Iterator[list[Path]]:
    """Copies pictures into a folder for one run. A CLI shows the model their paths, and goes by their endings."""
    folder = (place.private if place.has_tools else place.folder) / "pictures"
    paths = [folder / f"{number}.{picture.format}" for number, picture in enumerate(prompt.pictures, 1)]
    try:
        for path, picture in zip(paths, prompt.pictures, strict=True):
            folder.mkdir(exist_ok=True)
            path.write_bytes(picture.content)
        yield paths
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def inert_prompt(place: Workplace, prompt: Prompt) -> str:
    """Escapes each `@` of a guest's that a CLI could replace with a file.

    A plain `@Name` stays, or the model would copy the backslash. As a path it leads only into the folder that
    the run may read. The prompt's first line is ours, which already rules out a `/command`.
    """
    return prompt.text if place.is_owners else _WORD_WITH_AT.sub(_inert_word, prompt.text)


def _inert_word(word: re.Match[str]) -> str:
    leads_out = any(way_out in word[0] for way_out in ("..", "\\", ":/"))
    return word[0].replace("@", "\\@") if leads_out else _NOT_A_NAME.sub(r"\\@", word[0])


def share_login(owners: Path, guests: Path) -> None:
    """Links the owner's login into a guest's folder, so that a token which the CLI renews is renewed for both."""
    guests.parent.mkdir(parents=True, exist_ok=True)
    guests.unlink(missing_ok=True)
    if owners.exists():
        guests.symlink_to(owners)


# Logins


def output_of(*argv: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a CLI's own quick command. One that hangs counts as having failed without a word."""
    run = partial(subprocess.run, cwd=cwd, input="", capture_output=True, errors="replace")
    with suppress(subprocess.TimeoutExpired):
        return run(argv, timeout=PATIENCE)
    return subprocess.CompletedProcess(argv, 1, "", "")


def text_of(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
