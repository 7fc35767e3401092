"""Finding the home that a command means."""

import contextlib
import os
import re
from pathlib import Path

from bridge.basics.machine import xdg_folder
from bridge.config.home import Home


def named_home(flag: str | None) -> Home | None:
    """Returns the home that `--home` or CLAW_HOME names."""
    name = flag or os.environ.get("CLAW_HOME")
    return Home(Path(os.path.expanduser(name)).resolve()) if name else None


def here() -> Home:
    return Home(Path.cwd())


def default_home() -> Home:
    return Home((xdg_folder("XDG_DATA_HOME", ".local/share") / "claw-bridge").resolve())


def find_home(flag: str | None) -> Home:
    """Returns the named home, or else the working directory unless the default home is clearly meant.

    CLAW_TURN without CLAW_HOME marks a guest's run, which must never find the owner's home.
    """
    if named := named_home(flag):
        return named
    if os.environ.get("CLAW_TURN") or _looks_like_a_home(here()):
        return here()
    return default_home() if os.path.exists(default_home().pairing) else here()


def _looks_like_a_home(folder: Home) -> bool:
    if any(map(os.path.isdir, (folder.private, folder.inbox, folder.outbox))):
        return True
    with contextlib.suppress(OSError):
        return bool(re.search(r"(?im)^[^#=\n]*\bCLAW_", folder.env_file.read_text("utf-8-sig", "replace")))
    return False
