"""Codex."""

import json
import os
import re
import tomllib
from pathlib import Path

from bridge.basics.json_lines import json_object
from bridge.basics.loose import Json, list_in, object_in, text_in
from bridge.hosts.host import Events, HostFailed, Prompt, StaleSession
from bridge.hosts.presets import recipe
from bridge.hosts.words import Words
from bridge.hosts.workplace import Workplace

BOTH = ("codex", "exec", "--json", "--skip-git-repo-check", "-c", 'approval_policy="never"')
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
GRANTS_TOOLS = ("tool_mode", "multi_agent_version", "apply_patch_tool_type")
TOOLLESS = {"experimental_supported_tools": [], "supports_search_tool": False, "shell_type": "disabled"}
SHARED_WITH_GUESTS = ("model", "model_provider", "model_providers", "openai_base_url")

TRANSCRIPT_TAIL = 4 << 20

_SANDBOXED = re.compile(b"Read-only file system|Operation not permitted|patch rejected")


STALE = "no rollout found"
NOT_TOOLS = ("agent_message", "reasoning", "error", "todo_list")


class _Stream:
    """Reads the events of `codex exec`."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self.words = Words()
        self.session: str | None = None
        self.has_events = False
        self.error: str | None = None

    def read(self, event: Json) -> None:
        item, self.has_events = object_in(event.get("item")), True
        match event.get("type"):
            case "thread.started" if session := recipe.session_id(event.get("thread_id")):
                self.session = session
                self._events.session(session)
            case "item.completed" if item.get("type") == "agent_message":
                self.words.tool_call()  # Codex prints no event for some calls, so any earlier message was not final.
                self.words.add(text_in(item.get("text")))
            case "item.started" | "item.completed" if item.get("type") not in NOT_TOOLS:
                self.words.tool_call()
                self._events.tool(recipe.step(text_in(item.get("type")), item))
            case "turn.failed":  # An `error` event alone may be only a retry.
                self.error = text_in(object_in(event.get("error")).get("message"))


async def answer(place: Workplace, prompt: Prompt, events: Events) -> None:
    env = {} if place.has_tools else _guest_env(place)
    flags = _owner_flags(place) if place.has_tools else await _guest_flags(place, prompt, env)
    model, resume = recipe.option("-m", prompt.model), recipe.option("resume", prompt.session)
    stream = _Stream(events)
    with recipe.pictures_as_files(place, prompt) as paths:
        # Without the equals sign, the flag would swallow `resume` too.
        images = [f"--image={path if place.has_tools else path.relative_to(place.folder)}" for path in paths]
        ended = await place.stream(
            [*BOTH, *model, *flags, *resume, *images, "-"], env, prompt.text, stream.read
        )
    if ended.status and prompt.session and STALE in ended.stderr:
        raise StaleSession("it lost the session")
    home = owners_folder() if place.has_tools else Path(env["CODEX_HOME"])
    transcript = _this_turn(home, stream.session) if stream.session else []
    _count(transcript, events)
    if any(b'"type":"compacted"' in line[:200] for line in transcript):
        events.compacted()
    outputs = [line for line in transcript if place.has_tools and b"call_output" in line]
    if outputs:
        events.tool("")
    if ended.status or stream.error is not None or not stream.has_events:
        raise recipe.failure(ended, stream.error or "")
    if any(map(_SANDBOXED.search, outputs)):
        events.refused("a write outside the Codex sandbox")
    events.answer(stream.words.take())


def owners_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def owners_config() -> Json:
    path = owners_folder() / "config.toml"
    try:
        return tomllib.loads(path.read_text("utf-8"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise HostFailed(f"{path} cannot be read", str(error)) from None


def _this_turn(home: Path, session: str) -> list[bytes]:
    """Returns this turn's lines of Codex's own transcript.

    Its events show no refused tool call, and give only the whole session's tokens.
    """
    for transcript in home.glob(f"sessions/*/*/*/rollout-*-{session}.jsonl"):
        with transcript.open("rb") as file:
            file.seek(max(0, transcript.stat().st_size - TRANSCRIPT_TAIL))
            return file.read().rpartition(b'"task_started"')[2].splitlines()
    return []


def _count(transcript: list[bytes], events: Events) -> None:
    counts = (json_object(line).get("payload") for line in transcript if b'"token_count"' in line[:200])
    infos = (object_in(object_in(count).get("info")) for count in counts)
    # A count can be repeated, and only its total shows that.
    by_total = {str(info.get("total_token_usage")): object_in(info.get("last_token_usage")) for info in infos}
    for last in by_total.values():
        events.used(recipe.used(last.get("input_tokens"), last.get("output_tokens")))


def _owner_flags(place: Workplace) -> list[str]:
    outbox = str(place.home.outbox)
    flags = ["-c", "allow_login_shell=false"]  # a login shell would reset PATH and lose claw-bridge
    if recipe.may_edit(place):
        flags += ["-s", "workspace-write", "--add-dir", outbox]
    else:
        access = _toml({":root": "read", outbox: "write"})
        flags += ["-c", 'default_permissions="claw"', "-c", f"permissions.claw.filesystem={access}"]
    return [*flags, *place.settings.preset_args]


def _guest_env(place: Workplace) -> dict[str, str]:
    owners, guests = owners_folder(), place.private / ".codex"
    recipe.share_login(owners / "auth.json", guests / "auth.json")
    config = owners_config()
    # In a file, since a provider can hold a key and arguments are visible to every local user.
    shared = "".join(f"{key} = {_toml(config[key])}\n" for key in SHARED_WITH_GUESTS if key in config)
    (guests / "config.toml").write_text(shared, "utf-8")
    return {"HOME": str(place.private), "CODEX_HOME": str(guests)}


async def _guest_flags(place: Workplace, prompt: Prompt, env: dict[str, str]) -> list[str]:
    """Returns the flags for a guest, with a model catalog of our own, since the real one grants ten tools."""
    ended = await place.run(["codex", "debug", "models", "--bundled"], env)
    catalog = json_object(ended.stdout)
    if ended.status or not list_in(catalog.get("models")):
        raise HostFailed(
            "Codex would not show its model catalog, so a guest's tools cannot be removed", ended.stderr
        )
    catalog["models"] = [_toolless(object_in(model)) for model in catalog["models"]]
    path = place.private / "catalog.json"
    path.write_text(json.dumps(catalog))
    rules = _toml(recipe.guest_system_prompt(prompt))
    config = (*GUEST_CONFIG, f"model_catalog_json={_toml(str(path))}", f"developer_instructions={rules}")
    flags = [word for entry in config for word in ("-c", entry)]
    return [
        "-s",
        "read-only",
        *flags,
        *(word for name in GUEST_DISABLED.split() for word in ("--disable", name)),
    ]


def _toolless(model: Json) -> Json:
    return {key: value for key, value in model.items() if key not in GRANTS_TOOLS} | TOOLLESS


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(entry)}" for key, entry in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)
