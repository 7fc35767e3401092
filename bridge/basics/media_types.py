"""File extensions and content types, the same on every machine.

Python's own table takes in the machine's, which may call TypeScript a video. It also lacks some of the types
that the app plays, and the content type of an upload decides how the app shows it.
"""

import functools
import mimetypes
import os

_OURS = {
    ".amr": "audio/amr",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".md": "text/markdown",
    ".mkv": "video/x-matroska",
    ".ogg": "audio/ogg",
    ".oga": "audio/ogg",
    ".opus": "audio/ogg",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".wav": "audio/wav",
    ".webp": "image/webp",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_EXTENSIONS = {mime: extension for extension, mime in reversed(_OURS.items())} | {"audio/x-m4a": ".m4a"}
UNKNOWN = "application/octet-stream"


def of_name(name: str) -> str:
    extension = os.path.splitext(name)[1].lower()
    return _OURS.get(extension) or _built_in().types_map[True].get(extension, UNKNOWN)


def extension_for(mime: str) -> str:
    """Returns the usual extension of a content type, with its dot, or nothing if it has none."""
    plain = mime.partition(";")[0].strip().lower()
    if plain in ("", UNKNOWN):
        return ""
    return _EXTENSIONS.get(plain) or _built_in().guess_extension(plain) or ""


@functools.cache
def _built_in() -> mimetypes.MimeTypes:
    """Returns Python's table without the machine's additions, which only the module's shared one has."""
    return mimetypes.MimeTypes()
