"""Reading a request's file."""

import os
from pathlib import Path

from bridge.formats.parsing import REQUEST_LIMIT, NotJson, parse
from bridge.formats.request import Request


def read_request(path: Path | str) -> Request:
    """Reads and parses a request, without reading more of a huge file than it takes to refuse it."""
    try:
        # The flags are for an entry that became a link or a pipe after it was listed.
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, REQUEST_LIMIT) + 1) or b""
    except OSError as error:
        raise NotJson("invalid_request", f"The file cannot be read: {error.strerror}.") from None
    return parse(content)
