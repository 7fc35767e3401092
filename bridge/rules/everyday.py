"""Decides which kinds of everyday command a line is made of, and what it would show of the project."""

import posixpath
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bridge.rules import shell
from bridge.rules.tools import Does, Invocation, call_in

OPENS_FILES = ("cat", "head", "tail", "wc", "grep")
LISTS_NAMES = ("--stat", "--numstat", "--shortstat", "--name-only", "--name-status", "--summary")
# With any other option, git may show content, or tell whether some text is in a file.
SHOWS_NO_CONTENT = (
    *LISTS_NAMES,
    "-s",
    "-b",
    "-u",
    "--short",
    "--branch",
    "--porcelain",
    "--untracked-files",
    "--ignored",
    "-NUMBER",
    "-n",
    "-i",
    "-M",
    "--oneline",
    "--graph",
    "--all",
    "--decorate",
    "--no-decorate",
    "--reverse",
    "--follow",
    "--no-merges",
    "--merges",
    "--first-parent",
    "--abbrev-commit",
    "--max-count",
    "--format",
    "--pretty",
    "--date",
    "--since",
    "--until",
    "--author",
    "--grep",
    "--no-patch",
    "--color",
    "--no-color",
    "--diff-filter",
    "--find-renames",
    "--cached",
    "--staged",
)


class Project(NamedTuple):
    """A project, and all that the decision may know about the disk. Every path is whole."""

    root: str
    own_files: Sequence[str]  # the bridge's
    real: Callable[[str], str]  # where a path leads, once links are followed
    exists: Callable[[str], bool]
    trusts_git_in: Callable[[str], bool]  # Git would use the project's own repository there, and run no hook.


class Reading(NamedTuple):
    """A file whose content a command would see, or a folder that it would search."""

    path: str
    is_search: bool = False
    includes: Sequence[str] = ()  # If there are any, a search opens only the files that these patterns match.


class Kinds(NamedTuple):
    """What a line is made of."""

    to_learn: dict[str, Does]  # each kind that needs the owner's `always`, such as "git add" or "make test"
    looks: bool  # It has a command that only looks.
    readings: list[Reading]  # by the commands that only look
    shows_history: bool  # It has git show the content of files, which may be any that were ever committed.


def doings_in(text: str) -> set[Does] | None:
    """Returns what a line's commands do, wherever they do it, or None if one is no everyday tool."""
    line = shell.read(text)
    calls = [call_in(command.words) for command in line.commands] if line else [None]
    return {call.tool.does for call in calls if call} if all(calls) else None


def kinds_in(text: str, folder: str, project: Project) -> Kinds | None:
    """Returns the kinds of command in a line that starts in that folder, or None if the line is one of a kind."""
    if not (line := shell.read(text)) or not _is_inside(folder, project):
        return None
    folders = {folder}
    visited = {folder}  # where the next command may run, and where any may have
    calls: list[Invocation] = []
    readings: list[Reading] = []
    for command in line.commands:
        if not (call := call_in(command.words)) or not (here := _folders_of(call, folders, project)):
            return None
        if call.name == "cd":
            folders = here if line.is_chain and not command.is_piped else folders | here
            visited |= here
        else:
            paths = [posixpath.join(it, path) for it in sorted(here) for path in call.paths]
            if not all(_may_read(path, project, is_search=call.tool.takes == "pattern") for path in paths):
                return None
            readings += _readings(call, paths)
        if call.name.startswith("git ") and not all(map(project.trusts_git_in, here)):
            return None
        calls.append(call)

    inputs = [posixpath.join(it, path) for it in sorted(visited) for path in line.inputs]
    if not all(_may_read(path, project) for path in inputs):
        return None
    return Kinds(
        to_learn={call.kind: call.tool.does for call in calls if call.tool.does is not Does.LOOKS},
        looks=any(call.tool.does is Does.LOOKS for call in calls),
        readings=[*readings, *map(Reading, inputs)],
        shows_history=any(map(_shows_history, calls)),
    )


def _folders_of(call: Invocation, folders: set[str], project: Project) -> set[str]:
    """Returns where a call takes effect after its own moves, or nothing if one of those is not plain."""
    for move in call.operands if call.name == "cd" else call.moves:
        folders = {posixpath.normpath(posixpath.join(it, move)) for it in folders}
        if not all(
            project.exists(it) and project.real(it) == it and _is_inside(it, project) for it in folders
        ):
            return set()
    return folders


def _readings(call: Invocation, paths: list[str]) -> list[Reading]:
    if call.name not in OPENS_FILES:
        return []
    is_search = call.name == "grep" and bool(call.values_of("-r", "--recursive"))
    # After an --exclude, grep also opens the files that no --include matches.
    includes = [] if call.values_of("--exclude") else call.values_of("--include")
    return [Reading(path, is_search, includes) for path in paths]


def _shows_history(call: Invocation) -> bool:
    if call.name not in ("git status", "git diff", "git log"):
        return call.name == "git show"
    if call.name == "git diff" and not call.values_of(*LISTS_NAMES):
        return True
    return any(name not in SHOWS_NO_CONTENT for name, _ in call.options)


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _is_inside(path: str, project: Project) -> bool:
    is_ours = any(_is_within(path.casefold(), it.casefold()) for it in project.own_files)
    return _is_within(path, project.root) and not is_ours


def _may_read(path: str, project: Project, *, is_search: bool = False) -> bool:
    """Returns whether a path leads into the project. A search must not pass through the bridge's own files either."""
    real = project.real(path)
    holds_ours = is_search and any(_is_within(it, real) for it in project.own_files)
    return _is_inside(real, project) and not holds_ours
