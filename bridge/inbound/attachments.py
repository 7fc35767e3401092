"""Attachments as files in `inbox/files/`, and the words of those that are voice notes.

Downloads stay within CLAW_DOWNLOADS_MB, and never fill the disk.
"""

import asyncio
import contextlib
import os
import re
import shutil
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bridge.basics import media_types
from bridge.basics.ids import folder_name
from bridge.basics.running import ThreadLimit, log, result_within
from bridge.clawchat.media import SIZE_LIMIT, TOO_LARGE, TOO_SLOW, NotFetched, Unavailable
from bridge.config.home import Home, json_names
from bridge.config.settings import Settings
from bridge.formats.turn import File
from bridge.rules.batch import NEWEST_MEDIA
from bridge.rules.values import Attachment, Message, Reason
from bridge.store import files
from bridge.store.disk import Disk
from bridge.store.history import History, Transcript
from bridge.store.search import ids_with_files_from

DOWNLOAD_SECONDS = 120
QUEUE_SECONDS = 300
RETRY_PAUSES = (0.5, 2)
# Each download holds two file descriptors. The owner's have their own limit, so they never wait for a guest's.
OWNERS_AT_ONCE = 6
GUESTS_AT_ONCE = 24
LEAST_FREE = 200 << 20
OVER_CAP = "there is no room for it within CLAW_DOWNLOADS_MB"
DISK_LOW = "it would leave less than 200 MiB free on the disk"

TURN_FILES = 20
ERRORS_KEPT = 1000
NOT_FETCHED = f"only a turn that wakes the host fetches files, and at most {TURN_FILES}"

# Takes a file's path, and whether it is from the owner's direct chat.
Transcribe = Callable[[str, bool], Awaitable[Transcript]]


class DownloadSpace:
    """Grants room to downloads, deleting the oldest files that no waiting turn names. Any thread may call it.

    The owner's files go last, and only for another of theirs. Otherwise a stranger could push them all out.
    """

    def __init__(self, home: Home, cap: int, owner_id: str) -> None:
        self._home = home
        self._owner_id = owner_id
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

    def reserve(self, size: int, folder: str) -> None:
        """Promises a download to that folder that many more bytes, or raises NotFetched."""
        with self._lock:
            if self._stored is None or self._shortfall(self._stored, size) > 0:
                self._make_room(size, folder)
            self._promised += size

    def settle(self, reserved: int, stored: int) -> None:
        with self._lock:
            self._promised -= reserved
            self._stored = (self._stored or 0) + stored

    def _shortfall(self, stored: int, size: int) -> int:
        wanted = self._promised + size
        return max(stored + wanted - self._cap, LEAST_FREE + wanted - shutil.disk_usage(self._home.root).free)

    def _make_room(self, size: int, folder: str) -> None:
        """Counts the folder afresh. It deletes nothing unless that would really make the room."""
        by_age = sorted(files.under(self._home.downloads), key=lambda it: it[1].st_mtime)
        self._stored = sum(found.st_size for _, found in by_age)
        shortfall = self._shortfall(self._stored, size)
        if shortfall <= 0:
            return
        needed = set(self._in_use) | self._named_in_inbox()  # In this order, a turn that lands now is in one.
        owners = set(map(folder_name, ids_with_files_from(self._home.database, self._owner_id)))
        if folder not in owners:
            needed |= owners
        by_age.sort(key=lambda it: it[0].parent.name in owners)
        spare = {path: found.st_size for path, found in by_age if path.parent.name not in needed}
        if sum(spare.values()) < shortfall:
            raise NotFetched(OVER_CAP if self._stored + self._promised + size > self._cap else DISK_LOW)
        for path, freed in spare.items():
            if shortfall <= 0:
                break
            files.delete(path, self._home.downloads)
            shortfall -= freed
            self._stored -= freed

    def _named_in_inbox(self) -> set[str]:
        known = self._named_by
        self._named_by = {}
        for name in json_names(self._home.inbox):
            with contextlib.suppress(OSError):
                self._named_by[name] = known[name] if name in known else self._home.downloads_named_in(name)
        return {folder for folders in self._named_by.values() for folder in folders}


class Downloader:
    """Downloads a few files at a time, within the space allowed, and tries again after a passing fault."""

    def __init__(self, home: Home, settings: Settings, owner_id: str) -> None:
        self._media_url = settings.media_url
        self._scratch = home.scratch
        self.space = DownloadSpace(home, settings.downloads_mb << 20, owner_id)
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
                download = await threads.start(partial(self._download_with_retries, attachment.url, path))
                await result_within(download, DOWNLOAD_SECONDS)
        except TimeoutError:
            raise NotFetched(TOO_SLOW) from None
        except (OSError, UnicodeError) as error:  # The second is for a name that the locale cannot spell.
            raise NotFetched(f"it could not be saved: {getattr(error, 'strerror', 'its name')}") from None
        except NotFetched:
            raise
        except Exception as error:  # noqa: BLE001 - The message is stored, so a crash would come back at every start.
            kind = type(error).__name__
            log.error("A download failed with %s, which is a bug in the bridge or a library.", kind)
            raise NotFetched(f"the download failed ({kind})") from None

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
        reserved = 0
        stored = 0

        def expect(size: int) -> None:
            nonlocal reserved
            if size > reserved:
                self.space.reserve(size - reserved, path.parent.name)
                reserved = size

        def write(chunk: bytes) -> None:
            expect(file.tell() + len(chunk))  # A server may announce no length, or a false one.
            file.write(chunk)

        with draft.open("wb") as file:
            try:
                downloads.fetch(url, self._media_url, write, deadline, expect)
                file.flush()
                files.sync(file.fileno())
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(path)
                stored = file.tell()
            finally:
                draft.unlink(missing_ok=True)
                self.space.settle(reserved, stored)


@dataclass(kw_only=True, repr=False, eq=False)
class Attachments:
    """Has a turn's files downloaded, and says where each one is or why it is missing."""

    downloader: Downloader
    transcriber: Transcribe | None
    disk: Disk
    history: History
    home: Home

    def __post_init__(self) -> None:
        self._folder = self.home.downloads
        self._errors: dict[str, str] = {}  # by path

    def describe(self, message: Message) -> list[File]:
        described = []
        has_audio = any(attachment.kind == "audio" for attachment in message.attachments)
        transcripts = self.history.transcripts(message.id) if has_audio else {}
        for position, (path, attachment) in enumerate(self._places(message)):
            kind, name, mime, size, url, duration_ms = attachment
            file = File(kind=kind, name=name, mime=mime, size=size, url=url, path=path)
            if not os.path.isfile(path):
                file["path"] = None
                file["error"] = self._errors.get(path, NOT_FETCHED)
            if kind == "audio" and duration_ms is not None:
                file["duration_ms"] = duration_ms
            if transcript := transcripts.get(position):
                if transcript.error:
                    file["transcript_error"] = transcript.error
                else:
                    file["transcript"] = transcript.text or ""
            described.append(file)
        return described

    @contextlib.asynccontextmanager
    async def fetched(
        self, new: Sequence[Message], context: Sequence[Message], *, for_owner: bool
    ) -> AsyncIterator[None]:
        """Fetches the new messages' files and then the context's, and keeps them until the block ends.

        In the context, a file that has failed is not tried again, or a dead link would delay every later turn.
        """
        with contextlib.ExitStack() as kept:
            room = TURN_FILES
            for messages, is_new in ((new, True), (context, False)):
                with_files = [message for message in messages if message.attachments]
                kept.enter_context(self.downloader.space.keeping(folder_name(it.id) for it in with_files))
                places = dict(place for message in with_files for place in self._places(message))
                missing = (path for path in places if not os.path.isfile(path))
                wanted = [path for path in missing if is_new or path not in self._errors]
                if is_new:
                    wanted.sort(key=self._newest_media(with_files).__contains__, reverse=True)
                await asyncio.gather(*(self._fetch(path, places[path], for_owner) for path in wanted[:room]))
                room = max(0, room - len(wanted))
                for message in with_files:
                    self.discard_if_recalled(message.id)
            yield

    async def transcribe(self, messages: Sequence[Message], *, for_owner: bool) -> None:
        """Gives each of the newest notes a transcript or an error, and never runs the command twice on one.

        It takes messages oldest first, whose files have been fetched. One given twice counts at its later place.
        """
        newest_first = {
            (message.id, position): message
            for message in reversed(messages)
            for position, attachment in reversed(list(enumerate(message.attachments)))
            if attachment.kind == "audio"
        }
        for (message_id, position), message in reversed(list(newest_first.items())[:NEWEST_MEDIA]):
            earlier = self.history.transcripts(message_id).get(position)
            if not (earlier and earlier.is_final):
                transcript = await self._transcript(self.describe(message)[position]["path"], for_owner)
                await self.disk.commit(self.history.put_transcript, message_id, position, transcript)

    async def _transcript(self, path: str | None, for_owner: bool) -> Transcript:
        if not self.transcriber:
            return Transcript(error="CLAW_TRANSCRIBE_CMD is not set", is_final=False)
        if not path:
            return Transcript(error="the file was not fetched", is_final=False)
        return await self.transcriber(path, for_owner)

    def discard_if_recalled(self, message_id: str) -> None:
        if self.history.reason(message_id) is Reason.RECALLED:
            shutil.rmtree(self._folder / folder_name(message_id), ignore_errors=True)

    def _newest_media(self, messages: Sequence[Message]) -> set[str]:
        """Returns the paths of the notes and pictures that a model can be given, which are fetched first."""
        places = [place for it in sorted(messages, key=lambda it: it.sent_at) for place in self._places(it)]
        by_kind = ([path for path, file in places if file.kind == kind] for kind in ("audio", "image"))
        return {path for paths in by_kind for path in paths[-NEWEST_MEDIA:]}

    def _places(self, message: Message) -> list[tuple[str, Attachment]]:
        folder = f"{self._folder}/{folder_name(message.id)}"
        places = []
        for number, file in enumerate(message.attachments, 1):
            path = f"{folder}/{safe_name(number, file.name)}"
            # Release 1.0.0 added no extension, and its files keep their names.
            if not os.path.splitext(path)[1] and not os.path.isfile(path):
                path += media_types.extension_for(file.mime)
            places.append((path, file))
        return places

    async def _fetch(self, path: str, attachment: Attachment, for_owner: bool) -> None:
        try:
            await self.downloader.fetch(attachment, Path(path), for_owner=for_owner)
        except NotFetched as error:
            self._errors[path] = str(error)
            if len(self._errors) > ERRORS_KEPT:
                del self._errors[next(iter(self._errors))]


def safe_name(number: int, name: str) -> str:
    """Returns a harmless file name. The number keeps namesakes apart, and stops a CLI obeying an AGENTS.md."""
    last_part = re.split(r"[/\\]", name[-200:])[-1]
    tidy = re.sub(r"[^\w.-]+", "_", last_part)[-60:].strip(".")
    return f"{number}-{tidy or 'file'}"
