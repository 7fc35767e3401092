"""What has changed between two records of a project, and what of that no record can bring back."""

import os
import stat
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from bridge.agents.checkpoints import branches
from bridge.agents.checkpoints.snapshots import Snapshot, identity_of, is_among
from bridge.agents.checkpoints.store import Entry, Repository, blob_of
from bridge.rules.private import is_private


class Change(NamedTuple):
    """What stood under a name before a run, and after it."""

    before: Entry | None
    after: Entry | None

    @property
    def blobs(self) -> list[str]:
        """Its contents. A change to a folder alone has none."""
        return [entry.blob for entry in self if entry and entry.blob]


class Difference(NamedTuple):
    """All that is not as it was."""

    changes: dict[str, Change]
    unheld: list[str]  # These have changed too, but must be left as they are.
    gone: list[str]  # No record holds these.
    copies: list[str]  # These have, or had, the very content of a private file.


def between(before: Snapshot, after: Snapshot, store: Repository, project: Path, ended: float) -> Difference:
    """Returns what a run has changed that ended at that time."""
    gone = _gone(before, after, project)
    unheld = {
        name for name in before.large.keys() | after.large if before.large.get(name) != after.large.get(name)
    }
    unheld = {name for name in unheld if name in after.left_out or name in after.modes}
    if (before.tree, before.modes) == (after.tree, after.modes):
        return Difference({}, sorted(unheld), gone, [])

    old = store.blobs_in(before.tree)
    new = store.blobs_in(after.tree)
    changes: dict[str, Change] = {}
    for name in before.modes.keys() | after.modes.keys():
        if before.modes.get(name) == after.modes.get(name) and old.get(name) == new.get(name):
            continue
        change = Change(_entry(name, before, old), _entry(name, after, new))
        if change.before and not change.after and name in after.left_out:
            unheld.add(name)
        elif change.before or (change.after and not is_among(name, before.left_out)):
            changes[name] = change
    unheld.update(_not_the_runs(changes, before, project, ended, set(old.values())))
    changes = {name: changes[name] for name in sorted(changes.keys() - unheld)}

    changed = {blob for change in changes.values() for blob in change.blobs} - {blob_of(b"")}
    private = {
        blob for held in (old, new) for name, blob in held.items() if blob in changed and is_private(name)
    }
    copies = [name for name, change in changes.items() if not private.isdisjoint(change.blobs)]
    return Difference(changes, sorted(unheld), gone, copies)


def _gone(before: Snapshot, after: Snapshot, project: Path) -> list[str]:
    unlisted = (name for name, (inode, _) in before.left_out.items() if inode and name not in after.left_out)
    gone = {name for name in unlisted if not os.path.lexists(project / name)}
    has_moved = ".git" in before.left_out and before.last_move != after.last_move
    if has_moved and branches.has_lost(project, before.last_move):
        gone.add(".git")
    return sorted(gone)


def _not_the_runs(
    changes: dict[str, Change], before: Snapshot, project: Path, ended: float, held: Container[str]
) -> Iterator[str]:
    """Yields each file that was written after the run, or only moved by it from where no record holds it."""
    left_out = before.left_out.items()
    moved = {inode: size for name, (inode, size) in left_out if identity_of(project / name)[0] != inode}
    for name, (old, new) in changes.items():
        if not (new and new.blob):
            continue
        try:
            found = os.lstat(f"{project}/{name}")
        except OSError:
            continue
        rounding = 2 if found.st_mtime.is_integer() else 0  # Some disks round the time down.
        is_old = found.st_mtime + rounding < before.began
        has_grown_from_one = 0 < moved.get(found.st_ino, 0) <= found.st_size
        is_moved = (is_old and (not old or found.st_ino in moved)) or has_grown_from_one
        if found.st_ctime > ended or (is_moved and new.blob not in held):
            yield name


def _entry(name: str, snapshot: Snapshot, blobs: dict[str, str]) -> Entry | None:
    """Returns what a record holds under a name. Git leaves out a few, such as `.GIT`, without a word."""
    mode = snapshot.modes.get(name)
    return Entry(mode, blobs.get(name, "")) if mode and (name in blobs or stat.S_ISDIR(mode)) else None
