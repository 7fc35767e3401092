"""The Agent Client Protocol, and the preset that drives any agent which speaks it."""

import asyncio
import contextlib
import re
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bridge.agents import drawings
from bridge.agents.clis.calls import SERVER, as_json, first_text
from bridge.agents.clis.channel import Launch
from bridge.agents.clis.cli import Cli
from bridge.agents.clis.errors import is_providers
from bridge.agents.clis.rpc import RpcChannel, RpcError
from bridge.agents.clis.sessions import any_id, as_listed, plain_id
from bridge.agents.deeds import Ending, ToolUse
from bridge.agents.drawings import Drawing
from bridge.agents.edits import Edit
from bridge.agents.events import (
    Accepted,
    Active,
    Answered,
    Listener,
    Prompt,
    StaleSession,
    StepBegun,
    ToolEnded,
    Unreported,
)
from bridge.agents.memory import Listed
from bridge.agents.permissions import Permission
from bridge.agents.usage import Used
from bridge.agents.workplace import Workplace
from bridge.basics.faults import Fault
from bridge.basics.language import phrase
from bridge.basics.untrusted import Json, json_object, list_in, object_in, objects_in, text_in
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.programs.process import Ended, HostFailed
from bridge.rules.trust import Access

CANCELLED = {"outcome": {"outcome": "cancelled"}}
BROKEN_OFF = {
    "cancelled": phrase("it broke off its work"),
    "max_turn_requests": phrase(
        "it broke off its work, as it was going round in circles or had taken too many steps"
    ),
    "max_tokens": phrase("it reached its limit of tokens before it had said anything"),
    "refusal": phrase("the model refused to go on"),
}
LOGIN_NEEDED = -32000
HANDSHAKE_SECONDS = 30
LISTING_SECONDS = 5  # An agent that has not listed its commands by then has none.
FILE_KEYS = ("file_path", "filePath", "filepath", "fileName", "path")
FOLDER_KEYS = ("cwd", "workdir", "directory", "dir_path")
NOT_ACP = phrase(
    "CLAW_ACP_CMD does not speak the Agent Client Protocol. Check it, and its flag for that, such as --acp"
)
NO_LOGIN = phrase("the agent wants a login. Run it once in a terminal, and sign in there")
REMEMBERS_A_YES = phrase(
    "The agent cannot allow this just once. It will remember a yes, and may do the like again unasked."
)


@dataclass
class ToolCall:
    """What the CLI has said so far about one call of a tool. Later updates fill it in."""

    id: str
    name: str  # its first title
    kind: str
    tool: str = ""  # its real name, which some agents add
    title: str = ""
    paths: list[str] = field(default_factory=list)
    arguments: Json = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    step: str = ""  # as it was last reported
    has_started: bool = False
    permission: Literal["not asked", "asked", "allowed", "refused"] = "not asked"
    shown: Permission | None = None  # what was last asked about it

    @property
    def command(self) -> str:
        given = self.arguments.get("command")
        return shlex.join(map(text_in, given)) if isinstance(given, list) else text_in(given)

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.paths, first_text(self.arguments, FILE_KEYS)])))

    @property
    def is_under_way(self) -> bool:
        """Whether the tool is running, or waits for the owner's answer."""
        return self.permission != "refused" and (self.has_started or self.permission != "not asked")

    def update(self, news: Json) -> None:
        self.title = text_in(news, "title") or self.title
        self.tool = text_in(news, "_meta", "toolName") or self.tool
        self.kind = self.kind or text_in(news, "kind")
        places = [*list_in(news, "locations"), *list_in(news, "content")]
        paths = filter(None, (text_in(it, "path") for it in places))
        self.paths = list(dict.fromkeys(paths)) or self.paths
        raw = news.get("rawInput")  # Some agents give the JSON as a string.
        self.arguments = (json_object(raw) if isinstance(raw, str) else object_in(raw)) or self.arguments
        texts = (text_in(it, "content", "text") for it in list_in(news, "content"))
        self.texts = list(filter(None, texts)) or self.texts
        self.edits = _edits_in(news) or self.edits
        self.has_started |= news.get("status") == "in_progress"


class AcpChannel(RpcChannel):
    """Drives one session. A subclass says how its CLI starts, takes steering and strays from the protocol."""

    resume_method = "session/load"
    hands_over_tools = True

    def __init__(self, place: Workplace, listener: Listener) -> None:
        super().__init__(place, listener)
        self.hello: Json = {}  # what the agent says of itself
        self.calls: dict[str, ToolCall] = {}  # those that have not ended
        self.prompts_open = 0
        self.tool_server = place.tool_server if place.is_owners and self.hands_over_tools else []
        self._is_interrupted = self._has_refused = False  # Some agents cancel their turn at a refusal.
        self._message_id = ""  # of the model's message that is being streamed, if the CLI gives one
        self._drawings: list[Drawing] = []  # those of the answer that is being given
        self._drawn_earlier = 0  # how many of them came before the last tool call

    def session_id_in(self, value: object) -> str | None:
        """Returns a session's id if it can be used. A preset's becomes an argument, so it must be a plain one."""
        return plain_id(value)

    def lost_session(self, error: RpcError) -> bool:
        """Returns whether a failure to load a session means that it is gone. The agents have no one code for that."""
        return error.code != LOGIN_NEEDED and not is_providers(error.detail)

    def step_of(self, call: ToolCall) -> str:
        subject = call.command or ", ".join(call.files) or call.title
        return f"{'shell' if call.kind == 'execute' else call.kind or 'tool'}: {subject}"

    def use_of(self, call: ToolCall) -> ToolUse:
        """Says what a call may do to the project. The kind `think` is no promise, as a subagent can have it."""
        if call.kind in ("edit", "delete", "move"):
            return ToolUse(call.id, "edits", paths=call.files)
        if call.kind == "execute":
            return ToolUse(call.id, "runs", call.command)
        return ToolUse(call.id, "looks" if call.kind in ("read", "search", "fetch") else "other")

    async def permission_for(self, call: ToolCall, request: Json) -> Permission:
        """Shows the command or the paths. A title may be only the model's own description, so it comes last."""
        call.update(request)
        if call.command and call.kind in ("execute", ""):
            folder = first_text(call.arguments, FOLDER_KEYS)
            return Permission("run", "shell", call.command, self.folder_unless_project(folder))
        if call.files and call.kind == "edit":
            return self.to_write(call.kind, call.files, call.edits)
        if call.files and call.kind == "read":
            return self.to_read(call.kind, call.files)

        details = [*call.files, *([as_json(call.arguments)] if call.arguments else call.texts)]
        if call.kind == "execute" and not call.arguments:
            return Permission("run", "shell", call.title, note="\n".join(details))
        title = [] if json_object(call.title) else [call.title]  # One agent's only repeats the arguments.
        return Permission("use", call.tool or call.kind or "tool", "\n".join([*title, *details]))

    async def owner_asks_about(self, line: str) -> bool:
        """Returns whether the owner's own rules for the CLI may be why it asks. The request does not say."""
        return False

    async def is_allowed(self, call: ToolCall, permission: Permission) -> bool:
        """Asks the owner. A subclass may allow a call that it has had the CLI ask about only so as to check it."""
        return await self.listener.owner.permits(permission)

    async def shake_hands(self) -> None:
        self.hello = await self.call("initialize", {"protocolVersion": 1, "clientCapabilities": {}})

    async def open_session(self, prompt: Prompt) -> None:
        await self.shake_hands()
        words = self.tool_server
        servers = [{"name": SERVER, "command": words[0], "args": words[1:], "env": []}] if words else []
        params = {"cwd": str(self.place.folder), "mcpServers": servers}
        if not prompt.session:
            opened = await self.call("session/new", params)
            self.begin_session(self.session_id_in(opened.get("sessionId")))
            return
        if not self.can_resume:
            raise StaleSession
        try:
            await self.call(self.resume_method, params | {"sessionId": prompt.session})
        except RpcError as error:
            raise StaleSession() if self.lost_session(error) else error from None
        self.begin_session(prompt.session)

    async def run_prompt(self, prompt: Prompt) -> bool:
        """Sends one prompt and reports its result. Returns False if it was cancelled."""
        if not self.prompts_open:  # A turn that failed or was stopped may have left some.
            self._take_drawings()
        self.prompts_open += 1
        self._is_interrupted = self._has_refused = False
        try:
            content = [{"type": "text", "text": prompt.text}]
            content += ({"type": "image", "mimeType": it.mime, "data": it.base64} for it in prompt.pictures)
            result = await self.call("session/prompt", {"sessionId": self.session, "prompt": content})
        except RpcError as error:
            self.words.take()
            raise self.failure_of(error) from None
        finally:
            self.prompts_open -= 1
            self.changes.announce()
        # Prompts that have joined one turn all end with it, and report the same use.
        if not self.prompts_open:
            self.calls.clear()
            self.count(object_in(result, "usage"))
        reason = text_in(result, "stopReason")
        if reason == "cancelled" and (self._is_interrupted or self._has_refused):
            if self._has_answer and not self._is_interrupted:
                self._answer()
            self.words.tool_call()
            return False
        if failure := self.failure_at(reason):
            self.words.take()
            raise failure
        if self._has_answer or not self.prompts_open:
            self._answer()
        return True

    @property
    def _has_answer(self) -> bool:
        return bool(self.words or self._drawings)

    def _answer(self) -> None:
        self.listener.hear(Answered(self.words.take(), self._take_drawings()))

    def _take_drawings(self) -> list[Drawing]:
        taken = self._drawings
        self._drawings = []
        self._drawn_earlier = 0
        return taken

    async def commands(self) -> list[str]:
        await self.changes.until(lambda: self.listed_commands is not None, LISTING_SECONDS)
        return self.listed_commands or []

    def failure_of(self, error: RpcError) -> HostFailed:
        """Lets a subclass say what a prompt's error means."""
        return error

    def failure_at(self, stop_reason: str) -> HostFailed | None:
        """Returns the failure of a turn that the agent broke off. An answer cut at the output limit is kept."""
        is_answered = stop_reason in ("max_tokens", "refusal") and self._has_answer
        return HostFailed(BROKEN_OFF[stop_reason]) if stop_reason in BROKEN_OFF and not is_answered else None

    def count(self, usage: Json) -> None:
        self.listener.hear(Used.reported(usage.get("inputTokens"), usage.get("outputTokens")))

    async def interrupt(self) -> None:
        self.notify("session/cancel", {"sessionId": self.session})
        self._is_interrupted = True
        self.drop_requests()

    def on_request_dropped(self, request_id: str | int) -> None:
        # Without an answer, the turn would hang.
        self.write({"jsonrpc": "2.0", "id": request_id, "result": CANCELLED})

    def on_notification(self, method: str, params: Json) -> None:
        if (update := object_in(params, "update")).get("sessionUpdate") == "available_commands_update":
            self.take_commands(list_in(update, "availableCommands"))
        # Loading a session replays its history as updates, which come while no prompt is open.
        if method == "session/update" and self.prompts_open and params.get("sessionId") == self.session:
            self.listener.hear(Accepted())
            self.on_update(update)

    def on_update(self, update: Json) -> None:
        match update.get("sessionUpdate"):
            case "agent_thought_chunk" | "plan":
                self.listener.hear(Active())
            case "agent_message_chunk":
                if object_in(update, "_meta").get("reset"):  # The stream broke, and has begun again.
                    self.words.take()
                    del self._drawings[self._drawn_earlier :]
                # Steering that comes as the model is finishing gets a second answer within the same turn.
                if (message_id := text_in(update, "messageId")) != self._message_id and self.words:
                    self._answer()
                self._message_id = message_id
                self.words.add(text_in(update, "content", "text"))
                if text_in(update, "content", "type") == "image" and self.place.is_owners:
                    drawings.add(self._drawings, text_in(update, "content", "data"))
            case "tool_call" | "tool_call_update":
                self._drawn_earlier = len(self._drawings)
                call = self._call(update)
                call.update(update)
                self.words.tool_call()
                self.listener.hear(self.use_of(call))
                if update.get("status") in ("completed", "failed"):
                    self.listener.hear(Active())
                    ending = Ending.WORKED if update["status"] == "completed" else Ending.FAILED
                    self.listener.hear(
                        ToolEnded(call.id, Ending.REFUSED if call.permission == "refused" else ending)
                    )
                    self.on_call_ended(self.calls.pop(text_in(update, "toolCallId")))
                else:
                    self._report(call)
                self.changes.announce()

    def _report(self, call: ToolCall) -> None:
        """Reports a call once for each step that it names. A running command's output does not break a silence."""
        if call.step != (step := self.step_of(call)):
            call.step = step
            self.listener.hear(StepBegun(step))

    def on_call_ended(self, call: ToolCall) -> None:
        """Lets a subclass look at a tool's result."""

    def on_call_refused(self, call: ToolCall) -> None:
        """Lets a subclass note that the owner did not allow a tool."""

    async def on_request(self, method: str, params: Json) -> Json | None:
        """Asks the owner.

        `allow_always` allows more than they were shown. So it is chosen only if there is no other way to allow the
        call, and only by their yes to a question that says so. Nothing of a guest's may last, so there it never is.
        """
        if method != "session/request_permission":
            return None
        if self._is_interrupted:  # The request crossed our interrupt.
            return CANCELLED
        request = object_in(params, "toolCall")
        call = self._call(request)
        # An agent may ask twice about one call, as when it reaches outside the project. One yes covers the same words.
        earlier = call.permission
        call.permission = "asked"
        self.words.tool_call()
        call.edits = _edits_in(request) or call.edits
        permission = await self.permission_for(call, request)
        if permission.does == "run" and await self.owner_asks_about(permission.subject):
            permission = permission._replace(meets_owners_rule=True)
        options = objects_in(params, "options")
        kinds = [option.get("kind") for option in options]
        would_last = self.place.is_owners and "allow_always" in kinds and "allow_once" not in kinds
        if would_last:
            permission = permission._replace(needs_a_person=True, reason=REMEMBERS_A_YES)
        self._report(call)
        self.listener.hear(self.use_of(call))
        is_repeat = earlier == "allowed" and permission == call.shown
        call.shown = permission
        if would_last:
            is_allowed = await self.listener.owner.permits(permission)
        else:
            is_allowed = is_repeat or await self.is_allowed(call, permission)
        call.permission = "allowed" if is_allowed else "refused"
        self._has_refused = not is_allowed
        if not is_allowed:
            self.listener.hear(ToolEnded(call.id, Ending.REFUSED))
            self.on_call_refused(call)
        self.changes.announce()
        allowing = "allow_always" if would_last else "allow_once"
        for option in options:
            if option.get("kind") == (allowing if is_allowed else "reject_once"):
                return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
        return CANCELLED

    def _call(self, news: Json) -> ToolCall:
        call_id = text_in(news, "toolCallId")
        fresh = ToolCall(call_id, text_in(news, "title"), text_in(news, "kind"))
        is_request_without_id = not call_id and "sessionUpdate" not in news
        return fresh if is_request_without_id else self.calls.setdefault(call_id, fresh)


class AnyAgentChannel(AcpChannel):
    """Relies on the protocol alone. That has no steering, so a message waits for the end of the turn before it."""

    async def launch(self, prompt: Prompt) -> Launch:
        return self.place.settings.acp_cmd, {}

    def session_id_in(self, value: object) -> str | None:
        return any_id(value)

    async def shake_hands(self) -> None:
        with contextlib.suppress(TimeoutError, RpcError):
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                await super().shake_hands()
        if not self._speaks_acp:
            raise HostFailed(NOT_ACP)
        offers = object_in(self.hello, "agentCapabilities")
        can_load = bool(offers.get("loadSession"))
        # An empty object offers `session/resume`, and null does not.
        self.can_resume = can_load or isinstance(object_in(offers, "sessionCapabilities").get("resume"), dict)
        self.resume_method = "session/load" if can_load else "session/resume"

    @property
    def _speaks_acp(self) -> bool:
        return self.hello.get("protocolVersion") == 1

    async def call(self, method: str, params: Mapping[str, object]) -> Json:
        try:
            return await super().call(method, params)
        except RpcError as error:
            if error.code == LOGIN_NEEDED and re.search(r"(?i)auth|log.?in|sign.?in|key", error.detail):
                raise HostFailed(NO_LOGIN, error.detail) from None
            raise

    def failure(self, ended: Ended) -> HostFailed:
        return ended.failure() if self._speaks_acp else HostFailed(NOT_ACP, ended.stderr)

    async def send(self, prompt: Prompt) -> None:
        offers = object_in(self.hello, "agentCapabilities", "promptCapabilities")
        if prompt.pictures and not offers.get("image"):
            note = "The pictures could not be handed to you. Open their files if you can, and do not guess at them."
            prompt = prompt._replace(text=f"{prompt.text}\n\n{note}", pictures=())
        # The protocol leaves it to the agent which calls to report.
        self.listener.hear(Unreported(is_certain=False))
        async with self.in_order:
            await self.run_prompt(prompt)

    async def try_session(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2 * HANDSHAKE_SECONDS):
                return await self.open_session(Prompt())
        raise HostFailed(phrase("it opened no session. Run it once in a terminal, to see what it waits for"))

    async def list_sessions(self) -> list[Listed]:
        await self.shake_hands()
        offers = object_in(self.hello, "agentCapabilities", "sessionCapabilities")
        if "list" not in offers or not self.can_resume:
            raise HostFailed(phrase("it offers no list of them"))
        listing = await self.call("session/list", {"cwd": str(self.place.folder)})
        found = objects_in(listing, "sessions")
        newest = sorted(found, key=lambda it: text_in(it, "updatedAt"), reverse=True)
        return as_listed(((it.get("sessionId"), text_in(it, "title")) for it in newest), self.session_id_in)


class AnyAgent(Cli):
    """Runs CLAW_ACP_CMD as the owner's live session. The agent's own mode decides what it asks about."""

    channel = AnyAgentChannel
    takes_model = False
    reports_every_call = False

    def check(self, settings: Settings) -> str:
        """Makes the handshake and opens a session, in a scratch folder. No model is called."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            home = Home(Path(scratch))
            home.create()
            channel = AnyAgentChannel(Workplace(home, settings, "owner", Access.OWNER, home.root), Listener())
            try:
                asyncio.run(channel.inquire(channel.try_session))
            except HostFailed as failure:
                raise Fault(f"The agent did not start: {failure}.") from None
        resuming = "" if channel.can_resume else " It cannot load a session, so a restart begins a new one."
        return f"{Path(settings.acp_cmd[0]).name} speaks the Agent Client Protocol.{resuming}"


CLI = AnyAgent()


def _edits_in(news: Json) -> list[Edit]:
    diffs = (it for it in objects_in(news, "content") if it.get("type") == "diff")
    return [Edit(text_in(it, "path"), text_in(it, "newText"), text_in(it, "oldText")) for it in diffs]
