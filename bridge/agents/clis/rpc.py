"""A channel that speaks JSON-RPC."""

import asyncio
import itertools
import json
from abc import abstractmethod
from collections.abc import Mapping

from bridge.agents.clis.channel import Channel
from bridge.agents.events import Listener
from bridge.agents.workplace import Workplace
from bridge.basics.language import phrase
from bridge.basics.untrusted import METHOD_NOT_FOUND, Json, object_in, text_in
from bridge.programs.process import HostFailed


class RpcError(HostFailed):
    """The CLI answered a call with an error. `detail` has the error's words."""

    def __init__(self, error: Json) -> None:
        data = json.dumps(error["data"], ensure_ascii=False) if error.get("data") else ""
        super().__init__(phrase("it reported an error"), f"{text_in(error, 'message')} {data}".strip())
        self.code = error.get("code")


class RpcChannel(Channel):
    """A channel on which each side can call the other."""

    def __init__(self, place: Workplace, listener: Listener) -> None:
        super().__init__(place, listener)
        self._ids = itertools.count(1)
        self._calls: dict[int, asyncio.Future[Json]] = {}

    @abstractmethod
    def on_notification(self, method: str, params: Json) -> None: ...

    @abstractmethod
    async def on_request(self, method: str, params: Json) -> Json | None:
        """Returns the result for a request of the CLI's, or None if we do not know the method."""

    def on_request_dropped(self, request_id: str | int) -> None:
        """Lets a subclass tell the CLI that a request will get no answer."""

    async def call(self, method: str, params: Mapping[str, object]) -> Json:
        call_id = next(self._ids)
        self._calls[call_id] = asyncio.get_running_loop().create_future()
        self.write({"jsonrpc": "2.0", "id": call_id, "method": method, "params": params})
        try:
            response = await self._calls[call_id]
        finally:
            del self._calls[call_id]
        if "error" in response:
            raise RpcError(object_in(response["error"]))
        return object_in(response, "result")

    def notify(self, method: str, params: Mapping[str, object]) -> None:
        self.write({"jsonrpc": "2.0", "method": method, "params": params})

    def read(self, message: Json) -> None:
        method = text_in(message, "method")
        params = object_in(message, "params")
        message_id = message.get("id")
        if method and isinstance(message_id, str | int):
            self.serve(message_id, self._respond(message_id, method, params))
        elif method:
            self.on_notification(method, params)
        elif isinstance(message_id, int) and (call := self._calls.get(message_id)) and not call.done():
            call.set_result(message)

    async def _respond(self, request_id: str | int, method: str, params: Json) -> None:
        try:
            result = await self.on_request(method, params)
        except asyncio.CancelledError:
            self.on_request_dropped(request_id)
            raise
        unknown = {"error": {"code": METHOD_NOT_FOUND, "message": f"{method} is not supported"}}
        self.write({"jsonrpc": "2.0", "id": request_id} | (unknown if result is None else {"result": result}))
