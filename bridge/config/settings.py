"""Every setting, in one table, read from `.env` and the environment."""

import contextlib
import io
import os
import re
import shlex
from collections.abc import Callable, Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from dotenv.parser import parse_stream

from bridge.basics import language
from bridge.basics.faults import BadUsage
from bridge.basics.language import phrase
from bridge.basics.untrusted import one_line, suggestion
from bridge.config.home import Home
from bridge.config.projects import ProjectFolders, is_listed

# Each preset is a module in `agents/clis/`. This says whether it answers guests unless it is told otherwise.
PRESETS = {
    "claude": "on",
    "codex": "off",  # Its tools cannot be switched off for good: a new release can bring some back unseen.
    "gemini": "on",
    "opencode": "on",
    "acp": "never",  # Nothing is known of the agent's tools.
}
# Gemini CLI is driven over ACP, which these rule out. With a sandbox it reads all of its input as one prompt.
NOT_FOR_GEMINI = (
    *("-o", "--output-format", "-p", "--prompt", "-i", "--prompt-interactive"),
    *("-r", "--resume", "-s", "--sandbox"),
)
ALLOWANCES = ("CLAW_WAKES_PER_GUEST", "CLAW_GUEST_WAKES_PER_DAY")


Parser = Callable[[str, Path], Any]  # takes the text and the home; a ValueError says what it should be


def _switch(text: str, home: Path) -> bool:
    if text.lower() not in ("on", "true", "yes", "1", "off", "false", "no", "0"):
        raise ValueError("on or off")
    return text.lower() in ("on", "true", "yes", "1")


def _number(least: int, most: int) -> Parser:
    def parse(text: str, home: Path) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise ValueError(f"a whole number from {least} to {most}")
        return int(text)

    return parse


def _optional(parse: Parser) -> Parser:
    return lambda text, home: parse(text, home) if text else None


def _choice(*choices: str) -> Parser:
    def parse(text: str, home: Path) -> str:
        if text and text.lower() not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return text.lower()

    return parse


def _address(*schemes: str) -> Parser:
    def parse(text: str, home: Path) -> str:
        if not text:
            return ""
        wanted = ValueError(f"an address that starts with {schemes[0]}://")
        try:
            url = urlsplit(text)
            usable = url.scheme in schemes and url.hostname and url.port != 0 and " " not in text
        except ValueError:
            raise wanted from None
        if not usable:
            raise wanted
        return url._replace(netloc=url.netloc.lower()).geturl().rstrip("/")

    return parse


def _ways(text: str, home: Path) -> frozenset[str]:
    ways = frozenset(text.lower().replace(",", " ").split())
    if not ways <= {"mention", "reply", "name"}:
        raise ValueError("a comma list of mention, reply and name")
    return ways | {"mention"}


def _zone(text: str, home: Path) -> tzinfo | None:
    if not text:
        return None
    import zoneinfo  # Commands that run in loops would pay for this import even with no zone set.

    with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return zoneinfo.ZoneInfo(text)
    known = {name.lower(): name for name in zoneinfo.available_timezones()}
    typed = text.lower().replace(" ", "_")
    if typed not in known:
        city = next((name for name in sorted(known) if name.endswith(f"/{typed}")), None)
        example = city or suggestion(typed[:60], list(known)) or "europe/berlin"
        raise ValueError(f"an IANA time zone, such as {known[example]}")
    return zoneinfo.ZoneInfo(known[typed])


def _language(text: str, home: Path) -> str:
    if text and not language.language_for(text):
        raise ValueError(
            f"one of {', '.join([language.ENGLISH, *language.available()])}, or empty to follow the app"
        )
    return language.language_for(text) or ""


def _path(text: str, home: Path) -> Path:
    return Path(os.path.realpath(home / os.path.expanduser(text)))


def _paths(text: str, home: Path) -> tuple[Path, ...]:
    return tuple(_path(part.strip(), home) for part in text.split(os.pathsep) if part.strip())


def _words(text: str, home: Path) -> tuple[str, ...]:
    try:
        words = [os.path.expanduser(word) for word in shlex.split(text)]
    except ValueError:
        raise ValueError("words as a shell would take them, with every quote closed") from None

    # A host runs in its chat's folder, from where `python3 host.py` would not find the script.
    def is_path(word: str) -> bool:
        return word.startswith(("./", "../")) or os.path.isfile(home / word)

    return tuple(str(home / word) if is_path(word) else word for word in words)


def _command(text: str, home: Path) -> tuple[str, ...]:
    words = _words(text, home)
    if not words:
        return ()
    program = os.path.expanduser(shlex.split(text)[0])
    return (str(home / program) if "/" in program else program, *words[1:])


class Setting(NamedTuple):
    """How one setting is read."""

    default: str
    parse: Parser
    live: bool = False  # an edit takes effect without a restart


class Settings(NamedTuple):
    """The value of every setting. In `.env` its name is in capitals, after `CLAW_`."""

    groups: Annotated[bool, Setting("off", _switch, live=True)]
    addressed_by: Annotated[frozenset[str], Setting("mention,reply", _ways, live=True)]
    agent_door: Annotated[bool, Setting("off", _switch, live=True)]
    context_messages: Annotated[int | None, Setting("", _optional(_number(0, 1000)), live=True)]
    group_sends_per_minute: Annotated[int, Setting("20", _number(0, 1_000_000), live=True)]
    wakes_per_guest: Annotated[int, Setting("50", _number(0, 1_000_000), live=True)]
    guest_wakes_per_day: Annotated[int, Setting("300", _number(0, 1_000_000), live=True)]
    file_roots: Annotated[tuple[Path, ...], Setting("", _paths)]  # `LiveSettings` adds the default.
    keep_days: Annotated[int, Setting("30", _number(1, 1_000_000), live=True)]
    downloads_mb: Annotated[int, Setting("5000", _number(0, 1_000_000_000))]
    timezone: Annotated[tzinfo | None, Setting("", _zone, live=True)]  # None is the machine's.
    language: Annotated[str, Setting("", _language, live=True)]
    wake_cmd: Annotated[tuple[str, ...], Setting("", _command)]
    answer_cmd: Annotated[tuple[str, ...], Setting("", _command)]
    transcribe_cmd: Annotated[tuple[str, ...], Setting("", _command)]
    acp_cmd: Annotated[tuple[str, ...], Setting("", _command)]
    preset: Annotated[str, Setting("", _choice(*PRESETS))]
    preset_access: Annotated[str, Setting("edit", _choice("read", "edit"))]
    preset_args: Annotated[tuple[str, ...], Setting("", _words)]
    preset_model: Annotated[str, Setting("", lambda text, home: text)]
    preset_guests: Annotated[bool, Setting("on", _switch)]
    guest_tools: Annotated[bool, Setting("on", _switch)]
    guest_search: Annotated[bool, Setting("on", _switch)]
    preset_live: Annotated[bool, Setting("on", _switch)]
    preset_idle: Annotated[int, Setting("600", _number(0, 10_000_000))]
    progress_seconds: Annotated[int, Setting("60", _number(0, 10_000_000))]
    desk_seconds: Annotated[int, Setting("30", _number(0, 10_000_000), live=True)]
    unheard_seconds: Annotated[int, Setting("60", _number(0, 10_000_000), live=True)]
    checkpoints: Annotated[bool, Setting("on", _switch)]
    workdir: Annotated[Path, Setting("work", _path)]
    projects: Annotated[tuple[Path, ...], Setting("", _paths, live=True)]  # An entry may end in `*`.
    host_timeout: Annotated[int, Setting("900", _number(1, 10_000_000))]
    base_url: Annotated[str, Setting("https://app.clawling.com", _address("https", "http"))]
    ws_url: Annotated[str, Setting("", _address("wss", "ws"))]
    media_url: Annotated[str, Setting("", _address("https", "http"))]
    reliable: Annotated[bool, Setting("on", _switch)]

    @property
    def runs_a_host(self) -> bool:
        return bool(self.answer_cmd or self.preset)

    def has_project(self, folder: Path) -> bool:
        return is_listed(folder, (self.workdir, *self.projects))

    @property
    def host_name(self) -> str:
        if self.runs_a_host:
            return phrase("the {preset} preset", preset=self.preset) if self.preset else "CLAW_ANSWER_CMD"
        return phrase("the folders, with CLAW_WAKE_CMD") if self.wake_cmd else phrase("whatever reads inbox/")


_HINTS = Settings.__annotations__
TABLE: dict[str, Setting] = {f"CLAW_{name.upper()}": hint.__metadata__[0] for name, hint in _HINTS.items()}


class LiveSettings:
    """Holds the settings in force. Parts read `now` each time, because an edit to `.env` can replace it."""

    def __init__(self, settings: Settings) -> None:
        self.now = settings
        self.attached_folder: Path | None = None  # the real path of an attached session's folder
        self._folders = ProjectFolders()

    def projects(self) -> list[Path]:
        """Returns the folders that `/project` offers now, beginning with CLAW_WORKDIR."""
        return self._folders.of((self.now.workdir, *self.now.projects))

    def worked_in(self) -> list[Path]:
        """Returns the projects and any attached folder, which count alike for secrets and for files."""
        return [*self.projects(), *filter(None, [self.attached_folder])]

    def file_roots(self, home: Home) -> tuple[Path, ...]:
        """Returns the folders from which a file may be sent."""
        return self.now.file_roots or (home.root, *self.worked_in())


def field_of(name: str) -> str:
    return name.removeprefix("CLAW_").lower()


def load(home: Home, environment: Mapping[str, str] = os.environ) -> tuple[Settings, list[str]]:
    """Returns the settings, and a warning for each name in `.env` that is not one."""
    in_file = _read_env_file(home.env_file)
    warnings = [_warning(name) for name in in_file if name not in TABLE]
    given = {name: environment.get(name, in_file.get(name, "")).strip() for name in TABLE}
    values = {}
    for name, setting in TABLE.items():
        try:
            values[field_of(name)] = setting.parse(given[name] or setting.default, home.root)
        except ValueError as wanted:
            place = "the environment" if name in environment else home.env_file
            raise BadUsage(f"{name} is {one_line(given[name])!r} in {place}. Make it {wanted}.") from None
    if not values["preset"]:  # Other hosts have no allowance unless they ask for one.
        values |= {field_of(name): 0 for name in ALLOWANCES if not given[name]}
    settings = Settings(**values)
    if settings.preset and settings.answer_cmd:
        raise BadUsage("CLAW_PRESET and CLAW_ANSWER_CMD are both set. Keep one of them.")
    for flag in (word.partition("=")[0] for word in settings.preset_args):
        if settings.preset == "gemini" and flag in NOT_FOR_GEMINI:
            raise BadUsage(
                f"The bridge cannot drive Gemini CLI with {flag}. Remove it from CLAW_PRESET_ARGS."
            )
    if settings.preset != "acp":
        settings = settings._replace(acp_cmd=())
    elif settings.acp_cmd:  # The command itself says all this.
        settings = settings._replace(preset_args=(), preset_model="", preset_access="edit", preset_live=True)
    else:
        raise BadUsage("CLAW_PRESET=acp needs the agent's command. Set it, as in CLAW_ACP_CMD=qwen --acp")
    guests = PRESETS.get(settings.preset, "on")
    wants_guests = settings.preset_guests if given["CLAW_PRESET_GUESTS"] else guests == "on"
    return settings._replace(
        ws_url=settings.ws_url or "ws" + settings.base_url.removeprefix("http") + "/ws",
        media_url=(settings.media_url or settings.base_url).removesuffix("/media/upload"),
        preset_guests=wants_guests and guests != "never",
    ), warnings


def _read_env_file(path: Path) -> dict[str, str]:
    try:
        text = path.read_text("utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):  # a virtual environment is often called .env
        return {}
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise BadUsage(f"Cannot read {path}: {error.strerror}. Fix its permissions.") from None
    if "\0" in text:
        raise BadUsage(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    values = {}
    # dotenv_values would skip a line that it cannot read, and the setting would silently stay off.
    for line in parse_stream(io.StringIO(text)):
        ours = re.search(r"(?im)^[^#\n]*?(CLAW_\w+)", line.original.string)
        if ours and (line.error or line.value is None):
            raise BadUsage(
                f"The line for {ours[1]} in {path} cannot be read. Write it as {ours[1]}=value, "
                "with any quotes around the whole value."
            )
        if line.key and "CLAW_" in line.key.upper():
            values[line.key.upper()] = line.value or ""
    return values


def _warning(name: str) -> str:
    if name == "CLAW_HOME":
        return "CLAW_HOME does nothing in .env. Set it in the environment, or pass --home."
    nearest = suggestion(name.removeprefix("CLAW_"), [it.removeprefix("CLAW_") for it in TABLE])
    advice = f"Did you mean CLAW_{nearest}?" if nearest else ".env.example lists them."
    return f"{one_line(name)} in .env is not a setting. {advice}"
