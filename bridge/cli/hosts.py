"""What `init`, `doctor` and `status` say of who answers."""

import contextlib
import time

from bridge.basics.faults import BadUsage
from bridge.basics.untrusted import one_line
from bridge.config.home import Home, json_names
from bridge.store.hatch import Hatch, OpenSession, sentence_to_attach


def attached(home: Home) -> OpenSession | None:
    """Returns the attached session, if its program is still there."""
    if session := Hatch(home).session():
        from bridge.basics import ancestry  # `status` is quicker without psutil.

        return session if ancestry.is_alive(session.terminal_id) else None
    return None


def how_to_attach(home: Home) -> str:
    return f"To have an open agent answer, say to it: {sentence_to_attach(home)}"


def unheard(home: Home) -> str:
    """Names the oldest turn in `inbox/` if it has waited CLAW_UNHEARD_SECONDS, or returns nothing."""
    for name in json_names(home.inbox)[:1]:
        from bridge.config import settings  # It is slow to import, and most often no turn waits.

        with contextlib.suppress(OSError, BadUsage):
            waited = time.time() - (home.inbox / name).stat().st_mtime
            if waited >= settings.load(home)[0].unheard_seconds:
                return f"Turn {one_line(name[:-5])} has waited {waited:.0f} s in inbox/, and no agent has finished it."
    return ""
