"""Finding a project's `.env` files, at a cost that does not grow with the rest of the project."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from bridge.config.projects import SETTLING_NS
from bridge.rules.private import is_env_file

DEEPEST = 3
PASSED_OVER = ("node_modules", ".git")


class FolderListing(NamedTuple):
    """What matters in one folder, and the folder's ctime when that was true."""

    changed_ns: int
    env_files: list[str]
    folders: list[str]


class EnvFiles:
    """Walks the top of a project, and lists only the folders that have changed since the last walk."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, FolderListing]] = {}  # by project, and then by folder

    def of(self, project: Path) -> list[Path]:
        """Returns the project's `.env` files. It blocks, so the running bridge calls it on a thread."""
        known = self._listings.get(project, {})
        listings: dict[str, FolderListing] = {}
        level = [str(project)]
        for _ in range(DEEPEST + 1):
            found = {folder: _listing(folder, known.get(folder)) for folder in level}
            listings |= found
            level = [inner for listing in found.values() for inner in listing.folders]
        self._listings[project] = listings
        return [Path(path) for listing in listings.values() for path in listing.env_files]


def _listing(folder: str, known: FolderListing | None) -> FolderListing:
    with contextlib.suppress(OSError):
        changed_ns = os.stat(folder).st_ctime_ns
        if known and known.changed_ns == changed_ns:
            return known
        is_settled = changed_ns < time.time_ns() - SETTLING_NS
        listing = FolderListing(changed_ns if is_settled else 0, [], [])
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in PASSED_OVER:
                        listing.folders.append(entry.path)
                elif is_env_file(entry.name):
                    listing.env_files.append(entry.path)
        return listing
    return FolderListing(0, [], [])
