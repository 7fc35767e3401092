"""A live session, over `codex app-server`."""

import contextlib
import json
from collections import Counter
from functools import partial

from bridge import __version__
from bridge.agents import forms
from bridge.agents.clis.calls import as_json, ask_each
from bridge.agents.clis.channel import Launch, Subagent
from bridge.agents.clis.codex.config import guarded_paths, parse_arguments, session_config
from bridge.agents.clis.codex.items import (
    edit_in,
    limit_end,
    patched_files,
    report_end,
    tool_use_in,
    unwrapped_command,
)
from bridge.agents.clis.errors import trouble_from
from bridge.agents.clis.rpc import RpcChannel, RpcError
from bridge.agents.clis.sessions import MOST_SESSIONS, as_listed, plain_id
from bridge.agents.edits import Edit
from bridge.agents.events import (
    Accepted,
    Active,
    Answered,
    Compacted,
    FollowUpFailed,
    Listener,
    Prompt,
    Retrying,
    StaleSession,
    StepBegun,
    Unreported,
)
from bridge.agents.memory import Listed
from bridge.agents.permissions import Permission
from bridge.agents.usage import Used
from bridge.agents.workplace import Workplace
from bridge.basics.language import phrase
from bridge.basics.untrusted import Json, count_in, list_in, object_in, objects_in, text_in
from bridge.programs.process import HostFailed, ProviderRefused, UsageLimit
from bridge.rules.commands import Command

CLIENT = {"name": "claw-bridge", "version": __version__}
NOT_TOOLS = ("agentMessage", "userMessage", "reasoning", "plan", "contextCompaction", "hookPrompt")
PROVIDERS_FAULTS = ("usageLimitExceeded", "rateLimitExceeded", "serverOverloaded", "unauthorized")
NO_LOGIN = phrase("the provider refuses its login. Run `codex login` on the computer")
LOGIN_TRIES = 3
HELD_BY_TERMINAL = "already has an active writer"
STALE = "no rollout found"


class CodexChannel(RpcChannel):
    """Drives one thread of the server. Commands run unasked inside Codex's sandbox, and ask to leave it."""

    def __init__(self, place: Workplace, listener: Listener) -> None:
        super().__init__(place, listener)
        self._options, _ = parse_arguments(place.settings.preset_args)
        self._guarded = guarded_paths(place)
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
        return not set(guarded_paths(self.place)) <= set(self._guarded)  # as after `git init`

    async def shake_hands(self) -> None:
        await self.call("initialize", {"clientInfo": CLIENT, "capabilities": {"experimentalApi": True}})
        self.notify("initialized", {})

    async def list_sessions(self) -> list[Listed]:
        await self.shake_hands()
        query: Json = {"cwd": str(self.place.folder), "sourceKinds": ["cli", "vscode", "exec"]}
        query |= {"sortKey": "updated_at", "limit": MOST_SESSIONS}
        listing = await self.call("thread/list", query)
        rows = {text_in(it, "id"): it for it in objects_in(listing, "data")}
        found = as_listed((key, text_in(it.get("name") or it.get("preview"))) for key, it in rows.items())
        return [it._replace(is_renamed=bool(rows[it.id].get("name"))) for it in found]

    async def open_session(self, prompt: Prompt) -> None:
        await self.shake_hands()
        account = await self.call("account/read", {})
        if account.get("requiresOpenaiAuth") and not account.get("account"):
            raise HostFailed(phrase("Codex is not logged in; run `codex login` on the computer"))
        params = await self._thread_params(prompt)
        if not prompt.session:
            opened = await self.call("thread/start", params)
        else:
            opened = await self._resume(params | {"threadId": prompt.session, "excludeTurns": True})
        self.begin_session(plain_id(object_in(opened, "thread").get("id")))

    async def _thread_params(self, prompt: Prompt) -> Json:
        folder = str(self.place.folder)
        model = prompt.model
        owners = object_in(await self.call("config/read", {"cwd": folder}), "config")
        if prompt.resets_model:
            listed = objects_in(await self.call("model/list", {}), "data")
            default = next((it.get("model") for it in listed if it.get("isDefault")), "")
            model = text_in(owners.get("model") or default)
        params = {"cwd": folder, "approvalPolicy": "on-request", "approvalsReviewer": "user"}
        return params | {"config": session_config(self.place, owners)} | ({"model": model} if model else {})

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
        words = text_in(error, "message") or phrase("The CLI broke off its work.")
        if error.get("codexErrorInfo") == "usageLimitExceeded" and self.limit_ends_at:
            return UsageLimit(self.limit_ends_at, words)
        kind = ProviderRefused if error.get("codexErrorInfo") in PROVIDERS_FAULTS else HostFailed
        return kind(phrase("it reported an error"), words)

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
            self.listener.hear(Active())
        if method == "serverRequest/resolved" and isinstance(params.get("requestId"), str | int):
            self.drop_request(params["requestId"])
        elif method == "account/rateLimits/updated":
            self.limit_ends_at = limit_end(params.get("rateLimits"), "usedPercent", "resetsAt")
        elif method == "item/started" and item.get("type") not in NOT_TOOLS:
            self._tool_started(item, is_ours=thread == self.session)
        elif method == "item/completed" and item.get("type") not in NOT_TOOLS:
            report_end(item, self.listener)
        elif thread == self.session:
            self._on_own_thread(method, params, item)
        elif method == "turn/started":
            self.subagents.setdefault(thread, Subagent(phrase("a part of its task"), self.listener.owner))
        elif method == "turn/completed":
            self.subagents.pop(thread, None)

    def _on_own_thread(self, method: str, params: Json, item: Json) -> None:
        match method, item.get("type"):
            case "item/completed", "agentMessage" | "plan":
                self._said(item)
            case "item/completed", "contextCompaction":
                self.listener.hear(Compacted())
            case "item/completed", "userMessage":
                self._tally["messages"] += 1
                self.listener.hear(Accepted())
            case "error", _ if params.get("willRetry"):
                self._retrying(object_in(params, "error"))
            case "thread/tokenUsage/updated", _ if self._turn:
                usage = object_in(params, "tokenUsage")
                if usage.get("total") != self._counted:
                    self._tally["model"] += 1
                    self._counted = usage.get("total")
                    last = object_in(usage, "last")
                    self.listener.hear(Used.reported(last.get("inputTokens"), last.get("outputTokens")))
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
                    self.listener.hear(Answered(answer))
                elif not self.in_order.locked() and text_in(self._ended, "id") not in self._awaited:
                    self.listener.hear(FollowUpFailed(failure))
                self._awaited.clear()
                self.changes.announce()

    def _report_unreported(self) -> None:
        """Codex reports no item for some calls, so only a turn with one call to the model surely had none."""
        tally = self._tally
        self._tally = Counter()
        if tally["model"] != 1:
            self.listener.hear(Unreported(is_certain=tally["model"] > tally["messages"] + tally["tools"]))

    def _retrying(self, error: Json) -> None:
        info = error.get("codexErrorInfo")
        status = next((count_in(it, "httpStatusCode") for it in object_in(info).values()), None)
        self._login_refusals += status == 401 or info == "unauthorized"
        if self._login_refusals >= LOGIN_TRIES:
            raise ProviderRefused(NO_LOGIN)
        words = " ".join(text_in(it) for it in (info, error.get("message"), error.get("additionalDetails")))
        self.listener.hear(Retrying(trouble_from(status, words)))

    def _tool_started(self, item: Json, is_ours: bool) -> None:
        self._tally["tools"] += 1
        self.listener.hear(tool_use_in(item))
        if paths := patched_files(item):
            self._patches[text_in(item, "id")] = paths, [*map(edit_in, objects_in(item, "changes"))]
        if is_ours:
            self.words.tool_call()
        subject = unwrapped_command(text_in(item, "command")) or ", ".join(paths)
        other = "patch" if paths else text_in(item.get("tool") or item.get("type"))
        tool = "shell" if item.get("command") else other
        self.listener.hear(StepBegun(f"{tool}: {subject}" if subject else tool))

    def _said(self, item: Json) -> None:
        text = text_in(item, "text")
        if item.get("delivery") != "async":
            self.words.tool_call()  # Codex reports no item for some calls, so any earlier message was not final.
            self.words.add(text)
            if item.get("phase") in ("partial_answer", "final_answer"):
                self.listener.hear(Answered(self.words.take()))
        elif questions := list_in(item, "questions"):  # The turn goes on, and the answer will steer it.
            self.serve(("question", text_in(item, "id")), self._relay(text, questions))
        else:
            self.listener.hear(Answered(text))

    async def _relay(self, preface: str, questions: list[object]) -> None:
        for question in map(object_in, questions):
            title = text_in(question, "title")
            options = {text_in(it): "" for it in list_in(question, "options")}
            text = title if not preface or title in preface else f"{preface}\n\n{title}"
            if (answer := await self.listener.owner.chooses(text, options)) is None:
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
                command = unwrapped_command(text_in(params, "command"))
                tool = phrase("shell, outside the sandbox")
                permission = Permission("run", tool, command, folder, more, leaves_sandbox=True)
                is_allowed = bool(command or more) and await owner.permits(permission)
                return {"decision": "accept" if is_allowed else "decline"}
            case "item/fileChange/requestApproval":
                paths, edits = self._patches.get(text_in(params, "itemId"), ([], []))
                permission = self.to_write("patch", paths, edits, _spelled(params, "grantRoot"))
                return {"decision": "accept" if paths and await owner.permits(permission) else "decline"}
            case "item/permissions/requestApproval":
                more = _spelled(params, "permissions")
                wanted = Permission("use", phrase("a wider sandbox for this run"), more, folder)
                granted = params.get("permissions") if await owner.permits(wanted) else {}
                return {"permissions": granted, "scope": "turn"}
            case "mcpServer/elicitation/request" if not _is_approval(params):
                return await forms.verdict(
                    owner, server, text_in(params, "message"), params.get("requestedSchema")
                )
            case "mcpServer/elicitation/request":
                wanted = Permission(
                    "use", phrase("MCP server {server}", server=server), _spelled(params, "message", "_meta")
                )
                is_allowed = await owner.permits(wanted)
                return {"action": "accept", "content": {}} if is_allowed else {"action": "decline"}
            case "item/tool/requestUserInput":
                answers = await ask_each(self.listener.owner, objects_in(params, "questions"), "id")
                return {"answers": {key: {"answers": [answer]} for key, answer in answers.items()}}
        return None


def _is_approval(params: Json) -> bool:
    """Returns whether a form has no fields, which is how Codex asks about an MCP server's tool."""
    schema = params.get("requestedSchema")
    return isinstance(schema, dict) and not schema.get("properties")


def _spelled(params: Json, *keys: str) -> str:
    given = {key: params[key] for key in keys if params.get(key)}
    return as_json(given) if given else ""
