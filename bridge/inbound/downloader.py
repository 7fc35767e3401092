"""Getting one attachment onto the disk."""

import asyncio
import logging
import os
import time
from functools import partial
from pathlib import Path
from typing import BinaryIO

from bridge.basics.waiting import ThreadLimit
from bridge.clawchat.media import SIZE_LIMIT, TOO_LARGE, TOO_SLOW, NotFetched, Unavailable
from bridge.inbound.download_space import DownloadSpace
from bridge.rules.values import Attachment

log = logging.getLogger(__name__)

DOWNLOAD_SECONDS = 120
QUEUE_SECONDS = 300
RETRY_PAUSES = (0.5, 2)
# Each download holds two file descriptors. The owner's have their own limit, so they never wait for a guest's.
OWNERS_AT_ONCE = 6
GUESTS_AT_ONCE = 24


class Downloader:
    """Downloads a few files at a time, within the space allowed, and tries again after a passing fault."""

    def __init__(self, media_url: str, scratch: Path, space: DownloadSpace) -> None:
        self._media_url = media_url
        self._scratch = scratch
        self._space = space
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
            sink, stored = _Sink(file, self._space), 0
            try:
                downloads.fetch(url, self._media_url, sink.write, deadline, sink.expect)
                file.flush()
                os.fsync(file.fileno())
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(path)
                stored = file.tell()
            finally:
                draft.unlink(missing_ok=True)
                self._space.settle(sink.reserved, stored)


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
