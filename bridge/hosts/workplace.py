"""Where a chat's host runs: its folders and its environment."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bridge.basics.ids import folder_name
from bridge.basics.json_lines import JsonLines
from bridge.basics.loose import Json
from bridge.basics.machine import OWN_PROGRAM, xdg_folder
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.hosts import process
from bridge.hosts.host import HostFailed, Prompt
from bridge.hosts.process import Command, Ended

OUTPUT_LIMIT = 32 << 20


class Workplace(NamedTuple):
    """The owner's direct chat works in a project. Any other gets an empty folder outside the home."""

    home: Home
    settings: Settings
    chat_id: str
    project: Path | None = None  # Only the owner's direct chat has one.
    lock_name: str = ""  # for a program that may run beside the chat's others
    turn_env: Mapping[str, str] = {}

    @property
    def has_tools(self) -> bool:
        return self.project is not None

    def during(self, prompt: Prompt) -> "Workplace":
        """Returns this workplace with the variables that tell a program about its turn."""
        return self._replace(turn_env={"CLAW_TURN": str(prompt.turn_file), "CLAW_TRUST": prompt.trust})

    @property
    def folder(self) -> Path:
        return self.project or self._guest_root / "empty"

    @property
    def private(self) -> Path:
        """Where a preset keeps the CLI's state and settings for this chat."""
        return self.home.private / "preset" if self.has_tools else self._guest_root / "private"

    @property
    def _guest_root(self) -> Path:
        root = xdg_folder("XDG_STATE_HOME", ".local/state")
        return root / "claw-bridge" / folder_name(str(self.home.root)) / folder_name(self.chat_id)

    @property
    def env(self) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if name not in ("CLAW_HOME", "CLAW_TURN")}
        env |= {
            "CLAW_CHAT_ID": self.chat_id,
            "CLAW_TRUST": "owner" if self.has_tools else "guest",
            **self.turn_env,
        }
        env["PWD"] = str(self.folder)
        if self.has_tools:
            env["CLAW_HOME"] = str(self.home.root)
            env["PATH"] = f"{self.home.private / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"
        return env

    def prepare(self) -> None:
        if self.has_tools:
            if self.folder == self.settings.workdir:
                self.folder.mkdir(parents=True, exist_ok=True)
            elif not self.folder.is_dir():
                raise HostFailed(f"the project {self.folder} is not there; /project lists the others")
            self.private.mkdir(exist_ok=True)
            _write_launcher(self.home.private / "bin" / "claw-bridge")
        else:
            outer = reversed(self._guest_root.parents[:2])
            for folder in (*outer, self._guest_root, self.folder, self.private):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def command(self, argv: Sequence[str], env: Mapping[str, str] = {}) -> Command:
        lock = self.home.private / "runs" / (self.lock_name or folder_name(self.chat_id))
        return Command(argv, self.folder, self.env | dict(env), lock)

    async def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] = {},
        stdin: str = "",
        *,
        output_limit: int = OUTPUT_LIMIT,
    ) -> Ended:
        """Runs a program here, and returns all that it printed."""
        return await process.collect(self.command(argv, env), stdin, output_limit, self.settings.host_timeout)

    async def stream(
        self, argv: Sequence[str], env: Mapping[str, str], stdin: str, on_event: Callable[[Json], None]
    ) -> Ended:
        """Runs a program here, and hands on each line of JSON as it is printed."""
        lines = JsonLines(on_event)
        ended = await process.run(self.command(argv, env), stdin, lines.feed, self.settings.host_timeout)
        lines.end_line()
        return ended


def failed(ended: Ended, reported: str = "") -> HostFailed:
    """Describes a program that ended without an answer. `reported` is any error that it printed as an event."""
    how = (
        f"exited with status {ended.status}" if ended.status > 0 else f"was killed by signal {-ended.status}"
    )
    return HostFailed(
        f"it {how if ended.status else 'gave no answer'}", f"{ended.stderr.strip()}\n{reported}"
    )


def _write_launcher(path: Path) -> None:
    """Puts `claw-bridge`, and nothing else of ours, on the host's PATH however we were installed."""
    script = f'#!/bin/sh\nexec {shlex.join(OWN_PROGRAM)} "$@"\n'
    if not path.exists() or path.read_text() != script:
        path.parent.mkdir(exist_ok=True)
        path.write_text(script)
    path.chmod(0o700)
