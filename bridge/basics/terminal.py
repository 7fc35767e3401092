"""Prints output that is aligned and coloured on a terminal, and plain in a pipe."""

import json
import os
import sys
from collections.abc import Sequence
from typing import TextIO

COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}

Cell = str | tuple[str, str]  # A cell is text, or text and its colour.


def paint(text: str, colour: str, stream: TextIO | None = None) -> str:
    plain = (
        not (stream or sys.stdout).isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    )
    return text if plain or not colour else f"\x1b[{COLOURS[colour]}m{text}\x1b[0m"


def print_table(rows: Sequence[Sequence[Cell]]) -> None:
    cells = [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(_width(text) for text, _ in column) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            paint(text, colour) + " " * (width - _width(text))
            for (text, colour), width in zip(row, widths, strict=True)
        )
        print("  ".join(padded).rstrip())


def print_json(document: object) -> None:
    """Prints a document as JSON.

    On a terminal it is indented, and escaped to ASCII so that no text in it can control the screen.
    """
    on_terminal = sys.stdout.isatty()
    print(json.dumps(document, ensure_ascii=on_terminal, indent=2 if on_terminal else None))


def _width(text: str) -> int:
    """Returns how many columns the text takes on a terminal."""
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(letter) else 2 if east_asian_width(letter) in "WF" else 1 for letter in text)
