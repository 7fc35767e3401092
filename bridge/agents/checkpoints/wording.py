"""What the owner and the agent are told of checkpoints."""

import json
import re
from collections.abc import Collection, Sequence

from bridge.agents.checkpoints.ledger import InDoubt, NoRun, NoSuchPath, Taken
from bridge.agents.checkpoints.stored import Checkpoint
from bridge.basics.language import listed, sentences, tr, trn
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
    if count > len(entries):
        return tr("{files} and {count:,} more", files=listed(entries), count=count - len(entries))
    return listed(entries)


def names(files: Collection[str], most: int = MOST_NAMES) -> str:
    return _listing([_name(name) for name in list(files)[:most]], len(files))


def _branch(branch: str | None) -> str:
    if branch is None:
        return tr("no branch")
    return tr("the branch {name}", name=_name(branch)) if branch else tr("a detached HEAD")


def changed(run: Checkpoint, files: Sequence[str]) -> str:
    """Names these files of a run, with the lines added and removed."""
    entries = []
    for name in files[:MOST_NAMES]:
        added, removed = run.counts[name]
        before, after = (bool(it and it.blob) for it in run.changes[name])
        holds = [
            (tr("new"), not before),
            (tr("deleted"), not after),
            (f"+{added}", added),
            (f"-{removed}", removed),
        ]
        marks = [mark for mark, is_so in holds if is_so]
        entries.append(f"{_name(name)} ({' '.join(marks)})" if marks else _name(name))
    return trn(
        "Changed {count:,} file: {files}.",
        "Changed {count:,} files: {files}.",
        len(files),
        files=_listing(entries, len(files)),
    )


def _beyond_reach(run: Checkpoint | None) -> list[str]:
    said = []
    if run and run.unheld:
        said.append(tr("I cannot take back the change to {files}.", files=names(run.unheld)))
    if run and run.gone:
        said.append(tr("I have no copy of what has gone: {files}.", files=names(run.gone)))
    return said


def summary(run: Checkpoint) -> str:
    """Returns what follows a run's answer. That is nothing if it has changed nothing."""
    said = [changed(run, list(run.counts))] if run.counts else []
    said += _beyond_reach(run)
    if run.began_on is not None and run.ended_on not in (None, run.began_on):
        said.append(tr("The project is now on {branch}.", branch=_branch(run.ended_on)))
    return sentences(*said)


def reply_to_undo(result: Taken | InDoubt | NoSuchPath | NoRun, project: str) -> str:
    match result:
        case Taken():
            return _undone(result)
        case InDoubt():
            return _doubts(result)
        case NoSuchPath():
            return sentences(tr("I touched nothing."), no_such_path(result))
    if not result.blank:
        return tr("There is nothing to undo in {project}.", project=project)
    opening = tr(
        "There is nothing to undo in {project}, as I have no record of a change by the last run.",
        project=project,
    )
    return sentences(opening, *_beyond_reach(result.blank))


def unfinished(command: str, cause: str) -> str:
    return tr(
        "{command} could not finish, since {cause}. Mend that, and send it again.",
        command=command,
        cause=cause,
    )


def no_such_path(result: NoSuchPath) -> str:
    files = names(result.files, MOST_NAMES_TO_CHOOSE_FROM)
    return tr("That is not among the run's changes, which are: {files}.", files=files)


def _is_new(run: Checkpoint, name: str) -> bool:
    """Returns whether the run made this file, so that to undo it is to delete it."""
    before, _ = run.changes[name]
    return not (before and before.blob)


def _doubts(result: InDoubt) -> str:
    """Names each doubt, and then each form of `/undo` that would help."""
    run = result.run
    files = result.files
    doubts = result.doubts
    lines = [tr("I have touched nothing yet.")]
    if doubts.skips_a_run:
        skipping = tr(
            "I have no record of what a later run did, so this would skip it and undo an earlier one."
        )
        lines.append(sentences(skipping, *_beyond_reach(result.skipped)))
    if doubts.not_edited:
        lines.append(
            tr("Changed by a command, by you or by another program: {files}.", files=names(doubts.not_edited))
        )
    if doubts.changed_since:
        lines.append(
            tr("Changed again since the run, and so would stay: {files}.", files=names(doubts.changed_since))
        )
    stays = set(doubts.changed_since)
    can_go_back = [name for name in files if name not in stays]
    if new := [name for name in can_go_back if _is_new(run, name)]:
        lines.append(tr("New, and so would be deleted: {files}.", files=names(new)))
    if doubts.is_other_branch:
        lines.append(
            tr(
                "The run began on {then}, but this is {now}.",
                then=_branch(run.began_on),
                now=_branch(result.is_now_on),
            )
        )
    lines += _beyond_reach(run)

    lines.append("")
    edited = sorted(set(can_go_back).intersection(run.edited))
    if can_go_back:
        lines.append(tr("/undo all takes back the changes to {files}.", files=names(can_go_back)))
    else:
        lines.append(tr("/undo all skips this run."))
    if 0 < len(edited) < len(can_go_back):
        lines.append(tr("/undo edits takes back only the agent's edits: {files}.", files=names(edited)))
    elif can_go_back and not edited:
        lines.append(tr("/undo edits keeps it all, and skips this run."))
    if len(can_go_back) > 1:
        lines.append(tr("/undo PATH takes back one file or folder."))
    return "\n".join(lines)


def _files(taken: Taken) -> tuple[list[str], list[str]]:
    """Returns the files that a step has taken back, and those that it had to leave."""
    done = set(taken.step.done or ())
    files = [name for name in taken.step.names if name in taken.run.counts]
    return [name for name in files if name in done], [name for name in files if name not in done]


def _left_alone(left: list[str]) -> str:
    return tr("I left what has changed since: {files}.", files=names(left)) if left else ""


def _undone(taken: Taken) -> str:
    done, left = _files(taken)
    said = []
    if old := [name for name in done if not _is_new(taken.run, name)]:
        said.append(tr("Put back {files}.", files=names(old)))
    if new := [name for name in done if _is_new(taken.run, name)]:
        said.append(tr("Deleted what was new: {files}.", files=names(new)))
    said += [tr("/redo takes that back.") if done else tr("I put nothing back."), _left_alone(left)]
    if taken.rest:
        said.append(tr("Still changed: {files}.", files=names(taken.rest)))
    if taken.step.lingers:
        said.append(tr("/undo all now takes that too, and a plain /undo goes to the run before."))
    elif taken.step.passes and not done:
        said.append(tr("The next /undo goes to the run before."))
    if taken.step.passes:
        said += _beyond_reach(taken.run)
    if taken.run.has_commits and done:
        said.append(tr("The run's commits are still there."))
    return sentences(*said)


def reply_to_redo(result: Taken | NoRun, project: str) -> str:
    if isinstance(result, NoRun):
        return tr("There is nothing to redo in {project}.", project=project)
    done, left = _files(result)
    if not (done or left):
        return tr("The last /undo had put nothing back. /undo now means that run again.")
    opening = tr("Redid the changes to {files}.", files=names(done)) if done else tr("I redid nothing.")
    return sentences(opening, _left_alone(left))


def for_prompt(taken: Taken) -> str:
    """Tells the agent which files the owner has changed under it, if any."""
    done, _ = _files(taken)
    if not done:
        return ""
    files = visible(
        json.dumps([name[-200:] for name in done[:MOST_NAMES_IN_PROMPT]], ensure_ascii=False), str
    )
    more = " and more" if len(done) > MOST_NAMES_IN_PROMPT else ""
    if taken.step.is_undo:
        return f"Your owner sent /undo, which took back a run's changes to the files {files}{more}."
    return f"Your owner sent /redo, which made a run's changes to the files {files}{more} again."
