"""Where Claude Code keeps its own files, and what they say of a terminal. The preset and the hooks both read them."""

import contextlib
import os
from pathlib import Path

from bridge.basics.untrusted import Json, json_object, text_in


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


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
