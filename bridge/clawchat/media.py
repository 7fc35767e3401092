"""The media server: its limit, the ways a download fails, and sending a file without holding it in memory."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from bridge.basics import media_types
from bridge.basics.untrusted import count_in, object_in, text_in
from bridge.clawchat.http import Call, Outage
from bridge.clawchat.rest import Rest
from bridge.rules.values import Attachment

SIZE_LIMIT = 100 << 20
TOO_LARGE = "it is over 100 MiB"
TOO_SLOW = "it took too long"

CHUNK = 1 << 18
UPLOAD_SECONDS = 600


class NotFetched(Exception):
    """An attachment was not downloaded. The message says why, and is safe to show in a turn."""


class Unavailable(NotFetched):
    """The download failed in a way that may pass, so it is worth another try."""


class Multipart:
    """Streams one file as a multipart body, and can do so again for a retry.

    The `files=` argument of requests is not used, because it reads the whole file into memory.
    """

    def __init__(self, file: BinaryIO, name: str, mime: str) -> None:
        import urllib3  # Connecting must not wait for this import.

        self._file = file
        self.size = os.fstat(file.fileno()).st_size
        boundary = os.urandom(16).hex()
        field = urllib3.fields.RequestField("file", b"", name)
        field.make_multipart(content_type=mime)
        self._head = f"--{boundary}\r\n{field.render_headers()}".encode()
        self._tail = f"\r\n--{boundary}--\r\n".encode()
        self.content_type = f"multipart/form-data; boundary={boundary}"

    def __len__(self) -> int:
        return len(self._head) + self.size + len(self._tail)

    def __iter__(self) -> Iterator[bytes]:
        yield self._head
        for offset in range(0, self.size, CHUNK):
            wanted = min(CHUNK, self.size - offset)
            chunk = os.pread(self._file.fileno(), wanted, offset)
            if len(chunk) < wanted:
                raise OSError("the file shrank while it was being sent")
            yield chunk
        yield self._tail


async def upload(rest: Rest, media_url: str, file: BinaryIO, name: str) -> Attachment:
    mime = media_types.of_name(name)
    body = Multipart(file, name, mime)
    call = Call("POST", "/media/upload", body, {"Content-Type": body.content_type}, UPLOAD_SECONDS)
    stored = object_in(await rest.call(call, media_url))
    if not text_in(stored, "url"):
        raise Outage("the media server gave no address for the file")
    return Attachment(
        kind=text_in(stored, "kind") or "file",
        name=text_in(stored, "name") or name,
        mime=text_in(stored, "mime") or mime,
        size=count_in(stored, "size") or body.size,
        url=text_in(stored, "url"),
    )
