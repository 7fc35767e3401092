"""Gemini CLI."""

import json
import os
import re
from pathlib import Path

from dotenv import dotenv_values

from bridge.basics.loose import Json, object_in, text_in
from bridge.hosts.host import Events, HostFailed, Prompt, StaleSession
from bridge.hosts.presets import recipe
from bridge.hosts.words import Words
from bridge.hosts.workplace import Workplace

BOTH = ("gemini", "-o", "stream-json", "--skip-trust")
EDIT_TOOLS = ("write_file", "replace")  # the CLI itself keeps these inside the workspace
# A hook or an MCP server in the project's settings would run any command at the next start.
OWN_SETTINGS = r'"file_path":"[^"]*\.[gG][eE][mM][iI][nN][iI]'
ALLOW = 'decision = "allow"\npriority = 100'
ASK = 'decision = "ask_user"\npriority = 101'  # In a single run, this refuses.
DENY_ALL = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'
# The policy alone would still bring GEMINI.md, skills, extensions, hooks and MCP instructions.
GUEST_SETTINGS = {
    "tools": {"core": []},
    "hooksConfig": {"enabled": False},
    "skills": {"enabled": False},
    "context": {"memoryBoundaryMarkers": [], "includeDirectoryTree": False},
    "advanced": {"ignoreLocalEnv": True},
    "privacy": {"usageStatisticsEnabled": False},
}


class _Stream:
    """Reads the events of Gemini CLI's `stream-json` output."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._tools: dict[str, str] = {}
        self.words = Words()
        self.result: Json = {}

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "init" if session := recipe.session_id(event.get("session_id")):
                self._events.session(session)
            case "message" if event.get("role") == "assistant":
                self.words.add(text_in(event.get("content")))
            case "tool_use":
                self._tools[text_in(event.get("tool_id"))] = name = text_in(event.get("tool_name"))
                self.words.tool_call()
                self._events.tool(recipe.step(name, object_in(event.get("parameters"))))
            case "tool_result":
                name = self._tools.pop(text_in(event.get("tool_id")), "")
                if object_in(event.get("error")).get("type") in ("tool_not_registered", "policy_violation"):
                    self._events.refused(name)
            case "result":
                self.result, stats = event, object_in(event.get("stats"))
                self._events.used(recipe.used(stats.get("input_tokens"), stats.get("output_tokens")))


async def answer(place: Workplace, prompt: Prompt, events: Events) -> None:
    flags, env = flags_and_env(place, prompt)
    chosen = [*recipe.option("--resume", prompt.session), *recipe.option("-m", prompt.model)]
    stream = _Stream(events)
    ended = await place.stream([*BOTH, *chosen, *flags], env, recipe.inert_prompt(place, prompt), stream.read)
    if ended.status and prompt.session and "Error resuming session" in ended.stderr:
        raise StaleSession("it lost the session")
    if ended.status or stream.result.get("status") != "success":
        raise recipe.failure(ended, text_in(object_in(stream.result.get("error")).get("message")))
    events.answer(stream.words.take())


def owners_folder() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"


def flags_and_env(place: Workplace, prompt: Prompt) -> tuple[list[str], dict[str, str]]:
    return for_owner(place) if place.has_tools else _for_guest(place, prompt, owners_folder())


def for_owner(place: Workplace) -> tuple[list[str], dict[str, str]]:
    owners, policy = owners_folder(), place.private / "gemini-allow.toml"
    rules = [f'toolName = "run_shell_command"\ncommandPrefix = {json.dumps(recipe.OWN_COMMANDS)}\n{ALLOW}']
    if recipe.may_edit(place):
        edits = f"toolName = {json.dumps(EDIT_TOOLS)}"
        rules += [f"{edits}\n{ALLOW}", f"{edits}\nargsPattern = '{OWN_SETTINGS}'\n{ASK}"]
    policy.write_text("".join(f"[[rule]]\n{rule}\n" for rule in rules))
    # `--policy` replaces the owner's own policies, so those are named too.
    flags = ["--policy", str(owners / "policies"), "--policy", str(policy)]
    flags += ["--include-directories", str(place.home.downloads), *place.settings.preset_args]
    # The CLI reads only the nearest .env, which is ours, and would miss the key in its own.
    if (owners / ".env").exists() and not os.path.lexists(link := place.home.root / ".gemini/.env"):
        recipe.share_login(owners / ".env", link)  # A terminal finds this first, as after /handoff.
    try:
        own_env = dotenv_values(owners / ".env", interpolate=False, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise HostFailed(f"{owners / '.env'} is not UTF-8; save it again as UTF-8") from None
    return flags, {name: value for name, value in own_env.items() if value and name not in place.env}


def _for_guest(place: Workplace, prompt: Prompt, owners: Path) -> tuple[list[str], dict[str, str]]:
    guests = place.private / ".gemini"
    policy, system = place.private / "deny.toml", place.private / "system.md"
    for login in (".env", "oauth_creds.json"):
        recipe.share_login(owners / login, guests / login)
    # The login method is found with a pattern, because that file may have comments.
    owners_settings = (owners / "settings.json").read_bytes() if (owners / "settings.json").exists() else b""
    method = re.search(rb'(?m)^(?!\s*//).*"selectedType"\s*:\s*"([\w-]+)"', owners_settings)
    login_method = {"security": {"auth": {"selectedType": method[1].decode()}}} if method else {}
    (guests / "settings.json").write_text(json.dumps(GUEST_SETTINGS | login_method))
    policy.write_text(DENY_ALL)
    system.write_text(recipe.guest_system_prompt(prompt))
    env = {"GEMINI_CLI_HOME": str(place.private), "GEMINI_SYSTEM_MD": str(system)}
    return ["--policy", str(policy), "-e", "none"], env
