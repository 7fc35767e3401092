"""Prints for the person at a terminal, and asks them. In a pipe, output is plain and a question takes its default."""

import json
import os
import sys
from collections.abc import Sequence
from typing import TextIO

from bridge.basics.faults import BadUsage

COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}

Cell = str | tuple[str, str]  # A cell is text, or text and its colour.


def paint(text: str, colour: str, stream: TextIO | None = None) -> str:
    is_wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    is_painted = colour and is_wanted and (stream or sys.stdout).isatty()
    return f"\x1b[{COLOURS[colour]}m{text}\x1b[0m" if is_painted else text


def print_table(rows: Sequence[Sequence[Cell]]) -> None:
    cells = [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(_width(text) for text, _ in column) for column in zip(*cells, strict=True)]
    for row in cells:
        sized = zip(row, widths, strict=True)
        print("  ".join(paint(*cell) + " " * (width - _width(cell[0])) for cell, width in sized).rstrip())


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


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())


def ask(question: str, default: str) -> str:
    if not can_ask():
        return default
    try:
        return input(f"{question} [{default}] " if default else f"{question}: ").strip() or default
    except EOFError:
        raise BadUsage("The input ended before the last question. Run it again to go on.") from None


def ask_choice(question: str, choices: Sequence[str], default: str) -> str:
    """Returns one of the choices. Its first letters are enough, if they fit no other."""
    while True:
        typed = ask(f"{question} ({', '.join(choices)})", default).lower()
        fitting = [choice for choice in choices if choice.startswith(typed)]
        if len(fitting) == 1:
            return fitting[0]
        print(f"Type one of {', '.join(choices)}.")


def ask_yes(question: str, default: bool) -> bool:
    return ask_choice(question, ("yes", "no"), "yes" if default else "no") == "yes"
