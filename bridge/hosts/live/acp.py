"""The Agent Client Protocol, which Gemini CLI and opencode both speak."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Literal

from bridge.basics.loose import Json, list_in, object_in, text_in
from bridge.basics.waiting import Changes
from bridge.hosts.host import Events, HostFailed, Prompt, StaleSession
from bridge.hosts.live.channel import Spawn
from bridge.hosts.live.rpc import RpcChannel, RpcError
from bridge.hosts.presets import recipe
from bridge.hosts.words import Words
from bridge.hosts.workplace import Workplace
from bridge.rules.permissions import Permission

CANCELLED = {"outcome": {"outcome": "cancelled"}}


@dataclass
class ToolCall:
    """What the CLI has said so far about one call of a tool. Later updates fill it in."""

    name: str  # its first title
    kind: str
    title: str = ""
    paths: list[str] = field(default_factory=list)
    arguments: Json = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)
    has_started: bool = False
    permission: Literal["not asked", "asked", "allowed", "refused"] = "not asked"

    @property
    def is_under_way(self) -> bool:
        """Whether the tool is running, or waits for the owner's answer."""
        return self.permission != "refused" and (self.has_started or self.permission != "not asked")

    def update(self, news: Json) -> None:
        self.title = text_in(news.get("title")) or self.title
        self.paths = [
            text_in(object_in(it).get("path")) for it in list_in(news.get("locations"))
        ] or self.paths
        self.arguments = object_in(news.get("rawInput")) or self.arguments
        contents = (object_in(object_in(it).get("content")) for it in list_in(news.get("content")))
        self.texts = [text for content in contents if (text := text_in(content.get("text")))] or self.texts
        self.has_started |= news.get("status") == "in_progress"


class AcpChannel(RpcChannel):
    """Drives one session. A subclass says how its CLI starts, resumes and describes a tool."""

    resume_method = "session/load"

    def __init__(self, place: Workplace, events: Events, spawn: Spawn) -> None:
        super().__init__(place, events, spawn)
        self.words = Words()
        self.calls: dict[str, ToolCall] = {}  # those that have not ended
        self.changes = Changes()
        self.prompts_open = 0
        self._is_interrupted = False
        self._message_id = ""  # of the model's message that is being streamed, if the CLI gives one

    @abstractmethod
    def lost_session(self, error: RpcError) -> bool: ...

    @abstractmethod
    def step_of(self, call: ToolCall) -> str: ...

    @abstractmethod
    async def permission_for(self, call: ToolCall, request: Json) -> Permission: ...

    async def open(self, prompt: Prompt) -> None:
        await self.call("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
        params = {"cwd": str(self.place.folder), "mcpServers": []}
        if not prompt.session:
            session = recipe.session_id((await self.call("session/new", params)).get("sessionId"))
        else:
            session = prompt.session
            try:
                await self.call(self.resume_method, params | {"sessionId": session})
            except RpcError as error:
                raise StaleSession("it lost the session") if self.lost_session(error) else error from None
        if not session:
            raise HostFailed("it named no session")
        self.begin_session(session)

    async def run_prompt(self, prompt: Prompt) -> bool:
        """Sends one prompt and reports its result. Returns False if it was cancelled."""
        self.prompts_open += 1
        self._is_interrupted = False
        try:
            content = [{"type": "text", "text": prompt.text}]
            content += ({"type": "image", "mimeType": it.mime, "data": it.base64} for it in prompt.pictures)
            result = await self.call("session/prompt", {"sessionId": self.session, "prompt": content})
        except RpcError:
            self.words.take()
            raise
        finally:
            self.prompts_open -= 1
            self.changes.announce()
        # Prompts that have joined one turn all end with it, and report the same use.
        if not self.prompts_open:
            self.calls.clear()
            self.count(object_in(result.get("usage")))
            if result.get("stopReason") == "cancelled":
                self.words.tool_call()
                return False
        if self.words or not self.prompts_open:
            self.events.answer(self.words.take())
        return True

    def count(self, usage: Json) -> None:
        self.events.used(recipe.used(usage.get("inputTokens"), usage.get("outputTokens")))

    async def interrupt(self) -> None:
        self.notify("session/cancel", {"sessionId": self.session})
        self._is_interrupted = True
        self.drop_requests()

    def on_request_dropped(self, request_id: str | int) -> None:
        # Without an answer, the turn would hang.
        self.write({"jsonrpc": "2.0", "id": request_id, "result": CANCELLED})

    def on_notification(self, method: str, params: Json) -> None:
        # Loading a session replays its history as updates, which come while no prompt is open.
        if method == "session/update" and self.prompts_open and params.get("sessionId") == self.session:
            self.on_update(object_in(params.get("update")))

    def on_update(self, update: Json) -> None:
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                # Steering that comes as the model is finishing gets a second answer within the same turn.
                if (message_id := text_in(update.get("messageId"))) != self._message_id and self.words:
                    self.events.answer(self.words.take())
                self._message_id = message_id
                self.words.add(text_in(object_in(update.get("content")).get("text")))
            case "tool_call" | "tool_call_update":
                call = self._call(update)
                call.update(update)
                self.words.tool_call()
                if update.get("status") in ("completed", "failed"):
                    self.on_call_ended(self.calls.pop(text_in(update.get("toolCallId"))))
                else:
                    self.events.tool(self.step_of(call))
                self.changes.announce()

    def on_call_ended(self, call: ToolCall) -> None:
        """Lets a subclass look at a tool's result."""

    def on_call_refused(self, call: ToolCall) -> None:
        """Lets a subclass note that the owner did not allow a tool."""

    async def on_request(self, method: str, params: Json) -> Json | None:
        """Asks the owner. `allow_always` is never chosen, since it would allow far more than they were shown."""
        if method != "session/request_permission":
            return None
        if self._is_interrupted:  # The request crossed our interrupt.
            return CANCELLED
        request = object_in(params.get("toolCall"))
        call = self._call(request)
        # opencode asks twice about one call that reaches outside the project, and the owner has seen all of it.
        if call.permission != "allowed":
            call.permission = "asked"
            is_allowed = await self.events.owner.permits(await self.permission_for(call, request))
            call.permission = "allowed" if is_allowed else "refused"
            if not is_allowed:
                self.on_call_refused(call)
        self.changes.announce()
        wanted = "allow_once" if call.permission == "allowed" else "reject_once"
        options = [
            option
            for option in map(object_in, list_in(params.get("options")))
            if option.get("kind") == wanted
        ]
        return (
            {"outcome": {"outcome": "selected", "optionId": options[0].get("optionId")}}
            if options
            else CANCELLED
        )

    def _call(self, news: Json) -> ToolCall:
        fresh = ToolCall(text_in(news.get("title")), text_in(news.get("kind")))
        call_id = text_in(news.get("toolCallId"))
        is_request_without_id = not call_id and "sessionUpdate" not in news
        return fresh if is_request_without_id else self.calls.setdefault(call_id, fresh)
