"""An open Codex terminal, reached through the background server that it is a client of."""

import asyncio
import contextlib
import json

from websockets.asyncio.client import ClientConnection, unix_connect
from websockets.exceptions import WebSocketException

from bridge.agents.clis.codex.server import CLIENT
from bridge.basics.untrusted import Json, json_object, list_in, object_in, objects_in, text_in
from bridge.port import ThreadReport, ThreadState, Went

CONTROL_SOCKET = "app-server-control/app-server-control.sock"
CALL_SECONDS = 10
TURNS_AT_ONCE = (2, 50)  # Ours is nearly always the newest.
LARGEST_REPLY = 256 << 20
PASSING_ERRORS = (-32001, -32603)  # The server is overloaded, or has met a fault of its own.
ENDINGS = {"completed": Went.DONE, "interrupted": Went.INTERRUPTED}


class CodexThread:
    """Connects afresh for each call. A client that stayed could keep the thread loaded after its terminal has gone."""

    def __init__(self, socket: str, thread: str) -> None:
        self._socket = socket
        self._thread = thread

    async def state(self) -> ThreadState:
        try:
            reply = await self._call("thread/read", {})
        except (FileNotFoundError, ConnectionRefusedError):
            return ThreadState.GONE
        except (OSError, WebSocketException):
            return ThreadState.BUSY
        if object_in(reply, "error").get("code") in PASSING_ERRORS:
            return ThreadState.BUSY
        status = object_in(reply, "result", "thread", "status")
        if status.get("type") == "active":
            return ThreadState.ASKING if list_in(status, "activeFlags") else ThreadState.BUSY
        # After a failed turn the type is systemError, and the terminal takes the next as usual.
        return ThreadState.GONE if status.get("type") in (None, "notLoaded") else ThreadState.IDLE

    async def begin(self, prompt: str) -> None:
        with contextlib.suppress(OSError, WebSocketException):
            await self._call("turn/start", {"input": [{"type": "text", "text": prompt}]})

    async def report(self, mark: str) -> ThreadReport:
        for limit in TURNS_AT_ONCE:
            try:
                reply = await self._call("thread/turns/list", {"limit": limit, "itemsView": "full"})
            except (OSError, WebSocketException):
                reply = {}
            if "result" not in reply:
                return ThreadReport(Went.UNDER_WAY)  # Nothing is known, so nothing may be repeated.
            for turn in objects_in(reply, "result", "data"):
                if report := _report_on(turn, mark):
                    return report
        return ThreadReport(Went.NOT_BEGUN)

    async def _call(self, method: str, parameters: Json) -> Json:
        connecting = unix_connect(self._socket, "ws://localhost/", compression=None, max_size=LARGEST_REPLY)
        async with asyncio.timeout(CALL_SECONDS), connecting as server:
            await _exchange(server, 1, "initialize", {"clientInfo": CLIENT})
            await server.send(json.dumps({"method": "initialized"}))
            return await _exchange(server, 2, method, {"threadId": self._thread} | parameters)


async def _exchange(server: ClientConnection, number: int, method: str, parameters: Json) -> Json:
    """Returns the reply to one call. A request of the server's, such as for an approval, is left to the terminal."""
    await server.send(json.dumps({"id": number, "method": method, "params": parameters}))
    while True:
        reply = json_object(await server.recv())
        if reply.get("id") == number and "method" not in reply:
            return reply


def _report_on(turn: Json, mark: str) -> ThreadReport | None:
    items = objects_in(turn, "items")
    typed = [objects_in(it, "content") for it in items if it.get("type") == "userMessage"]
    if not any(text_in(part, "text").rstrip().endswith(mark) for parts in typed for part in parts):
        return None
    if not turn.get("completedAt"):  # While it ends, its status can read "interrupted" for a moment.
        return ThreadReport(Went.UNDER_WAY)
    went = ENDINGS.get(text_in(turn, "status"), Went.FAILED)
    said = [text_in(it, "text") for it in items if it.get("type") == "agentMessage"]
    words = text_in(turn, "error", "message") if went is Went.FAILED else next(reversed(said), "")
    return ThreadReport(went, words, was_typed_into=len(typed) > 1)
