"""Makes other people's text safe to store, log and show."""

import re

_SURROGATES = re.compile("[\ud800-\udfff]")
# This matches terminal escapes and the marks that reorder text. It is applied to one line at a time.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def storable(text: str) -> str:
    """Replaces each half of a surrogate pair. JSON can hold one, but SQLite and the socket refuse it."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def plain_text(text: str) -> str:
    """Returns the text with ordinary line breaks, and with nothing that could drive a terminal."""
    return text if text.isprintable() else _CONTROLS.sub("\ufffd", "\n".join(storable(text).splitlines()))


def plain_lines(text: str) -> list[str]:
    return [_CONTROLS.sub("\ufffd", line) for line in storable(text).splitlines()]


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(plain_text(text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def suggestion(word: str, known: list[str], closeness: float = 0.65) -> str | None:
    """Returns the known word that is closest to a mistyped one, if any is close."""
    import difflib  # It is imported late, because it is needed only after a mistake.

    return next(iter(difflib.get_close_matches(word, known, n=1, cutoff=closeness)), None)
