"""Getting attachments onto the disk, within CLAW_DOWNLOADS_MB and without filling it."""

import asyncio
import contextlib
import logging
import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from bridge.basics.waiting import ThreadLimit
from bridge.clawchat.media import SIZE_LIMIT, TOO_LARGE, TOO_SLOW, NotFetched, Unavailable
from bridge.config.home import Home, json_names
from bridge.rules.values import Attachment
from bridge.store import files

log = logging.getLogger(__name__)

DOWNLOAD_SECONDS = 120
QUEUE_SECONDS = 300
RETRY_PAUSES = (0.5, 2)
# Each download holds two file descriptors. The owner's have their own limit, so they never wait for a guest's.
OWNERS_AT_ONCE = 6
GUESTS_AT_ONCE = 24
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


class Downloader:
    """Downloads a few files at a time, within the space allowed, and tries again after a passing fault."""

    def __init__(self, home: Home, media_url: str, cap: int) -> None:
        self._media_url = media_url
        self._scratch = home.scratch
        self.space = DownloadSpace(home, cap)
        self._owners = ThreadLimit(OWNERS_AT_ONCE)
        self._guests = ThreadLimit(GUESTS_AT_ONCE)

    async def fetch(self, attachment: Attachment, path: Path, *, for_owner: bool) -> None:
        """Raises NotFetched, with words that are safe to put in a turn."""
        if not attachment.url:
            raise NotFetched("it came without an address")
        if (attachment.size or 0) > SIZE_LIMIT:
            raise NotFetched(TOO_LARGE)
        threads = self._owners if for_owner else self._guests
        try:
            async with asyncio.timeout(QUEUE_SECONDS + DOWNLOAD_SECONDS):
                await threads.run(
                    partial(self._download_with_retries, attachment.url, path), DOWNLOAD_SECONDS
                )
        except TimeoutError:
            raise NotFetched(TOO_SLOW) from None
        except (OSError, UnicodeError) as error:  # The second is for a name that the locale cannot spell.
            raise NotFetched(f"it could not be saved: {getattr(error, 'strerror', 'its name')}") from None
        except NotFetched:
            raise
        except Exception as error:  # noqa: BLE001 - The message is stored, so a crash would come back at every start.
            log.error(
                "A download failed with %s, which is a bug in the bridge or a library.", type(error).__name__
            )
            raise NotFetched(f"the download failed ({type(error).__name__})") from None

    def _download_with_retries(self, url: str, path: Path) -> None:
        deadline = time.monotonic() + DOWNLOAD_SECONDS
        for pause in RETRY_PAUSES:
            try:
                return self._download(url, path, deadline)
            except Unavailable:
                time.sleep(pause)
        return self._download(url, path, deadline)

    def _download(self, url: str, path: Path, deadline: float) -> None:
        from bridge.clawchat import downloads  # It loads requests, which connecting must not wait for.

        draft = self._scratch / os.urandom(8).hex()
        with draft.open("wb") as file:
            sink, stored = _Sink(file, self.space), 0
            try:
                downloads.fetch(url, self._media_url, sink.write, deadline, sink.expect)
                file.flush()
                files.sync(file.fileno())
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(path)
                stored = file.tell()
            finally:
                draft.unlink(missing_ok=True)
                self.space.settle(sink.reserved, stored)


class _Sink:
    """Writes a download, asking for room first. A server may announce no length, or a false one."""

    def __init__(self, file: BinaryIO, space: DownloadSpace) -> None:
        self._file = file
        self._space = space
        self.reserved = 0

    def expect(self, size: int) -> None:
        if size > self.reserved:
            self._space.reserve(size - self.reserved)
            self.reserved = size

    def write(self, chunk: bytes) -> None:
        self.expect(self._file.tell() + len(chunk))
        self._file.write(chunk)
