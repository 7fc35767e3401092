"""Whether git, run in some folder of a project, would use the project's own repository.

A folder of ordinary files can pass for a repository, and git then runs the programs that its settings name. The agent
may write such a folder unasked, so git is an everyday tool only where this finds nothing of the kind.
"""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

PATIENCE = 10
# Even `git status` runs this hook, and git's settings can put the hooks among the project's ordinary files.
INQUIRY = ("--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "hooks/post-index-change")


class Found(NamedTuple):
    """The repository that git finds from a folder."""

    top: Path
    git_folder: Path
    common_folder: Path  # A linked worktree shares this with the main one.
    index_hook: Path


def trusts_git_in(project: str, folder: str) -> bool:
    """Returns True for the project's repository, and for its own worktrees and submodules."""
    own = _found_from(project)
    found = own if folder == project else _found_from(folder)
    if not (own and found) or os.path.lexists(found.index_hook):
        return False
    return found.git_folder.is_relative_to(own.common_folder)


def _found_from(folder: str) -> Found | None:
    """Asks git, which runs nothing for that. Before 2.38 it accepts a folder that only poses, so we look too."""
    argv = ("git", "-c", "safe.bareRepository=explicit", "-C", folder, "rev-parse", "--path-format=absolute")
    try:
        said = subprocess.run([*argv, *INQUIRY], capture_output=True, timeout=PATIENCE, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    paths = [Path(line) for line in os.fsdecode(said).removesuffix("\n").split("\n")]
    if len(paths) != len(Found._fields):
        return None
    found = Found(*paths)
    on_the_way = [it for it in (Path(folder), *Path(folder).parents) if found.top in it.parents]
    poses = found.git_folder == found.top or any(os.path.lexists(it / "HEAD") for it in on_the_way)
    return found if os.path.lexists(found.top / ".git") and not poses else None
