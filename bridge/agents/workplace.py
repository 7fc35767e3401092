"""Where a conversation's CLI runs: its folders, its environment, and the files that it must not touch unasked."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bridge.agents.guarding import RUNS_LATER, is_free_to_edit, spellings
from bridge.basics.ids import folder_name
from bridge.basics.language import phrase
from bridge.basics.untrusted import Json, JsonLines
from bridge.config.home import OWN_PROGRAM, Home, xdg_folder
from bridge.config.settings import Settings
from bridge.programs import process
from bridge.programs.process import Ended, HostFailed, Startup
from bridge.rules.trust import Access

OUTPUT_LIMIT = 32 << 20
OUR_VARIABLES = ("CLAW_HOME", "CLAW_TURN", "CLAW_PROJECT")


class Workplace(NamedTuple):
    """A conversation with tools works in a project. Any other gets an empty folder outside the home."""

    home: Home
    settings: Settings
    chat_id: str
    access: Access = Access.GUEST
    project: Path | None = None
    is_live: bool = False  # The CLI stays between turns, takes steering, and can ask the owner.
    lock_name: str = ""  # for a program that may run beside the conversation's others
    turn_env: Mapping[str, str] = {}

    @property
    def has_tools(self) -> bool:
        return self.access.has_tools

    @property
    def is_owners(self) -> bool:
        return self.access.is_owners

    @property
    def may_edit(self) -> bool:
        return self.is_owners and self.settings.preset_access == "edit"

    @property
    def folder(self) -> Path:
        return self.project or self.guest_root / "empty"

    @property
    def project_key(self) -> str:
        """The name under which all that belongs to its project is stored. It is empty without one."""
        return self.home.portable(self.project) if self.project else ""

    @property
    def private(self) -> Path:
        """Where a preset keeps the CLI's state and settings for this chat."""
        if self.is_owners:
            return self.home.private / "preset" / folder_name(self.chat_id + self._apart)
        return self.guest_root / ("errand" if self.has_tools else "private")

    @property
    def _apart(self) -> str:
        """Keeps the files of the owner's errand from those of the direct chat's CLI, which stays open beside it."""
        return " errand" if self.access is Access.OWNERS_ERRAND else ""

    @property
    def guest_root(self) -> Path:
        return guests_folder(self.home) / folder_name(self.chat_id)

    @property
    def env(self) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if name not in OUR_VARIABLES}
        env |= {"CLAW_CHAT_ID": self.chat_id, "CLAW_TRUST": "owner" if self.is_owners else "guest"}
        env |= {**self.turn_env, "PWD": str(self.folder)}
        if self.is_owners:
            env["CLAW_HOME"] = str(self.home.root)
            env["PATH"] = f"{self.home.private / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"
        if self.is_owners and self.settings.preset:
            env["CLAW_PROJECT"] = str(self.folder)
        return env

    @property
    def tool_server(self) -> list[str]:
        """The command that serves the bridge's typed tools to this session."""
        session = ["--session", self.chat_id, str(self.folder)]
        return [*OWN_PROGRAM, "mcp", "--home", str(self.home.root), *session]

    def guarded(self) -> list[Path]:
        """Returns the bridge's own files and the project's that run later, with wherever any link among them leads."""
        named = [*self.home.own_files, *(self.folder / name for name in RUNS_LATER)]
        return list(dict.fromkeys([*named, *(Path(os.path.realpath(path)) for path in named)]))

    def guarded_names(self) -> list[str]:
        """Returns the names of what is guarded, for a CLI whose rules are patterns."""
        ours = [path.name for path in self.home.own_files if path.is_relative_to(self.folder)]
        return [*RUNS_LATER, *(ours or ["inbox/files"])]

    def is_free_to_edit(self, paths: Sequence[str], more_folders: Iterable[Path] = ()) -> bool:
        """Returns whether an edit of these files needs no question, as they are named and as they really are."""
        if not (self.may_edit and paths) or any("\0" in path or path.startswith("~") for path in paths):
            return False
        folders = [self.folder, *more_folders]
        guarded = self.guarded()
        return all(is_free_to_edit(it, folders, guarded) for it in spellings(self.folder, paths))

    def is_in_project(self, path: str) -> bool:
        """Returns whether a path really is in the project, and neither is nor holds one of the bridge's own files."""
        if "\0" in path or path.startswith("~"):
            return False
        real, root = (Path(os.path.realpath(it)) for it in (self.folder / path, self.folder))
        ours = (Path(os.path.realpath(it)) for it in self.home.own_files)
        meets_ours = any(real.is_relative_to(it) or it.is_relative_to(real) for it in ours)
        return real.is_relative_to(root) and not meets_ours

    def during(self, turn_file: Path, trust: str) -> "Workplace":
        """Returns this workplace with the variables that tell a program about its turn."""
        return self._replace(turn_env={"CLAW_TURN": str(turn_file), "CLAW_TRUST": trust})

    def prepare(self) -> None:
        """Makes the folders. A missing project is not made, since its disk may only be unplugged."""
        if not self.is_owners:
            for folder in (*reversed(self.guest_root.parents[:2]), self.guest_root, self.private):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.guest_root.touch()  # Its age decides when it goes.
        if self.folder == self.home.work or not self.project:
            self.folder.mkdir(0o777 if self.project else 0o700, exist_ok=True)
        if not self.folder.is_dir():
            raise HostFailed(
                phrase(
                    "the project {folder} is not there. Bring it back, or name another in .env",
                    folder=self.folder,
                )
            )
        if self.is_owners:
            self.private.mkdir(parents=True, exist_ok=True)
            _write_launcher(self.home.private / "bin" / "claw-bridge")

    def command(self, argv: Sequence[str], env: Mapping[str, str] = {}) -> Startup:
        whose = f"{self.chat_id} {self.project}{self._apart}" if self.is_owners else self.chat_id
        lock = self.home.private / "runs" / (folder_name(whose) + self.lock_name)
        leaves_nothing = self.has_tools and bool(self.settings.preset)
        return Startup(argv, self.folder, self.env | dict(env), lock, leaves_nothing)

    async def run(
        self, argv: Sequence[str], env: Mapping[str, str] = {}, stdin: str = "", *, limit: int = OUTPUT_LIMIT
    ) -> Ended:
        """Runs a program here, and returns all that it printed."""
        return await process.collect(self.command(argv, env), stdin, limit, self.settings.host_timeout)

    async def stream(
        self, argv: Sequence[str], env: Mapping[str, str], stdin: str, on_event: Callable[[Json], None]
    ) -> Ended:
        """Runs a program here, and hands on each line of JSON as it is printed."""
        lines = JsonLines(on_event)
        ended = await process.run(self.command(argv, env), stdin, lines.feed, self.settings.host_timeout)
        lines.end_line()
        return ended


def guests_folder(home: Home) -> Path:
    return xdg_folder("XDG_STATE_HOME", ".local/state") / "claw-bridge" / folder_name(str(home.root))


def _write_launcher(path: Path) -> None:
    """Puts `claw-bridge`, and nothing else of ours, on the host's PATH however we were installed."""
    script = f'#!/bin/sh\nexec {shlex.join(OWN_PROGRAM)} "$@"\n'
    if not path.exists() or path.read_text() != script:
        path.parent.mkdir(exist_ok=True)
        path.write_text(script)
    path.chmod(0o700)
