"""The pictures and the text of documents that a preset is handed, and the pictures that its answer shows."""

import base64
import codecs
import contextlib
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from bridge.agents.workplace import Workplace
from bridge.basics.untrusted import json_object, text_in
from bridge.formats.prompt import Document
from bridge.formats.turn import File, Line
from bridge.programs import process
from bridge.programs.process import HostFailed
from bridge.rules.batch import NEWEST_MEDIA, equal_share

MOST_BYTES = 5 << 20
MOST_SHOWN = 10

_CODE_OR_PICTURE = re.compile(
    r"""(?s:```.*?(?:```|\Z))|`[^`\n]{1,500}`|"""
    r"""!\[(?P<caption>[^]\n]{0,300})\]\((?P<path>[^)\n"]{1,1000}?)(?: "[^"\n]{0,300}")?\)"""
)

# A sender can give a file any name and type, so only its first bytes count.
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.DOTALL
)

MOST_CHARACTERS = 20_000
START_BYTES = 4 * MOST_CHARACTERS + 8  # That holds more characters than can be shown.
READER_SECONDS = 8
ZIP = b"PK\x03\x04"
OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # A newer file that has a password begins so too.
UNREADABLE = "It is unreadable, since {}. Do not guess at its content."


class Picture(NamedTuple):
    """A downloaded file that really is a picture. `format` is png, jpeg, gif or webp."""

    path: str
    format: str
    content: bytes

    @property
    def mime(self) -> str:
        return f"image/{self.format}"

    @property
    def base64(self) -> str:
        return base64.b64encode(self.content).decode()


def files_in(messages: Sequence[Line], downloads: Path, earlier: Sequence[Line] = ()) -> list[File]:
    """Returns the downloaded files that others sent earlier, then those of these messages' quotes, then their own."""
    before = [file for line in earlier if line["sender"]["kind"] != "self" for file in line["attachments"]]
    quotes = filter(None, (line["reply_to"] for line in messages))
    quoted = [file for quote in quotes for file in quote.get("attachments", ())]
    own = [file for line in messages for file in line["attachments"]]
    newest_first = {Path(file["path"]): file for file in reversed([*before, *quoted, *own]) if file["path"]}
    ours = downloads.resolve()
    return [file for path, file in reversed(newest_first.items()) if path.resolve().is_relative_to(ours)]


def newest_pictures(files: Sequence[File]) -> list[Picture]:
    """Returns the last pictures among these files, in their order."""
    pictures: list[Picture] = []
    for file in reversed(files):
        if len(pictures) < NEWEST_MEDIA and (picture := _read(file["path"] or "")):
            pictures.insert(0, picture)
    return pictures


def shown_in(text: str, project: Path) -> tuple[str, list[str]]:
    """Returns the text with a caption for each `![…](PATH)` that is a picture in the project, and those paths."""
    paths: list[str] = []

    def caption(found: re.Match[str]) -> str:
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            if found["path"] and len(paths) < MOST_SHOWN:
                path = (project / unquote(found["path"].strip("<>").removeprefix("file://"))).resolve()
                if path.is_relative_to(project.resolve()) and path.is_file():
                    with path.open("rb") as file:
                        if _SIGNATURE.match(file.read(16)):
                            paths.append(str(path))
                            return found["caption"] or path.name
        return found[0]

    return _CODE_OR_PICTURE.sub(caption, text) if "![" in text else text, list(dict.fromkeys(paths))


def format_of(content: bytes) -> str:
    """Returns png, jpeg, gif or webp, or nothing if these bytes are no picture."""
    found = _SIGNATURE.match(content)
    return (found and found.lastgroup) or ""


def _read(path: str) -> Picture | None:
    file = Path(path)
    with contextlib.suppress(OSError):
        if file.stat().st_size <= MOST_BYTES:
            content = file.read_bytes()
            if found := format_of(content):
                return Picture(path, found, content)
    return None


async def newest_documents(files: Sequence[File], place: Workplace) -> dict[str, Document]:
    """Returns the last documents among these files, by path and in their order."""
    found: dict[str, Document] = {}
    for file in [it for it in reversed(files) if it["kind"] == "file"]:
        path = file["path"]
        if path and len(found) < NEWEST_MEDIA and (document := await _document(file, Path(path), place)):
            found[path] = document
    share = equal_share([len(it.text) for it in found.values()], MOST_CHARACTERS)
    return {path: _cut(document, share) for path, document in reversed(found.items())}


async def _document(file: File, path: Path, place: Workplace) -> Document | None:
    """Returns None for a file that is no document. A sender can give a file any type, so its bytes count first."""
    try:
        with path.open("rb") as opened:
            start = opened.read(START_BYTES)
    except OSError:
        return None
    is_called_pdf = file["mime"] == "application/pdf"
    if start.lstrip().startswith(b"%PDF-") or (is_called_pdf and b"%PDF-" in start[:1024]):
        return await _read_apart("pdf", path, place)
    if start.startswith(ZIP):
        found = await _read_apart("office", path, place)
    else:
        found = await _read_text(start, path, place)
    suffix = path.suffix.lower()
    if not found and start.startswith(OLD_OFFICE) and suffix in (".doc", ".docx", ".xls", ".xlsx"):
        return _unreadable(
            "it needs a password or is in an old format, and must be saved as a plain .docx or .xlsx"
        )
    if not found and (is_called_pdf or suffix in (".docx", ".xlsx")):
        return _unreadable("it is damaged or cut short")
    return found


async def _read_text(start: bytes, path: Path, place: Workplace) -> Document | None:
    """Reads Unicode here, even with a stray bad byte. Only for other text is an encoding guessed."""
    encoding = json.detect_encoding(start)  # That goes by a byte order mark.
    text = codecs.getincrementaldecoder(encoding)("replace").decode(start, final=len(start) < START_BYTES)
    if "\0" in text:
        return None
    lost = text.count("\ufffd") - start.count("\ufffd".encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    if encoding == "utf-8" and lost * 10 > beyond_ascii:
        return await _read_apart("text", path, place)
    remark = "Some of its characters are damaged." if lost else "" if text else "It is empty."
    return Document(text.replace("\r\n", "\n"), remark)


async def _read_apart(kind: str, path: Path, place: Workplace) -> Document | None:
    """Has `programs/documents.py` read the file. It returns None if that finds it to be no document."""
    argv = [sys.executable, "-P", "-m", "bridge.programs.documents", kind, str(path), str(MOST_CHARACTERS)]
    command = place.command(argv)._replace(cwd=Path("/"), env={})
    try:
        ended = await process.collect(command, "", 1 << 20, READER_SECONDS)
    except HostFailed:
        return _unreadable("it takes too long to read")
    said = json_object(ended.stdout)
    if ended.status or not said:
        return _unreadable("it takes too much time or memory to read")
    text = text_in(said, "text")
    remark = text_in(said, "remark")
    return Document(text, remark) if text else _unreadable(remark) if remark else None


def _unreadable(cause: str) -> Document:
    return Document("", UNREADABLE.format(cause))


def _cut(document: Document, share: int) -> Document:
    if len(document.text) <= share:
        return document
    remark = f"It is cut here, after {share:,} characters. {document.remark}"
    return Document(document.text[:share], remark.strip())
