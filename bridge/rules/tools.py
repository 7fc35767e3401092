"""The table of everyday tools, and reading one call of such a tool.

An option that is not listed here makes its line one of a kind. So the lists need not be complete, but none may
have an option that writes a file, names a program or a setting, or follows links.
"""

import re
from enum import Enum
from typing import Literal, NamedTuple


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
    """An everyday tool. `options` are spelled `-q`, `-n=NUMBER`, or `--color[=WORD]` if the value may be left out."""

    does: Does
    options: str = ""
    takes: Literal["paths", "nothing", "words", "pattern", "target", "branch"] = (
        "paths"  # Paths follow a pattern.
    )


# What each kind of value may be. None but a message can pass for an option, and a PATH must also be in the project.
VALUES = {
    "NUMBER": r"[+-]?[0-9]{1,12}[kKmM]?",
    "JOBS": r"[0-9]{1,6}",
    "WORD": r"\w[\w,.:-]*",
    "TEXT": r"(?s)(?!-).*",
    "PATH": r"[^-=].*",
    "MESSAGE": r"(?s).*",
}

_GIT_DIFF = (
    "-p -s -w -b -M -R -U[=NUMBER] -S=TEXT -G=TEXT --stat[=WORD] --numstat --shortstat --name-only --name-status "
    "--summary --patch --no-patch --unified[=NUMBER] --color[=WORD] --no-color --word-diff[=WORD] --check "
    "--diff-filter=WORD --no-ext-diff --exit-code --quiet --ignore-all-space --ignore-space-change --find-renames"
)
_GIT_LOG = (
    f"{_GIT_DIFF} -NUMBER -n=NUMBER -i --oneline --graph --all --decorate[=WORD] --no-decorate --reverse --follow "
    "--no-merges --merges --first-parent --abbrev-commit --max-count=NUMBER --format[=TEXT] --pretty[=TEXT] "
    "--date=TEXT --since=TEXT --until=TEXT --author=TEXT --grep=TEXT"
)
_SEARCH = (
    "-i -n -l -c -v -w -x -o -q -F -P -H -e=MESSAGE -m=NUMBER -A=NUMBER -B=NUMBER -C=NUMBER --line-number "
    "--ignore-case --count"
)
_PYTEST = Tool(
    Does.RUNS_CODE,
    "-q -v -x -s -l -k=TEXT -m=TEXT -r=WORD -n=WORD --quiet --verbose --exitfirst --lf --ff --last-failed "
    "--maxfail=NUMBER --tb=WORD --co --collect-only --no-header --durations=NUMBER --disable-warnings --color=WORD",
)
_UNITTEST = Tool(Does.RUNS_CODE, "-v -q -f -b -k=TEXT -s=PATH")
_CARGO = Tool(
    Does.RUNS_CODE,
    "-q -v -p=WORD --quiet --release --workspace --all --all-targets --all-features --lib --test=WORD --nocapture",
)
_GO = Tool(Does.RUNS_CODE, "-v -race -short -cover -run=TEXT -count=NUMBER")

PYTESTS = (
    *("pytest", "python -m pytest", "python3 -m pytest", "uv run pytest"),
    *(".venv/bin/pytest", ".venv/bin/python -m pytest"),
)
UNITTESTS = ("python -m unittest", "python3 -m unittest")
NEW_BRANCHES = ("git checkout -b", "git switch -c")

TOOLS = {
    "ls": Tool(Does.LOOKS, "-a -A -l -h -1 -t -r -R -S -F -d -p -i -s --all --color[=WORD]"),
    "pwd": Tool(Does.LOOKS, "-L -P", "nothing"),
    "cat": Tool(Does.LOOKS, "-n -b -s -v -e -t -A"),
    "head": Tool(Does.LOOKS, "-NUMBER -n=NUMBER -c=NUMBER -q -v --lines=NUMBER"),
    "tail": Tool(Does.LOOKS, "-NUMBER -n=NUMBER -c=NUMBER -q -v --lines=NUMBER"),
    "wc": Tool(Does.LOOKS, "-l -w -c -m"),
    "grep": Tool(
        Does.LOOKS,
        f"{_SEARCH} -NUMBER -a -r -E -I -L -h -s --color[=WORD] --max-count=NUMBER --recursive --include=TEXT "
        "--exclude=TEXT --exclude-dir=TEXT",
        "pattern",
    ),
    "echo": Tool(Does.LOOKS, takes="words"),
    "cd": Tool(Does.LOOKS),
    "git status": Tool(
        Does.LOOKS,
        "-s -b -v -u[=WORD] --short --branch --porcelain[=WORD] --untracked-files[=WORD] --ignored",
    ),
    "git diff": Tool(Does.LOOKS, f"{_GIT_DIFF} --cached --staged"),
    "git log": Tool(Does.LOOKS, _GIT_LOG),
    "git show": Tool(Does.LOOKS, _GIT_LOG),
    "git branch": Tool(Does.LOOKS, "-a -r -v --all --remotes --list --show-current --no-color", "nothing"),
    "git stash list": Tool(Does.LOOKS, takes="nothing"),
    "git add": Tool(Does.KEEPS, "-A -u -v -N --all --update"),
    "git blame": Tool(Does.KEEPS, "-L=TEXT -w -s"),
    "git ls-files": Tool(Does.KEEPS, "-m -o --modified --others --exclude-standard"),
    "rg": Tool(
        Does.KEEPS,
        f"{_SEARCH} -S -g=TEXT -t=WORD --color=WORD --glob=TEXT --type=WORD --no-heading",
        "pattern",
    ),
    "ruff check": Tool(Does.KEEPS, "-q --fix --diff --statistics"),
    "ruff format": Tool(Does.KEEPS, "-q --check --diff"),
    "git commit": Tool(
        Does.RUNS_HOOKS, "-a -q -s -v -m=MESSAGE --message=MESSAGE --all --quiet --signoff --allow-empty"
    ),
    **dict.fromkeys(NEW_BRANCHES, Tool(Does.RUNS_HOOKS, takes="branch")),
    **dict.fromkeys(PYTESTS, _PYTEST),
    **dict.fromkeys(UNITTESTS, _UNITTEST),
    "mypy": Tool(Does.RUNS_CODE, "--strict"),
    "make": Tool(Does.RUNS_CODE, "-s -k -j[=JOBS]", "target"),
    **dict.fromkeys(("npm run", "pnpm run", "yarn run"), Tool(Does.RUNS_CODE, "-s --silent", "target")),
    **dict.fromkeys(("npm test", "pnpm test", "yarn test"), Tool(Does.RUNS_CODE, "-s --silent")),
    **dict.fromkeys(("cargo test", "cargo build", "cargo check", "cargo clippy"), _CARGO),
    **dict.fromkeys(("go test", "go build", "go vet"), _GO),
}

# Each spelling on the left is the kind on the right. Stored answers of `always` are read through this too.
SAME_KINDS = {
    **dict.fromkeys(PYTESTS, PYTESTS[0]),
    **dict.fromkeys(UNITTESTS, UNITTESTS[0]),
    **dict.fromkeys(NEW_BRANCHES, NEW_BRANCHES[0]),
    **{f"{manager} run test": f"{manager} test" for manager in ("npm", "pnpm", "yarn")},
}

_ONE_OPERAND = {"target": r"\w[\w:.-]{0,59}", "branch": r"\w[\w/.-]{0,199}"}


class Option(NamedTuple):
    """An option in the table. `value` is a key of VALUES, or empty if it takes none."""

    name: str
    value: str = ""
    may_stand_alone: bool = False


class Invocation(NamedTuple):
    """One call of an everyday tool."""

    name: str
    options: list[tuple[str, str]]  # each with its value, which may be empty
    operands: list[str]  # without a search's pattern
    more_paths: list[str]  # the values that are paths, or that some version of the tool takes for one
    moves: list[str]  # the folders of git's `-C`

    @property
    def tool(self) -> Tool:
        return TOOLS[self.name]

    @property
    def kind(self) -> str:
        """What `always` would learn of it."""
        spelled = f"{self.name} {self.operands[0]}" if self.tool.takes == "target" else self.name
        return SAME_KINDS.get(spelled, spelled)

    @property
    def paths(self) -> list[str]:
        """All that it may open, from the folder in which it runs."""
        operands = self.operands if self.tool.takes in ("paths", "pattern") else []
        return [*(operands or ["."]), *self.more_paths]

    def values_of(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


def options_of(tool: Tool) -> dict[str, Option]:
    found = (re.fullmatch(r"([^[=]+)(\[?)=?(\w*)]?", spelled) for spelled in tool.options.split())
    return {it[1]: Option(it[1], it[3], bool(it[2])) for it in found if it}


def call_in(words: list[str]) -> Invocation | None:
    """Reads a command. Returns None unless its tool, its options and its operands are all as the table has them."""
    words, moves = _without_gits_options(words)
    names = [name for name in TOOLS if name.split() == words[: name.count(" ") + 1]]
    if not names:
        return None
    call = Invocation(max(names, key=len), [], [], [], moves)
    arguments = words[len(call.name.split()) :]
    if call.tool.takes == "words":
        return call
    if not _take_arguments(call, arguments):
        return None
    if call.tool.takes == "pattern" and not call.values_of("-e"):
        del call.operands[:1]
    return call if _is_plain(call, arguments) else None


def _without_gits_options(words: list[str]) -> tuple[list[str], list[str]]:
    """Returns the words without `--no-pager` and `-C FOLDER`, and those folders."""
    match words:
        case ["git", "--no-pager", *rest]:
            return _without_gits_options(["git", *rest])
        case ["git", "-C", folder, *rest] if ".." not in folder and "$" not in folder:
            words, moves = _without_gits_options(["git", *rest])
            return words, [folder, *moves]
    return words, []


def _take_arguments(call: Invocation, arguments: list[str]) -> bool:
    """Sorts the arguments into the call's lists. Returns False if an option or its value is not in the table."""
    known = options_of(call.tool)
    rest = arguments[::-1]
    while rest:
        word = rest.pop()
        if word == "--":  # Any other tool hands what follows to a program that has options of its own.
            if call.tool.does is Does.LOOKS or call.tool.takes == "pattern":
                call.operands.extend(reversed(rest))
                break
        elif not word.startswith("-"):
            call.operands.append(word)
        elif not (given := _options_in(word, known)):
            return False
        else:
            call.options.extend((option.name, "") for option, _ in given[:-1])
            if not _take_value(call, *given[-1], rest):
                return False
    return True


def _take_value(call: Invocation, option: Option, value: str | None, rest: list[str]) -> bool:
    """Adds an option with its value, which is the next of `rest` unless one is attached."""
    fits = re.compile(VALUES.get(option.value, "")).fullmatch
    # Of the options that may stand alone, only make's -j takes the next word, and only if that is a number.
    takes_next = not option.may_stand_alone or (option.value == "JOBS" and rest and fits(rest[-1]))
    if value is None and option.value and takes_next:
        if not rest:
            return False
        value = rest.pop()
        # BSD's tools take whatever follows a path for another.
        if call.operands and call.tool.does is Does.LOOKS:
            call.more_paths.append(value)
    if option.value == "PATH" and value:
        call.more_paths.append(value)
    call.options.append((option.name, value or ""))
    return value is None or bool(fits(value))


def _options_in(word: str, known: dict[str, Option]) -> list[tuple[Option, str | None]]:
    """Reads a word such as `-la`, `-n5` or `--tb=short`, with any attached value. An unknown one gives nothing."""
    name, equals, value = word.partition("=")
    if len(name) > 2 and name in known and name != "-NUMBER" and (known[name].value or not equals):
        return [(known[name], value if equals else None)]
    if word[1:].isdecimal() and "-NUMBER" in known:
        return [(known["-NUMBER"], None)]
    given: list[tuple[Option, str | None]] = []
    for end, letter in enumerate(word[1:], 2):
        if not (option := known.get(f"-{letter}")):
            return []
        if option.value:
            return [*given, (option, word[end:] or None)]
        given.append((option, None))
    return given


def _is_plain(call: Invocation, arguments: list[str]) -> bool:
    """Returns whether the operands are what the tool takes, and nothing in the call stands for something else."""
    # `$?` could be a link's name, `@` names a file of more options, and `%G` has git run gpg.
    if any("$" in it for it in (*call.operands, *call.more_paths)):
        return False
    reads_option_files = call.tool.does is not Does.LOOKS and call.name not in ("git commit", "rg")
    if reads_option_files and any(it.startswith("@") for it in arguments):
        return False
    if any(re.search(r"%[-+ ]?G", it) for it in arguments):
        return False
    if plain := r"[^-].*" if call.name == "cd" else _ONE_OPERAND.get(call.tool.takes):
        return len(call.operands) == 1 and bool(re.fullmatch(plain, call.operands[0]))
    return not (call.tool.takes == "nothing" and call.operands)
