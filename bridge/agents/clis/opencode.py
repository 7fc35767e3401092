"""opencode: over ACP for the owner, and `opencode run` for a guest or for flags that ACP has no place for."""

import asyncio
import json
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from bridge.agents.clis.acp import AcpChannel, ToolCall
from bridge.agents.clis.calls import SERVER, TYPED_TOOLS, as_json, has_command, step_for
from bridge.agents.clis.channel import Launch
from bridge.agents.clis.cli import HOLDS_THE_TERMINAL, Cli, text_of
from bridge.agents.clis.errors import failure_at_exit
from bridge.agents.clis.flags import MODEL_FLAGS, flag_with, value_of, without
from bridge.agents.clis.guest_server import serving
from bridge.agents.clis.guests import guest_system_prompt, pictures_as_files
from bridge.agents.clis.rpc import RpcError
from bridge.agents.clis.sessions import as_listed, plain_id
from bridge.agents.deeds import Ending, ToolUse
from bridge.agents.events import (
    Accepted,
    Active,
    Answered,
    Compacted,
    Listener,
    Prompt,
    SessionNamed,
    StaleSession,
    StepBegun,
    ToolEnded,
    ToolRefused,
)
from bridge.agents.memory import Listed
from bridge.agents.permissions import Permission
from bridge.agents.usage import Used
from bridge.agents.words import Words
from bridge.agents.workplace import Workplace
from bridge.basics.ancestry import Program
from bridge.basics.language import phrase
from bridge.basics.untrusted import Json, count_in, json_object, object_in, objects_in, text_in
from bridge.config.home import xdg_folder
from bridge.programs.process import HostFailed
from bridge.rules.commands import Command
from bridge.rules.guest_tools import HISTORY, REMIND
from bridge.rules.trust import Access
from bridge.store.hatch import OpenSession

RUN = ("opencode", "run", "--format", "json", "--title", "chat")
AGENT = "claw"
MASKED = "***"
DETAILS_SECONDS = 2
# Reading is asked about too, since the CLI's own check does not follow a link. The bridge then allows most of it.
ERRAND_RULES = {"*": "ask", "glob": "allow", "todowrite": "allow"}
ERRAND_RULES |= {"task": "deny", "question": "deny", "skill": "deny", "external_directory": "ask"}
EDITING_TOOLS = ("edit", "write", "apply_patch")
# These only read, search or talk.
LOOKS = (
    *("read", "glob", "grep", "list", "lsp", "webfetch", "websearch", "todowrite", "skill", "invalid"),
    *(f"{SERVER}_{tool}" for tool in TYPED_TOOLS),
)

_PATCHED_FILE = re.compile(r"(?m)^\s*\*\*\* (?:Add File|Update File|Delete File|Move to):(.*)")


class OpencodeChannel(AcpChannel):
    """Keeps the session on our agent, whose rules ask for everything but reading the project."""

    resume_method = "session/resume"
    hands_over_tools = False  # Its own settings name the server.

    def __init__(self, place: Workplace, listener: Listener) -> None:
        super().__init__(place, listener)
        self._agent = AGENT
        self._owners_rules: Json | None = None
        self._is_compacting = False
        self._session_cost: float | None = None  # It reports only the session's total, so we count the rises.

    async def launch(self, prompt: Prompt) -> Launch:
        words = ["opencode", "acp"]
        match self.place.access:
            case Access.OWNER | Access.OWNERS_ERRAND:
                self._agent, env = await _for_owner(self.place, can_ask=True)
            case Access.ERRAND:
                env = await _apart(
                    self.place, ERRAND_RULES, {"experimental": {"continue_loop_on_deny": True}}
                )
                words.append("--pure")
            case Access.GUEST | Access.STRAY:
                raise AssertionError("A run outside a project goes to `run_once`.")
        # It listens on a local port, which any program could otherwise use.
        env["OPENCODE_SERVER_PASSWORD"] = secrets.token_urlsafe(32)
        return words, env

    async def open_session(self, prompt: Prompt) -> None:
        model = await _model_for(self.place, prompt)
        await super().open_session(prompt)
        if not prompt.session:
            self._session_cost = 0
        # A session from a terminal would otherwise go on as the agent `build`, which runs any command unasked.
        mode = {"sessionId": self.session, "configId": "mode", "value": self._agent}
        await self.call("session/set_config_option", mode)
        if model:
            await self.call("session/set_model", {"sessionId": self.session, "modelId": model})

    async def send(self, prompt: Prompt) -> None:
        await self.run_prompt(prompt)  # A second prompt joins the turn.

    def on_notification(self, method: str, params: Json) -> None:
        total = object_in(params, "update", "cost").get("amount")
        if (total := Used.reported(None, None, total).cost_usd) is not None:
            if self._session_cost is not None:
                self.listener.hear(Used.reported(None, None, max(0, total - self._session_cost)))
            self._session_cost = total
        super().on_notification(method, params)

    def failure_of(self, error: RpcError) -> HostFailed:
        if "APIError" in error.detail:  # It stores a message before it calls the provider.
            self.listener.hear(Accepted())
        return error

    def count(self, usage: Json) -> None:
        read = (count_in(usage, key) or 0 for key in ("inputTokens", "cachedReadTokens", "cachedWriteTokens"))
        self.listener.hear(Used.reported(sum(read) if usage else None, usage.get("outputTokens")))

    def step_of(self, call: ToolCall) -> str:
        return step_for(call.name, call.arguments)

    def use_of(self, call: ToolCall) -> ToolUse:
        return _tool_use(call.id, call.name, call.arguments)

    async def permission_for(self, call: ToolCall, request: Json) -> Permission:
        """Describes the call by its own arguments. The request omits a command's folder, and can come first."""
        await self.changes.until(lambda: call.has_started, DETAILS_SECONDS)
        arguments = call.arguments if call.has_started else object_in(request, "rawInput")
        if call.has_started and call.kind == "execute" and (command := text_in(arguments, "command")):
            folder = self.folder_unless_project(text_in(arguments, "workdir"))
            return Permission("run", call.name, command, folder)
        path = text_in(arguments, "filePath")
        if call.has_started and call.kind == "edit" and path:
            return self.to_write(call.name, [path], call.edits)
        if call.has_started and call.kind == "read" and path:
            return self.to_read(call.name, [path])
        if call.has_started and call.name == "grep" and self.place.access is Access.ERRAND:
            return self._search(arguments)
        return Permission("use", call.name, as_json(arguments))

    def _search(self, arguments: Json) -> Permission:
        """Describes a search. Given a file, it searches all of that file's folder."""
        path = os.path.join(self.place.folder, text_in(arguments, "path"))
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        includes = [include] if (include := text_in(arguments, "include")) else []
        return self.to_read("grep", [folder.rstrip("/") or "/"])._replace(searches=includes)

    async def owner_asks_about(self, line: str) -> bool:
        """Goes by the owner's `permission` for the shell, which our agent's rules would otherwise hide."""
        if not self.place.is_owners:
            return False
        if self._owners_rules is None:
            config = await _owners_config(self.place._replace(lock_name="-rules"))
            given = config.get("permission") if config else "ask"
            shell = given.get("bash", given.get("*")) if isinstance(given, dict) else given
            self._owners_rules = shell if isinstance(shell, dict) else {"*": shell}
        patterns = (pattern for pattern, rule in self._owners_rules.items() if rule in ("ask", "deny"))
        starts = (re.split(r"[*?]", pattern)[0] for pattern in patterns)
        return self._agent != AGENT or any(has_command(line, start) for start in starts)

    async def commands(self) -> list[str]:
        return ["compact", *await super().commands()]  # It has that one, but does not list it.

    async def obey(self, command: Command) -> None:
        self._is_compacting = command.is_compact
        try:
            await super().obey(command)
        finally:
            self._is_compacting = False
        if command.is_compact:
            self.listener.hear(Compacted())

    def on_update(self, update: Json) -> None:
        if self._is_compacting:  # It streams the summary as if that were an answer.
            self.listener.hear(Active())
        else:
            super().on_update(update)

    async def is_allowed(self, call: ToolCall, permission: Permission) -> bool:
        """Allows our agent's ordinary edits. They are checked here, since its own patterns cannot follow a link."""
        is_edit = call.has_started and call.name in EDITING_TOOLS
        paths = [*call.files, *_patched_files(call.arguments)]
        is_free = self._agent == AGENT and is_edit and self.place.is_free_to_edit(paths)
        return is_free or await super().is_allowed(call, permission)


class RunOutput(Words):
    """Reads the events of `opencode run`. A step is one call to the model."""

    finish = ""  # why the last step ended
    error = ""

    def read(self, event: Json) -> None:
        part = object_in(event, "part")
        match event.get("type"):
            case "step_start":
                if self.finish != "length":
                    self.tool_call()
                self.finish = ""
                self._listener.hear(Accepted())
                if session := plain_id(event.get("sessionID")):
                    self._listener.hear(SessionNamed(session))
            case "text":
                self.add_block(text_in(part, "text"), "\n")
            case "tool_use":
                arguments = object_in(part, "state", "input")
                self._listener.hear(StepBegun(step_for(text_in(part, "tool"), arguments)))
                call_id = text_in(part, "callID")
                has_worked = text_in(part, "state", "status") == "completed"
                self._listener.hear(_tool_use(call_id, text_in(part, "tool"), arguments))
                self._listener.hear(ToolEnded(call_id, Ending.WORKED if has_worked else Ending.FAILED))
                if refused := _refused_tool(part):
                    self._listener.hear(ToolRefused(refused))
            case "step_finish":
                self.finish = text_in(part, "reason")
                tokens = object_in(part, "tokens")
                read = [tokens.get("input"), *object_in(tokens, "cache").values()]
                total = sum(count_in(count) or 0 for count in read)
                self._listener.hear(Used.reported(total, tokens.get("output"), part.get("cost")))
            case "error":
                error = object_in(event, "error")
                self.error = f"{text_in(error, 'name')}: {text_in(error, 'data', 'message')}".strip(": ")


class Opencode(Cli):
    """Runs as an agent of ours, which is defined in its environment."""

    program = "opencode"
    package = "opencode-ai"
    tried_version = "1.19.5"
    resume_command = "opencode --session {}"
    how_to_allow = phrase(
        "define an agent of your own in opencode.json and name it in .env: CLAW_PRESET_ARGS=--agent mine"
    )
    gives_guests_rules = True
    channel = OpencodeChannel
    variables = ("OPENCODE_(?!PID|SERVER_).*",)
    keeps_errands_apart = True
    guest_tools = (HISTORY, REMIND)  # Its web search would go from this machine to a third party.
    starting = asyncio.Lock()  # If two start together, both may set up its database, and one fails.
    title = "opencode"
    before_leaving = f"If I ask about claw-bridge, allow it always. {HOLDS_THE_TERMINAL}"

    def is_this(self, program: Program) -> bool:
        return os.environ.get("OPENCODE_PID") == str(program.pid) or super().is_this(program)

    def as_session(self, session: OpenSession, program: Program) -> OpenSession:
        return session._replace(run_listen="Run it in the foreground, with the timeout 86400000.")

    def cannot_honour(self, arguments: Sequence[str]) -> str | None:
        words = [part for word in arguments for part in word.split("=", 1)]
        return next((flag for flag in words[::2] if flag not in ("--agent", *MODEL_FLAGS)), None)

    def uses_channel(self, place: Workplace) -> bool:
        return place.has_tools and not self.cannot_honour(place.settings.preset_args)

    async def run_once(self, place: Workplace, prompt: Prompt, listener: Listener) -> None:
        async with serving(prompt.guest_tools, listener) as guest_server:
            await self._run(place, prompt, listener, guest_server)

    async def _run(
        self, place: Workplace, prompt: Prompt, listener: Listener, guest_server: list[str]
    ) -> None:
        if place.has_tools:
            agent, env = await _for_owner(place, can_ask=False)
            extra = without(place.settings.preset_args, "--agent")
        else:
            agent = AGENT
            env = await _guest_env(place, prompt, guest_server)
            extra = ("--pure",)
        argv = [*RUN, "--agent", agent, "--dir", str(place.folder), *flag_with("--session", prompt.session)]
        argv += flag_with("--model", await _model_for(place, prompt))
        stream = RunOutput(listener)
        with pictures_as_files(place, prompt) as paths:
            images = [f"--file={path}" for path in paths]
            ended = await place.stream([*argv, *extra, *images], env, prompt.text, stream.read)
        if ended.status and prompt.session and "Session not found" in ended.stderr:
            raise StaleSession
        if ended.status or stream.finish not in ("stop", "length"):
            raise failure_at_exit(ended, stream.error)
        listener.hear(Answered(stream.take()))

    async def sessions(self, place: Workplace) -> list[Listed]:
        ended = await place.run(["opencode", "session", "list", "--format", "json"])
        if ended.status:
            raise ended.failure()
        rows = objects_in(json_object(f'{{"rows": {ended.stdout}}}'), "rows")
        here = (it for it in rows if it.get("directory") == str(place.folder))
        return as_listed((it.get("id"), text_in(it, "title")) for it in here)

    def own_files(self) -> list[Path]:
        folders = {"CACHE": ".cache", "CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state"}
        kept = [xdg_folder(f"XDG_{kind}_HOME", default) / "opencode" for kind, default in folders.items()]
        return [*kept, Path.home() / ".opencode"]

    def variables_it_names(self) -> list[str]:
        configs = (xdg_folder("XDG_CONFIG_HOME", ".config") / "opencode").glob("*.json*")
        return re.findall(r"\{env:(\w+)\}", " ".join(map(text_of, configs)))


CLI = Opencode()


def _tool_use(call_id: str, tool: str, arguments: Json) -> ToolUse:
    if tool in EDITING_TOOLS:
        paths = filter(None, [text_in(arguments, "filePath"), *_patched_files(arguments)])
        return ToolUse(call_id, "edits", paths=list(paths))
    if tool == "bash":
        return ToolUse(call_id, "runs", text_in(arguments, "command"))
    return ToolUse(call_id, "looks" if tool in LOOKS else "other")


def _patched_files(arguments: Json) -> list[str]:
    return [path.strip() for path in _PATCHED_FILE.findall(text_in(arguments, "patchText"))]


async def _owners_config(place: Workplace) -> Json:
    return json_object((await place.run(["opencode", "debug", "config", "--pure"])).stdout)


async def _model_for(place: Workplace, prompt: Prompt) -> str:
    """Returns the model to name. A resumed session keeps its last one, so going back means naming the default."""
    if not prompt.resets_model:
        return prompt.model
    default = text_in(await _owners_config(place), "model")
    if not default and prompt.earlier_model:
        raise StaleSession  # It is bound to a model that is no longer wanted.
    return default


async def _for_owner(place: Workplace, *, can_ask: bool) -> tuple[str, dict[str, str]]:
    """Returns the agent to run, and the variables that define ours and hand it the bridge's tools."""
    config = json_object(place.env.get("OPENCODE_CONFIG_CONTENT", "{}"))
    # Each tool is named, since a pattern would match another server's too.
    typed = {f"{SERVER}_{tool}": "allow" for tool in TYPED_TOOLS}
    additions: dict[str, Json] = {
        "agent": {AGENT: {"mode": "primary", "permission": _rules(place, can_ask) | typed}},
        "mcp": {SERVER: {"type": "local", "command": place.tool_server, "enabled": True}},
        "experimental": {"continue_loop_on_deny": True},
    }
    config |= {key: object_in(config, key) | ours for key, ours in additions.items()}
    config["default_agent"] = AGENT
    if own := value_of(place.settings.preset_args, "--agent"):
        # For an agent that it does not know it falls back to the default, which runs any command unasked.
        env = {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
        if (await place.run(["opencode", "debug", "agent", own], env)).status:
            raise HostFailed(
                phrase("opencode has no agent {name}; check --agent in CLAW_PRESET_ARGS", name=repr(own))
            )
        config["agent"].setdefault(own, {"permission": typed})
    return own or AGENT, {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def _rules(place: Workplace, can_ask: bool) -> Json:
    """Returns our agent's rules, of which the last that matches wins."""
    guarded = "ask" if can_ask else "deny"  # In `opencode run`, a question would end the turn with no answer.
    rules: Json = {"*": guarded, "read": "allow", "glob": "allow", "grep": "allow"}
    rules["external_directory"] = {"*": guarded, f"{place.home.downloads}/*": "allow"}
    if place.may_edit and not can_ask:
        forms = ("{}", "{}/*", "*/{}", "*/{}/*")
        patterns = (form.format(name) for name in place.guarded_names() for form in forms)
        rules["edit"] = {"*": "allow"} | dict.fromkeys(("../*", *patterns), guarded)
    # A subagent would ignore these rules. The question tool would hang, and a list of tasks is harmless.
    return rules | {"task": "deny", "question": "deny", "todowrite": "allow"}


async def _apart(place: Workplace, rules: Mapping[str, str], more: Json, prompt: str = "") -> dict[str, str]:
    """Gives it a home of its own, since our rules alone would still bring AGENTS.md, plugins and MCP."""
    owners = await _owners_config(place)
    config: Json = {key: _unmasked(owners[key]) for key in ("model", "provider") if key in owners}
    agent = {AGENT: {"mode": "primary"} | ({"prompt": prompt} if prompt else {})}
    config |= more | {"share": "disabled", "permission": rules, "agent": agent}
    return {
        "HOME": str(place.private),
        "XDG_CONFIG_HOME": str(place.private / ".config"),
        "XDG_DATA_HOME": place.env.get("XDG_DATA_HOME") or str(Path.home() / ".local/share"),  # the login
        "OPENCODE_DB": str(place.private / "chat.db"),
        "OPENCODE_CONFIG": "",
        "OPENCODE_CONFIG_DIR": "",
        "OPENCODE_PERMISSION": "",
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
    }


async def _guest_env(place: Workplace, prompt: Prompt, server: list[str]) -> dict[str, str]:
    ours = [f"{SERVER}_{name}" for name in (prompt.guest_tools.served if prompt.guest_tools else ())]
    rules = {"*": "deny"} | dict.fromkeys(ours, "allow")
    more = {"mcp": {SERVER: {"type": "local", "command": server, "enabled": True}}} if server else {}
    env = await _apart(place, rules, more, guest_system_prompt(prompt))
    ended = await place.run(["opencode", "debug", "agent", AGENT, "--pure"], env)
    tools = json_object(ended.stdout).get("tools")
    if ended.status or not isinstance(tools, dict) or any(tools[it] for it in tools.keys() - ours):
        cause = phrase("opencode did not confirm that a guest gets none of your tools, so I did not go on")
        raise HostFailed(cause, ended.stderr)
    return env


def _unmasked(value: object) -> object:
    """Drops the keys that opencode shows masked, so that the stored login or the environment applies."""
    if not isinstance(value, dict):
        return value
    return {key: _unmasked(entry) for key, entry in value.items() if entry != MASKED}


def _refused_tool(part: Json) -> str:
    state = object_in(part, "state")
    if part.get("tool") == "invalid":  # a tool that is wholly denied is not even offered
        return text_in(state, "input", "tool")
    refused = any(words in text_in(state, "error") for words in ("rule which prevents", "unavailable tool"))
    return text_in(part, "tool") if refused else ""
