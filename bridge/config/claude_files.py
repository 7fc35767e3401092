"""Where Claude Code keeps its own files, and what they say of a terminal. The preset and the hooks both read them."""

import contextlib
import os
import shlex
from pathlib import Path

from bridge.basics.untrusted import Json, json_object, object_at, objects_in, text_in
from bridge.config.home import OWN_PROGRAM, Home

OUR_HOOK = " -m bridge desk hook "


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def settings_file() -> Path:
    return Path(os.path.realpath(config_folder() / "settings.json"))


def hook_command(home: Home) -> str:
    # Claude Code gives a hook's exit status a meaning, so even an installation that has gone must exit with 0.
    return f"{shlex.join([*OWN_PROGRAM, 'desk', 'hook', '--home', str(home.root)])} 2>/dev/null || true"


def has_our_hooks(path: Path, home: Home) -> bool:
    """Returns whether `desk on` is in force for that home."""
    settings = object_at(path)
    entries = objects_in(settings, "hooks", "PermissionRequest")
    commands = (text_in(hook, "command") for entry in entries for hook in objects_in(entry, "hooks"))
    ending = hook_command(home).partition(OUR_HOOK)[2]
    return any(it.partition(OUR_HOOK)[2] == ending for it in commands) and not settings.get("disableAllHooks")


def terminal_state(session: str) -> Json:
    """Returns what the terminal that has this session open says of itself, or nothing.

    These files are internal to Claude Code, so whatever is missing or unreadable counts as no terminal.
    """
    for path in config_folder().glob("sessions/*.json"):
        with contextlib.suppress(OSError, OverflowError, ValueError):
            state = json_object(path.read_bytes())
            if state.get("sessionId") == session and not text_in(state, "entrypoint").startswith("sdk"):
                os.kill(int(path.stem), 0)  # This only asks if it is alive. A killed one leaves its file.
                return state
    return {}
