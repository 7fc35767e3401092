"""Having the voice notes of a waking turn transcribed."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from bridge.inbound.attachments import Attachments
from bridge.rules.sizes import NEWEST_MEDIA
from bridge.rules.values import Message
from bridge.store.disk import Disk
from bridge.store.transcripts import Transcript, Transcripts

# Takes a file's path, and whether it is from the owner's direct chat.
Transcribe = Callable[[str, bool], Awaitable[Transcript]]


class VoiceNotes:
    """Gives each of the newest notes a transcript or an error, and never runs the command twice on one."""

    def __init__(
        self, transcribe: Transcribe | None, files: Attachments, transcripts: Transcripts, disk: Disk
    ) -> None:
        self._transcribe = transcribe
        self._files = files
        self._transcripts = transcripts
        self._disk = disk

    async def transcribe(self, messages: Sequence[Message], *, for_owner: bool) -> None:
        """Takes messages oldest first, whose files have been fetched. One given twice counts at its later place."""
        newest_first = {
            (message.id, position): message
            for message in reversed(messages)
            for position, attachment in reversed(list(enumerate(message.attachments)))
            if attachment.kind == "audio"
        }
        for (message_id, position), message in reversed(list(newest_first.items())[:NEWEST_MEDIA]):
            earlier = self._transcripts.of(message_id).get(position)
            if not (earlier and earlier.is_final):
                transcript = await self._of(self._files.describe(message)[position]["path"], for_owner)
                await self._disk.commit(partial(self._transcripts.put, message_id, position, transcript))

    async def _of(self, path: str | None, for_owner: bool) -> Transcript:
        if not self._transcribe:
            return Transcript(error="CLAW_TRANSCRIBE_CMD is not set", is_final=False)
        if not path:
            return Transcript(error="the file was not fetched", is_final=False)
        return await self._transcribe(path, for_owner)
