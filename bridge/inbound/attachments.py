"""Attachments as files in `inbox/files/`, and the words of those that are voice notes."""

import asyncio
import contextlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from bridge.basics import media_types
from bridge.basics.ids import folder_name
from bridge.basics.part import Part
from bridge.clawchat.media import NotFetched
from bridge.formats.turn import File
from bridge.inbound.downloader import Downloader
from bridge.rules.reasons import Reason
from bridge.rules.sizes import NEWEST_MEDIA
from bridge.rules.values import Attachment, Message
from bridge.store.disk import Disk
from bridge.store.history import History
from bridge.store.transcripts import Transcript, Transcripts

TURN_FILES = 20
ERRORS_KEPT = 1000
NOT_FETCHED = f"only a turn that wakes the host fetches files, and at most {TURN_FILES}"

# Takes a file's path, and whether it is from the owner's direct chat.
Transcribe = Callable[[str, bool], Awaitable[Transcript]]


class Attachments(Part):
    """Has a turn's files downloaded, and says where each one is or why it is missing."""

    _folder: Path
    _downloader: Downloader
    _history: History
    _transcribe: Transcribe | None
    _disk: Disk

    def __post_init__(self) -> None:
        self._transcripts = Transcripts(self._disk.database.sql)
        self._errors: dict[str, str] = {}  # by path

    def describe(self, message: Message) -> list[File]:
        described = []
        has_audio = any(attachment.kind == "audio" for attachment in message.attachments)
        transcripts = self._transcripts.of(message.id) if has_audio else {}
        for position, (path, attachment) in enumerate(self._places(message)):
            kind, name, mime, size, url, duration_ms = attachment
            file = File(kind=kind, name=name, mime=mime, size=size, url=url, path=path)
            if not os.path.isfile(path):
                file["path"], file["error"] = None, self._errors.get(path, NOT_FETCHED)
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
                kept.enter_context(
                    self._downloader.space.keeping(folder_name(message.id) for message in with_files)
                )
                places = dict(place for message in with_files for place in self._places(message))
                wanted = [
                    path
                    for path in places
                    if (is_new or path not in self._errors) and not os.path.isfile(path)
                ]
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
            earlier = self._transcripts.of(message_id).get(position)
            if not (earlier and earlier.is_final):
                transcript = await self._transcript(self.describe(message)[position]["path"], for_owner)
                await self._disk.commit(self._transcripts.put, message_id, position, transcript)

    async def _transcript(self, path: str | None, for_owner: bool) -> Transcript:
        if not self._transcribe:
            return Transcript(error="CLAW_TRANSCRIBE_CMD is not set", is_final=False)
        if not path:
            return Transcript(error="the file was not fetched", is_final=False)
        return await self._transcribe(path, for_owner)

    def discard_if_recalled(self, message_id: str) -> None:
        if self._history.reason(message_id) is Reason.RECALLED:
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
            await self._downloader.fetch(attachment, Path(path), for_owner=for_owner)
        except NotFetched as error:
            self._errors[path] = str(error)
            if len(self._errors) > ERRORS_KEPT:
                del self._errors[next(iter(self._errors))]


def safe_name(number: int, name: str) -> str:
    """Returns a harmless file name. The number keeps namesakes apart, and stops a CLI obeying an AGENTS.md."""
    last_part = re.split(r"[/\\]", name[-200:])[-1]
    tidy = re.sub(r"[^\w.-]+", "_", last_part)[-60:].strip(".")
    return f"{number}-{tidy or 'file'}"
