"""What an edit would change, as a diff for the owner."""

import contextlib
import difflib
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from bridge.agents.guarding import leads_outside, runs_later
from bridge.basics.language import tr

MOST_LINES = 40
LONGEST_LINE = 300
LARGEST_FILE = 1 << 20
MOST_COMPARED = 5000  # Comparing takes up to the square of this.


class Edit(NamedTuple):
    """A change to one file, in whichever way its CLI gives it."""

    path: str
    new: str | None = None  # the whole new text
    old: str | None = None  # the text that it replaces, if that is not to be read from the file
    swaps: Sequence[tuple[str, str, bool]] = ()  # each an old piece, a new one, and whether for every match
    hunks: str = ""  # a diff that the CLI has made


class Extent(Enum):
    """How much of an edit its question shows."""

    START = auto()  # A checkpoint covers it.
    EVERY_CHANGE = auto()  # It is outside the project.
    WHOLE_FILE = auto()  # It runs later.


def extent_for(paths: Sequence[str], project: Path, guarded: Sequence[Path]) -> Extent:
    if runs_later(paths, project, guarded):
        return Extent.WHOLE_FILE
    return Extent.EVERY_CHANGE if leads_outside(paths, project) else Extent.START


def diff_of(edits: Sequence[Edit], extent: Extent) -> str:
    """Returns the changes as a diff. For a whole file that has every line, where they are known."""
    is_whole = extent is Extent.WHOLE_FILE
    lines: list[str] = []
    for edit in edits:
        if len(edits) > 1:
            lines.append(f"+++ {edit.path}")
        lines += _lines(edit.hunks) if edit.hunks else _compared(*_texts(edit), is_whole)
        if edit.hunks and is_whole:
            lines.append("@@ " + tr("the whole file, before this change"))
            lines += (f" {line}" for line in _lines(_read(edit.path)))
    return "\n".join(lines)


def shown(diff: str, masked: Callable[[str], str], extent: Extent) -> tuple[str, int]:
    """Returns what to show of a diff, and how many lines that leaves out.

    What is added to a file that runs later stays as it is, so that no mask can hide a command.
    """
    if extent is Extent.EVERY_CHANGE:
        return masked(diff), 0
    if extent is Extent.WHOLE_FILE:
        runs = itertools.groupby(_lines(diff), lambda line: line.startswith("+"))
        return "\n".join((str if is_added else masked)("\n".join(lines)) for is_added, lines in runs), 0
    lines = _lines(masked(diff))
    return "\n".join(map(_shortened, lines[:MOST_LINES])), len(lines[MOST_LINES:])


def _shortened(line: str) -> str:
    more = len(line) - LONGEST_LINE
    if more <= 0:
        return line
    return tr("{start}… and {count:,} more characters", start=line[:LONGEST_LINE], count=more)


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _texts(edit: Edit) -> tuple[str, str]:
    old = _read(edit.path) if edit.old is None else edit.old
    if edit.new is not None:
        return old, edit.new
    new = old
    for piece, replacement, is_for_all in edit.swaps:
        # The CLI matches more loosely, so only the pieces are sure.
        if piece not in new or (new and not piece):
            return "\n".join(it[0] for it in edit.swaps), "\n".join(it[1] for it in edit.swaps)
        new = new.replace(piece, replacement, -1 if is_for_all else 1)
    return old, new


def _read(path: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) <= LARGEST_FILE:
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read()
    return ""


def _compared(old_text: str, new_text: str, is_whole: bool) -> Iterable[str]:
    old = _lines(old_text)
    new = _lines(new_text)
    if not is_whole:  # Most of a long file is the same at both ends.
        start = max(0, _same_at_start(old, new) - 2)
        end = max(0, _same_at_start(old[start:][::-1], new[start:][::-1]) - 2)
        old = old[start : len(old) - end]
        new = new[start : len(new) - end]
    if len(old) + len(new) > MOST_COMPARED:
        return [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    lines = list(difflib.unified_diff(old, new, n=MOST_COMPARED if is_whole else 2, lineterm=""))[3:]
    return ("@@" if line.startswith("@@") else line for line in lines)


def _same_at_start(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, old, new)))
