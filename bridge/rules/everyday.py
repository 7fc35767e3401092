"""The table of everyday tools, and the decision of which kinds of command a line is made of.

An option that is not listed here makes its line one of a kind. So the lists need not be complete, but none may
have an option that writes a file, names a program or a setting, or follows links.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from bridge.rules import shell


class Does(Enum):
    """What a tool does. The value is how the docs say it."""

    LOOKS = "Only looks, and is free"
    KEEPS = "Runs none of the project's code"
    RUNS_HOOKS = "Runs the project's code in its hooks"
    RUNS_CODE = "Runs the project's code"

    @property
    def runs_something(self) -> bool:
        return self in (Does.RUNS_HOOKS, Does.RUNS_CODE)


class Tool(NamedTuple):
    """An everyday tool. An option that ends in `=` takes a value, and one in `=?` may have one attached."""

    does: Does
    options: str = ""
    takes: str = "paths"  # or "nothing", "words", "pattern" (and then paths) or "target"


_GIT_DIFF = (
    "-p -s -w -b -M -R -U= -S= -G= --stat=? --numstat --shortstat --name-only --name-status --summary --patch "
    "--no-patch --unified= --color=? --no-color --word-diff=? --check --diff-filter= --no-ext-diff --exit-code --quiet "
    "--ignore-all-space --ignore-space-change --find-renames"
)
_GIT_LOG = (
    f"{_GIT_DIFF} -NUMBER -n= -i --oneline --graph --all --decorate=? --no-decorate --reverse --follow --no-merges "
    "--merges --first-parent --abbrev-commit --max-count= --format=? --pretty=? --date= --since= "
    "--until= --author= --grep="
)
_SEARCH = (
    "-i -n -l -c -v -w -x -o -q -F -P -H -e= -m= -A= -B= -C= --color=? --line-number --ignore-case --count"
)
_PYTEST = Tool(
    Does.RUNS_CODE,
    "-q -v -x -s -l -k= -m= -r= -n= --quiet --verbose --exitfirst --lf --ff --last-failed --maxfail= --tb= --co "
    "--collect-only --no-header --durations= --disable-warnings --color=",
)
_UNITTEST = Tool(Does.RUNS_CODE, "-v -q -f -b -k= -s=")
_CARGO = Tool(
    Does.RUNS_CODE,
    "-q -v -p= --quiet --release --workspace --all --all-targets --all-features --lib --test= --nocapture",
)
_GO = Tool(Does.RUNS_CODE, "-v -race -short -cover -run= -count=")

TOOLS = {
    "ls": Tool(Does.LOOKS, "-a -A -l -h -1 -t -r -R -S -F -d -p -i -s --all --color=?"),
    "pwd": Tool(Does.LOOKS, "-L -P", "nothing"),
    "cat": Tool(Does.LOOKS, "-n -b -s -v -e -t -A"),
    "head": Tool(Does.LOOKS, "-NUMBER -n= -c= -q -v --lines="),
    "tail": Tool(Does.LOOKS, "-NUMBER -n= -c= -q -v --lines="),
    "wc": Tool(Does.LOOKS, "-l -w -c -m"),
    "grep": Tool(
        Does.LOOKS,
        f"{_SEARCH} -NUMBER -a -r -E -I -L -h -s --max-count= --recursive --include= --exclude= --exclude-dir=",
        "pattern",
    ),
    "echo": Tool(Does.LOOKS, takes="words"),
    "cd": Tool(Does.LOOKS),
    "git status": Tool(
        Does.LOOKS, "-s -b -v -u=? --short --branch --porcelain=? --untracked-files=? --ignored"
    ),
    "git diff": Tool(Does.LOOKS, f"{_GIT_DIFF} --cached --staged"),
    "git log": Tool(Does.LOOKS, _GIT_LOG),
    "git show": Tool(Does.LOOKS, _GIT_LOG),
    "git add": Tool(Does.KEEPS, "-A -u -v -N --all --update"),
    "git blame": Tool(Does.KEEPS, "-L= -w -s"),
    "git ls-files": Tool(Does.KEEPS, "-m -o --modified --others --exclude-standard"),
    "rg": Tool(Does.KEEPS, f"{_SEARCH} -S -g= -t= --glob= --type= --no-heading", "pattern"),
    "ruff check": Tool(Does.KEEPS, "-q --fix --diff --statistics"),
    "ruff format": Tool(Does.KEEPS, "-q --check --diff"),
    "git commit": Tool(Does.RUNS_HOOKS, "-a -q -s -v -m= --message= --all --quiet --signoff --allow-empty"),
    **dict.fromkeys(("pytest", "python -m pytest", "python3 -m pytest", "uv run pytest"), _PYTEST),
    **dict.fromkeys((".venv/bin/pytest", ".venv/bin/python -m pytest"), _PYTEST),
    **dict.fromkeys(("python -m unittest", "python3 -m unittest"), _UNITTEST),
    "mypy": Tool(Does.RUNS_CODE, "--strict"),
    "make": Tool(Does.RUNS_CODE, "-s -k -j=", "target"),
    **dict.fromkeys(("npm run", "pnpm run", "yarn run"), Tool(Does.RUNS_CODE, "-s --silent", "target")),
    **dict.fromkeys(("npm test", "pnpm test", "yarn test"), Tool(Does.RUNS_CODE, "-s --silent")),
    **dict.fromkeys(("cargo test", "cargo build", "cargo check", "cargo clippy"), _CARGO),
    **dict.fromkeys(("go test", "go build", "go vet"), _GO),
}


class Project(NamedTuple):
    """A project, and all that the decision may know about the disk. Every path is whole."""

    root: str
    private: Sequence[str]  # the bridge's own files
    real: Callable[[str], str]  # where a path leads, once links are followed
    exists: Callable[[str], bool]
    has_index_hook: Callable[[], bool] = bool  # Even `git status` runs it, and the agent may have written it.


class Kinds(NamedTuple):
    """What a line is made of."""

    to_learn: dict[str, Does]  # each kind that needs the owner's `always`, such as "git add" or "make test"
    looks: bool  # It has a command that only looks.


def kinds_in(text: str, folder: str, project: Project) -> Kinds | None:
    """Returns the kinds of command in a line that starts in that folder, or None if the line is one of a kind."""
    if not (line := shell.read(text)) or not _is_inside(folder, project):
        return None
    folders, visited = {folder}, {folder}  # where the next command may run, and where any may have
    to_learn: dict[str, Does] = {}
    looks = False
    for command in line.commands:
        words, moves = _without_gits_options(command.words)
        name = _tool_named_by(words)
        if not name or (operands := _operands(name, words[len(name.split()) :])) is None:
            return None
        tool, here = TOOLS[name], folders
        for move in operands if name == "cd" else moves:
            here = {posixpath.normpath(posixpath.join(it, move)) for it in here}
            if not all(_is_plain_folder(it, project) for it in here):
                return None
        paths = operands if tool.takes in ("paths", "pattern") else []
        read = (posixpath.join(it, path) for it in here for path in paths or ["."])
        if not all(_may_read(path, name, project) for path in read):
            return None
        is_git = words[0] == "git"
        if is_git and (not all(_is_own_repository(it, project) for it in here) or project.has_index_hook()):
            return None
        if name == "cd":
            folders = here if line.is_chain and not command.is_piped else folders | here
            visited |= here
        if tool.does is Does.LOOKS:
            looks = True
        else:
            to_learn[f"{name} {operands[0]}" if tool.takes == "target" else name] = tool.does
    inputs = (posixpath.join(it, path) for it in visited for path in line.inputs)
    return Kinds(to_learn, looks) if all(_may_read(path, "cat", project) for path in inputs) else None


def _tool_named_by(words: list[str]) -> str:
    """Returns the longest name in the table that the words begin with, or nothing."""
    names = (name for name in TOOLS if name.split() == words[: name.count(" ") + 1])
    return max(names, key=len, default="")


def _is_plain_folder(path: str, project: Project) -> bool:
    return project.exists(path) and project.real(path) == path and _is_inside(path, project)


def _without_gits_options(words: list[str]) -> tuple[list[str], list[str]]:
    """Returns the words without `--no-pager` and `-C FOLDER`, and those folders."""
    match words:
        case ["git", "--no-pager", *rest]:
            return _without_gits_options(["git", *rest])
        case ["git", "-C", folder, *rest] if ".." not in folder and "$" not in folder:
            words, moves = _without_gits_options(["git", *rest])
            return words, [folder, *moves]
    return words, []


def _operands(name: str, arguments: list[str]) -> list[str] | None:
    """Returns the paths or the target among a tool's arguments, or None unless all of them are known."""
    tool = TOOLS[name]
    if tool.takes == "words":
        return []
    options, rest = set(tool.options.split()), iter(arguments)
    operands: list[str] = []
    values: list[str] = []
    needs_pattern = tool.takes == "pattern"
    for word in rest:
        if word == "--":  # Any other tool hands what follows to a program that has options of its own.
            operands += rest if tool.does is Does.LOOKS or tool.takes == "pattern" else ()
        elif not word.startswith("-"):
            operands.append(word)
        elif (option := _option(word, options)) is None:
            return None
        else:
            needs_pattern &= option.name != "-e"
            value = next(rest, "-") if option.wants_value else ""
            # BSD's tools take whatever follows a path for another, and so does git after some options.
            is_pattern = tool.takes == "pattern" and not operands
            is_text = is_pattern or name == "git commit" or (name == "make" and value.isdecimal())
            if value and not is_text:
                values.append(value)
    if any(it.startswith("-") and not it[1:].isdecimal() for it in values):
        return None
    operands = operands[needs_pattern:]

    # `%G` has git run gpg, `@` names a file of more options, and `$?` could be a link's name.
    takes_files_of_options = tool.does is not Does.LOOKS
    is_unclear = any("$" in it or (takes_files_of_options and it.startswith("@")) for it in operands + values)
    if is_unclear or any(re.search(r"%[-+ ]?G", it) for it in arguments):
        return None
    if tool.takes == "target" or name == "cd":
        plain = r"[^-].*" if name == "cd" else r"\w[\w:.-]{0,59}"
        return operands if len(operands) == 1 and re.fullmatch(plain, operands[0]) else None
    return None if tool.takes == "nothing" and operands else [*(operands or ["."]), *values]


class _Option(NamedTuple):
    name: str
    wants_value: bool = False  # The next word is its value.


def _option(word: str, options: set[str]) -> _Option | None:
    """Reads one word of options, such as `-la`, `-n5` or `--tb=short`. Returns its last, or None for an unknown one."""
    name, equals, _ = word.partition("=")
    if f"{name}=" in options or f"{name}=?" in options:
        return _Option(name, not equals and f"{name}=" in options)
    if word in options or (word[1:].isdecimal() and "-NUMBER" in options):
        return _Option(word)
    for at, letter in enumerate(word[1:], 2):
        if f"-{letter}=" in options or f"-{letter}=?" in options:
            return _Option(f"-{letter}", at == len(word) and f"-{letter}=" in options)
        if f"-{letter}" not in options:
            return None
    return _Option(word) if word[1:] else None


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _is_inside(path: str, project: Project) -> bool:
    is_private = any(_is_within(path.casefold(), it.casefold()) for it in project.private)
    return _is_within(path, project.root) and not is_private


def _may_read(path: str, name: str, project: Project) -> bool:
    """Returns whether a path leads into the project. A search must not pass through the bridge's own files either."""
    real = project.real(path)
    holds_private = TOOLS[name].takes == "pattern" and any(_is_within(it, real) for it in project.private)
    return _is_inside(real, project) and not holds_private


def _is_own_repository(folder: str, project: Project) -> bool:
    """Returns whether git would find the project's `.git` from there, and no folder that poses as a repository."""
    while folder != project.root:
        if project.exists(f"{folder}/.git") or project.exists(f"{folder}/HEAD"):
            return False
        folder = posixpath.dirname(folder)
    points_elsewhere = project.exists(f"{folder}/.git") and not project.exists(f"{folder}/HEAD")
    return project.exists(f"{folder}/.git/HEAD") or points_elsewhere
