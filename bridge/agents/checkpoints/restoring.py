"""Writing a run's files back, without losing a byte that no checkpoint holds."""

import contextlib
import os
import stat
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bridge.agents.checkpoints import snapshots
from bridge.agents.checkpoints.changes import Change
from bridge.agents.checkpoints.snapshots import parents_of
from bridge.agents.checkpoints.store import Entry, Repository, blob_of
from bridge.basics.ids import folder_name
from bridge.store import files

DRAFT = ".claw-restoring-"
WRITERS = 8  # The disk saves the files of several writers in one go.


class Sighting(NamedTuple):
    """What stood under a name when it was looked at, and enough to tell later that it has changed."""

    entry: Entry | None = None
    version: tuple[int, int, int] | None = None


class Restoring:
    """Takes each name from its change's `after` to its `before`. Every step is safe to repeat.

    `is_resuming` says that this has been begun before, so that a name may be half way there.
    """

    def __init__(
        self, store: Repository, project: Path, changes: Mapping[str, Change], *, is_resuming: bool
    ) -> None:
        self._store = store
        self._root = str(project)
        self._changes = changes
        self._is_resuming = is_resuming
        self._sightings: dict[str, Sighting] = {}
        self._clear = [name for name in sorted(changes) if self._is_clear(name)]

    @property
    def clear(self) -> list[str]:
        """The names that it can take back, in order. The others have changed since."""
        return self._clear

    def begun(self) -> list[str]:
        """Returns the names that have been taken at least half way."""
        return [name for name in self._clear if self._at(name) != self._changes[name].after]

    def check_store(self) -> None:
        """Reads all the wanted contents, so that a broken store is found before any file is touched."""
        with self._store.in_use():
            for _ in self._store.contents([entry.blob for entry in self._to_write().values()]):
                continue

    def carry_out(self) -> list[str]:
        """Changes the files, and returns the names that it has taken back."""
        to_write = self._to_write()
        if self._is_resuming:
            for name in self._changes:
                with contextlib.suppress(OSError):
                    os.unlink(self._draft_for(name))
        left = {name for name in reversed(self._clear) if not self._make_way(name)}  # A folder goes last.
        wanted = {name: self._changes[name].before for name in self._clear if name not in left}
        folders = {name: entry for name, entry in wanted.items() if entry and entry.is_folder}
        parents = {name.rpartition("/")[0] for name in to_write if name not in left}
        for name in sorted(parents | folders.keys()):
            os.makedirs(self._path(name), exist_ok=True)
        left |= self._write({name: entry for name, entry in to_write.items() if name not in left})
        for name in {name.rpartition("/")[0] for name in wanted}:
            with contextlib.suppress(*snapshots.OUT_OF_REACH):
                files.sync_folder(self._path(name))
        for name, entry in reversed(folders.items()):  # A folder's own mode may forbid writing in it.
            os.chmod(self._path(name), stat.S_IMODE(entry.mode))
        return [name for name in self._clear if name not in left]

    # Looking

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _draft_for(self, name: str) -> str:
        return f"{os.path.dirname(self._path(name))}/{DRAFT}{folder_name(name)}"

    def _at(self, name: str) -> Entry | None:
        """Returns what stood under a name when it was first looked at. Nothing stands behind a link."""
        if name not in self._sightings:
            parent = name.rpartition("/")[0]
            self._sightings[name] = _sighting(self._path(name)) if self._is_folder(parent) else Sighting()
        return self._sightings[name].entry

    def _is_folder(self, name: str) -> bool:
        return not name or bool((found := self._at(name)) and found.is_folder)

    def _is_untouched(self, name: str) -> bool:
        """Returns whether a file is still as it was seen. The owner may save it while others are being put back."""
        return _version_at(self._path(name)) == self._sightings[name].version

    def _is_clear(self, name: str) -> bool:
        if name not in self._changes:
            return False
        found = self._at(name)
        (wanted, expected) = self._changes[name]
        if wanted and not found:
            in_the_way = (it for it in parents_of(name) if self._at(it) and not self._is_folder(it))
            if not all(map(self._is_clear, in_the_way)):
                return False
        if found and found.is_folder:
            if wanted and not wanted.is_folder:  # It must make way, so it may hold nothing else.
                return bool(expected and expected.is_folder) and self._holds_only_the_runs(name)
            return not expected or expected.is_folder or (self._is_resuming and wanted is not None)
        if not found and wanted and expected and wanted.is_folder != expected.is_folder:
            return True  # The one has made way, and the other is yet to come.
        if self._is_resuming and found == wanted:
            return True
        return found == expected or (expected is not None and expected.is_folder and not (found and wanted))

    def _holds_only_the_runs(self, folder: str) -> bool:
        def is_the_runs(name: str) -> bool:
            if not self._is_clear(name):
                return False
            if self._is_folder(name):
                return self._holds_only_the_runs(name)
            return self._at(name) == self._changes[name].after

        return all(is_the_runs(f"{folder}/{it}") for it in os.listdir(self._path(folder)))

    def _to_write(self) -> dict[str, Entry]:
        wanted = ((name, self._changes[name].before) for name in self._clear)
        return {name: entry for name, entry in wanted if entry and entry.blob and self._at(name) != entry}

    # Changing

    def _make_way(self, name: str) -> bool:
        """Removes what must go. Returns False if it has been changed just now, and must stay."""
        found = self._at(name)
        (wanted, expected) = self._changes[name]
        if not found or (wanted and wanted.is_folder == found.is_folder):
            return True
        if found.is_folder:
            try:
                os.rmdir(self._path(name))
            except OSError:
                return not wanted  # It stays if it holds anything else.
        elif found == expected:
            if not self._is_untouched(name):
                return False
            os.unlink(self._path(name))
        self._sightings[name] = Sighting()
        return True

    def _write(self, entries: dict[str, Entry]) -> set[str]:
        """Writes these files, and returns those that it had to leave."""
        left: set[str] = set()
        names = iter(entries)
        with self._store.in_use(), ThreadPoolExecutor(WRITERS) as writers:
            for contents in self._store.contents([entry.blob for entry in entries.values()]):
                batch = list(islice(names, len(contents)))
                modes = [entries[name].mode for name in batch]
                written = writers.map(self._put, batch, modes, contents)
                left.update(name for name, is_written in zip(batch, written, strict=True) if not is_written)
        return left

    def _put(self, name: str, mode: int, content: bytes) -> bool:
        draft = self._draft_for(name)
        try:
            if stat.S_ISLNK(mode):
                os.symlink(content, draft)
            else:
                files.write_synced(Path(draft), content, 0o600)
                os.chmod(draft, stat.S_IMODE(mode))
            if self._is_untouched(name):
                os.rename(draft, self._path(name))
                return True
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise
        os.unlink(draft)
        return False


def _sighting(path: str) -> Sighting:
    """Looks at what stands there. Content that no record could hold is not read, and so equals none."""
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return Sighting()
    blob = ""
    with contextlib.suppress(*snapshots.OUT_OF_REACH):
        if stat.S_ISLNK(found.st_mode):
            blob = blob_of(os.readlink(os.fsencode(path)))
        elif stat.S_ISREG(found.st_mode) and found.st_size <= snapshots.LARGEST_FILE:
            with open(path, "rb", buffering=0) as file:
                blob = blob_of(file.readall())
    return Sighting(Entry(found.st_mode, blob), (found.st_ino, found.st_size, found.st_mtime_ns))


def _version_at(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
