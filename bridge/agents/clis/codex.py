"""Codex: `codex app-server` for a live session, and `codex exec` for a single run.

Only `exec` takes CODEX_API_KEY and every flag that an owner may pass, so the channel cannot serve both.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import tomllib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bridge import __version__
from bridge.agents import forms
from bridge.agents.clis import base
from bridge.agents.clis.base import Cli, Launch, RpcChannel, RpcError, Subagent
from bridge.agents.deeds import Ending, ToolUse
from bridge.agents.edits import Edit
from bridge.agents.events import Events, Prompt, StaleSession, Words
from bridge.agents.guarding import RUNS_LATER
from bridge.agents.memory import Listed
from bridge.agents.permissions import Permission
from bridge.agents.usage import Used
from bridge.agents.workplace import Workplace
from bridge.basics import untrusted
from bridge.basics.untrusted import Json, count_in, json_object, list_in, object_in, objects_in, text_in
from bridge.programs.process import HostFailed, ProviderRefused, UsageLimit
from bridge.rules.commands import Command

CLIENT = {"name": "claw-bridge", "version": __version__}
NOT_TOOLS = ("agentMessage", "userMessage", "reasoning", "plan", "contextCompaction", "hookPrompt")
LOOKS = ("webSearch", "web_search", "imageView")
ENDINGS = {"completed": Ending.WORKED, "declined": Ending.REFUSED}
PROVIDERS_FAULTS = ("usageLimitExceeded", "rateLimitExceeded", "serverOverloaded", "unauthorized")
NO_LOGIN = "the provider refuses its login. Run `codex login` on the computer"
LOGIN_TRIES = 3
HELD_BY_TERMINAL = "already has an active writer"
STALE = "no rollout found"
EXEC_NOT_TOOLS = ("agent_message", "reasoning", "error", "todo_list")
SESSION_VARIABLES = ("CLAW_HOME", "CLAW_CHAT_ID", "CLAW_PROJECT")
EXEC = ("codex", "exec", "--json", "--skip-git-repo-check", "-c", 'approval_policy="never"')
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
SERVER_OPTIONS: Json = {"enabled": True, "required": True, "startup_timeout_sec": 30}
SERVER_OPTIONS |= {"default_tools_approval_mode": "approve", "omit_tools_from": ["deferred"]}
GRANTS_TOOLS = ("tool_mode", "multi_agent_version", "apply_patch_tool_type")
TOOLLESS = {"experimental_supported_tools": [], "supports_search_tool": False, "shell_type": "disabled"}
SHARED_WITH_GUESTS = ("model", "model_provider", "model_providers", "openai_base_url")
TRANSCRIPT_TAIL = 4 << 20

_SANDBOXED = re.compile(b"Read-only file system|Operation not permitted|patch rejected")


class CodexChannel(RpcChannel):
    """Drives one thread of the server. Commands run unasked inside Codex's sandbox, and ask to leave it."""

    def __init__(self, place: Workplace, events: Events) -> None:
        super().__init__(place, events)
        self._options, _ = _parse(place.settings.preset_args)
        self._guarded = _guarded(place)
        self._turn: str | None = None  # while one is running
        self._ended: Json = {}  # the last turn that ended
        self._patches: dict[str, tuple[list[str], list[Edit]]] = {}  # by item, as a request names only that
        self._counted: object = None
        self._awaited: set[str] = set()  # the turns that a prompt waits for
        self._login_refusals = 0
        self._tally: Counter[str] = Counter()  # this turn's calls to the model, messages and reported tools

    async def launch(self, prompt: Prompt) -> Launch:
        options = self._options
        passed_on = {"-c": options.config, "--enable": options.enable, "--disable": options.disable}
        flags = [word for flag, values in passed_on.items() for value in values for word in (flag, value)]
        return ["codex", "app-server", *flags], {}

    @property
    def is_outdated(self) -> bool:
        return not set(_guarded(self.place)) <= set(self._guarded)  # as after `git init`

    async def shake_hands(self) -> None:
        await self.call("initialize", {"clientInfo": CLIENT, "capabilities": {"experimentalApi": True}})
        self.notify("initialized", {})

    async def list_sessions(self) -> list[Listed]:
        await self.shake_hands()
        query: Json = {"cwd": str(self.place.folder), "sourceKinds": ["cli", "vscode", "exec"]}
        query |= {"sortKey": "updated_at", "limit": base.MOST_SESSIONS}
        listing = await self.call("thread/list", query)
        rows = {text_in(it, "id"): it for it in objects_in(listing, "data")}
        found = base.listed((key, text_in(it.get("name") or it.get("preview"))) for key, it in rows.items())
        return [it._replace(is_renamed=bool(rows[it.id].get("name"))) for it in found]

    async def open_session(self, prompt: Prompt) -> None:
        await self.shake_hands()
        account = await self.call("account/read", {})
        if account.get("requiresOpenaiAuth") and not account.get("account"):
            raise HostFailed("Codex is not logged in; run `codex login` on the computer")
        params = await self._thread_params(prompt)
        if not prompt.session:
            opened = await self.call("thread/start", params)
        else:
            opened = await self._resume(params | {"threadId": prompt.session, "excludeTurns": True})
        self.begin_session(base.session_id(object_in(opened, "thread").get("id")))

    async def _thread_params(self, prompt: Prompt) -> Json:
        folder = str(self.place.folder)
        model = prompt.model
        owners = object_in(await self.call("config/read", {"cwd": folder}), "config")
        if prompt.resets_model:
            listed = objects_in(await self.call("model/list", {}), "data")
            default = next((it.get("model") for it in listed if it.get("isDefault")), "")
            model = text_in(owners.get("model") or default)
        params = {"cwd": folder, "approvalPolicy": "on-request", "approvalsReviewer": "user"}
        return params | {"config": _session_config(self.place, owners)} | ({"model": model} if model else {})

    async def _resume(self, params: Json) -> Json:
        try:
            return await self.call("thread/resume", params)
        except RpcError as error:
            if HELD_BY_TERMINAL in error.detail:  # A terminal holds a thread for a minute after it is closed.
                return await self.call("thread/fork", params)
            if STALE in error.detail:
                raise StaleSession from None
            raise

    async def send(self, prompt: Prompt) -> None:
        images = ({"type": "localImage", "path": picture.path} for picture in prompt.pictures)
        message = {"threadId": self.session, "input": [{"type": "text", "text": prompt.text}, *images]}
        async with self.in_order:
            turn = await self._join(message) or await self._start(message)
        self._awaited.add(turn)
        await self.changes.until(lambda: self._turn != turn)
        if failure := self._failure():
            raise failure

    async def commands(self) -> list[str]:
        """Returns its skills, which are all that its server has in place of commands."""
        with contextlib.suppress(RpcError):
            listing = await self.call("skills/list", {"cwds": [str(self.place.folder)]})
            skills = (skill for folder in list_in(listing, "data") for skill in objects_in(folder, "skills"))
            self.take_commands(it for it in skills if it.get("enabled") is not False)
        return ["compact", *(self.listed_commands or [])]

    async def obey(self, command: Command) -> None:
        if not command.is_compact:
            return await self.send(Prompt(f"${str(command)[1:]}"))
        async with self.in_order:
            await self.changes.until(lambda: not self._turn)
            earlier = self._ended
            await self.call("thread/compact/start", {"threadId": self.session})
            await self.changes.until(lambda: self._ended is not earlier)
        if failure := self._failure():
            raise failure
        return None

    def _failure(self) -> HostFailed | None:
        """Returns what went wrong with the last turn. One that was broken off has failed too."""
        error = object_in(self._ended, "error")
        status = self._ended.get("status")
        if status == "completed":
            return None
        words = text_in(error, "message") or "The CLI broke off its work."
        if error.get("codexErrorInfo") == "usageLimitExceeded" and self.limit_ends_at:
            return UsageLimit(self.limit_ends_at, words)
        kind = ProviderRefused if error.get("codexErrorInfo") in PROVIDERS_FAULTS else HostFailed
        return kind("it reported an error", words)

    async def _join(self, message: Json) -> str | None:
        """Adds the message to the running turn, and returns that turn. Returns None once there is none."""
        if turn := self._turn:
            try:
                await self.call("turn/steer", message | {"expectedTurnId": turn})
            except RpcError:
                await self.changes.until(lambda: self._turn != turn)
                return None
        return turn

    async def _start(self, message: Json) -> str:
        turn = text_in(await self.call("turn/start", message), "turn", "id")
        if self._ended.get("id") != turn:  # A quick turn can end before we get to read this answer.
            self._turn = turn
        return turn

    async def interrupt(self) -> None:
        if self._turn:
            await self.call("turn/interrupt", {"threadId": self.session, "turnId": self._turn})
        await self.call("thread/backgroundTerminals/clean", {"threadId": self.session})

    async def has_background_work(self) -> bool:
        listing = partial(self.call, "thread/backgroundTerminals/list", {"threadId": self.session})
        return bool(self._turn or self.subagents or (await listing()).get("data"))

    def on_notification(self, method: str, params: Json) -> None:
        item = object_in(params, "item")
        thread = text_in(params, "threadId")
        if method.startswith("item/") and "outputDelta" not in method and item.get("type") != "userMessage":
            self.events.active()
        if method == "serverRequest/resolved" and isinstance(params.get("requestId"), str | int):
            self.drop_request(params["requestId"])
        elif method == "account/rateLimits/updated":
            self.limit_ends_at = _limit_end(params.get("rateLimits"), "usedPercent", "resetsAt")
        elif method == "item/started" and item.get("type") not in NOT_TOOLS:
            self._tool_started(item, is_ours=thread == self.session)
        elif method == "item/completed" and item.get("type") not in NOT_TOOLS:
            _report_end(item, self.events)
        elif thread == self.session:
            self._on_own_thread(method, params, item)
        elif method == "turn/started":
            self.subagents.setdefault(thread, Subagent("a part of its task", self.events.owner))
        elif method == "turn/completed":
            self.subagents.pop(thread, None)

    def _on_own_thread(self, method: str, params: Json, item: Json) -> None:
        match method, item.get("type"):
            case "item/completed", "agentMessage" | "plan":
                self._said(item)
            case "item/completed", "contextCompaction":
                self.events.compacted()
            case "item/completed", "userMessage":
                self._tally["messages"] += 1
                self.events.accepted()
            case "error", _ if params.get("willRetry"):
                self._retrying(object_in(params, "error"))
            case "thread/tokenUsage/updated", _ if self._turn:
                usage = object_in(params, "tokenUsage")
                if usage.get("total") != self._counted:
                    self._tally["model"] += 1
                    self._counted = usage.get("total")
                    last = object_in(usage, "last")
                    self.events.used(Used.reported(last.get("inputTokens"), last.get("outputTokens")))
            case "turn/started", _:
                self._turn = text_in(params, "turn", "id")
                self._login_refusals = 0
            case "turn/completed", _:
                self._turn = None
                self._ended = object_in(params, "turn")
                answer = self.words.take()
                self._patches.clear()
                self._report_unreported()
                if not (failure := self._failure()):
                    self.events.answer(answer)
                elif not self.in_order.locked() and text_in(self._ended, "id") not in self._awaited:
                    self.events.failed(failure)
                self._awaited.clear()
                self.changes.announce()

    def _report_unreported(self) -> None:
        """Codex reports no item for some calls, so only a turn with one call to the model surely had none."""
        tally = self._tally
        self._tally = Counter()
        if tally["model"] != 1:
            self.events.unreported(is_certain=tally["model"] > tally["messages"] + tally["tools"])

    def _retrying(self, error: Json) -> None:
        info = error.get("codexErrorInfo")
        status = next((count_in(it, "httpStatusCode") for it in object_in(info).values()), None)
        self._login_refusals += status == 401 or info == "unauthorized"
        if self._login_refusals >= LOGIN_TRIES:
            raise ProviderRefused(NO_LOGIN)
        words = " ".join(text_in(it) for it in (info, error.get("message"), error.get("additionalDetails")))
        self.events.retrying(base.trouble(status, words))

    def _tool_started(self, item: Json, is_ours: bool) -> None:
        self._tally["tools"] += 1
        self.events.tool_used(_tool_use(item))
        if paths := _patched_files(item):
            self._patches[text_in(item, "id")] = paths, [*map(_edit_in, objects_in(item, "changes"))]
        if is_ours:
            self.words.tool_call()
        subject = _unwrapped(text_in(item, "command")) or ", ".join(paths)
        other = "patch" if paths else text_in(item.get("tool") or item.get("type"))
        tool = "shell" if item.get("command") else other
        self.events.tool(f"{tool}: {subject}" if subject else tool)

    def _said(self, item: Json) -> None:
        text = text_in(item, "text")
        if item.get("delivery") != "async":
            self.words.tool_call()  # Codex reports no item for some calls, so any earlier message was not final.
            self.words.add(text)
            if item.get("phase") in ("partial_answer", "final_answer"):
                self.events.answer(self.words.take())
        elif questions := list_in(item, "questions"):  # The turn goes on, and the answer will steer it.
            self.serve(("question", text_in(item, "id")), self._relay(text, questions))
        else:
            self.events.answer(text)

    async def _relay(self, preface: str, questions: list[object]) -> None:
        for question in map(object_in, questions):
            title = text_in(question, "title")
            options = [text_in(it) for it in list_in(question, "options")]
            text = title if not preface or title in preface else f"{preface}\n\n{title}"
            if (answer := await self.events.owner.chooses(text, options)) is None:
                return
            reply = f"Your owner's answer to {json.dumps(title, ensure_ascii=False)}: {answer}"
            message = {"threadId": self.session, "input": [{"type": "text", "text": reply}]}
            try:
                async with self.in_order:
                    _ = await self._join(message) or await self._start(message)
            except RpcError:
                return

    async def on_request(self, method: str, params: Json) -> Json | None:
        """Asks the owner. Only `accept` and `decline` are ever sent, since the others change Codex's own rules."""
        if params.get("threadId") == self.session:
            self.words.tool_call()
        owner = self.owner_for(params.get("threadId"))
        server = text_in(params, "serverName")
        folder = self.folder_unless_project(text_in(params, "cwd"))
        match method:
            case "item/commandExecution/requestApproval":
                more = _spelled(params, "additionalPermissions", "networkApprovalContext")
                command = _unwrapped(text_in(params, "command"))
                tool = "shell, outside the sandbox"
                permission = Permission("run", tool, command, folder, more, leaves_sandbox=True)
                is_allowed = bool(command or more) and await owner.permits(permission)
                return {"decision": "accept" if is_allowed else "decline"}
            case "item/fileChange/requestApproval":
                paths, edits = self._patches.get(text_in(params, "itemId"), ([], []))
                permission = self.to_write("patch", paths, edits, _spelled(params, "grantRoot"))
                return {"decision": "accept" if paths and await owner.permits(permission) else "decline"}
            case "item/permissions/requestApproval":
                more = _spelled(params, "permissions")
                wanted = Permission("use", "a wider sandbox for this run", more, folder)
                granted = params.get("permissions") if await owner.permits(wanted) else {}
                return {"permissions": granted, "scope": "turn"}
            case "mcpServer/elicitation/request" if not _is_approval(params):
                return await forms.verdict(
                    owner, server, text_in(params, "message"), params.get("requestedSchema")
                )
            case "mcpServer/elicitation/request":
                wanted = Permission("use", f"MCP server {server}", _spelled(params, "message", "_meta"))
                is_allowed = await owner.permits(wanted)
                return {"action": "accept", "content": {}} if is_allowed else {"action": "decline"}
            case "item/tool/requestUserInput":
                answers = await base.ask_each(self.events.owner, objects_in(params, "questions"), "id")
                return {"answers": {key: {"answers": [answer]} for key, answer in answers.items()}}
        return None


class ExecOutput(Words):
    """Reads the events of `codex exec`."""

    session: str | None = None
    has_events = False
    reported_calls = 0
    error: str | None = None

    def read(self, event: Json) -> None:
        item = object_in(event, "item")
        self.has_events = True
        match event.get("type"):
            case "thread.started" if session := base.session_id(event.get("thread_id")):
                self.session = session
                self._events.session_named(session)
            case "item.completed" if item.get("type") == "agent_message":
                self.tool_call()  # Codex prints no event for some calls, so any earlier message was not final.
                self.add(text_in(item, "text"))
            case "item.started" | "item.completed" if item.get("type") not in EXEC_NOT_TOOLS:
                self.tool_call()
                self._events.tool(base.step(text_in(item, "type"), item))
                self._events.tool_used(_tool_use(item))
                if event["type"] == "item.completed":
                    self.reported_calls += 1
                    _report_end(item, self._events)
            case "turn.started":
                self._events.accepted()
            case "error":  # This alone may be only a retry.
                self._events.retrying(base.trouble(None, text_in(event, "message")))
            case "turn.failed":
                self.error = text_in(event, "error", "message")


class Codex(Cli):
    """Its own sandbox guards files and commands, under a profile of ours."""

    program = "codex"
    variables = ("OPENAI_.*", "CODEX_(?!SANDBOX|THREAD_ID).*")
    package = "@openai/codex"
    tried_version = "0.177.3"
    # The session remembers our sandbox profile, which a terminal does not have.
    resume_command = "codex resume {} -c sandbox_mode=workspace-write"
    how_to_allow = "widen its sandbox in .env, as in CLAW_PRESET_ARGS=--add-dir /some/folder"
    channel = CodexChannel
    reports_every_call = False
    guards_missing_files = False  # A command would see each that its sandbox guards as an empty file.

    def cannot_honour(self, arguments: Sequence[str]) -> str | None:
        options, others = _parse(arguments)
        approvals = (entry for entry in options.config if entry.startswith("approval"))
        return next(iter([*others, *approvals]), None)

    async def run_once(self, place: Workplace, prompt: Prompt, events: Events) -> None:
        env = {} if place.has_tools else _guest_env(place)
        flags = _owner_flags(place) if place.has_tools else await _guest_flags(place, prompt, env)
        model = base.option("-m", prompt.model)
        resume = base.option("resume", prompt.session)
        stream = ExecOutput(events)
        with base.pictures_as_files(place, prompt) as paths:
            # Without the equals sign, the flag would swallow `resume` too.
            images = (f"--image={it if place.has_tools else it.relative_to(place.folder)}" for it in paths)
            argv = [*EXEC, *model, *flags, *resume, *images, "-"]
            ended = await place.stream(argv, env, prompt.text, stream.read)
        if ended.status and prompt.session and STALE in ended.stderr:
            raise StaleSession
        home = _owners_folder() if place.has_tools else Path(env["CODEX_HOME"])
        transcript = _this_turn(home, stream.session) if stream.session else []
        counts = [object_in(json_object(it), "payload") for it in transcript if b'"token_count"' in it[:200]]
        _count(counts, events)
        if any(b'"type":"compacted"' in line[:200] for line in transcript):
            events.compacted()
        outputs = [line for line in transcript if place.has_tools and b"call_output" in line]
        if outputs:
            events.tool("")
        if outputs or not transcript:
            events.unreported(is_certain=len(outputs) > stream.reported_calls)
        ends_at = counts and _limit_end(counts[-1].get("rate_limits"), "used_percent", "resets_at")
        if stream.error and "usage limit" in stream.error and ends_at:
            raise UsageLimit(ends_at, stream.error)
        if ended.status or stream.error is not None or not stream.has_events:
            raise base.failure(ended, stream.error or "")
        if any(map(_SANDBOXED.search, outputs)):
            events.refused("a write outside the Codex sandbox")
        events.answer(stream.take())

    def variables_it_names(self) -> list[str]:
        config = base.text_of(_owners_folder() / "config.toml")
        return re.findall(r"""(?:env_key|bearer_token_env_var)\s*=\s*["'](\w+)""", config)

    def env_files(self) -> list[Path]:
        return [_owners_folder() / ".env"]

    def own_files(self) -> list[Path]:
        return [_owners_folder()]

    def how_to_log_in(self, project: Path) -> str | None:
        own = _owners_folder()
        try:
            config = _owners_config()
        except (HostFailed, OSError):
            return None  # Codex explains this itself, in the first run's failure.
        profile = object_in(config, "profiles", text_in(config, "profile"))
        provider = text_in(profile.get("model_provider") or config.get("model_provider")) or "openai"
        if provider != "openai":  # It needs no login of Codex's own, but it may name a key.
            key = text_in(config, "model_providers", provider, "env_key")
            is_missing = key and not os.environ.get(key) and key not in base.text_of(own / ".env")
            return f"Set {key}, which its provider needs, in {own / '.env'}." if is_missing else None
        if os.environ.get("CODEX_API_KEY"):
            return None
        status = base.output_of("codex", "login", "status")
        return "Run `codex login`." if "Not logged in" in status.stdout + status.stderr else None


CLI = Codex()


def _parse(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Sorts `codex exec` arguments into those that the server has a place for, and the rest."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for names in (("-c", "--config"), ("--enable",), ("--disable",), ("--add-dir",)):
        parser.add_argument(*names, action="append", default=[])
    parser.add_argument(*base.MODEL_FLAGS)
    parser.add_argument("-s", "--sandbox")
    try:
        return parser.parse_known_args(arguments)
    except argparse.ArgumentError:
        return parser.parse_args([]), list(arguments)


def _session_config(place: Workplace, owners: Json) -> Json:
    """Returns the settings of a session with tools: the bridge's server, and a sandbox that guards what runs later."""
    options, _ = _parse(place.settings.preset_args)
    program, *arguments = place.tool_server
    server = {"command": program, "args": arguments} | SERVER_OPTIONS
    # A login shell would reset PATH, and lose claw-bridge.
    config: Json = {"allow_login_shell": False, f"mcp_servers.{base.SERVER}": server}
    # Codex gives a server none of our variables, and without them the owner's own copy of ours would never ask first.
    for name, theirs in object_in(owners, "mcp_servers").items():
        if name != base.SERVER and text_in(theirs, "command"):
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
    access |= dict.fromkeys(map(str, _guarded(place)), "read")
    return config | {"default_permissions": "claw", "permissions.claw.filesystem": access}


def _guarded(place: Workplace) -> list[Path]:
    """Returns what the sandbox keeps read-only. A command sees each missing one as an empty file, so few are."""
    nested = (path for name in RUNS_LATER for path in place.folder.glob(f"*/{name}"))
    always = (place.folder / ".codex", *(place.home.own_files if place.folder == place.home.root else ()))
    found = (path for path in (*place.guarded(), *nested) if path in always or path.exists())
    return sorted({path.resolve() for path in found})


def _owner_flags(place: Workplace) -> list[str]:
    arguments = place.settings.preset_args
    owners = _owners_config()
    for entry in _parse(arguments)[0].config:
        with contextlib.suppress(ValueError):
            key, _, value = entry.partition("=")
            if key == "sandbox_mode":
                owners[key] = value.strip("\"'")
            given = object_in(tomllib.loads(entry), "sandbox_workspace_write")
            owners["sandbox_workspace_write"] = object_in(owners, "sandbox_workspace_write") | given
    config = _session_config(place, owners)
    flags = [word for key, value in config.items() for word in ("-c", f"{key}={_toml(value)}")]
    return [*flags, *base.without(arguments, "-s", "--sandbox")]


def _guest_env(place: Workplace) -> dict[str, str]:
    owners = _owners_folder()
    guests = place.private / ".codex"
    base.share_login(owners / "auth.json", guests / "auth.json")
    config = _owners_config()
    # In a file, since a provider can hold a key and arguments are visible to every local user.
    shared = "".join(f"{key} = {_toml(config[key])}\n" for key in SHARED_WITH_GUESTS if key in config)
    (guests / "config.toml").write_text(shared, "utf-8")
    return {"HOME": str(place.private), "CODEX_HOME": str(guests)}


async def _guest_flags(place: Workplace, prompt: Prompt, env: dict[str, str]) -> list[str]:
    """Returns the flags for a guest, with a model catalog of our own, since the real one grants ten tools."""
    ended = await place.run(["codex", "debug", "models", "--bundled"], env)
    catalog = json_object(ended.stdout)
    if ended.status or not list_in(catalog, "models"):
        cause = "Codex would not show its model catalog, so a guest's tools cannot be removed"
        raise HostFailed(cause, ended.stderr)
    kept = ({key: it[key] for key in it if key not in GRANTS_TOOLS} for it in objects_in(catalog, "models"))
    catalog["models"] = [model | TOOLLESS for model in kept]
    path = place.private / "catalog.json"
    path.write_text(json.dumps(catalog))
    rules = _toml(base.guest_system_prompt(prompt))
    config = (*GUEST_CONFIG, f"model_catalog_json={_toml(str(path))}", f"developer_instructions={rules}")
    flags = [word for entry in config for word in ("-c", entry)]
    flags += (word for name in GUEST_DISABLED.split() for word in ("--disable", name))
    return ["-s", "read-only", *flags]


def _owners_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def _owners_config() -> Json:
    path = _owners_folder() / "config.toml"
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


def _count(counts: list[Json], events: Events) -> None:
    infos = (object_in(count, "info") for count in counts)
    # A count can be repeated, and only its total shows that.
    by_total = {str(info.get("total_token_usage")): object_in(info, "last_token_usage") for info in infos}
    for last in by_total.values():
        events.used(Used.reported(last.get("input_tokens"), last.get("output_tokens")))


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(entry)}" for key, entry in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)


def _limit_end(limits: object, used: str, resets: str) -> float | None:
    """Returns when the last of the windows that are used up ends. The events and the transcript spell it apart."""
    windows = (object_in(limits, name) for name in ("primary", "secondary"))
    ends = (it.get(resets) for it in windows if (untrusted.seconds_in(it.get(used)) or 0) >= 100)
    return max(filter(None, map(untrusted.seconds_in, ends)), default=None)


def _tool_use(item: Json) -> ToolUse:
    """Says what an item may do to the project. The server and `codex exec` spell its type differently."""
    call_id = text_in(item, "id")
    if paths := _patched_files(item):
        return ToolUse(call_id, "edits", paths=paths)
    if command := text_in(item, "command"):
        return ToolUse(call_id, "runs", _unwrapped(command))
    only_looks = item.get("type") in LOOKS or item.get("server") == base.SERVER
    return ToolUse(call_id, "looks" if only_looks else "other")


def _report_end(item: Json, events: Events) -> None:
    events.tool_used(_tool_use(item))
    events.tool_ended(text_in(item, "id"), ENDINGS.get(text_in(item, "status"), Ending.FAILED))


def _patched_files(item: Json) -> list[str]:
    changes = objects_in(item, "changes")
    moved_to = [text_in(change, "kind", "move_path") for change in changes]
    return list(filter(None, [*(text_in(change, "path") for change in changes), *moved_to]))


def _edit_in(change: Json) -> Edit:
    """Reads one file of a patch. Only an update has a real diff, and the others have the bare content."""
    path = text_in(change, "path")
    diff = text_in(change, "diff")
    match object_in(change, "kind").get("type"):
        case "add":
            return Edit(path, diff)
        case "delete":
            return Edit(path, "", old=diff)
    return Edit(path, hunks=diff)


def _is_approval(params: Json) -> bool:
    """Returns whether a form has no fields, which is how Codex asks about an MCP server's tool."""
    schema = params.get("requestedSchema")
    return isinstance(schema, dict) and not schema.get("properties")


def _unwrapped(command: str) -> str:
    """Returns the script of a plain `/bin/bash -c SCRIPT`, which is how Codex wraps every command."""
    try:
        words = shlex.split(command) if len(command) < 100_000 else []
    except ValueError:
        return command
    shells = [f"{folder}/{name}" for folder in ("/bin", "/usr/bin") for name in ("bash", "zsh", "sh")]
    return words[2] if len(words) == 3 and words[0] in shells and words[1] in ("-c", "-lc") else command


def _spelled(params: Json, *keys: str) -> str:
    given = {key: params[key] for key in keys if params.get(key)}
    return base.as_json(given) if given else ""
