"""Codex, over `codex app-server`."""

import argparse
import asyncio
import json
import shlex
from collections.abc import Sequence

from bridge import __version__
from bridge.basics.loose import Json, list_in, object_in, text_in
from bridge.basics.waiting import Changes
from bridge.hosts.host import Answer, Events, HostFailed, Prompt, StaleSession
from bridge.hosts.live.channel import Launch, Spawn
from bridge.hosts.live.rpc import RpcChannel, RpcError
from bridge.hosts.presets import codex, recipe
from bridge.hosts.words import Words
from bridge.hosts.workplace import Workplace
from bridge.rules.permissions import Permission

HELLO = {
    "clientInfo": {"name": "claw-bridge", "version": __version__},
    "capabilities": {"experimentalApi": True},
}
NOT_TOOLS = ("agentMessage", "userMessage", "reasoning", "plan", "contextCompaction", "hookPrompt")
HELD_BY_TERMINAL = "already has an active writer"


def _parse(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Sorts `codex exec` arguments into those that the server has a place for, and the rest."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for names in (("-c", "--config"), ("--enable",), ("--disable",), ("--add-dir",)):
        parser.add_argument(*names, action="append", default=[])
    parser.add_argument("-m", "--model")
    parser.add_argument("-s", "--sandbox")
    try:
        return parser.parse_known_args(arguments)
    except argparse.ArgumentError:
        return parser.parse_args([]), list(arguments)


class CodexChannel(RpcChannel):
    """Drives one thread of the server. Commands run unasked inside Codex's sandbox, and ask to leave it."""

    def __init__(self, place: Workplace, events: Events, spawn: Spawn) -> None:
        super().__init__(place, events, spawn)
        self._options, _ = _parse(place.settings.preset_args)
        self._words = Words()
        self._starting = asyncio.Lock()
        self._changes = Changes()
        self._turn: str | None = None  # while one is running
        self._ended: Json = {}  # the last turn that ended
        self._changed_paths: dict[str, list[str]] = {}  # by item, since the request for a patch names no path
        self._counted: object = None

    @staticmethod
    def cannot_honour(arguments: Sequence[str]) -> str | None:
        options, others = _parse(arguments)
        return next(
            iter([*others, *(entry for entry in options.config if entry.startswith("approval"))]), None
        )

    async def launch(self, prompt: Prompt) -> Launch:
        passed_on = {
            "-c": self._options.config,
            "--enable": self._options.enable,
            "--disable": self._options.disable,
        }
        flags = [word for flag, values in passed_on.items() for value in values for word in (flag, value)]
        return ["codex", "app-server", *flags], {}

    async def open(self, prompt: Prompt) -> None:
        await self.call("initialize", HELLO)
        self.notify("initialized", {})
        account = await self.call("account/read", {})
        if account.get("requiresOpenaiAuth") and not account.get("account"):
            raise HostFailed("Codex is not logged in; run `codex login` on the computer")
        params = await self._thread_params(prompt)
        if not prompt.session:
            opened = await self.call("thread/start", params)
        else:
            opened = await self._resume(params | {"threadId": prompt.session, "excludeTurns": True})
        if not (session := recipe.session_id(object_in(opened.get("thread")).get("id"))):
            raise HostFailed("it named no session")
        self.begin_session(session)

    async def _thread_params(self, prompt: Prompt) -> Json:
        place, options = self.place, self._options
        owners = object_in((await self.call("config/read", {"cwd": str(place.folder)})).get("config"))
        writable = [str(place.home.outbox), *(str(place.folder / folder) for folder in options.add_dir)]
        config: Json = {"allow_login_shell": False}  # A login shell would reset PATH, and lose claw-bridge.
        params: Json = {"cwd": str(place.folder), "approvalPolicy": "on-request", "approvalsReviewer": "user"}
        if options.sandbox or recipe.may_edit(place):
            # Our list replaces the owner's, so theirs goes into it.
            theirs = list_in(object_in(owners.get("sandbox_workspace_write")).get("writable_roots"))
            config["sandbox_workspace_write.writable_roots"] = [*theirs, *writable]
            params["sandbox"] = options.sandbox or "workspace-write"
        else:
            access = {":root": "read"} | dict.fromkeys(writable, "write")
            config |= {"default_permissions": "claw", "permissions.claw.filesystem": access}
        model = prompt.model or options.model
        if not model and prompt.resets_model:
            listed = map(object_in, list_in((await self.call("model/list", {})).get("data")))
            model = owners.get("model") or next(
                (it.get("model") for it in listed if it.get("isDefault")), None
            )
        return params | {"config": config} | ({"model": model} if model else {})

    async def _resume(self, params: Json) -> Json:
        try:
            return await self.call("thread/resume", params)
        except RpcError as error:
            if HELD_BY_TERMINAL in error.detail:  # A terminal holds a thread for a minute after it is closed.
                return await self.call("thread/fork", params)
            if codex.STALE in error.detail:
                raise StaleSession("it lost the session") from None
            raise

    async def send(self, prompt: Prompt) -> None:
        images = ({"type": "localImage", "path": picture.path} for picture in prompt.pictures)
        message = {"threadId": self.session, "input": [{"type": "text", "text": prompt.text}, *images]}
        async with self._starting:
            turn = await self._join(message) or await self._start(message)
        await self._changes.until(lambda: self._turn != turn)
        if self._ended.get("status") == "failed":
            raise HostFailed(
                "it reported an error", text_in(object_in(self._ended.get("error")).get("message"))
            )

    async def _join(self, message: Json) -> str | None:
        """Adds the message to the running turn, and returns that turn. Returns None once there is none."""
        if turn := self._turn:
            try:
                await self.call("turn/steer", message | {"expectedTurnId": turn})
            except RpcError:
                await self._changes.until(lambda: self._turn != turn)
                return None
        return turn

    async def _start(self, message: Json) -> str:
        turn = text_in(object_in((await self.call("turn/start", message)).get("turn")).get("id"))
        if self._ended.get("id") != turn:  # A quick turn can end before we get to read this answer.
            self._turn = turn
        return turn

    async def interrupt(self) -> None:
        if self._turn:
            await self.call("turn/interrupt", {"threadId": self.session, "turnId": self._turn})
        await self.call("thread/backgroundTerminals/clean", {"threadId": self.session})

    async def has_background_work(self) -> bool:
        return bool(
            self._turn
            or (await self.call("thread/backgroundTerminals/list", {"threadId": self.session})).get("data")
        )

    def on_notification(self, method: str, params: Json) -> None:
        item = object_in(params.get("item"))
        if method == "serverRequest/resolved" and isinstance(
            request_id := params.get("requestId"), str | int
        ):
            self.drop_request(request_id)
        elif method == "item/started" and item.get("type") not in NOT_TOOLS:
            self._tool_started(item, is_ours=params.get("threadId") == self.session)
        elif params.get("threadId") != self.session:
            return  # It is about a subagent.
        elif method == "item/completed" and item.get("type") in ("agentMessage", "plan"):
            self._said(item)
        elif method == "item/completed" and item.get("type") == "contextCompaction":
            self.events.compacted()
        elif method == "thread/tokenUsage/updated" and self._turn:
            usage = object_in(params.get("tokenUsage"))
            if usage.get("total") != self._counted:
                self._counted, last = usage.get("total"), object_in(usage.get("last"))
                self.events.used(recipe.used(last.get("inputTokens"), last.get("outputTokens")))
        elif method == "turn/started":
            self._turn = text_in(object_in(params.get("turn")).get("id"))
        elif method == "turn/completed":
            self._turn, self._ended, answer = None, object_in(params.get("turn")), self._words.take()
            self._changed_paths.clear()
            if self._ended.get("status") == "completed":
                self.events.answer(answer)
            self._changes.announce()

    def _tool_started(self, item: Json, is_ours: bool) -> None:
        changes = [object_in(change) for change in list_in(item.get("changes"))]
        moved_to = [object_in(change.get("kind")).get("move_path") for change in changes]
        paths = [text_in(path) for path in (*(change.get("path") for change in changes), *moved_to) if path]
        if paths:
            self._changed_paths[text_in(item.get("id"))] = paths
        if is_ours:
            self._words.tool_call()
        subject = _unwrapped(text_in(item.get("command"))) or ", ".join(paths)
        tool = (
            "shell"
            if item.get("command")
            else "patch"
            if paths
            else text_in(item.get("tool") or item.get("type"))
        )
        self.events.tool(f"{tool}: {subject}" if subject else tool)

    def _said(self, item: Json) -> None:
        text = text_in(item.get("text"))
        if item.get("delivery") != "async":
            self._words.tool_call()  # Codex reports no item for some calls, so any earlier message was not final.
            self._words.add(text)
        elif questions := list_in(item.get("questions")):  # The turn goes on, and the answer will steer it.
            self.serve(("question", text_in(item.get("id"))), self._relay(text, questions))
        else:
            self.events.answer(Answer(text))

    async def _relay(self, preface: str, questions: list[object]) -> None:
        for question in map(object_in, questions):
            title = text_in(question.get("title"))
            options = [text_in(it) for it in list_in(question.get("options"))]
            text = title if not preface or title in preface else f"{preface}\n\n{title}"
            if (answer := await self.events.owner.answers(text, options)) is None:
                return
            reply = f"Your owner's answer to {json.dumps(title, ensure_ascii=False)}: {answer}"
            message = {"threadId": self.session, "input": [{"type": "text", "text": reply}]}
            try:
                async with self._starting:
                    _ = await self._join(message) or await self._start(message)
            except RpcError:
                return

    async def on_request(self, method: str, params: Json) -> Json | None:
        """Asks the owner. Only `accept` and `decline` are ever sent, since the others change Codex's own rules."""
        owner, folder = self.events.owner, self.folder_unless_project(text_in(params.get("cwd")))
        match method:
            case "item/commandExecution/requestApproval":
                more = _spelled(params, "additionalPermissions", "networkApprovalContext")
                command = _unwrapped(text_in(params.get("command")))
                permission = Permission("run", "shell, outside the sandbox", command, folder, more)
                is_allowed = bool(command or more) and await owner.permits(permission)
                return {"decision": "accept" if is_allowed else "decline"}
            case "item/fileChange/requestApproval":
                paths = self.real_paths(self._changed_paths.get(text_in(params.get("itemId")), []))
                permission = Permission("write", "patch", paths, note=_spelled(params, "grantRoot"))
                return {"decision": "accept" if paths and await owner.permits(permission) else "decline"}
            case "item/permissions/requestApproval":
                permission = Permission(
                    "use", "a wider sandbox for this turn", _spelled(params, "permissions"), folder
                )
                return {
                    "permissions": params.get("permissions") if await owner.permits(permission) else {},
                    "scope": "turn",
                }
            case "mcpServer/elicitation/request":
                tool = f"MCP server {text_in(params.get('serverName'))}"
                is_allowed = await owner.permits(
                    Permission("use", tool, _spelled(params, "message", "url", "_meta"))
                )
                return {"action": "accept", "content": {}} if is_allowed else {"action": "decline"}
            case "item/tool/requestUserInput":
                return {"answers": await self._ask_each(list_in(params.get("questions")))}
        return None

    async def _ask_each(self, questions: list[object]) -> Json:
        answers: Json = {}
        for question in map(object_in, questions):
            text, labels = recipe.question_with_options(
                text_in(question.get("question")), question.get("options")
            )
            if (answer := await self.events.owner.answers(text, labels)) is None:
                break
            answers[text_in(question.get("id"))] = {"answers": [answer]}
        return answers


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
    return json.dumps(given, ensure_ascii=False, indent=1, sort_keys=True) if given else ""
