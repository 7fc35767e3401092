"""Making other people's text safe to store, log and show."""

import re

_SURROGATES = re.compile("[\ud800-\udfff]")
# Terminal escapes and the marks that reorder text. Line breaks are dealt with before this applies.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def storable(text: str) -> str:
    """JSON can spell half a surrogate pair, which neither SQLite nor the socket accepts."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def plain_lines(text: str) -> list[str]:
    return [_CONTROLS.sub("\ufffd", line) for line in storable(text).splitlines()]


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(" ".join(plain_lines(text[: limit * 4])).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def suggestion(word: str, known: list[str]) -> str:
    import difflib  # only a mistake pays for this import

    return difflib.get_close_matches(word, known, n=1, cutoff=0)[0]
