"""Makes what others have written safe to use: their text to store, log and show, and their JSON to read.

No shape of JSON is trusted, whole or line by line. Each `…_in` takes a value and the keys that lead into it. Whatever
is missing or of another type counts as empty.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SURROGATES = re.compile("[\ud800-\udfff]")
# This matches terminal escapes and the marks that reorder text. It is applied to one line at a time.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

Json = dict[str, Any]

LATEST_TIME = 32_503_680_000  # This is the year 3000, in seconds.
LINE_LIMIT = 16 << 20
METHOD_NOT_FOUND = -32601  # JSON-RPC's code, for the protocols that run over such lines


def storable(text: str) -> str:
    """Replaces each half of a surrogate pair. JSON can hold one, but SQLite and the socket refuse it."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def plain_text(text: str) -> str:
    """Returns the text with ordinary line breaks, and with nothing that could drive a terminal."""
    return text if text.isprintable() else _CONTROLS.sub("\ufffd", "\n".join(storable(text).splitlines()))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(plain_text(text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def suggestion(word: str, known: list[str], closeness: float = 0.65) -> str | None:
    """Returns the known word that is closest to a mistyped one, if any is close."""
    import difflib  # It is imported late, because it is needed only after a mistake.

    return next(iter(difflib.get_close_matches(word, known, n=1, cutoff=closeness)), None)


def _at(value: object, keys: tuple[str, ...]) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def object_in(value: object, *keys: str) -> Json:
    found = _at(value, keys) if keys else value
    return found if isinstance(found, dict) else {}


def list_in(value: object, *keys: str) -> list[Any]:
    found = _at(value, keys) if keys else value
    return found if isinstance(found, list) else []


def objects_in(value: object, *keys: str) -> list[Json]:
    return [object_in(item) for item in list_in(value, *keys)]


def text_in(value: object, *keys: str) -> str:
    found = _at(value, keys) if keys else value
    return storable(found) if isinstance(found, str) else ""


def id_in(value: object, *keys: str) -> str:
    """Returns a short, printable string. Ids go into the log and into headers, where others could do harm."""
    found = _at(value, keys) if keys else value
    return found if isinstance(found, str) and len(found) <= 256 and found.isprintable() else ""


def count_in(value: object, *keys: str) -> int | None:
    found = _at(value, keys) if keys else value
    return found if type(found) is int and 0 <= found < 2**63 else None


def seconds_in(value: object, per_second: int = 1) -> float | None:
    if isinstance(value, (int, float)) and 0 < value < LATEST_TIME * per_second:
        return value / per_second
    return None


def unwrapped(data: object, key: str) -> Json:
    """Returns the object under `key`, or else `data` itself, because some routes may answer either way."""
    return object_in(data, key) or object_in(data)


def json_object(text: str | bytes | bytearray) -> Json:
    """Returns the object that the text spells, or an empty one for anything else."""
    try:
        return object_in(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def object_at(path: Path) -> Json:
    """Returns the object in a file, or an empty one if that cannot be read."""
    try:
        return json_object(path.read_bytes())
    except OSError:
        return {}


class JsonLines:
    """Takes bytes as they come, and hands on each object. Anything else is junk, as is a line over 16 MiB.

    It keeps one line at most, so no amount of output can fill the memory.
    """

    def __init__(self, on_object: Callable[[Json], None], on_junk: Callable[[bool], object] = bool) -> None:
        self._on_object = on_object
        self._on_junk = on_junk  # It is told whether the line was too long.
        self._line = bytearray()
        self._is_too_long = False

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._line += end
            self.end_line()
        self._line += rest
        if len(self._line) > LINE_LIMIT:
            self._line = bytearray()
            self._is_too_long = True

    def end_line(self) -> None:
        """Ends the current line. The caller does so at the end of a stream that lacks its last line break."""
        line = self._line
        self._line = bytearray()
        was_too_long = self._is_too_long
        self._is_too_long = False
        was_too_long |= len(line) > LINE_LIMIT
        if b"{" in line[:16] and not was_too_long and (found := json_object(line)):
            self._on_object(found)
        elif was_too_long or line.strip():
            self._on_junk(was_too_long)
