"""Keeping `inbox/files/` within CLAW_DOWNLOADS_MB, and the disk from filling up."""

import contextlib
import os
import shutil
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bridge.clawchat.media import NotFetched
from bridge.config.home import Home, json_names

LEAST_FREE = 200 << 20
OVER_CAP = "there is no room for it within CLAW_DOWNLOADS_MB"
DISK_LOW = "it would leave less than 200 MiB free on the disk"


class _Kept(NamedTuple):
    """One downloaded file. These sort oldest first."""

    modified: float
    size: int
    path: Path


class DownloadSpace:
    """Grants room to downloads, deleting the oldest files that no waiting turn names. Any thread may call it."""

    def __init__(self, home: Home, cap: int) -> None:
        self._home = home
        self._cap = cap
        self._lock = threading.Lock()
        self._stored: int | None = None  # Others delete files too, so this can be too high, but not too low.
        self._promised = 0  # to the downloads under way
        self._in_use: Counter[str] = Counter()
        self._named_by: dict[str, set[str]] = {}  # the folders that each turn file names

    @contextlib.contextmanager
    def keeping(self, folders: Iterable[str]) -> Iterator[None]:
        """Protects these messages' folders while their turn is being made. Only the event loop calls this."""
        kept = Counter(folders)
        self._in_use = self._in_use + kept
        try:
            yield
        finally:
            self._in_use = self._in_use - kept

    def reserve(self, size: int) -> None:
        """Promises a download that many more bytes, or raises NotFetched."""
        with self._lock:
            if self._stored is None or self._shortfall(self._stored, size) > 0:
                self._make_room(size)
            self._promised += size

    def settle(self, reserved: int, stored: int) -> None:
        with self._lock:
            self._promised -= reserved
            self._stored = (self._stored or 0) + stored

    def _shortfall(self, stored: int, size: int) -> int:
        wanted = self._promised + size
        return max(stored + wanted - self._cap, LEAST_FREE + wanted - shutil.disk_usage(self._home.root).free)

    def _make_room(self, size: int) -> None:
        """Counts the folder afresh. It deletes nothing unless that would really make the room."""
        files = sorted(self._files())
        self._stored = sum(file.size for file in files)
        shortfall = self._shortfall(self._stored, size)
        if shortfall <= 0:
            return
        needed = set(self._in_use) | self._named_in_inbox()  # In this order, a turn that lands now is in one.
        spare = [file for file in files if file.path.parent.name not in needed]
        if sum(file.size for file in spare) < shortfall:
            raise NotFetched(OVER_CAP if self._stored + self._promised + size > self._cap else DISK_LOW)
        for file in spare:
            if shortfall <= 0:
                break
            file.path.unlink(missing_ok=True)
            shortfall -= file.size
            self._stored -= file.size
            if file.path.parent != self._home.downloads:
                with contextlib.suppress(OSError):
                    file.path.parent.rmdir()

    def _files(self) -> Iterator[_Kept]:
        for parent, _, names in os.walk(self._home.downloads):
            for name in names:
                with contextlib.suppress(OSError):
                    found = os.lstat(path := Path(parent, name))
                    yield _Kept(found.st_mtime, found.st_size, path)

    def _named_in_inbox(self) -> set[str]:
        known, self._named_by = self._named_by, {}
        for name in json_names(self._home.inbox):
            with contextlib.suppress(OSError):
                self._named_by[name] = known[name] if name in known else self._home.downloads_named_in(name)
        return {folder for folders in self._named_by.values() for folder in folders}
