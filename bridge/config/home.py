"""Where things live in an agent's home, and which home a command means."""

import contextlib
import os
import re
import sys
from pathlib import Path

from bridge.basics.ids import folder_name

# Without -P, a folder named bridge in the working directory would be run in our place.
OWN_PROGRAM = (sys.executable, "-P", "-m", "bridge")


def xdg_folder(variable: str, default: str) -> Path:
    """Returns the folder that an XDG variable names, or the default under `~`. A relative path does not count."""
    named = os.environ.get(variable, "")
    return Path(named if os.path.isabs(named) else os.path.expanduser(f"~/{default}"))


class Home:
    """Names every folder and file of one agent, and makes the folders."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.env_file = root / ".env"
        self.work = root / "work"  # the default of CLAW_WORKDIR

        self.inbox = root / "inbox"
        self.quiet = self.inbox / "quiet"
        self.downloads = self.inbox / "files"
        self.drawings = self.downloads / "drawings"  # the pictures that an agent has answered with
        self.failed_turns = self.inbox / "failed"

        self.outbox = root / "outbox"
        self.receipts = self.outbox / "receipts"
        self.failed_requests = self.outbox / "failed"

        self.private = root / ".claw"
        self.database = self.private / "bridge.db"
        self.pairing = self.private / "pairing.json"
        self.device = self.private / "device.json"
        self.status = self.private / "status.json"
        self.lock = self.private / "lock"
        self.staged = self.private / "staged"
        self.claims = self.private / "claims"
        self.failure_codes = self.private / "failure-codes"  # why each request in `outbox/failed/` is there
        self.scratch = self.private / "scratch"
        self.service_log = self.private / "service.log"
        self.service_variables = self.private / "service.json"
        self.desk = self.private / "desk"
        self.attached = self.private / "attached"
        self.handed = self.attached / "handed"  # the turn that the attached session has
        self.own_files = (self.env_file, self.private, self.inbox, self.outbox)

    def create(self) -> None:
        self.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.private.chmod(0o700)
        self.repair()

    def repair(self) -> None:
        """Remakes deleted folders, but never `.claw/`: an empty one would hide the loss of the real one."""
        for folder in (self.inbox, self.outbox):
            folder.mkdir(mode=0o700, exist_ok=True)
        inner = (self.quiet, self.downloads, self.failed_turns, self.receipts, self.failed_requests)
        for folder in (*inner, self.staged, self.claims, self.scratch):
            folder.mkdir(exist_ok=True)
        ignore = self.private / ".gitignore"  # Without it, `git add -A` in the home would pick up the tokens.
        if not ignore.exists() or not ignore.stat().st_size:
            ignore.write_text("*\n")

    def make_folders_private(self) -> None:
        """Closes the two folders to other users. One that belongs to somebody else is left as it is."""
        for folder in (self.inbox, self.outbox):
            with contextlib.suppress(OSError):
                folder.chmod(0o700)

    def downloads_named_in(self, turn_name: str) -> set[str]:
        """Returns the folders in `inbox/files/` that a turn in `inbox/` names."""
        found = re.findall(rb"/files/([0-9a-f]{20})/", (self.inbox / turn_name).read_bytes())
        return {folder.decode() for folder in found}

    def asking_lock(self, name: str) -> Path:
        """Returns the lock that a terminal's hook holds while it asks. The name comes from a request."""
        return self.desk / f"{folder_name(name)}.asking"

    def portable(self, path: Path) -> str:
        """Returns a path in the form to store: relative if it is inside the home, so that the home can move."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


def json_names(folder: Path) -> list[str]:
    """Returns the sorted names of the turns or requests in a folder."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(filter(is_json_name, names))


def is_json_name(name: str) -> bool:
    return name[-5:].lower() == ".json" and name[0] != "."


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
    """Goes by what only a home has. Many a project has an `inbox/` or an `outbox/` of its own."""
    if os.path.isdir(folder.private):
        return True
    with contextlib.suppress(OSError):
        return bool(re.search(r"(?im)^[^#=\n]*\bCLAW_", folder.env_file.read_text("utf-8-sig", "replace")))
    return False
