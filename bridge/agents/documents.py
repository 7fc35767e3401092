"""The text of shared files, for a run that has no tool to open them."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from bridge.agents.pictures import files_in
from bridge.agents.workplace import Workplace
from bridge.basics.json_lines import json_object
from bridge.basics.loose import text_in
from bridge.formats.prompt import Document
from bridge.formats.turn import File, Line
from bridge.programs import process
from bridge.programs.process import HostFailed
from bridge.rules.sizes import NEWEST_MEDIA, equal_share

MOST_CHARACTERS = 20_000
PDF_SECONDS = 8
UNREADABLE = "It is unreadable, since {}. Do not guess at its content."


async def newest_in(messages: Sequence[Line], place: Workplace) -> dict[str, Document]:
    """Returns the newest documents of these messages and of those that they quote, by path and oldest first."""
    found: dict[str, Document] = {}
    for file in [it for it in reversed(files_in(messages, place.home.downloads)) if it["kind"] == "file"]:
        if (
            len(found) < NEWEST_MEDIA
            and file["path"]
            and (document := await _read(file, Path(file["path"]), place))
        ):
            found[file["path"]] = document
    share = equal_share([len(it.text) for it in found.values()], MOST_CHARACTERS)
    return {path: _cut(document, share) for path, document in reversed(found.items())}


async def _read(file: File, path: Path, place: Workplace) -> Document | None:
    """Returns None for a file that is no document. A sender can give a file any type, so its bytes count first."""
    try:
        with path.open("rb") as opened:
            start = opened.read(
                4 * MOST_CHARACTERS + 8
            )  # That is enough for more characters than can be shown.
    except OSError:
        return None
    if start.lstrip().startswith(b"%PDF-") or file["mime"] == "application/pdf":
        return await _read_pdf(path, place)
    text = start.decode(
        json.detect_encoding(start), "replace"
    )  # It goes by a byte order mark, as editors do.
    is_garbled = "\ufffd" in text[:-1]
    if "\0" in text or (is_garbled and not file["mime"].startswith("text/")):
        return None
    remark = "It is not UTF-8, so some characters are lost." if is_garbled else "" if text else "It is empty."
    return Document(text.replace("\r\n", "\n"), remark)


async def _read_pdf(path: Path, place: Workplace) -> Document:
    argv = [sys.executable, "-P", "-m", "bridge.programs.pdf", str(path), str(MOST_CHARACTERS)]
    try:
        ended = await process.collect(
            place.command(argv)._replace(cwd=Path("/"), env={}), "", 1 << 20, PDF_SECONDS
        )
    except HostFailed:
        return Document("", UNREADABLE.format("it takes too long to read"))
    said = json_object(ended.stdout)
    if ended.status or not said:
        return Document("", UNREADABLE.format("it takes too much time or memory to read"))
    text, remark = text_in(said.get("text")), text_in(said.get("remark"))
    return Document(text, remark) if text else Document("", UNREADABLE.format(remark))


def _cut(document: Document, share: int) -> Document:
    if len(document.text) <= share:
        return document
    return Document(
        document.text[:share], f"It is cut here, after {share:,} characters. {document.remark}".strip()
    )
