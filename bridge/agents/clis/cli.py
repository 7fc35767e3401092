"""All that a CLI can say about itself, and checking that it is ready."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import (
    AbstractAsyncContextManager,
    nullcontext,
    suppress,
)
from functools import partial
from pathlib import Path

from bridge.agents.clis.channel import Channel
from bridge.agents.events import Listener, Prompt
from bridge.agents.memory import Listed
from bridge.agents.workplace import Workplace
from bridge.basics.ancestry import Program
from bridge.basics.faults import Fault
from bridge.basics.untrusted import one_line
from bridge.config.settings import Settings
from bridge.port import OpenThread
from bridge.rules.guest_tools import WEB_SEARCH
from bridge.rules.trust import Access
from bridge.store.hatch import OpenSession

PATIENCE = 30
HOLDS_THE_TERMINAL = (
    "While I listen, this terminal is held: press Esc to type here, and tell me to listen again."
)


class Cli:
    """Describes one CLI. A subclass sets what it has, and overrides what differs."""

    program = ""
    title = ""  # what people call it
    package = ""  # on npm
    tried_version = ""
    resume_command = ""  # It opens a session in a terminal, with {} for its id.
    how_to_allow = ""  # This completes "To allow more, …".
    channel: type[Channel]
    starting: AbstractAsyncContextManager[object] = nullcontext()  # This is held until a channel is open.
    variables: tuple[str, ...] = ()  # patterns for those that set it up or log it in, which a service keeps
    takes_model = True
    keeps_errands_apart = False  # It can work in a project with none of the owner's set-up, asking first.
    guest_tools: tuple[
        str, ...
    ] = ()  # those of `rules/guest_tools.py` that it can give, and no others with them
    gives_guests_rules = False  # A run outside a project has `Prompt.rules` as its system prompt.
    keeps_first_rules = False  # A resumed session ignores a new system prompt.
    forgets_unanswered_prompt = False  # A prompt that got an empty reply is left out of its session.
    reports_every_call = True  # If not, a run that ends early may have called any tool.
    before_leaving = ""  # what the owner must know or allow once it has attached
    guards_missing_files = True  # If not, it can make a guarded file that was not there, with nobody asked.

    # Running it

    def cannot_honour(self, arguments: Sequence[str]) -> str | None:
        """Returns the first of CLAW_PRESET_ARGS that would lose its meaning in its channel."""
        return None

    def can_be_live(self, settings: Settings) -> bool:
        return settings.preset_live and not self.cannot_honour(settings.preset_args)

    def tools_for_guest(self, place: Workplace) -> list[str]:
        """Returns the tools that it offers there, which are none unless that is a guest's chat."""
        if place.access is not Access.GUEST or not place.settings.guest_tools:
            return []
        return [tool for tool in self.guest_tools if tool != WEB_SEARCH or place.settings.guest_search]

    def uses_channel(self, place: Workplace) -> bool:
        """Returns whether a prompt goes through its channel. If not, it goes to `run_once`."""
        return place.is_live

    async def run_once(self, place: Workplace, prompt: Prompt, listener: Listener) -> None:
        """Starts a program on one prompt, and reads what it prints."""
        raise NotImplementedError

    # Its files

    async def sessions(self, place: Workplace) -> list[Listed]:
        """Returns the project's sessions, those begun in a terminal too, newest first."""
        channel = self.channel(place, Listener())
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

    # Open in a terminal

    def is_this(self, program: Program) -> bool:
        """Returns whether that program is this CLI. A script's name comes after its interpreter's."""
        first_words = [it for it in program.words if not it.startswith("-")][:2]
        return self.program in (program.name, *(Path(it).stem.lstrip(".") for it in first_words))

    def as_session(self, session: OpenSession, program: Program) -> OpenSession:
        """Adds how this CLI takes its turns, or raises NeedsPerson if it was started so that it cannot."""
        return session

    def open_thread(self, session: OpenSession) -> OpenThread:
        raise NotImplementedError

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


def output_of(*argv: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a CLI's own quick command. One that hangs counts as having failed without a word."""
    run = partial(subprocess.run, cwd=cwd, input="", capture_output=True, errors="replace")
    with suppress(subprocess.TimeoutExpired):
        return run(argv, timeout=PATIENCE)
    return subprocess.CompletedProcess(argv, 1, "", "")


def text_of(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
