"""Dialling the socket, shaking hands, and dialling again. A `Link` serves each connection that is accepted."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from bridge.basics.clock import Clock
from bridge.basics.running import in_own_thread, log
from bridge.basics.untrusted import one_line
from bridge.clawchat import frames
from bridge.clawchat.acknowledging import Acknowledgements
from bridge.clawchat.catching_up import CatchUp
from bridge.clawchat.frames import (
    Challenge,
    Hello,
    HelloFailed,
)
from bridge.clawchat.http import socket_options
from bridge.clawchat.link import Link, Receiver
from bridge.clawchat.redialling import Redial
from bridge.clawchat.rest import Tokens
from bridge.config.settings import Settings

HANDSHAKE_SECONDS = 15
LOADING_SECONDS = 0.025  # A longer wait would speed up the replay, and delay the connect by as much.
PING_SECONDS = 20  # a socket that goes silent is noticed within twice this
# Above the parser's limit, so that an oversized frame can be stepped over instead of replayed for ever.
SOCKET_LIMIT = 4 * frames.FRAME_LIMIT


@dataclass(kw_only=True, repr=False, eq=False)
class Connection:
    """Keeps a socket open for as long as the bridge runs. `link` is the current one, or None while offline."""

    settings: Settings
    tokens: Tokens
    catchup: CatchUp
    clock: Clock

    def __post_init__(self) -> None:
        self._url = self.settings.ws_url
        self._gap: str | None = None
        self._closing = False
        self._handshake = asyncio.Lock()
        self._all_saved = asyncio.Event()
        self.link: Link | None = None

    async def connected(self) -> Link:
        """Returns the current link, waiting for one if we are offline."""
        while self.link is None:
            await self.catchup.changes.wait()
        return self.link

    async def close(self) -> None:
        """Closes the socket and saves every frame read, since legacy delivery never repeats one."""
        self._closing = True
        async with self._handshake:  # Once we have said hello, the server may already be writing frames.
            pass
        if link := self.link:
            self._all_saved.clear()
            await link.close()
            await self._all_saved.wait()

    async def run(self, receiver: Receiver, on_change: Callable[[bool], None]) -> None:
        """Dials again after every close. `on_change` is told each time we go online or offline."""
        redial = Redial()
        # The replay needs REST at once, so this loads while we dial. Only a very near server is reached first.
        loading = in_own_thread(import_module, "requests")
        while True:
            code = None
            reason = ""
            began = None
            socket = await self._dial()
            await asyncio.wait([loading], timeout=LOADING_SECONDS)
            if socket:
                try:
                    async with self._handshake:
                        acks = None if self._closing else await self._shake_hands(socket)
                    if acks:
                        began = time.monotonic()
                        await self._serve(
                            Link(socket=socket, acks=acks, clock=self.clock, receiver=receiver), on_change
                        )
                finally:
                    await socket.close()
                code = socket.close_code
                reason = socket.close_reason or ""
            if self._closing:
                return
            pause = redial.pause_after(code, reason, time.monotonic() - began if began else 0)
            log.info("Not connected%s. Dialling again in %.1f s.", f" (close {code})" if code else "", pause)
            await asyncio.sleep(pause)

    async def _dial(self) -> ClientConnection | None:
        try:
            return await connect(
                self._url,
                max_size=SOCKET_LIMIT,
                ping_interval=PING_SECONDS,
                ping_timeout=PING_SECONDS,
                close_timeout=1,
                **socket_options(self._url),
            )
        except (OSError, EOFError, ValueError, ImportError, WebSocketException) as error:
            log.warning("Cannot reach %s: %s", self._url, one_line(str(error) or type(error).__name__))
            return None

    async def _shake_hands(self, socket: ClientConnection) -> Acknowledgements | None:
        pairing = self.tokens.pairing
        reliable = self.settings.reliable
        event = None
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                while not isinstance(event, Hello | HelloFailed):
                    frame = frames.parse(await socket.recv(), time.time())
                    if isinstance(event := frame.event, Challenge):
                        device = (pairing.socket_device_id, self.tokens.device.install_id)
                        hello = frames.connect(pairing.access_token, event.nonce, *device, reliable)
                        await socket.send(hello.encode())
        except (TimeoutError, WebSocketException):
            return None
        if isinstance(event, HelloFailed):
            log.warning("The server refused the connection: %s", event.reason)
            if event.reason == "authentication failed":
                await self.tokens.replace(pairing.access_token)
            return None
        self.clock.set_server(frame.emitted_at)
        await self.tokens.connected_as(event.device_id)
        return Acknowledgements(event.ack_epoch)

    async def _serve(self, link: Link, on_change: Callable[[bool], None]) -> None:
        log.info("Connected to %s.", self._url)
        self._go_on_with(link, on_change)
        try:
            async with asyncio.TaskGroup() as tasks:
                loops = (link.keep_saving(), link.keep_acknowledging(), link.keep_watch())
                helpers = [tasks.create_task(loop) for loop in loops]
                self._gap = await link.read(self._gap)
                if self._gap is not None:
                    log.warning("A frame is missing. Connecting again to have it replayed.")
                self._go_on_with(None, on_change)
                await link.saved()  # in legacy delivery, these frames will never come again
                self._all_saved.set()
                for helper in helpers:
                    helper.cancel()
        finally:
            self._go_on_with(None, on_change)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await link.acknowledge()

    def _go_on_with(self, link: Link | None, on_change: Callable[[bool], None]) -> None:
        if link is not self.link:
            self.link = link
            self.catchup.connection_changed(bool(link))
            on_change(bool(link))
