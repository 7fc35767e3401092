"""The bare git repository in which a project's contents are kept. It shares nothing with the project's own."""

import contextlib
import hashlib
import os
import shutil
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bridge.basics.language import phrase
from bridge.basics.untrusted import one_line

PATIENCE = 600
# Without these, the project's .gitattributes could alter bytes, or name a program to run.
ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
SETTINGS = (
    *("core.fsmonitor=false", "core.protectNTFS=false", "core.quotePath=false", "core.ignoreCase=false"),
    "core.precomposeUnicode=false",  # On macOS git would otherwise list other names than the disk has.
)
SPARE_BYTES = 200 << 20  # Messages must still find room on the disk.
BATCH_BYTES = 16 << 20
BATCH_FILES = 2000
DEAD_SHARE = 0.1  # A pack is written afresh once this much of the store is of no more use.
DAMAGED = phrase("its store is damaged")


class NoCheckpoint(Exception):
    """The project cannot be recorded or restored. The cause is a phrase that completes a sentence."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class GitFailed(NoCheckpoint):
    """Git has refused or given wrong bytes, perhaps because the store is damaged."""


class Entry(NamedTuple):
    """A file, a link or a folder. `mode` is as `lstat` gives it, and `blob` is git's id of the content."""

    mode: int
    blob: str = ""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def blob_of(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def git(folder: Path, *arguments: str, lines: Iterable[str] = (), **variables: Path) -> list[str]:
    """Runs git on lines that end in NUL, and returns its output, split at each NUL."""
    output = _run_git(folder, arguments, "".join(f"{line}\0" for line in lines), variables)
    return [name for name in os.fsdecode(output).split("\0") if name]


def _run_git(folder: Path, arguments: Sequence[str], given: str, variables: Mapping[str, Path]) -> bytes:
    """Runs git with none of the user's settings."""
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", "GIT_CONFIG_GLOBAL": os.devnull}
    env |= dict.fromkeys(("GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM", "GIT_LITERAL_PATHSPECS"), "1")
    env["GIT_NO_LAZY_FETCH"] = "1"  # A missing object must not start a program that a repository names.
    try:
        done = subprocess.run(
            ["git", *(word for it in SETTINGS for word in ("-c", it)), "--no-optional-locks", *arguments],
            cwd=folder,
            env=env | {name: str(value) for name, value in variables.items()},
            input=os.fsencode(given),
            capture_output=True,
            timeout=PATIENCE,
        )
    except FileNotFoundError as error:
        cause = (
            phrase("git is not installed") if error.filename == "git" else phrase("the folder is not there")
        )
        raise NoCheckpoint(cause) from None
    except subprocess.TimeoutExpired:
        raise NoCheckpoint(phrase("git did not finish")) from None
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace").strip()[-200:].replace("`", "'"))
        raise GitFailed(phrase("git failed: `{error}`", error=said))
    return done.stdout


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

    def contents(self, blobs: Sequence[str]) -> Iterator[list[bytes]]:
        """Yields these contents in order and checked, a few megabytes at a time."""
        sizes = self._on_objects(blobs, "cat-file", "--batch-check=%(objectsize)").splitlines()
        if not all(map(bytes.isdigit, sizes)):
            raise GitFailed(DAMAGED)
        batch: list[tuple[str, int]] = []
        held = 0
        for blob, size in zip(blobs, map(int, sizes), strict=True):
            if held + size > BATCH_BYTES or len(batch) == BATCH_FILES:
                yield self._read(batch)
                batch = []
                held = 0
            batch.append((blob, size))
            held += size
        yield self._read(batch)

    def _read(self, batch: list[tuple[str, int]]) -> list[bytes]:
        output = self._on_objects([blob for blob, _ in batch], "cat-file", "--batch=")
        contents = []
        position = 0
        for blob, size in batch:  # A line break stands before each content, and another after it.
            contents.append(output[position + 1 : position + 1 + size])
            position += size + 2
            if blob_of(contents[-1]) != blob:
                raise GitFailed(DAMAGED)
        return contents

    def _on_objects(self, ids: Iterable[str], *arguments: str) -> bytes:
        places = {"GIT_DIR": self.git_folder, "GIT_INDEX_FILE": self.index}
        return _run_git(self.folder, arguments, "".join(f"{it}\n" for it in ids), places)

    def has_room_for(self, size: int) -> bool:
        return shutil.disk_usage(self.folder).free >= SPARE_BYTES + size

    def compare(self, before: str, after: str, *options: str) -> list[str]:
        plain = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")
        return self.git(self.folder, *plain, *options, before, after, index=self.scratch_index)

    def keep_only(self, trees: Sequence[str]) -> None:
        """Deletes all that neither these trees nor the last record needs."""
        self.git(self.folder, "prune", "--expire=now", "--", *trees)
        if packs := list(self.git_folder.glob("objects/pack/pack-*")):
            self._repack(trees, packs)

    def _repack(self, trees: Sequence[str], packs: list[Path]) -> None:
        """Replaces the packs with one of what is still needed, since pruning takes nothing out of a pack."""
        listing = ("rev-list", "--objects", "--no-object-names", "--indexed-objects", "--stdin")
        needed = set(self._on_objects(trees, *listing).decode().split())
        everything = ("cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objectsize:disk)")
        sizes = {
            name: int(size)
            for name, size in map(str.split, self._on_objects((), *everything).decode().splitlines())
        }
        kept = sum(size for name, size in sizes.items() if name in needed)
        if kept >= sum(sizes.values()) * (1 - DEAD_SHARE) or not self.has_room_for(kept):
            return
        packing = ("pack-objects", "-q", "--window=0", str(self.git_folder / "objects/pack/pack"))
        new_name = f"pack-{self._on_objects(sorted(needed), *packing).decode().strip()}"
        for path in sorted(packs):  # An index goes before its pack, which git then no longer sees.
            if path.stem != new_name:
                path.unlink()
        self.git(self.folder, "prune-packed", "-q")
