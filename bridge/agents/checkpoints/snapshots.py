"""Recording a project as it is at one moment."""

import contextlib
import os
import stat
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from bridge.agents.checkpoints import branches
from bridge.agents.checkpoints.store import GitFailed, NoCheckpoint, Repository, git
from bridge.basics.language import phrase
from bridge.rules.private import is_private

LARGEST_FILE = 10 << 20
MOST_FILES = 200_000
MOST_BYTES = 4 << 30
BYTES_A_FILE = 4300  # A loose file fills a block, and has a row in the index.
TRIES = 4
OUT_OF_REACH = (FileNotFoundError, NotADirectoryError, PermissionError)  # Any other error fails the record.


class Snapshot(NamedTuple):
    """A project at one moment. Every name starts at the project."""

    tree: str
    modes: dict[str, int]  # of each file, link and folder that it holds
    left_out: dict[
        str, list[int]
    ]  # the inode and size of each `.git`, and of what was ignored, large or in use
    large: dict[str, list[int]]  # the inode, size and mtime of each file that was only too large
    branch: str | None
    last_move: str  # of HEAD, in the project's own repository
    began: float


class Listing(NamedTuple):
    """What git sees in a folder."""

    names: dict[str, None]  # the files to record, in git's order, which is the quickest to look them up in
    ignored: set[str]
    repositories: list[str]  # each `.git`


class Survey(NamedTuple):
    """The files of a record, sorted by what git has to do about them."""

    sizes: dict[str, int]  # of every file to record
    doubtful: dict[str, int]  # Git has to look at these. Each has its version.
    stale: set[str]  # Git has to read these, though their size and mtime may be as it knows them.


def parents_of(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


def is_among(name: str, names: Container[str]) -> bool:
    """Returns whether the name is one of them, or is inside one."""
    return name in names or any(parent in names for parent in parents_of(name))


def identity_of(path: Path) -> list[int]:
    """Returns the inode and size of what stands there, or zeros."""
    with contextlib.suppress(OSError):
        found = os.lstat(path)
        return [found.st_ino, found.st_size]
    return [0, 0]


def _version(name: str, found: os.stat_result) -> int:
    return hash((name, found.st_ino, found.st_size, found.st_ctime_ns))


class Recorder:
    """Records one project. It only reads there, and never passes through a link."""

    def __init__(self, store: Repository, project: Path, not_the_projects: Sequence[Path]) -> None:
        self._store = store
        self._project = project
        inside = (it for it in not_the_projects if project in it.parents)
        self._foreign = {str(it.relative_to(project)) for it in inside}
        # A program writes drafts and backups beside such a file, and names them after it.
        beside = (f"{name}." for name in self._foreign if name.endswith(".json"))
        self._foreign_starts = (*(f"{name}/" for name in self._foreign), *beside)
        self._last_began = store.folder / "began"  # Its mtime is when the last record began.
        self._settled: set[int] = set()  # the versions of files that git has read and need not look at again

    def is_foreign(self, name: str) -> bool:
        """Returns whether a name is the bridge's or a CLI's own."""
        return name in self._foreign or name.startswith(self._foreign_starts)

    def record(self, before: Snapshot | None = None) -> Snapshot:
        """Records the project. After a run, it holds all that the record `before` held, whatever is ignored now."""
        began = time.time()
        names, ignored, repositories = self._listed(
            self._project, branches.top_of(self._project) or self._project
        )
        if before and ignored:
            names |= dict.fromkeys(it for it in before.modes if is_among(it, ignored))
        folders = self._folders(ignored, names)
        left_out = {*repositories, *(it for it in ignored if it not in names)}
        for name in folders:
            names.pop(name, None)

        modes = dict(folders)
        large = {}
        settled = set()
        survey = Survey({}, {}, set())
        # Git trusts a file's size and mtime, which a writer can keep. It cannot keep the ctime.
        recent = self._last_began.stat().st_mtime - 1 if self._last_began.exists() else 0
        for name, found in self._looked_at(names, folders):
            version = _version(name, found)
            if version not in self._settled:
                if stat.S_ISDIR(
                    found.st_mode
                ):  # It is ignored, and has taken a file's place or lost its last file.
                    modes[name] = found.st_mode
                    continue
                if not self._can_hold(name, found):
                    left_out.add(name)
                    if found.st_size > LARGEST_FILE:
                        large[name] = [found.st_ino, found.st_size, found.st_mtime_ns]
                    continue
                survey.doubtful[name] = version
                if found.st_ctime > recent:
                    survey.stale.add(name)
            if found.st_ctime < began - 1:
                settled.add(version)
            modes[name] = found.st_mode
            survey.sizes[name] = found.st_size

        self._settled = set()
        tree, in_use = self._write(survey)
        self._settled = settled
        self._last_began.touch()
        os.utime(self._last_began, (began, began))
        for name in in_use:
            del modes[name]
        return Snapshot(
            tree=tree,
            modes=modes,
            left_out={name: identity_of(self._project / name) for name in left_out | in_use},
            large=large,
            branch=branches.branch_of(self._project),
            last_move="".join(branches.moves_of(self._project)),
            began=began,
        )

    def _can_hold(self, name: str, found: os.stat_result) -> bool:
        is_small_file = stat.S_ISREG(found.st_mode) and found.st_size <= LARGEST_FILE
        return (is_small_file and os.access(f"{self._project}/{name}", os.R_OK)) or stat.S_ISLNK(
            found.st_mode
        )

    def _looked_at(
        self, names: Iterable[str], folders: Container[str]
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Yields what `lstat` says of each name. It opens each folder once, which is much quicker than whole paths."""
        for parent, inside in groupby(names, lambda name: name.rpartition("/")[0]):
            if parent and parent not in folders:
                continue  # It is gone, behind a link, or the bridge's own.
            try:
                folder = os.open(self._project / parent, os.O_RDONLY)
                start = len(parent) + bool(parent)
            except OUT_OF_REACH:
                continue
            try:
                for name in inside:
                    try:
                        yield name, os.lstat(name[start:], dir_fd=folder)
                    except OUT_OF_REACH:
                        continue
            finally:
                os.close(folder)

    def _listed(self, folder: Path, top: Path) -> Listing:
        """Lists a folder by the rules of the repository at `top`. Private files count, unless in an ignored one."""
        inner = "" if folder == top else f"{folder.relative_to(top)}/"
        prefix = "" if folder == self._project else f"{folder.relative_to(self._project)}/"
        excludes = branches.excludes_of(top)
        rows = self._store.git(
            top,
            *("-c", f"core.excludesFile={excludes if excludes.is_file() else os.devnull}", "status", "-z"),
            *("--untracked-files=all", "--ignored=matching", "--no-renames", "--", inner or "."),
            index=self._store.folder / "no-index",
        )
        if inner and any(inner.startswith(row[3:]) for row in rows):  # That repository ignores the project.
            return self._listed(folder, folder)
        names, ignored, repositories = listing = Listing({}, set(), [])
        if os.path.lexists(folder / ".git"):
            repositories.append(f"{prefix}.git")
        for row in rows:
            name = prefix + row[3 + len(inner) :]
            if self.is_foreign(name):
                continue
            if row[0] == "!":
                ignored.add(name.rstrip("/"))
                if is_private(name):
                    names[name] = None
            elif not name.endswith("/"):
                names[name] = None
            else:  # It is a repository of its own.
                nested = self._listed(self._project / name, self._project / name)
                names |= nested.names
                ignored |= nested.ignored
                repositories += nested.repositories
        if ignored and os.path.lexists(top / ".git"):
            with contextlib.suppress(NoCheckpoint):  # What a repository tracks counts, even if it is ignored.
                tracked = (prefix + name for name in git(folder, "ls-files", "-z"))
                more = (it for it in tracked if it not in names and is_among(it, ignored))
                names |= dict.fromkeys(it for it in more if not self.is_foreign(it))
        if len(names) > MOST_FILES:
            raise NoCheckpoint(phrase("it has over {count:,} files that are not ignored", count=MOST_FILES))
        return listing

    def _folders(self, ignored: set[str], names: Iterable[str]) -> dict[str, int]:
        """Returns the mode of each folder. An ignored one is entered only on the way to one of these names."""
        direct = {name.rpartition("/")[0] for name in (names if ignored else ())}
        wanted = direct.union(*map(parents_of, direct))
        found = {}
        waiting = [("", False)]
        while waiting:
            prefix, is_in_ignored = waiting.pop()
            with contextlib.suppress(*OUT_OF_REACH), os.scandir(self._project / prefix) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) and entry.name != ".git":
                        name = prefix + entry.name
                        is_ignored = is_in_ignored or name in ignored
                        if not self.is_foreign(name) and (name in wanted or not is_ignored):
                            found[name] = entry.stat(follow_symlinks=False).st_mode
                            waiting.append((f"{name}/", is_ignored))
        return found

    def _write(self, survey: Survey) -> tuple[str, set[str]]:
        """Has git take the files in. Returns their tree, and the files that it lacks because they were in use."""
        store = self._store
        if sum(survey.sizes.values()) > MOST_BYTES:
            raise NoCheckpoint(phrase("it has over {size} GiB that are not ignored", size=MOST_BYTES >> 30))
        is_first = not store.index.exists()
        known = set(() if is_first else store.git(self._project, "ls-files", "-z"))
        new = survey.sizes.keys() - known
        if not store.has_room_for(sum(survey.sizes[name] + BYTES_A_FILE for name in new | survey.stale)):
            raise NoCheckpoint(phrase("the disk is nearly full"))
        self._drop((known - survey.sizes.keys()) | (known & survey.stale))
        in_use = self._add({*survey.doubtful, *new}, survey.doubtful, as_one_pack=is_first)
        self._drop(in_use)
        return store.git(self._project, "write-tree")[0].strip(), in_use

    def _add(self, names: set[str], versions: dict[str, int], *, as_one_pack: bool) -> set[str]:
        """Has git read these files, and returns those that changed meanwhile.

        One file that shrinks or goes fails them all, and can kill git with its lock held. So it is tried again without.
        """
        packing = ("-c", "core.bigFileThreshold=1") if as_one_pack else ()  # That is a quarter the size.
        adding = (*packing, "update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        in_use: set[str] = set()
        for tries_left in reversed(range(TRIES)):
            try:
                self._store.git(self._project, *adding, lines=sorted(names - in_use))
                break
            except GitFailed:
                if not tries_left:
                    raise
                self._store.prepare()
                in_use = self._changed_since(versions)
        return self._changed_since(versions)

    def _changed_since(self, versions: dict[str, int]) -> set[str]:
        folders = {name.rpartition("/")[0] for name in versions}
        found = self._looked_at(versions, folders)
        return versions.keys() - {name for name, now in found if _version(name, now) == versions[name]}

    def _drop(self, names: set[str]) -> None:
        if names:
            self._store.git(self._project, "update-index", "-z", "--force-remove", "--stdin", lines=names)
