"""The words about a run's changes, for the phone and for the next prompt. A file's name is data in both."""

import json
import re
from collections.abc import Collection

from bridge.agents.checkpoints.ledger import Checkpoint, Step
from bridge.basics.text import one_line
from bridge.rules.showing import visible

MOST_NAMES = 5
MOST_NAMES_IN_PROMPT = 50

_PLAIN_NAME = re.compile(r"[^\W_](?:(?!__)[\w./-])*|\.[^\W_][\w./-]*")


def _name(name: str) -> str:
    """Puts an odd name in backticks, so that the app gives none of it a meaning."""
    shown = visible(one_line(name[-80:].replace("`", "'")))
    return shown if _PLAIN_NAME.fullmatch(shown) else f"`{shown}`"


def _listing(entries: list[str], count: int) -> str:
    return ", ".join(entries[:MOST_NAMES]) + (
        f" and {count - MOST_NAMES:,} more" if count > MOST_NAMES else ""
    )


def names(files: Collection[str]) -> str:
    return _listing([_name(name) for name in list(files)[:MOST_NAMES]], len(files))


def summary(run: Checkpoint) -> str:
    """Returns one line that names the files, with the lines added and removed."""
    entries = []
    for name, (added, removed) in list(run.counts.items())[:MOST_NAMES]:
        before, after = (bool(it and it.blob) for it in run.changes[name])
        marks = (
            ["new"] * (not before)
            + ["deleted"] * (not after)
            + [f"+{added}"] * bool(added)
            + [f"-{removed}"] * bool(removed)
        )
        entries.append(f"{_name(name)} ({' '.join(marks)})" if marks else _name(name))
    count = len(run.counts)
    sentences = [f"Changed {count:,} file{'s' * (count != 1)}: {_listing(entries, count)}."] * bool(count)
    if run.unheld:
        sentences.append(f"/undo cannot cover {names(run.unheld)}, as too large, moved in or changed since.")
    return " ".join(sentences)


def outcome(step: Step, run: Checkpoint) -> str:
    files = [name for name in run.counts if name not in (step.left or ())]
    opening = (
        f"Put back {names(files)}. /redo takes that back."
        if step.is_undo
        else f"Redid the changes to {names(files)}."
    )
    left = f" I left {names(step.left)} alone, as changed meanwhile." if step.left else ""
    return opening + left + " The run's commits are still there." * (run.has_commits and step.is_undo)


def for_prompt(step: Step, run: Checkpoint) -> str:
    files = visible(
        json.dumps([name[-200:] for name in list(run.counts)[:MOST_NAMES_IN_PROMPT]], ensure_ascii=False)
    )
    more = " and more" * (len(run.counts) > MOST_NAMES_IN_PROMPT)
    if step.is_undo:
        return f"Your owner sent /undo, which took back a run's changes to the files {files}{more}."
    return f"Your owner sent /redo, which made a run's changes to the files {files}{more} again."
