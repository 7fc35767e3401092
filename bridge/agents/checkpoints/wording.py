"""What the owner and the agent are told of checkpoints."""

import json
import re
from collections.abc import Collection, Sequence

from bridge.agents.checkpoints.ledger import InDoubt, NoRun, NoSuchPath, Taken
from bridge.agents.checkpoints.stored import Checkpoint
from bridge.basics.untrusted import one_line
from bridge.rules.showing import visible

MOST_NAMES = 5
MOST_NAMES_TO_CHOOSE_FROM = 20
MOST_NAMES_IN_PROMPT = 50

_PLAIN_NAME = re.compile(r"[^\W_](?:(?!__)[\w./-])*|\.[^\W_][\w./-]*")


def _name(name: str) -> str:
    """Puts an odd name in backticks, so that the app gives none of it a meaning."""
    shown = visible(one_line(name[-80:].replace("`", "'")))
    return shown if _PLAIN_NAME.fullmatch(shown) else f"`{shown}`"


def _listing(entries: list[str], count: int) -> str:
    more = f" and {count - len(entries):,} more" if count > len(entries) else ""
    return ", ".join(entries) + more


def names(files: Collection[str], most: int = MOST_NAMES) -> str:
    return _listing([_name(name) for name in list(files)[:most]], len(files))


def _branch(branch: str | None) -> str:
    if branch is None:
        return "no branch"
    return f"the branch {_name(branch)}" if branch else "a detached HEAD"


def changed(run: Checkpoint, files: Sequence[str]) -> str:
    """Names these files of a run, with the lines added and removed."""
    entries = []
    for name in files[:MOST_NAMES]:
        added, removed = run.counts[name]
        before, after = (bool(it and it.blob) for it in run.changes[name])
        holds = {"new": not before, "deleted": not after, f"+{added}": added, f"-{removed}": removed}
        marks = [mark for mark in holds if holds[mark]]
        entries.append(f"{_name(name)} ({' '.join(marks)})" if marks else _name(name))
    count = "1 file" if len(files) == 1 else f"{len(files):,} files"
    return f"Changed {count}: {_listing(entries, len(files))}."


def _beyond_reach(run: Checkpoint | None) -> list[str]:
    sentences = []
    if run and run.unheld:
        sentences.append(f"I cannot take back the change to {names(run.unheld)}.")
    if run and run.gone:
        sentences.append(f"I have no copy of what has gone: {names(run.gone)}.")
    return sentences


def summary(run: Checkpoint) -> str:
    """Returns what follows a run's answer. That is nothing if it has changed nothing."""
    sentences = [changed(run, list(run.counts))] if run.counts else []
    sentences += _beyond_reach(run)
    if run.began_on is not None and run.ended_on not in (None, run.began_on):
        sentences.append(f"The project is now on {_branch(run.ended_on)}.")
    return " ".join(sentences)


def reply_to_undo(result: Taken | InDoubt | NoSuchPath | NoRun, project: str) -> str:
    match result:
        case Taken():
            return _undone(result)
        case InDoubt():
            return _doubts(result)
        case NoSuchPath():
            return f"I touched nothing. {no_such_path(result)}"
    if not result.blank:
        return f"There is nothing to undo in {project}."
    opening = f"There is nothing to undo in {project}, as I have no record of a change by the last run."
    return " ".join([opening, *_beyond_reach(result.blank)])


def no_such_path(result: NoSuchPath) -> str:
    return (
        f"That is not among the run's changes, which are: {names(result.files, MOST_NAMES_TO_CHOOSE_FROM)}."
    )


def _doubts(result: InDoubt) -> str:
    """Names each doubt, and then each form of `/undo` that would help."""
    run = result.run
    files = result.files
    doubts = result.doubts
    lines = ["I have touched nothing yet."]
    if doubts.skips_a_run:
        skipping = "I have no record of what a later run did, so this would skip it and undo an earlier one."
        lines.append(" ".join([skipping, *_beyond_reach(result.skipped)]))
    if doubts.not_edited:
        lines.append(f"Changed by a command, by you or by another program: {names(doubts.not_edited)}.")
    if doubts.changed_since:
        lines.append(f"Changed again since the run, and so would stay: {names(doubts.changed_since)}.")
    if doubts.is_other_branch:
        lines.append(f"The run began on {_branch(run.began_on)}, but this is {_branch(result.is_now_on)}.")
    lines += _beyond_reach(run)

    lines.append("")
    stays = set(doubts.changed_since)
    can_go_back = [name for name in files if name not in stays]
    edited = sorted(set(can_go_back).intersection(run.edited))
    lines.append(f"/undo all puts back {names(can_go_back)}." if can_go_back else "/undo all skips this run.")
    if len(edited) < len(can_go_back):
        only = f"puts back only the agent's edits: {names(edited)}"
        lines.append(f"/undo edits {only if edited else 'keeps it all, and skips this run'}.")
    if len(can_go_back) > 1:
        lines.append("/undo PATH puts back one file or folder.")
    return "\n".join(lines)


def _files(taken: Taken) -> tuple[list[str], list[str]]:
    """Returns the files that a step has taken back, and those that it had to leave."""
    done = set(taken.step.done or ())
    files = [name for name in taken.step.names if name in taken.run.counts]
    return [name for name in files if name in done], [name for name in files if name not in done]


def _undone(taken: Taken) -> str:
    done, left = _files(taken)
    sentences = [f"Put back {names(done)}. /redo takes that back." if done else "I put nothing back."]
    if left:
        sentences.append(f"I left what has changed since: {names(left)}.")
    if taken.rest:
        sentences.append(f"Still changed: {names(taken.rest)}.")
    if taken.step.lingers:
        sentences.append("/undo all now takes that too, and a plain /undo goes to the run before.")
    elif taken.step.passes and not done:
        sentences.append("The next /undo goes to the run before.")
    if taken.step.passes:
        sentences += _beyond_reach(taken.run)
    if taken.run.has_commits and done:
        sentences.append("The run's commits are still there.")
    return " ".join(sentences)


def reply_to_redo(result: Taken | NoRun, project: str) -> str:
    if isinstance(result, NoRun):
        return f"There is nothing to redo in {project}."
    done, left = _files(result)
    if not (done or left):
        return "The last /undo had put nothing back. /undo now means that run again."
    opening = f"Redid the changes to {names(done)}." if done else "I redid nothing."
    return f"{opening} I left what has changed since: {names(left)}." if left else opening


def for_prompt(taken: Taken) -> str:
    """Tells the agent which files the owner has changed under it, if any."""
    done, _ = _files(taken)
    if not done:
        return ""
    files = visible(json.dumps([name[-200:] for name in done[:MOST_NAMES_IN_PROMPT]], ensure_ascii=False))
    more = " and more" if len(done) > MOST_NAMES_IN_PROMPT else ""
    if taken.step.is_undo:
        return f"Your owner sent /undo, which took back a run's changes to the files {files}{more}."
    return f"Your owner sent /redo, which made a run's changes to the files {files}{more} again."
