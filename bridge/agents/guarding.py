"""Which files may be edited unasked, and which are guarded because they run later."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

# A hook, a task, a plugin or a server that is named in one of these runs later, with nobody asked.
RUNS_LATER = (
    ".git",
    ".husky",
    ".githooks",
    ".claude",
    ".codex",
    ".gemini",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".mcp.json",
    ".envrc",
    ".pre-commit-config.yaml",
    ".vscode/tasks.json",
)


def is_free_to_edit(path: PurePath, folders: Iterable[PurePath], guarded: Iterable[PurePath]) -> bool:
    """Returns whether a path is in one of the folders, and is neither guarded nor a file that runs later.

    Case is ignored in what is guarded, as it is by most Macs' disks.
    """
    inner = [f"/{path.relative_to(folder)}/".casefold() for folder in folders if path.is_relative_to(folder)]
    runs_later = any(f"/{name}/" in it for it in inner for name in RUNS_LATER)
    folded = PurePath(str(path).casefold())
    is_guarded = any(folded.is_relative_to(str(it).casefold()) for it in guarded)
    return bool(inner) and ".." not in path.parts and not (runs_later or is_guarded)


def runs_later(paths: Sequence[str], project: Path, guarded: Sequence[Path]) -> bool:
    """Returns whether any of the paths is, or leads to, a file that could run later with nobody asked."""
    return any("\0" in path for path in paths) or any(
        not is_free_to_edit(whole, [project if whole.is_relative_to(project) else Path("/")], guarded)
        for whole in spellings(project, paths)
    )


def leads_outside(paths: Sequence[str], project: Path) -> bool:
    """Returns whether any of the paths really is outside the project, where no checkpoint covers it."""
    return any("\0" in it or not Path(os.path.realpath(project / it)).is_relative_to(project) for it in paths)


def spellings(folder: Path, paths: Sequence[str]) -> list[Path]:
    """Returns each path as it is named, and as it really is once links are followed."""
    return [Path(tidy(folder / path)) for path in paths for tidy in (os.path.normpath, os.path.realpath)]


def real_paths(folder: PurePath, paths: Sequence[str]) -> str:
    """Returns the paths one on each line, with where any link in them leads. That is what will be touched."""
    lines = []
    for path in dict.fromkeys(paths):
        given = os.path.join(folder, path)
        real = given if "\0" in given else os.path.realpath(given)
        lines.append(given if real == given else f"{given} -> {real}")
    return "\n".join(lines)
