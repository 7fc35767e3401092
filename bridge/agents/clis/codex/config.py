"""The settings under which Codex runs: the owner's sandbox, and a guest's run with no tools."""

import argparse
import contextlib
import json
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path

from bridge.agents.clis.calls import SERVER
from bridge.agents.clis.flags import MODEL_FLAGS, without
from bridge.agents.clis.guests import guest_system_prompt, share_login
from bridge.agents.events import Prompt
from bridge.agents.guarding import RUNS_LATER
from bridge.agents.workplace import Workplace
from bridge.basics.language import phrase
from bridge.basics.untrusted import Json, json_object, list_in, object_in, objects_in, text_in
from bridge.programs.process import HostFailed

SESSION_VARIABLES = ("CLAW_HOME", "CLAW_CHAT_ID", "CLAW_PROJECT")
GUEST_CONFIG = (
    'web_search="disabled"',
    "project_doc_max_bytes=0",
    "project_root_markers=[]",
    "include_environment_context=false",
    "skills.include_instructions=false",
    "skills.bundled.enabled=false",
    "tools.experimental_request_user_input.enabled=false",
)
GUEST_DISABLED = (
    "shell_tool view_image image_generation apps plugins hooks memories goals multi_agent sleep_tool"
)
SERVER_OPTIONS: Json = {
    "enabled": True,
    "required": True,
    "startup_timeout_sec": 30,
    "default_tools_approval_mode": "approve",
    "omit_tools_from": ["deferred"],
}
GRANTS_TOOLS = ("tool_mode", "multi_agent_version", "apply_patch_tool_type")
TOOLLESS = {"experimental_supported_tools": [], "supports_search_tool": False, "shell_type": "disabled"}
SHARED_WITH_GUESTS = ("model", "model_provider", "model_providers", "openai_base_url")


def parse_arguments(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Sorts `codex exec` arguments into those that the server has a place for, and the rest."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for names in (("-c", "--config"), ("--enable",), ("--disable",), ("--add-dir",)):
        parser.add_argument(*names, action="append", default=[])
    parser.add_argument(*MODEL_FLAGS)
    parser.add_argument("-s", "--sandbox")
    try:
        return parser.parse_known_args(arguments)
    except argparse.ArgumentError:
        return parser.parse_args([]), list(arguments)


def session_config(place: Workplace, owners: Json) -> Json:
    """Returns the settings of a session with tools: the bridge's server, and a sandbox that guards what runs later."""
    options, _ = parse_arguments(place.settings.preset_args)
    program, *arguments = place.tool_server
    server = {"command": program, "args": arguments} | SERVER_OPTIONS
    # A login shell would reset PATH, and lose claw-bridge.
    config: Json = {"allow_login_shell": False, f"mcp_servers.{SERVER}": server}
    # Codex gives a server none of our variables, and without them the owner's own copy of ours would never ask first.
    for name, theirs in object_in(owners, "mcp_servers").items():
        if name != SERVER and text_in(theirs, "command"):
            config[f"mcp_servers.{name}.env_vars"] = [*list_in(theirs, "env_vars"), *SESSION_VARIABLES]
    if options.sandbox == "danger-full-access":
        return config | {"sandbox_mode": options.sandbox}
    access = {":root": "read"} | {str(place.folder / folder): "write" for folder in options.add_dir}
    is_read_only = owners.get("sandbox_mode") == "read-only"
    is_read_only |= owners.get("default_permissions") == ":read-only"
    if options.sandbox == "workspace-write" or (place.may_edit and not (options.sandbox or is_read_only)):
        # Our profile replaces the owner's `workspace-write`, so what they have set for that goes into it.
        theirs = object_in(owners, "sandbox_workspace_write")
        temporary = {":slash_tmp": "exclude_slash_tmp", ":tmpdir": "exclude_tmpdir_env_var"}
        access |= {root: "write" for root, switch in temporary.items() if not theirs.get(switch)}
        access |= dict.fromkeys(map(text_in, list_in(theirs, "writable_roots")), "write")
        access |= {str(place.home.root): "read", str(place.folder): "write"}
        config |= {"permissions.claw.network.enabled": True} if theirs.get("network_access") else {}
    access |= dict.fromkeys(map(str, guarded_paths(place)), "read")
    return config | {"default_permissions": "claw", "permissions.claw.filesystem": access}


def guarded_paths(place: Workplace) -> list[Path]:
    """Returns what the sandbox keeps read-only. A command sees each missing one as an empty file, so few are."""
    nested = (path for name in RUNS_LATER for path in place.folder.glob(f"*/{name}"))
    always = (place.folder / ".codex", *(place.home.own_files if place.folder == place.home.root else ()))
    found = (path for path in (*place.guarded(), *nested) if path in always or path.exists())
    return sorted({path.resolve() for path in found})


def owner_flags(place: Workplace) -> list[str]:
    arguments = place.settings.preset_args
    owners = owners_config()
    for entry in parse_arguments(arguments)[0].config:
        with contextlib.suppress(ValueError):
            key, _, value = entry.partition("=")
            if key == "sandbox_mode":
                owners[key] = value.strip("\"'")
            given = object_in(tomllib.loads(entry), "sandbox_workspace_write")
            owners["sandbox_workspace_write"] = object_in(owners, "sandbox_workspace_write") | given
    config = session_config(place, owners)
    flags = [word for key, value in config.items() for word in ("-c", f"{key}={_toml(value)}")]
    return [*flags, *without(arguments, "-s", "--sandbox")]


def guest_env(place: Workplace) -> dict[str, str]:
    owners = owners_folder()
    guests = place.private / ".codex"
    share_login(owners / "auth.json", guests / "auth.json")
    config = owners_config()
    # In a file, since a provider can hold a key and arguments are visible to every local user.
    shared = "".join(f"{key} = {_toml(config[key])}\n" for key in SHARED_WITH_GUESTS if key in config)
    (guests / "config.toml").write_text(shared, "utf-8")
    return {"HOME": str(place.private), "CODEX_HOME": str(guests)}


async def guest_flags(place: Workplace, prompt: Prompt, env: dict[str, str]) -> list[str]:
    """Returns the flags for a guest, with a model catalog of our own, since the real one grants ten tools."""
    ended = await place.run(["codex", "debug", "models", "--bundled"], env)
    catalog = json_object(ended.stdout)
    if ended.status or not list_in(catalog, "models"):
        cause = phrase("Codex would not show its model catalog, so a guest's tools cannot be removed")
        raise HostFailed(cause, ended.stderr)
    kept = ({key: it[key] for key in it if key not in GRANTS_TOOLS} for it in objects_in(catalog, "models"))
    catalog["models"] = [model | TOOLLESS for model in kept]
    path = place.private / "catalog.json"
    path.write_text(json.dumps(catalog))
    rules = _toml(guest_system_prompt(prompt))
    config = (*GUEST_CONFIG, f"model_catalog_json={_toml(str(path))}", f"developer_instructions={rules}")
    flags = [word for entry in config for word in ("-c", entry)]
    flags += (word for name in GUEST_DISABLED.split() for word in ("--disable", name))
    return ["-s", "read-only", *flags]


def owners_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def owners_config() -> Json:
    path = owners_folder() / "config.toml"
    try:
        return tomllib.loads(path.read_text("utf-8"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise HostFailed(phrase("{path} cannot be read", path=path), str(error)) from None


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(entry)}" for key, entry in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)
