"""Finding real pictures: those that a preset is handed as image input, and those that its answer shows."""

import base64
import contextlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from bridge.formats.turn import File, Line
from bridge.rules.sizes import NEWEST_MEDIA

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


def files_in(messages: Sequence[Line], downloads: Path) -> list[File]:
    """Returns the downloaded files of these messages, after those of the messages that they quote."""
    quoted = [
        file for line in messages if line["reply_to"] for file in line["reply_to"].get("attachments", ())
    ]
    own = [file for line in messages for file in line["attachments"]]
    newest_first = {file["path"]: file for file in reversed([*quoted, *own])}
    return [
        file
        for path, file in reversed(newest_first.items())
        if path and Path(path).resolve().is_relative_to(downloads.resolve())
    ]


def newest_in(messages: Sequence[Line], downloads: Path) -> list[Picture]:
    """Returns the newest pictures of these messages and of those that they quote, oldest first."""
    pictures: list[Picture] = []
    for file in reversed(files_in(messages, downloads)):
        if len(pictures) < NEWEST_MEDIA and (picture := _read(file["path"] or "")):
            pictures.insert(0, picture)
    return pictures


@contextlib.contextmanager
def as_files(pictures: Sequence[Picture], folder: Path) -> Iterator[list[Path]]:
    """Copies pictures into a folder for one run. A CLI shows the model their paths, and goes by their endings."""
    paths = [folder / f"{number}.{picture.format}" for number, picture in enumerate(pictures, 1)]
    try:
        for path, picture in zip(paths, pictures, strict=True):
            folder.mkdir(exist_ok=True)
            path.write_bytes(picture.content)
        yield paths
    finally:
        shutil.rmtree(folder, ignore_errors=True)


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


def _read(path: str) -> Picture | None:
    file = Path(path)
    with contextlib.suppress(OSError):
        if file.stat().st_size <= MOST_BYTES:
            content = file.read_bytes()
            if (found := _SIGNATURE.match(content)) and found.lastgroup:
                return Picture(path, found.lastgroup, content)
    return None
