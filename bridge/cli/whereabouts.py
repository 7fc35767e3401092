"""Which home a session has attached to, so that its commands need no path."""

import contextlib
import os
from argparse import Namespace
from pathlib import Path

from bridge.basics import ancestry
from bridge.basics.ancestry import Program
from bridge.config.home import Home, find_home, xdg_folder


def _folder() -> Path:
    return xdg_folder("XDG_STATE_HOME", ".local/state") / "claw-bridge" / "sessions"


def leave_word(program: Program, home: Home) -> None:
    """Notes the home under the program's id, and deletes the notes of programs that have ended."""
    (folder := _folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
    for note in folder.iterdir():
        if not ancestry.is_alive(note.name):
            note.unlink(missing_ok=True)
    (folder / program.id).write_bytes(os.fsencode(home.root))


def locate(options: Namespace) -> Home:
    """Returns the home that `--home` names, or else the session's, or else the usual one."""
    if not (options.home or os.environ.get("CLAW_TURN")) and (program := ancestry.who_ran_us()):
        with contextlib.suppress(OSError):
            return Home(Path(os.fsdecode((_folder() / program.id).read_bytes())))
    return find_home(options.home)
