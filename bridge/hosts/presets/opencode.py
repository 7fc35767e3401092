"""opencode."""

import json
from pathlib import Path

from bridge.basics.json_lines import json_object
from bridge.basics.loose import Json, count_in, object_in, text_in
from bridge.hosts.host import Events, HostFailed, Prompt, StaleSession
from bridge.hosts.presets import recipe
from bridge.hosts.words import Words
from bridge.hosts.workplace import Workplace

BOTH = ("opencode", "run", "--format", "json", "--title", "chat")
AGENT = "claw"
# A command or a plugin that is named in these would run at the next start.
OWN_SETTINGS = ("*opencode.json*", "*.opencode/*")
MASKED = "***"


class _Stream:
    """Reads the events of `opencode run`. A step is one call to the model."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self.words = Words()
        self.finish = ""  # why the last step ended
        self.error = ""

    def read(self, event: Json) -> None:
        part = object_in(event.get("part"))
        match event.get("type"):
            case "step_start":
                if self.finish != "length":
                    self.words.tool_call()
                self.finish = ""
                if session := recipe.session_id(event.get("sessionID")):
                    self._events.session(session)
            case "text":
                self.words.add_block(text_in(part.get("text")), "\n")
            case "tool_use":
                arguments = object_in(object_in(part.get("state")).get("input"))
                self._events.tool(recipe.step(text_in(part.get("tool")), arguments))
                if refused := _refused_tool(part):
                    self._events.refused(refused)
            case "step_finish":
                self.finish, tokens = text_in(part.get("reason")), object_in(part.get("tokens"))
                read = (
                    count_in(count) or 0
                    for count in (tokens.get("input"), *object_in(tokens.get("cache")).values())
                )
                self._events.used(recipe.used(sum(read), tokens.get("output"), part.get("cost")))
            case "error":
                self.error = _error(event)


async def answer(place: Workplace, prompt: Prompt, events: Events) -> None:
    extra = place.settings.preset_args if place.has_tools else ("--pure",)
    env = owner_env(place, is_live=False) if place.has_tools else await _guest_env(place, prompt)
    names_own = place.has_tools and await own_agent(place, env)
    argv = [*BOTH, *([] if names_own else ["--agent", AGENT]), "--dir", str(place.folder)]
    argv += [
        *recipe.option("--session", prompt.session),
        *recipe.option("--model", await model_for(place, prompt)),
    ]
    stream = _Stream(events)
    with recipe.pictures_as_files(place, prompt) as paths:
        images = [f"--file={path}" for path in paths]
        ended = await place.stream([*argv, *extra, *images], env, prompt.text, stream.read)
    if ended.status and prompt.session and "Session not found" in ended.stderr:
        raise StaleSession("it lost the session")
    if ended.status or stream.finish not in ("stop", "length"):
        raise recipe.failure(ended, stream.error)
    events.answer(stream.words.take())


async def model_for(place: Workplace, prompt: Prompt) -> str:
    """Returns the model to name. A resumed session keeps its last one, so going back means naming the default."""
    if not prompt.resets_model:
        return prompt.model
    default = text_in(
        json_object((await place.run(["opencode", "debug", "config", "--pure"])).stdout).get("model")
    )
    if not default and prompt.earlier_model:
        raise StaleSession("its session is bound to a model that is no longer wanted")
    return default


async def own_agent(place: Workplace, env: dict[str, str]) -> str | None:
    """Returns the agent that CLAW_PRESET_ARGS names, after checking that opencode has it.

    For one that it does not know it falls back to the default, which runs any command unasked.
    """
    name = recipe.value_of(place.settings.preset_args, "--agent")
    if name and (await place._replace(lock_name="").run(["opencode", "debug", "agent", name], env)).status:
        raise HostFailed(f"opencode has no agent {name!r}; check --agent in CLAW_PRESET_ARGS")
    return name


def owner_env(place: Workplace, *, is_live: bool) -> dict[str, str]:
    """Returns the variables that define our agent. Of its rules, the last that matches wins."""
    guarded = "ask" if is_live else "deny"  # In a single run, `ask` would end the turn with no answer.
    # A redirection after an allowed command could write anywhere.
    shell = {"*": guarded, **{f"{command} *": "allow" for command in recipe.OWN_COMMANDS}, "*>*": guarded}
    permission: Json = {"*": guarded, "read": "allow", "glob": "allow", "grep": "allow", "bash": shell}
    permission["external_directory"] = {"*": guarded, f"{place.home.downloads}/*": "allow"}
    if recipe.may_edit(place):
        permission["edit"] = {"*": "allow", "../*": guarded} | dict.fromkeys(OWN_SETTINGS, guarded)
    config = json_object(place.env.get("OPENCODE_CONFIG_CONTENT", "{}"))
    if is_live:
        # A subagent would ignore these rules. The question tool would hang, and a list of tasks is harmless.
        permission |= {"task": "deny", "question": "deny", "todowrite": "allow"}
        config["default_agent"] = AGENT
        config["experimental"] = object_in(config.get("experimental")) | {"continue_loop_on_deny": True}
    config["agent"] = object_in(config.get("agent")) | {AGENT: {"mode": "primary", "permission": permission}}
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


async def _guest_env(place: Workplace, prompt: Prompt) -> dict[str, str]:
    """Gives a guest a home of its own, since denying every tool still brings AGENTS.md, plugins and MCP."""
    owners = json_object((await place.run(["opencode", "debug", "config", "--pure"])).stdout)
    config = {key: _unmasked(owners[key]) for key in ("model", "provider") if key in owners}
    agent = {AGENT: {"mode": "primary", "prompt": recipe.guest_system_prompt(prompt)}}
    env = {
        "HOME": str(place.private),
        "XDG_CONFIG_HOME": str(place.private / ".config"),
        "XDG_DATA_HOME": place.env.get("XDG_DATA_HOME") or str(Path.home() / ".local/share"),  # the login
        "OPENCODE_DB": str(place.private / "chat.db"),
        "OPENCODE_CONFIG": "",
        "OPENCODE_CONFIG_DIR": "",
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
        "OPENCODE_CONFIG_CONTENT": json.dumps(
            config | {"share": "disabled", "permission": {"*": "deny"}, "agent": agent}
        ),
    }
    ended = await place.run(["opencode", "debug", "agent", AGENT, "--pure"], env)
    tools = json_object(ended.stdout).get("tools")
    if ended.status or not isinstance(tools, dict) or any(tools.values()):
        raise HostFailed(
            "opencode did not confirm that a guest gets no tools, so the turn was refused", ended.stderr
        )
    return env


def _unmasked(value: object) -> object:
    """Drops the keys that opencode shows masked, so that the stored login or the environment applies."""
    if not isinstance(value, dict):
        return value
    return {key: _unmasked(entry) for key, entry in value.items() if entry != MASKED}


def _error(event: Json) -> str:
    error = object_in(event.get("error"))
    return f"{text_in(error.get('name'))}: {text_in(object_in(error.get('data')).get('message'))}".strip(": ")


def _refused_tool(part: Json) -> str:
    state = object_in(part.get("state"))
    if part.get("tool") == "invalid":  # a tool that is wholly denied is not even offered
        return text_in(object_in(state.get("input")).get("tool"))
    refused = any(
        words in text_in(state.get("error")) for words in ("rule which prevents", "unavailable tool")
    )
    return text_in(part.get("tool")) if refused else ""
