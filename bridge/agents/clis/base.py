"""What a CLI says about itself, and the helps that all their modules share."""

import json
import re
import shutil
import subprocess
from collections.abc import Container, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from itertools import pairwise
from pathlib import Path

from bridge.agents.clis.channel import Channel
from bridge.agents.events import Events, Prompt, SessionTooLong
from bridge.agents.media import as_files
from bridge.agents.memory import Listed
from bridge.agents.permissions import Owner
from bridge.agents.workplace import Workplace
from bridge.basics.faults import Fault
from bridge.basics.untrusted import Json, list_in, one_line, text_in
from bridge.config.settings import Settings
from bridge.programs.process import Ended, HostFailed

MODEL_FLAGS = ("--model", "-m")
# The bridge's own MCP server has a name that no owner is told to use, since some CLIs merge namesakes.
SERVER = "clawchat"
TYPED_TOOLS = ("send", "react", "ask", "history", "receipt", "do")
PATH_KEYS = ("file_path", "filePath", "notebook_path")
SUBJECT_KEYS = ("command", *PATH_KEYS, "url", "pattern", "path", "query", "description")
MOST_SESSIONS = 20
PATIENCE = 30

# These are the words in which the CLIs say that a session no longer fits the model.
_TOO_LONG = re.compile(
    r"Prompt is too long|ran out of room|input token count|ContextOverflowError|context window"
)
_PROVIDERS = re.compile(
    r"(?i)overload|rate.?limit|usage.?limit|quota|too many requests|resource.?exhausted|high demand|at capacity"
    r"|unauthori[sz]ed|authentication|(?:status|code|error)\W{1,3}(?:401|429|503|529)\b"
)
_WORD_WITH_AT = re.compile(r"@[^ \n]*")
_NOT_A_NAME = re.compile(r"@(?=[^\w\x80-\U0010ffff]|$)|@(?=[\u00a0\u1680\u2000-\u206f\u3000\ufeff])")


class Cli:
    """Describes one CLI. A subclass sets what it has, and overrides what differs."""

    program = ""
    package = ""  # on npm
    tried_version = ""
    resume_command = ""  # It opens a session in a terminal, with {} for its id.
    how_to_allow = ""  # This completes "To allow more, …".
    channel: type[Channel]
    starting: AbstractAsyncContextManager[object] = nullcontext()  # This is held until a channel is open.
    variables: tuple[str, ...] = ()  # patterns for those that set it up or log it in, which a service keeps
    takes_model = True
    keeps_errands_apart = False  # It can work in a project with none of the owner's set-up, asking first.
    forgets_unanswered_prompt = False  # A prompt that got an empty reply is left out of its session.

    # Running it

    def cannot_honour(self, arguments: Sequence[str]) -> str | None:
        """Returns the first of CLAW_PRESET_ARGS that would lose its meaning in its channel."""
        return None

    def can_be_live(self, settings: Settings) -> bool:
        return settings.preset_live and not self.cannot_honour(settings.preset_args)

    def uses_channel(self, place: Workplace) -> bool:
        """Returns whether a prompt goes through its channel. If not, it goes to `run_once`."""
        return place.is_live

    async def run_once(self, place: Workplace, prompt: Prompt, events: Events) -> None:
        """Starts a program on one prompt, and reads what it prints."""
        raise NotImplementedError

    def takes_pictures(self, place: Workplace) -> bool:
        return True

    def takes_typed_tools(self, place: Workplace) -> bool:
        return True

    # Its files

    async def sessions(self, place: Workplace) -> list[Listed]:
        """Returns the project's sessions, those begun in a terminal too, newest first."""
        channel = self.channel(place, Events())
        return await channel.inquire(channel.list_sessions)

    def sessions_kept_elsewhere(self, folder: Path) -> list[Path]:
        """Returns where it keeps the sessions of a guest's folder, if that is not in the guest's own."""
        return []

    def env_files(self) -> list[Path]:
        """Returns the files in which it looks for keys."""
        return []

    def variables_it_names(self) -> list[str]:
        """Returns the variables that its own settings refer to, as for another provider's key."""
        return []

    def is_open_in_terminal(self, session: str) -> bool:
        return False

    # For `doctor`

    def how_to_log_in(self, project: Path) -> str | None:
        """Returns what the owner must do, or None unless it is surely logged out. It calls no model."""
        return None

    def check(self, settings: Settings) -> str:
        """Says that it is ready, or raises a Fault that names the fix."""
        program, install = self.program, f"npm install -g {self.package}"
        if not shutil.which(program):
            raise Fault(f"{program} is not on PATH. Install it: {install}")
        said = output_of(program, "--version")
        if said.returncode or not (found := re.search(r"\d+\.\d+\.\d+", said.stdout)):
            raise Fault(f"`{program} --version` gives no version. Install it again: {install}")
        if [*map(int, found[0].split("."))] < [*map(int, self.tried_version.split("."))]:
            raise Fault(f"{program} {found[0]} is unsupported: it needs {self.tried_version}. Run: {install}")
        if remedy := self.how_to_log_in(settings.workdir):
            raise Fault(f"{program} is not logged in. {remedy}")
        remarks = "" if found[0] == self.tried_version else f" The preset was tried on {self.tried_version}."
        if settings.preset_live and (flag := self.cannot_honour(settings.preset_args)):
            remarks += (
                f" A live session cannot honour {one_line(flag, 60)} in CLAW_PRESET_ARGS, "
                "so the CLI is started for each turn, and refuses tools without asking."
            )
        return f"{program} {found[0]} is installed.{remarks}"


# Arguments


def first_flag_among(arguments: Sequence[str], flags: Container[str]) -> str | None:
    return next((flag for word in arguments if (flag := word.partition("=")[0]) in flags), None)


def values_of(arguments: Sequence[str], *flags: str) -> list[str]:
    words = [part for word in arguments for part in word.split("=", 1)]
    return [value for flag, value in pairwise(words) if flag in flags]


def value_of(arguments: Sequence[str], *flags: str) -> str | None:
    return next(iter(values_of(arguments, *flags)), None)


def without(arguments: Sequence[str], *flags: str) -> tuple[str, ...]:
    """Returns the arguments without those flags and their values."""
    pairs = pairwise(["", *arguments])
    return tuple(
        word for before, word in pairs if before not in flags and word.partition("=")[0] not in flags
    )


def option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []


# Events


def first_text(arguments: Json, keys: Sequence[str]) -> str:
    return next(filter(None, (text_in(arguments, key) for key in keys)), "")


def step(tool: str, arguments: Json) -> str:
    """Names a tool with its command or path, under whichever key its CLI gives that."""
    subject = first_text(arguments, SUBJECT_KEYS)
    return f"{tool}: {subject}" if subject else tool


def has_command(line: str, start: str) -> bool:
    """Returns whether a command in a line may start with these words. It errs towards yes."""
    plain = " ".join(re.sub(r"""["']""", "", line).split())
    return bool(re.search(rf"(?:^|[ ;&|]){re.escape(start.strip())}", plain))


def question_with_options(question: Json) -> tuple[str, list[str]]:
    """Returns a CLI's question with what it says about each option, and the options' labels."""
    listed = [(text_in(it, "label"), text_in(it, "description")) for it in list_in(question, "options")]
    explained = [f"- {label}: {description}" for label, description in listed if description]
    return "\n".join([text_in(question, "question"), *explained]), [label for label, _ in listed]


async def ask_each(owner: Owner, questions: Iterable[Json], key: str) -> dict[str, str]:
    """Asks a CLI's questions until one gets no answer. Returns the answers by each question's `key`."""
    answers = {}
    for question in questions:
        text, labels = question_with_options(question)
        if (answer := await owner.chooses(text, labels, several=bool(question.get("multiSelect")))) is None:
            break
        answers[text_in(question, key)] = answer
    return answers


def session_id(value: object) -> str | None:
    """Returns the value if it looks like an id. It comes back as an argument, so it must not pass for a flag."""
    return value if isinstance(value, str) and re.fullmatch(r"\w[\w.-]{0,127}", value) else None


def is_too_long(error: str) -> bool:
    return bool(_TOO_LONG.search(error)) and not is_providers(error)


def is_providers(error: str) -> bool:
    """Returns whether an error is an overload, a limit or a refused login, whatever else it mentions."""
    return bool(_PROVIDERS.search(error))


def trouble(status: object, words: str = "") -> str:
    """Says why a CLI is trying again, from the provider's HTTP status or its words."""
    if status == 429 or re.search(r"(?i)rate.?limit|quota|too many requests|\b429\b", words):
        return "the provider's rate limit is reached"
    if status in (503, 529) or re.search(r"(?i)overload|capacity|high demand", words):
        return "the provider is overloaded"
    if status in (401, 403):
        return "the provider refuses the login"
    return f"the provider fails with {status}" if status else "the provider does not answer"


def failure(ended: Ended, reported: str) -> HostFailed:
    """Describes a CLI that ended without an answer. `reported` is any error that it printed as an event."""
    plain = ended.failure(reported)
    return SessionTooLong(plain.detail) if is_too_long(reported or ended.stderr[-2000:]) else plain


def as_json(arguments: object) -> str:
    return json.dumps(arguments, ensure_ascii=False, indent=1, sort_keys=True)


def listed(rows: Iterable[tuple[object, str]]) -> list[Listed]:
    return [Listed(found, _owners_words(title)) for given, title in rows if (found := session_id(given))]


def _owners_words(title: str) -> str:
    """Returns the owner's first line if the title is a whole prompt of ours, as for an old session."""
    if not title.startswith("You are an agent in a ClawChat"):
        return title
    said = re.search(r"(?m)^> (.+)", title.partition("\n# New (")[2])
    return said[1] if said else "begun in this chat"


# Guests


def guest_system_prompt(prompt: Prompt) -> str:
    """Returns the system prompt for a guest. It repeats the rules, so that they outlast a compaction."""
    return f"You take part in a chat. You have no tools.\n\n{prompt.rules}"


def pictures_as_files(place: Workplace, prompt: Prompt) -> AbstractContextManager[list[Path]]:
    return as_files(prompt.pictures, (place.private if place.has_tools else place.folder) / "pictures")


def inert_prompt(place: Workplace, prompt: Prompt) -> str:
    """Escapes each `@` of a guest's that a CLI could replace with a file.

    A plain `@Name` stays, or the model would copy the backslash. As a path it leads only into the folder that
    the run may read. The prompt's first line is ours, which already rules out a `/command`.
    """
    return prompt.text if place.is_owners else _WORD_WITH_AT.sub(_inert_word, prompt.text)


def _inert_word(word: re.Match[str]) -> str:
    leads_out = any(way_out in word[0] for way_out in ("..", "\\", ":/"))
    return word[0].replace("@", "\\@") if leads_out else _NOT_A_NAME.sub(r"\\@", word[0])


def share_login(owners: Path, guests: Path) -> None:
    """Links the owner's login into a guest's folder, so that a token which the CLI renews is renewed for both."""
    guests.parent.mkdir(parents=True, exist_ok=True)
    guests.unlink(missing_ok=True)
    if owners.exists():
        guests.symlink_to(owners)


# Logins


def output_of(*argv: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a CLI's own quick command. One that hangs counts as having failed without a word."""
    try:
        return subprocess.run(
            argv, cwd=cwd, input="", capture_output=True, errors="replace", timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, 1, "", "")


def text_of(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
