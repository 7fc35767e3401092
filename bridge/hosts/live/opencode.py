"""opencode, over ACP."""

import json
import secrets
from collections.abc import Sequence

from bridge.basics.loose import Json, count_in, object_in, text_in
from bridge.hosts.host import Events, Prompt
from bridge.hosts.live.acp import AcpChannel, ToolCall
from bridge.hosts.live.channel import Launch, Spawn
from bridge.hosts.live.rpc import RpcError
from bridge.hosts.presets import opencode, recipe
from bridge.hosts.workplace import Workplace
from bridge.rules.permissions import Permission

DETAILS_SECONDS = 2


class OpencodeChannel(AcpChannel):
    """Keeps the session on our agent, whose rules ask for everything but reading and editing the project."""

    resume_method = "session/resume"

    def __init__(self, place: Workplace, events: Events, spawn: Spawn) -> None:
        super().__init__(place, events, spawn)
        self._agent = opencode.AGENT
        self._session_cost: float | None = None  # It reports only the session's total, so we count the rises.

    @staticmethod
    def cannot_honour(arguments: Sequence[str]) -> str | None:
        words = [part for word in arguments for part in word.split("=", 1)]
        return next((flag for flag in words[::2] if flag not in ("--agent", *recipe.MODEL_FLAGS)), None)

    async def launch(self, prompt: Prompt) -> Launch:
        env = opencode.owner_env(self.place, is_live=True)
        self._agent = await opencode.own_agent(self.place, env) or opencode.AGENT
        # It listens on a local port, which any program could otherwise use.
        return ["opencode", "acp"], env | {"OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(32)}

    def lost_session(self, error: RpcError) -> bool:
        return True  # Its only word for that is "service failure".

    async def open(self, prompt: Prompt) -> None:
        arguments = self.place.settings.preset_args
        model = prompt.model or recipe.value_of(arguments, *recipe.MODEL_FLAGS)
        model = model or await opencode.model_for(self.place._replace(lock_name=""), prompt)
        await super().open(prompt)
        if not prompt.session:
            self._session_cost = 0
        # A session from a terminal would otherwise go on as the agent `build`, which runs any command unasked.
        await self.call(
            "session/set_config_option", {"sessionId": self.session, "configId": "mode", "value": self._agent}
        )
        if model:
            await self.call("session/set_model", {"sessionId": self.session, "modelId": model})

    async def send(self, prompt: Prompt) -> None:
        await self.run_prompt(prompt)  # A second prompt joins the turn.

    async def has_background_work(self) -> bool:
        return False  # It has none of its own. What a command leaves behind with `&` is not its child.

    def on_notification(self, method: str, params: Json) -> None:
        total = object_in(object_in(params.get("update")).get("cost")).get("amount")
        if (total := recipe.used(None, None, total).cost_usd) is not None:
            if self._session_cost is not None:
                self.events.used(recipe.used(None, None, max(0, total - self._session_cost)))
            self._session_cost = total
        super().on_notification(method, params)

    def count(self, usage: Json) -> None:
        read = (
            count_in(usage.get(key)) or 0 for key in ("inputTokens", "cachedReadTokens", "cachedWriteTokens")
        )
        self.events.used(recipe.used(sum(read) if usage else None, usage.get("outputTokens")))

    def step_of(self, call: ToolCall) -> str:
        return recipe.step(call.name, call.arguments)

    async def permission_for(self, call: ToolCall, request: Json) -> Permission:
        """Describes the call by its own arguments. The request omits a command's folder, and can come first."""
        await self.changes.until(lambda: call.has_started, DETAILS_SECONDS)
        arguments = call.arguments if call.has_started else object_in(request.get("rawInput"))
        if call.has_started and call.kind == "execute" and (command := text_in(arguments.get("command"))):
            return Permission(
                "run", call.name, command, self.folder_unless_project(text_in(arguments.get("workdir")))
            )
        if (
            call.has_started
            and call.kind in ("edit", "read")
            and (path := text_in(arguments.get("filePath")))
        ):
            return Permission("write" if call.kind == "edit" else "read", call.name, self.real_paths([path]))
        return Permission(
            "use", call.name, json.dumps(arguments, ensure_ascii=False, indent=1, sort_keys=True)
        )
