"""Putting a run's files back as they were, without losing a byte that no checkpoint holds."""

import contextlib
import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

from bridge.agents.checkpoints.snapshots import (
    LARGEST_FILE,
    Change,
    Entry,
    GitFailed,
    Repository,
    blob_of,
    parents_of,
)
from bridge.store.files import write_synced

DRAFT = ".claw-restoring"


class Restoring:
    """Takes each name from its change's `after` to its `before`. Every step is safe to repeat."""

    def __init__(self, store: Repository, project: Path, changes: Mapping[str, Change], tree: str) -> None:
        self._store = store
        self._project = project
        self._changes = changes
        self._tree = tree  # It holds the wanted contents.
        self._unpacked = store.folder / "unpacked"

    def obstacles(self, *, is_resuming: bool) -> list[str]:
        """Returns the names that have changed since. One that is half way there is fine once that has begun."""
        return [name for name in self._changes if not self._is_clear(name, is_resuming)]

    def unpack(self) -> None:
        """Reads and checks all the wanted contents, so that a broken store is found before any file is touched."""
        shutil.rmtree(self._unpacked, ignore_errors=True)
        with self._store.in_use():
            self._store.unpack(self._tree, self._unpacked)
            for name, (wanted, _) in self._changes.items():
                if wanted and wanted.blob and blob_of(self._unpacked / name) != wanted.blob:
                    raise GitFailed("its store is damaged")

    def carry_out(self) -> list[str]:
        """Changes the files, and returns the names that it had to leave as they are."""
        left = self.obstacles(is_resuming=True)
        changes = sorted(it for it in self._changes.items() if it[0] not in left)
        for name, (wanted, _) in reversed(changes):  # A folder comes after all that is in it.
            if (found := self._at(name)) and (not wanted or wanted.is_folder != found.is_folder):
                self._remove(name, found, must_go=wanted is not None)
        for name, (wanted, _) in changes:
            if wanted and self._at(name) != wanted:
                self._put(name, wanted)
        for name, (wanted, _) in reversed(changes):  # A folder's own mode may forbid writing in it.
            if wanted and wanted.is_folder:
                os.chmod(self._project / name, stat.S_IMODE(wanted.mode))
        shutil.rmtree(self._unpacked, ignore_errors=True)
        return left

    def _at(self, name: str) -> Entry | None:
        """Returns what stands under a name. Nothing stands behind a link."""
        path = self._project / name
        if not (all(map(self._is_folder, parents_of(name))) and os.path.lexists(path)):
            return None
        found = path.lstat()
        is_small_file = stat.S_ISREG(found.st_mode) and found.st_size <= LARGEST_FILE
        return Entry(found.st_mode, blob_of(path) if is_small_file or stat.S_ISLNK(found.st_mode) else "")

    def _is_folder(self, name: str) -> bool:
        return (self._project / name).is_dir() and not (self._project / name).is_symlink()

    def _is_clear(self, name: str, is_resuming: bool) -> bool:
        if name not in self._changes:
            return False
        found, (wanted, expected) = self._at(name), self._changes[name]
        in_the_way = (it for it in parents_of(name) if not self._is_folder(it))
        existing = (it for it in in_the_way if os.path.lexists(self._project / it))
        if wanted and not all(self._is_clear(it, is_resuming) for it in existing):
            return False
        if found and found.is_folder:
            if wanted and not wanted.is_folder:  # It must make way, so it may hold nothing else.
                return bool(expected and expected.is_folder) and self._holds_only_the_runs(name, is_resuming)
            return not expected or expected.is_folder or (is_resuming and wanted is not None)
        is_other_kind = not (wanted and expected) or wanted.is_folder != expected.is_folder
        if is_resuming and (found == wanted or (not found and is_other_kind)):
            return True
        return found == expected or (expected is not None and expected.is_folder and not (found and wanted))

    def _holds_only_the_runs(self, folder: str, is_resuming: bool) -> bool:
        def is_the_runs(name: str) -> bool:
            if not self._is_clear(name, is_resuming):
                return False
            if self._is_folder(name):
                return self._holds_only_the_runs(name, is_resuming)
            return self._at(name) == self._changes[name].after

        return all(is_the_runs(f"{folder}/{it}") for it in os.listdir(self._project / folder))

    def _remove(self, name: str, found: Entry, *, must_go: bool) -> None:
        if found.is_folder:
            with contextlib.suppress(*() if must_go else (OSError,)):  # It stays if it holds anything else.
                os.rmdir(self._project / name)
        elif found == self._changes[name].after:
            os.unlink(self._project / name)

    def _put(self, name: str, wanted: Entry) -> None:
        path = self._project / name
        (path if wanted.is_folder else path.parent).mkdir(parents=True, exist_ok=True)
        if not wanted.is_folder:
            draft = path.with_name(DRAFT)
            draft.unlink(missing_ok=True)
            try:
                if stat.S_ISLNK(wanted.mode):
                    draft.symlink_to(os.readlink(self._unpacked / name))
                else:
                    write_synced(draft, (self._unpacked / name).read_bytes(), 0o600)
                    draft.chmod(stat.S_IMODE(wanted.mode))
                os.rename(draft, path)
            except OSError:
                draft.unlink(missing_ok=True)
                raise
