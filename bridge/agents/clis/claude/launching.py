"""The flags and variables with which Claude Code is started: for the owner, for an errand and for a guest."""

import json
import re
from pathlib import Path

from bridge.agents.clis.calls import SERVER
from bridge.agents.clis.flags import value_of
from bridge.agents.clis.guests import guest_system_prompt
from bridge.agents.events import (
    Prompt,
)
from bridge.agents.guarding import RUNS_LATER
from bridge.agents.guest_tools import GuestTools
from bridge.agents.workplace import Workplace
from bridge.basics import untrusted
from bridge.basics.untrusted import Json, json_object, object_in, text_in
from bridge.config.claude_files import config_folder

# Plain `json` output changes its shape with the owner's `verbose` setting.
PROGRAM = ("claude", "-p", "--output-format", "stream-json", "--verbose", "--input-format", "stream-json")
LIVE = ("--permission-prompt-tool", "stdio")
# `--tools ""` alone would still bring MCP tools, hooks, CLAUDE.md, memory and the git history.
APART = ("--safe-mode", "--strict-mcp-config", "--disable-slash-commands")
# A resumed session would otherwise keep its first system prompt, with the tools that it had then.
GUEST = (*APART, "--system-prompt-snapshot", "off")
# `--safe-mode` drops a server that is a program. One of this type is spoken to over the channel.
GUEST_SERVER = {"mcpServers": {SERVER: {"type": "sdk", "name": SERVER}}}
SEARCH_TOOL = "WebSearch"
# A guest's errand has only these tools. A rule that asks beats any of the owner's that allows.
ERRAND_TOOLS = ("Read", "Glob", "Grep", "Bash", "Edit", "Write", "NotebookEdit", "WebFetch", "WebSearch")
ERRAND_SETTINGS = {"permissions": {"ask": ERRAND_TOOLS}, "sandbox": {"autoAllowBashIfSandboxed": False}}
ERRAND = (
    *(*APART, "--no-session-persistence", "--tools", ",".join(ERRAND_TOOLS)),
    *("--settings", json.dumps(ERRAND_SETTINGS)),
)
# Its own schedulers would wake it without a human, and end with the process anyway.
OWNER_ENV = {"CLAUDE_CODE_DISABLE_CRON": "1"}
TIMER_TOOL = "ScheduleWakeup"  # That variable leaves this one on offer.
# A request for permission does not say where the shell stands, so every command starts in the project.
LIVE_ENV = {"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"}
# A budget would count the whole process, and the others replace or defeat flags of ours.
NOT_LIVE = (
    *("--max-budget-usd", "--settings", "--input-format", "--output-format", "--permission-prompt-tool"),
    *("--no-session-persistence", "--resume", "-r", "--continue", "-c", "--session-id", "--fork-session"),
)


def owner_flags(place: Workplace) -> list[str]:
    """Returns the session's tools and rules. Two slashes start a whole path, and one starts at the project."""
    edits_at_once = place.may_edit and not begins_with_a_plan(place)  # Such a rule would beat plan mode.
    server = {"command": place.tool_server[0], "args": place.tool_server[1:], "alwaysLoad": True}
    allowed = [f"mcp__{SERVER}", f"Read(/{_literal(place.home.downloads)}/**)"]
    allowed += ["Edit(/**)"] if edits_at_once else []
    paths = [*(f"{_literal(place.folder)}/**/{name}" for name in RUNS_LATER), *map(_literal, place.guarded())]
    guarded = [f"Edit(/{path}{below})" for path in paths for below in ("", "/**")]
    # The model can enter plan mode unasked. A classifier would then judge commands in the owner's place.
    settings = {"useAutoModeDuringPlan": False, "permissions": {"ask": guarded}}
    return [
        *(["--settings", json.dumps(settings)] if place.is_live else []),
        *("--disallowedTools", TIMER_TOOL, *([] if place.is_live else guarded)),
        *("--mcp-config", json.dumps({"mcpServers": {SERVER: server}})),
        *("--allowedTools", *allowed, *place.settings.preset_args),
    ]


def _literal(path: Path) -> str:
    """Returns a pattern for a path. Whatever a rule or a pattern would give a meaning stands as any character."""
    return re.sub(r"[][(){}*\\,]", "?", str(path))


def guest_tool_names(tools: GuestTools | None) -> list[str]:
    if not tools:
        return []
    return [
        *(f"mcp__{SERVER}__{name}" for name in tools.served),
        *([SEARCH_TOOL] if tools.has_search else []),
    ]


def guest_flags(prompt: Prompt) -> list[str]:
    """Has a search ask, since a rule of the owner's that allows it would keep it from being counted."""
    tools = prompt.guest_tools
    flags = [*GUEST, "--tools", SEARCH_TOOL if tools and tools.has_search else ""]
    if tools:
        flags += ["--mcp-config", json.dumps(GUEST_SERVER)]
        flags += ["--settings", json.dumps({"permissions": {"ask": [SEARCH_TOOL]}})]
    return [*flags, "--system-prompt", guest_system_prompt(prompt)]


async def guest_env(place: Workplace) -> dict[str, str]:
    env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
    login = json_object((await place.run(["claude", "auth", "status"])).stdout)
    # A subscription puts the owner's email address in the prompt. This keeps the login and drops the address.
    if login.get("authMethod", "claude.ai") == "claude.ai":
        storage = place.env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR", place.env.get("CLAUDE_CONFIG_DIR", ""))
        env |= {"CLAUDE_CONFIG_DIR": str(place.private), "CLAUDE_SECURESTORAGE_CONFIG_DIR": storage}
    return env


def _own_settings(place: Workplace) -> list[Json]:
    """Returns the owner's files of settings, the strongest first."""
    project = place.folder / ".claude"
    paths = (project / "settings.local.json", project / "settings.json", config_folder() / "settings.json")
    return [untrusted.object_at(path) for path in paths]


def default_model(place: Workplace) -> str:
    named = [place.env.get("ANTHROPIC_MODEL"), *(text_in(it, "model") for it in _own_settings(place))]
    return next(filter(None, named), "default")


def begins_with_a_plan(place: Workplace) -> bool:
    files = _own_settings(place) if place.is_owners else []
    modes = [value_of(place.settings.preset_args, "--permission-mode")]
    modes += (object_in(it, "permissions").get("defaultMode") for it in files)
    return next(filter(None, modes), "") == "plan"
