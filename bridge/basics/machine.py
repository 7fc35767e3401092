"""Where this machine keeps a user's files, and how to start this installation of the bridge."""

import os
import sys
from pathlib import Path

# Without -P, a folder named bridge in the working directory would be run in our place.
OWN_PROGRAM = (sys.executable, "-P", "-m", "bridge")


def xdg_folder(variable: str, default: str) -> Path:
    """Returns the folder that an XDG variable names, or the default under `~`. A relative path does not count."""
    named = os.environ.get(variable, "")
    return Path(named if os.path.isabs(named) else os.path.expanduser(f"~/{default}"))
