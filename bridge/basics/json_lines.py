"""Reading a stream with one JSON object on each line."""

import json
from collections.abc import Callable

from bridge.basics.loose import Json, object_in

LINE_LIMIT = 16 << 20
METHOD_NOT_FOUND = -32601  # JSON-RPC's code, for the protocols that run over such lines


def json_object(text: str | bytes | bytearray) -> Json:
    """Returns the object that the text spells, or an empty one for anything else."""
    try:
        return object_in(json.loads(text))
    except (ValueError, RecursionError):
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
            self._line, self._is_too_long = bytearray(), True

    def end_line(self) -> None:
        """Ends the current line. The caller does so at the end of a stream that lacks its last line break."""
        line, self._line = self._line, bytearray()
        was_too_long, self._is_too_long = self._is_too_long, False
        was_too_long |= len(line) > LINE_LIMIT
        if b"{" in line[:16] and not was_too_long and (found := json_object(line)):
            self._on_object(found)
        elif was_too_long or line.strip():
            self._on_junk(was_too_long)
