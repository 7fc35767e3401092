"""A bare git repository that holds one project's files, and shares nothing with the project's own."""

import contextlib
import hashlib
import os
import shutil
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

PATIENCE = 600
# Without these, the project's .gitattributes could alter bytes, or name a program to run.
ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
SETTINGS = ("core.fsmonitor=false", "core.protectNTFS=false", "core.quotePath=false", "core.ignoreCase=false")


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
        raise NoCheckpoint(
            "git is not installed" if error.filename == "git" else "the folder is not there"
        ) from None
    except subprocess.TimeoutExpired:
        raise NoCheckpoint("git did not finish") from None
    if done.returncode:
        raise GitFailed(f"git failed: {done.stderr.decode(errors='replace').strip()[-200:]}")
    return [name for name in os.fsdecode(done.stdout).split("\0") if name]


class Store:
    """Keeps contents and trees. It has no refs, since the ledger says which trees to keep."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.repository = folder / "git"
        self.index = folder / "index"
        self.scratch_index = folder / "scratch"

    def prepare(self) -> None:
        """Makes the repository, and clears what a killed git has left."""
        for index in (self.index, self.scratch_index):
            index.with_suffix(".lock").unlink(missing_ok=True)
        if not (attributes := self.repository / "info/attributes").exists():
            self.index.unlink(missing_ok=True)
            attributes.parent.mkdir(parents=True, exist_ok=True)
            self._set_up()
            try:
                self.git(self.folder, "fsck", "--no-dangling")
            except GitFailed:  # Git would trust a damaged object for ever, and never write it again.
                shutil.rmtree(self.repository / "objects")
                self._set_up()
            attributes.write_text(ATTRIBUTES)

    def _set_up(self) -> None:
        for name in ("HEAD", "config"):
            (self.repository / name).unlink(missing_ok=True)
        git(self.folder, "init", "-q", "--bare", "--template=", str(self.repository))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Prepares the store. If git then fails, the next use checks all of it and sets it up afresh."""
        try:
            self.prepare()
            yield
        except GitFailed:
            (self.repository / "info/attributes").unlink(missing_ok=True)
            raise

    def git(
        self, tree: Path, *arguments: str, lines: Iterable[str] = (), index: Path | None = None
    ) -> list[str]:
        """Runs git on the files in that folder."""
        places = {"GIT_DIR": self.repository, "GIT_WORK_TREE": tree, "GIT_INDEX_FILE": index or self.index}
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
        plain = ("--no-renames", "--no-ext-diff", "--no-textconv")
        return self.git(
            self.folder, "diff-tree", "-r", *plain, *options, before, after, index=self.scratch_index
        )

    def keep_only(self, trees: Iterable[str]) -> None:
        """Deletes all that neither these trees nor the last record needs."""
        self.git(self.folder, "prune", "--expire=now", "--", *trees)
