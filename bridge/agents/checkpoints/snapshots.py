"""Recording a project, and finding what has changed between two records.

They are kept in a bare git repository, which shares nothing with the project's own.
"""

import contextlib
import hashlib
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

PATIENCE = 600
# Without these, the project's .gitattributes could alter bytes, or name a program to run.
ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
SETTINGS = ("core.fsmonitor=false", "core.protectNTFS=false", "core.quotePath=false", "core.ignoreCase=false")

LARGEST_FILE = 10 << 20
MOST_FILES = 200_000
MOST_BYTES = 4 << 30
SPARE_BYTES = 200 << 20  # Messages must still find room on the disk.
OUT_OF_REACH = (FileNotFoundError, NotADirectoryError, PermissionError)  # Any other error fails the record.


class NoCheckpoint(Exception):
    """The project cannot be recorded or restored. The message says why, and completes a sentence."""


class GitFailed(NoCheckpoint):
    """Git has refused or given wrong bytes, perhaps because the store is damaged."""


class Entry(NamedTuple):
    """A file, a link or a folder. `mode` is as `lstat` gives it, and `blob` is git's id of the content."""

    mode: int
    blob: str = ""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def blob_of(path: Path) -> str:
    content = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def git(folder: Path, *arguments: str, lines: Iterable[str] = (), **variables: Path) -> list[str]:
    """Runs git with none of the user's settings, and returns its output, split at each NUL."""
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", "GIT_CONFIG_GLOBAL": os.devnull}
    env |= dict.fromkeys(("GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM", "GIT_LITERAL_PATHSPECS"), "1")
    try:
        done = subprocess.run(
            ["git", *(word for it in SETTINGS for word in ("-c", it)), "--no-optional-locks", *arguments],
            cwd=folder,
            env=env | {name: str(value) for name, value in variables.items()},
            input=os.fsencode("".join(f"{line}\0" for line in lines)),
            capture_output=True,
            timeout=PATIENCE,
        )
    except FileNotFoundError as error:
        cause = "git is not installed" if error.filename == "git" else "the folder is not there"
        raise NoCheckpoint(cause) from None
    except subprocess.TimeoutExpired:
        raise NoCheckpoint("git did not finish") from None
    if done.returncode:
        raise GitFailed(f"git failed: {done.stderr.decode(errors='replace').strip()[-200:]}")
    return [name for name in os.fsdecode(done.stdout).split("\0") if name]


class Repository:
    """Keeps contents and trees. It has no refs, since the ledger says which trees to keep."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.git_folder = folder / "git"
        self.index = folder / "index"
        self.scratch_index = folder / "scratch"

    def prepare(self) -> None:
        """Makes the repository, and clears what a killed git has left."""
        for index in (self.index, self.scratch_index):
            index.with_suffix(".lock").unlink(missing_ok=True)
        if not (attributes := self.git_folder / "info/attributes").exists():
            self.index.unlink(missing_ok=True)
            attributes.parent.mkdir(parents=True, exist_ok=True)
            self._set_up()
            try:
                self.git(self.folder, "fsck", "--no-dangling")
            except GitFailed:  # Git would trust a damaged object for ever, and never write it again.
                shutil.rmtree(self.git_folder / "objects")
                self._set_up()
            attributes.write_text(ATTRIBUTES)

    def _set_up(self) -> None:
        for name in ("HEAD", "config"):
            (self.git_folder / name).unlink(missing_ok=True)
        git(self.folder, "init", "-q", "--bare", "--template=", str(self.git_folder))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Prepares the store. If git then fails, the next use checks all of it and sets it up afresh."""
        try:
            self.prepare()
            yield
        except GitFailed:
            (self.git_folder / "info/attributes").unlink(missing_ok=True)
            raise

    def git(
        self, tree: Path, *arguments: str, lines: Iterable[str] = (), index: Path | None = None
    ) -> list[str]:
        """Runs git on the files in that folder."""
        places = {"GIT_DIR": self.git_folder, "GIT_WORK_TREE": tree, "GIT_INDEX_FILE": index or self.index}
        return git(tree, *arguments, lines=lines, **places)

    def blobs_in(self, tree: str) -> dict[str, str]:
        rows = (row.split("\t", 1) for row in self.git(self.folder, "ls-tree", "-r", "-z", tree))
        return {name: about[-40:] for about, name in rows}

    def tree_of(self, entries: Mapping[str, Entry | None]) -> str:
        self.scratch_index.unlink(missing_ok=True)
        rows = (f"{it.mode:o} {it.blob}\t{name}" for name, it in entries.items() if it and it.blob)
        self.git(self.folder, "update-index", "-z", "--index-info", lines=rows, index=self.scratch_index)
        return self.git(self.folder, "write-tree", index=self.scratch_index)[0].strip()

    def unpack(self, tree: str, target: Path) -> None:
        target.mkdir()
        self.git(target, "read-tree", tree, index=self.scratch_index)
        self.git(target, "checkout-index", "-a", index=self.scratch_index)

    def compare(self, before: str, after: str, *options: str) -> list[str]:
        plain = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")
        return self.git(self.folder, *plain, *options, before, after, index=self.scratch_index)

    def keep_only(self, trees: Iterable[str]) -> None:
        """Deletes all that neither these trees nor the last record needs."""
        self.git(self.folder, "prune", "--expire=now", "--", *trees)


class Snapshot(NamedTuple):
    """A project at one moment. Every name starts at the project."""

    tree: str
    modes: dict[str, int]  # of each file, link and folder that it holds
    left_out: dict[str, list[int]]  # the inode and size of what was ignored, too large or unreadable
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

    def __init__(self, store: Repository, project: Path, own_files: Sequence[Path]) -> None:
        self._store = store
        self._project = project
        self._own = {str(it.relative_to(project)) for it in own_files if it.is_relative_to(project)}
        self._last_began = store.folder / "began"  # Its mtime is when the last record began.
        self._settled: set[int] = set()  # the versions of files that git has read and need not look at again

    def record(self, before: Snapshot | None = None) -> Snapshot:
        """Records the project. After a run, it holds all that the record `before` held, whatever is ignored now."""
        began = time.time()
        folders_up = (self._project, *self._project.parents)
        top = next((it for it in folders_up if os.path.lexists(it / ".git")), None)
        names, ignored = self._listed(self._project, top or self._project)
        if before and ignored:
            names |= dict.fromkeys(it for it in before.modes if is_among(it, ignored))
        folders = self._folders(ignored, names)

        modes, left_out, size = dict(folders), {it for it in ignored if it not in names}, 0
        files, doubtful, stale, settled = set(), [], set(), set()
        # Git trusts a file's size and mtime, which a writer can keep. It cannot keep the ctime.
        recent = self._last_began.stat().st_mtime - 1 if self._last_began.exists() else 0
        root = f"{self._project}/"
        for name in (*folders, *self._own):
            names.pop(name, None)
        for name, found in self._looked_at(names, folders):
            mode, version = found.st_mode, hash((name, found.st_ino, found.st_ctime_ns))
            if version not in self._settled:
                if stat.S_ISDIR(mode):  # It is ignored, and has taken a file's place or lost its last file.
                    modes[name] = mode
                    continue
                is_small = stat.S_ISREG(mode) and found.st_size <= LARGEST_FILE
                if not ((is_small and os.access(root + name, os.R_OK)) or stat.S_ISLNK(mode)):
                    left_out.add(name)
                    continue
                doubtful.append(name)
                if found.st_ctime > recent:
                    stale.add(name)
            if found.st_ctime < began - 1:
                settled.add(version)
            modes[name] = mode
            files.add(name)
            size += found.st_size
        self._settled = set()
        tree, self._settled = self._write(files, doubtful, stale, size), settled
        self._last_began.touch()
        os.utime(self._last_began, (began, began))
        identities = {name: self._identity(name) for name in left_out}
        commit = ""
        with contextlib.suppress(NoCheckpoint):  # A repository may have no commit yet.
            commit = git(self._project, "rev-parse", "HEAD")[0].strip() if top else ""
        return Snapshot(tree, modes, identities, commit, began)

    def _looked_at(
        self, names: Iterable[str], folders: Container[str]
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Yields what `lstat` says of each name. It opens each folder once, which is much quicker than whole paths."""
        for parent, inside in groupby(names, lambda name: name.rpartition("/")[0]):
            if parent and parent not in folders:
                continue  # It is gone, behind a link, or the bridge's own.
            try:
                folder, start = os.open(self._project / parent, os.O_RDONLY), len(parent) + bool(parent)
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

    def _listed(self, folder: Path, top: Path) -> tuple[dict[str, None], set[str]]:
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
        if inner and any(inner.startswith(row[3:]) for row in rows):  # That repository ignores the project.
            return self._listed(folder, folder)
        names: dict[str, None] = {}  # This keeps git's order, which is the quickest to look them up in.
        ignored: set[str] = set()
        for row in rows:
            name = prefix + row[3 + len(inner) :]
            if row[0] == "!":
                ignored.add(name.rstrip("/"))
            elif not name.endswith("/"):
                names[name] = None
            elif not is_among(name.rstrip("/"), self._own):  # It is a repository of its own.
                nested_names, nested_ignored = self._listed(self._project / name, self._project / name)
                names |= nested_names
                ignored |= nested_ignored
        if ignored and os.path.lexists(top / ".git"):
            with contextlib.suppress(NoCheckpoint):  # What a repository tracks counts, even if it is ignored.
                tracked = (prefix + name for name in git(folder, "ls-files", "-z"))
                names |= dict.fromkeys(it for it in tracked if it not in names and is_among(it, ignored))
        if len(names) > MOST_FILES:
            raise NoCheckpoint(f"it has over {MOST_FILES:,} files that are not ignored")
        return names, ignored

    def _folders(self, ignored: set[str], names: Iterable[str]) -> dict[str, int]:
        """Returns the mode of each folder. An ignored one is entered only on the way to one of these names."""
        direct = {name.rpartition("/")[0] for name in (names if ignored else ())}
        wanted = direct.union(*map(parents_of, direct))
        found, waiting = {}, [("", False)]
        while waiting:
            prefix, is_in_ignored = waiting.pop()
            with contextlib.suppress(*OUT_OF_REACH), os.scandir(self._project / prefix) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) and entry.name != ".git":
                        name = prefix + entry.name
                        is_ignored = is_in_ignored or name in ignored
                        if name not in self._own and (name in wanted or not is_ignored):
                            found[name] = entry.stat(follow_symlinks=False).st_mode
                            waiting.append((f"{name}/", is_ignored))
        return found

    def _write(self, files: set[str], doubtful: list[str], stale: set[str], size: int) -> str:
        """Has git look at the doubtful files and read the stale ones, and returns the tree of all the files."""
        store, project = self._store, self._project
        is_first = not store.index.exists()
        if size > MOST_BYTES:
            raise NoCheckpoint(f"it has over {MOST_BYTES >> 30} GiB that are not ignored")
        if shutil.disk_usage(store.folder).free < SPARE_BYTES + size * is_first:
            raise NoCheckpoint("the disk is nearly full")
        known = set(() if is_first else store.git(project, "ls-files", "-z"))
        if dropped := (known - files) | (known & stale):
            store.git(project, "update-index", "-z", "--force-remove", "--stdin", lines=dropped)
        added = sorted({*doubtful, *(files - known)})
        # One pack is a quarter the size of loose files.
        update = (*("-c", "core.bigFileThreshold=1") * is_first, "update-index", "-z")
        store.git(project, *update, "--add", "--remove", "--replace", "--stdin", lines=added)
        return store.git(project, "write-tree")[0].strip()

    def _identity(self, name: str) -> list[int]:
        with contextlib.suppress(OSError):
            found = os.lstat(self._project / name)
            return [found.st_ino, found.st_size]
        return [0, 0]

    def changes(self, before: Snapshot, after: Snapshot, ended: float) -> tuple[dict[str, Change], list[str]]:
        """Returns what a run that ended then has changed, and the changed files that must be left as they are."""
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

        unheld += self._not_the_runs(changes, before, ended, set(old.values()))
        return {name: changes[name] for name in sorted(changes.keys() - set(unheld))}, sorted(unheld)

    def _not_the_runs(
        self, changes: dict[str, Change], before: Snapshot, ended: float, held: Container[str]
    ) -> Iterator[str]:
        """Yields each file that was written after the run, or only moved by it from where no record holds it."""
        left_out = before.left_out.items()
        gone = {inode: size for name, (inode, size) in left_out if self._identity(name)[0] != inode}
        for name, (old, new) in changes.items():
            if new and new.blob and os.path.lexists(self._project / name):
                found = os.lstat(self._project / name)
                rounding = 2 if found.st_mtime.is_integer() else 0  # Some disks round the time down.
                is_old = found.st_mtime + rounding < before.began
                has_grown_from_one = 0 < gone.get(found.st_ino, 0) <= found.st_size
                is_moved = (is_old and (not old or found.st_ino in gone)) or has_grown_from_one
                if found.st_ctime > ended or (is_moved and new.blob not in held):
                    yield name


def _entry(name: str, snapshot: Snapshot, blobs: dict[str, str]) -> Entry | None:
    """Returns what a record holds under a name. Git leaves out a few, such as `.GIT`, without a word."""
    mode = snapshot.modes.get(name)
    return Entry(mode, blobs.get(name, "")) if mode and (name in blobs or stat.S_ISDIR(mode)) else None
