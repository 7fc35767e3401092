"""Recording a project, and finding what has changed between two records."""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bridge.agents.checkpoints.store import Entry, NoCheckpoint, Store, git

LARGEST_FILE = 10 << 20
MOST_FILES = 200_000
MOST_BYTES = 4 << 30
SPARE_BYTES = 200 << 20  # Messages must still find room on the disk.


class Snapshot(NamedTuple):
    """A project at one moment. Every name starts at the project."""

    tree: str
    modes: dict[str, int]  # of each file, link and folder that it holds
    left_out: list[str]  # what was there too, but ignored, too large or unreadable
    commit: str  # where the project's own repository stood
    began: float


class Change(NamedTuple):
    """What stood under a name before a run, and after it."""

    before: Entry | None
    after: Entry | None


def parents_of(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


def is_among(name: str, names: Container[str]) -> bool:
    """Returns whether the name is one of them, or is inside one."""
    return name in names or any(parent in names for parent in parents_of(name))


class Recorder:
    """Records one project. It only reads there, and never passes through a link."""

    def __init__(self, store: Store, project: Path, own_files: Sequence[Path]) -> None:
        self._store = store
        self._project = project
        self._own = {str(it.relative_to(project)) for it in own_files if it.is_relative_to(project)}
        self._last_began = store.folder / "began"  # Its mtime is when the last record began.

    def record(self, before: Snapshot | None = None) -> Snapshot:
        """Records the project. After a run, it holds all that the record `before` held, whatever is ignored now."""
        began = time.time()
        self._store.prepare()
        top = next(
            (it for it in (self._project, *self._project.parents) if os.path.lexists(it / ".git")), None
        )
        names, ignored = self._listed(self._project, top or self._project)
        names.update(before.modes if before else ())
        folders = self._folders(ignored, names)

        modes, left_out, stale, size = dict(folders), ignored - names, set(), 0
        # Git trusts a file's size and mtime, which a writer can keep. It cannot keep the ctime.
        recent = self._last_began.stat().st_mtime - 1 if self._last_began.exists() else 0
        root, files = f"{self._project}/", []
        for name in names - folders.keys() - self._own:
            if (parent := name.rpartition("/")[0]) and parent not in folders:
                continue  # It is gone, behind a link, or the bridge's own.
            try:
                found = os.lstat(root + name)
            except OSError:
                continue
            if stat.S_ISLNK(mode := found.st_mode) or (
                stat.S_ISREG(mode) and found.st_size <= LARGEST_FILE and os.access(root + name, os.R_OK)
            ):
                modes[name] = mode
                files.append(name)
                size += found.st_size
                if found.st_ctime > recent:
                    stale.add(name)
            elif stat.S_ISDIR(mode):  # It is ignored, and has taken a file's place or lost its last file.
                modes[name] = mode
            else:
                left_out.add(name)
        tree = self._write(files, stale, size)
        self._last_began.touch()
        os.utime(self._last_began, (began, began))
        return Snapshot(tree, modes, sorted(left_out), self._commit() if top else "", began)

    def _listed(self, folder: Path, top: Path) -> tuple[set[str], set[str]]:
        """Returns the files in a folder, and what is ignored there, by the rules of the repository at `top`."""
        inner = "" if folder == top else f"{folder.relative_to(top)}/"
        prefix = "" if folder == self._project else f"{folder.relative_to(self._project)}/"
        excludes = top / ".git/info/exclude"
        rows = self._store.git(
            top,
            *("-c", f"core.excludesFile={excludes if excludes.is_file() else os.devnull}", "status", "-z"),
            *("--untracked-files=all", "--ignored=matching", "--no-renames", "--", inner or "."),
            index=self._store.folder / "no-index",
        )
        if inner and any(
            inner.startswith(row[3:]) for row in rows
        ):  # That repository ignores the whole project.
            return self._listed(folder, folder)
        names: set[str] = set()
        ignored: set[str] = set()
        for row in rows:
            name = prefix + row[3 + len(inner) :]
            if row[0] == "!":
                ignored.add(name.rstrip("/"))
            elif not name.endswith("/"):
                names.add(name)
            elif not is_among(name.rstrip("/"), self._own):  # It is a repository of its own.
                nested_names, nested_ignored = self._listed(self._project / name, self._project / name)
                names |= nested_names
                ignored |= nested_ignored
        if ignored and os.path.lexists(top / ".git"):
            with contextlib.suppress(NoCheckpoint):  # What a repository tracks counts, even if it is ignored.
                names.update(prefix + name for name in git(folder, "ls-files", "-z"))
        if len(names) > MOST_FILES:
            raise NoCheckpoint(f"it has over {MOST_FILES:,} files that are not ignored")

        return names, ignored

    def _folders(self, ignored: set[str], names: Iterable[str]) -> dict[str, int]:
        """Returns the mode of each folder. An ignored one is entered only on the way to one of these names."""
        direct = {name.rpartition("/")[0] for name in names}
        wanted = direct.union(*map(parents_of, direct))
        found, waiting = {}, [("", False)]
        while waiting:
            prefix, is_in_ignored = waiting.pop()
            with contextlib.suppress(OSError), os.scandir(self._project / prefix) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) and entry.name != ".git":
                        name = prefix + entry.name
                        is_ignored = is_in_ignored or name in ignored
                        if name not in self._own and (name in wanted or not is_ignored):
                            found[name] = entry.stat(follow_symlinks=False).st_mode
                            waiting.append((f"{name}/", is_ignored))
        return found

    def _write(self, files: list[str], stale: set[str], size: int) -> str:
        store, project = self._store, self._project
        is_first = not store.index.exists()
        if size > MOST_BYTES:
            raise NoCheckpoint(f"it has over {MOST_BYTES >> 30} GiB that are not ignored")
        if shutil.disk_usage(store.folder).free < SPARE_BYTES + size * is_first:
            raise NoCheckpoint("the disk is nearly full")
        known = set(() if is_first else store.git(project, "ls-files", "-z"))
        if dropped := known.difference(files) | (known & stale):
            store.git(project, "update-index", "-z", "--force-remove", "--stdin", lines=dropped)
        packed = (
            "-c",
            "core.bigFileThreshold=1",
        ) * is_first  # One pack is a quarter the size of loose files.
        store.git(
            project,
            *packed,
            "update-index",
            "-z",
            "--add",
            "--remove",
            "--replace",
            "--stdin",
            lines=sorted(files),
        )
        return store.git(project, "write-tree")[0].strip()

    def _commit(self) -> str:
        with contextlib.suppress(NoCheckpoint):
            return git(self._project, "rev-parse", "HEAD")[0].strip()
        return ""

    def changes(self, before: Snapshot, after: Snapshot) -> tuple[dict[str, Change], list[str]]:
        """Returns what has changed, and the files that have changed so that they can no longer be held."""
        if (before.tree, before.modes) == (after.tree, after.modes):
            return {}, []
        old, new = self._store.blobs_in(before.tree), self._store.blobs_in(after.tree)
        was_there, is_unheld = set(before.left_out), set(after.left_out)
        changes: dict[str, Change] = {}
        unheld: list[str] = []
        for name in before.modes.keys() | after.modes.keys():
            if before.modes.get(name) == after.modes.get(name) and old.get(name) == new.get(name):
                continue
            change = Change(_entry(name, before, old), _entry(name, after, new))
            if change.before and not change.after and name in is_unheld:
                unheld.append(name)
            elif change.before or (change.after and not is_among(name, was_there)):
                changes[name] = change

        if any(not os.path.lexists(self._project / name) for name in was_there):
            unheld += self._moved_in(changes, before.began, set(old.values()))
        return {name: changes[name] for name in sorted(changes.keys() - set(unheld))}, sorted(unheld)

    def _moved_in(self, changes: dict[str, Change], began: float, held: Container[str]) -> Iterator[str]:
        """Yields the new names of files that the first record left out. They only look as if they were added."""
        for name, (_, after) in changes.items():
            with contextlib.suppress(OSError):
                if (
                    after
                    and after.blob
                    and after.blob not in held
                    and os.lstat(self._project / name).st_mtime < began
                ):
                    yield name


def _entry(name: str, snapshot: Snapshot, blobs: dict[str, str]) -> Entry | None:
    """Returns what a record holds under a name. Git leaves out a few, such as `.GIT`, without a word."""
    mode = snapshot.modes.get(name)
    return Entry(mode, blobs.get(name, "")) if mode and (name in blobs or stat.S_ISDIR(mode)) else None
