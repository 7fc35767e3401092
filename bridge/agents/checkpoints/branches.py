"""What a project's own repository says of its branch and its commits. It is only read."""

import contextlib
import itertools
import os
import re
from pathlib import Path

from bridge.agents.checkpoints.store import GitFailed, git

DETACHED = ""
MOST_MOVES = 500

_MAKES_A_COMMIT = re.compile(r"(?:commit|cherry-pick|revert|am)\b|[^:]*: Merge made by")


def top_of(project: Path) -> Path | None:
    """Returns the top of the repository that a project is in. A sandbox can leave an empty `.git`, which is none."""
    folders = (project, *project.parents)
    return next(
        (it for it in folders if os.path.isfile(it / ".git") or os.path.lexists(it / ".git/HEAD")), None
    )


def excludes_of(top: Path) -> Path:
    """Returns a repository's own file of excludes. In a linked worktree or a submodule only git knows where."""
    if (top / ".git").is_file():
        with contextlib.suppress(GitFailed):
            return top / git(top, "rev-parse", "--git-path", "info/exclude")[0].removesuffix("\n")
    return top / ".git/info/exclude"


def branch_of(project: Path) -> str | None:
    """Returns the branch, DETACHED, or None if there is no repository."""
    if not top_of(project):
        return None
    with contextlib.suppress(GitFailed):
        return git(project, "symbolic-ref", "-q", "HEAD")[0].strip().removeprefix("refs/heads/")
    return DETACHED


def moves_of(project: Path, most: int = 1) -> list[str]:
    """Returns the latest moves of HEAD, newest first. Each has its commit, its time and its reason."""
    with contextlib.suppress(GitFailed):  # There may be no repository, or no commit yet.
        if top_of(project):
            options = ("-g", "-z", f"-{most}", "--no-show-signature", "--date=unix", "--format=%H %gd %gs")
            return git(project, "log", *options, "HEAD", "--")
    return []


def has_committed_since(project: Path, last_move: str) -> bool:
    """Returns whether a commit was made after that move. A switch or a pull moves HEAD too, and makes none."""
    newer = itertools.takewhile(lambda move: move != last_move, moves_of(project, MOST_MOVES))
    return any(_MAKES_A_COMMIT.match(move.split(" ", 2)[2]) for move in newer)


def has_lost(project: Path, last_move: str) -> bool:
    """Returns whether the repository no longer has that move's commit, as when it has been made afresh."""
    try:
        git(project, "cat-file", "-e", last_move.partition(" ")[0])
    except GitFailed:
        return bool(last_move)
    return False
