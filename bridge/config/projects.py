"""Which folders the entries of CLAW_PROJECTS stand for. An entry that ends in `/*` is read from the disk."""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

EVERY_FOLDER = "*"
SETTLING_NS = 2 * 10**9  # A folder that changed this recently may change again within the same tick.


def is_listed(folder: Path, entries: Sequence[Path]) -> bool:
    """Returns whether an entry stands for that folder, without listing any."""
    if folder in entries:
        return True
    return folder.parent / EVERY_FOLDER in entries and folder.name[:1] != "." and not os.path.islink(folder)


def missing(entries: Sequence[Path]) -> list[Path]:
    """Returns the folders that the entries name and that are not there."""
    named = (it.parent if it.name == EVERY_FOLDER else it for it in entries)
    return [it for it in named if not os.path.isdir(it)]


class ProjectFolders:
    """Expands the entries, and lists a folder again only once it has changed."""

    def __init__(self) -> None:
        self._listings: dict[Path, tuple[int, list[Path]]] = {}  # each with the folder's ctime

    def of(self, entries: Sequence[Path]) -> list[Path]:
        found = (self._inside(it.parent) if it.name == EVERY_FOLDER else [it] for it in entries)
        return list(dict.fromkeys(folder for folders in found for folder in folders))

    def _inside(self, parent: Path) -> list[Path]:
        """Leaves out links, since whoever could make one would open any folder for sending."""
        with contextlib.suppress(OSError):
            changed_ns = os.stat(parent).st_ctime_ns
            listed_ns, folders = self._listings.get(parent, (0, []))
            if listed_ns != changed_ns:
                is_settled = changed_ns < time.time_ns() - SETTLING_NS
                with os.scandir(parent) as entries:
                    names = [it.name for it in entries if it.is_dir(follow_symlinks=False)]
                folders = [parent / name for name in sorted(names) if name[0] != "."]
                self._listings[parent] = (changed_ns if is_settled else 0, folders)
            return folders
        return []
