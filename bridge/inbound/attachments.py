"""Attachments as files in `inbox/files/`."""

import asyncio
import os
import re
import shutil
import time
from functools import partial
from pathlib import Path

from bridge.basics.ids import folder_name
from bridge.basics.waiting import in_own_thread
from bridge.clawchat import downloads
from bridge.clawchat.downloads import NotFetched
from bridge.config.home import Home
from bridge.formats.turn import File
from bridge.rules.reasons import Reason
from bridge.rules.values import Attachment, Message, Stored
from bridge.store.history import History

TURN_FILES = 20
TURN_SECONDS = 120
ERRORS_KEPT = 1000
NOT_WOKEN = "files are fetched only for a turn that wakes the host"


class Attachments:
    """Downloads a turn's files, and says where each one is or why it is missing."""

    def __init__(self, home: Home, media_url: str, history: History) -> None:
        self._home = home
        self._media_url = media_url
        self._history = history
        # A failed download is not tried again, or a dead link in the context would delay every later turn.
        self._errors: dict[Path, str] = {}

    def describe(self, message: Message) -> list[File]:
        described = []
        for path, (kind, name, mime, size, url) in self._places(message):
            file = File(kind=kind, name=name, mime=mime, size=size, url=url, path=str(path))
            if not os.path.isfile(path):
                file["path"], file["error"] = None, self._errors.get(path, NOT_WOKEN)
            described.append(file)
        return described

    async def fetch(self, batch: list[Stored], context: list[Stored]) -> None:
        messages = [stored.message for stored in (*batch, *reversed(context))]
        wanted = [
            (path, attachment)
            for message in messages
            for path, attachment in self._places(message)
            if path not in self._errors and not os.path.isfile(path)
        ]
        for path, _ in wanted[TURN_FILES:]:
            self._note_error(path, f"one turn fetches at most {TURN_FILES} files")
        await asyncio.gather(*(self._fetch_one(*place) for place in wanted[:TURN_FILES]))
        for message in messages:
            if message.attachments:
                self.discard_if_recalled(message.id)

    def discard_if_recalled(self, message_id: str) -> None:
        if self._history.reason(message_id) is Reason.RECALLED:
            shutil.rmtree(self._home.downloads / folder_name(message_id), ignore_errors=True)

    def _places(self, message: Message) -> list[tuple[Path, Attachment]]:
        folder = self._home.downloads / folder_name(message.id)
        return [(folder / safe_name(n, file.name), file) for n, file in enumerate(message.attachments, 1)]

    async def _fetch_one(self, path: Path, attachment: Attachment) -> None:
        try:
            if not attachment.url:
                raise NotFetched("it came without an address")
            if (attachment.size or 0) > downloads.SIZE_LIMIT:
                raise NotFetched(downloads.TOO_LARGE)
            async with asyncio.timeout(TURN_SECONDS):
                await in_own_thread(partial(self._download, attachment.url, path))
        except NotFetched as error:
            self._note_error(path, str(error))
        except TimeoutError:
            self._note_error(path, downloads.TOO_SLOW)
        except (OSError, UnicodeError) as error:  # the second is a name that the locale cannot spell
            self._note_error(path, f"it could not be saved: {getattr(error, 'strerror', 'its name')}")

    def _download(self, url: str, path: Path) -> None:
        draft = self._home.scratch / os.urandom(8).hex()
        try:
            with draft.open("wb") as file:
                deadline = time.monotonic() + TURN_SECONDS
                downloads.fetch(url, self._media_url, file.write, deadline)
                file.flush()
                os.fsync(file.fileno())
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)

    def _note_error(self, path: Path, error: str) -> None:
        self._errors[path] = error
        if len(self._errors) > ERRORS_KEPT:
            del self._errors[next(iter(self._errors))]


def safe_name(number: int, name: str) -> str:
    """Returns a harmless file name. The number keeps namesakes apart, and stops a CLI obeying an AGENTS.md."""
    last_part = re.split(r"[/\\]", name[-200:])[-1]
    tidy = re.sub(r"[^\w.-]+", "_", last_part)[-60:].strip(".")
    return f"{number}-{tidy or 'file'}"
