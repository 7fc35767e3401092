"""The pictures that an agent gives as part of its answer, from their encoded form to the requests that send them."""

import base64
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from bridge.agents.media import MOST_SHOWN, format_of
from bridge.basics.ids import new_id
from bridge.basics.language import phrase, tr
from bridge.basics.running import in_own_thread
from bridge.basics.untrusted import Json
from bridge.config.home import Home
from bridge.store import files

MOST_BYTES = 10 << 20

TOO_MANY = phrase("an answer can have only {count}. Ask for the rest", count=MOST_SHOWN)
TOO_LARGE = phrase("it is over {size} MiB. Ask for a smaller one, or for a file", size=MOST_BYTES >> 20)
NO_PICTURE = phrase("it is no PNG, JPEG, GIF or WebP. Ask for one of those, or for a file")


class Drawing(NamedTuple):
    """One picture of an answer, or else why it cannot be sent."""

    content: bytes = b""
    problem: str = ""


def add(drawings: list[Drawing], encoded: str) -> None:
    """Adds a picture that is given in base64. The list is bounded, so no agent can fill the memory with them."""
    is_full = sum(not it.problem for it in drawings) >= MOST_SHOWN
    drawing = Drawing(problem=TOO_MANY) if is_full else _decoded(encoded)
    if drawing not in drawings:
        drawings.append(drawing)


def _decoded(encoded: str) -> Drawing:
    """Goes by the first bytes alone, since the type that an agent claims may be wrong."""
    content = b""
    with contextlib.suppress(ValueError):
        content = base64.b64decode("".join(encoded.split()), validate=True)
    if len(content) > MOST_BYTES:
        return Drawing(problem=TOO_LARGE)
    return Drawing(content) if format_of(content) else Drawing(problem=NO_PICTURE)


async def as_requests(drawings: Sequence[Drawing], home: Home) -> list[Json]:
    """Stores the pictures. Returns a request that sends them, and one that explains any that are left out."""
    paths = []
    problems = [it.problem for it in drawings if it.problem]
    for content in (it.content for it in drawings if not it.problem):
        try:
            paths.append(await in_own_thread(_store, content, home))
        except OSError as error:
            problems.append(
                phrase(
                    "it could not be stored: {error}. Check inbox/files/ and the free space",
                    error=error.strerror,
                )
            )
    requests: list[Json] = [{"files": paths}] if paths else []
    if problems:
        lines = (
            tr("I left out a picture of this answer, since {cause}.", cause=it)
            for it in dict.fromkeys(problems)
        )
        requests.append({"text": "\n".join(lines)})
    return requests


def _store(content: bytes, home: Home) -> str:
    """Writes a picture under a name of our own making, so that nothing the agent says becomes a path."""
    path = home.drawings / f"picture-{new_id()}.{format_of(content)}"
    home.drawings.mkdir(parents=True, exist_ok=True)
    files.publish(path, content, home.scratch)
    return home.portable(path)
