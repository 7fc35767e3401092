"""Serving a guest's tools to a CLI that starts its MCP servers as programs."""

import asyncio
import contextlib
import json
import tempfile
from collections.abc import AsyncIterator

from bridge.agents.events import Listener
from bridge.agents.guest_tools import GuestTools
from bridge.basics.untrusted import Json, JsonLines
from bridge.programs import relay

LONGEST_FOLDER = 70  # A socket's whole path has about 100 bytes at most.


@contextlib.asynccontextmanager
async def serving(tools: GuestTools | None, listener: Listener) -> AsyncIterator[list[str]]:
    """Gives the command of the run's server, which is empty if the run has no tools.

    That program only relays to a socket in a folder that no other user can enter. It knows neither the chat nor the
    home, and the socket goes with the run.
    """
    if not tools:
        yield []
        return
    connections: list[asyncio.Task[None]] = []

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.append(listener.spawn(_serve(tools, reader, writer)))

    is_short = len(tempfile.gettempdirb()) <= LONGEST_FOLDER
    with tempfile.TemporaryDirectory(
        prefix="claw-", dir=None if is_short else "/tmp", ignore_cleanup_errors=True
    ) as folder:
        server = await asyncio.start_unix_server(accept, path := f"{folder}/tools")
        try:
            yield relay.command(path)
        finally:
            server.close()
            for connection in connections:
                connection.cancel()


async def _serve(tools: GuestTools, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    messages: list[Json] = []
    lines = JsonLines(messages.append)
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(relay.CHUNK):
            lines.feed(data)
            for request in [it for it in messages if "id" in it and "method" in it]:
                writer.write(json.dumps(await tools.answer(request)).encode() + b"\n")
                await writer.drain()
            messages.clear()
