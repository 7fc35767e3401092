"""Where things live in an agent's home."""

import os
from pathlib import Path


class Home:
    """Names every folder and file of one agent, and makes the folders."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.env_file = root / ".env"
        self.work = root / "work"  # the default of CLAW_WORKDIR

        self.inbox = root / "inbox"
        self.quiet = self.inbox / "quiet"
        self.downloads = self.inbox / "files"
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
        self.scratch = self.private / "scratch"
        self.service_log = self.private / "service.log"

    def create(self) -> None:
        self.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.private.chmod(0o700)
        self.repair()

    def repair(self) -> None:
        """Remakes deleted folders, but never `.claw/`: an empty one would hide the loss of the real one."""
        inbound = (self.inbox, self.quiet, self.downloads, self.failed_turns)
        outbound = (self.outbox, self.receipts, self.failed_requests)
        for folder in (*inbound, *outbound, self.staged, self.claims, self.scratch):
            folder.mkdir(exist_ok=True)
        ignore = self.private / ".gitignore"  # Without it, `git add -A` in the home would pick up the tokens.
        if not ignore.exists() or not ignore.stat().st_size:
            ignore.write_text("*\n")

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
