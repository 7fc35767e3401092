"""The socket. `Connection` dials, shakes hands and dials again, and a `Link` serves each connection that is accepted.

A link reads frames, has them committed, and only then acknowledges them.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from bridge.basics.clock import Clock
from bridge.basics.faults import NeedsPerson
from bridge.basics.running import Backoff, Changes, in_own_thread, log, next_beat, until
from bridge.basics.untrusted import json_object, one_line, seconds_in
from bridge.clawchat import frames
from bridge.clawchat.frames import (
    Ack,
    Challenge,
    Frame,
    Handshake,
    Hello,
    HelloFailed,
    News,
    Rejected,
    ReplayDone,
    Said,
    Uplink,
)
from bridge.clawchat.http import socket_options
from bridge.clawchat.rest import Tokens
from bridge.config.settings import Settings

ANSWER_SECONDS = 15
# An acknowledgement waits this long, so that the turn is written first and more frames can share it.
ACK_DELAY = 0.02
ACK_AGAIN_SECONDS = 30
REPLAY_SILENCE = 5
WATCH_SECONDS = 5
BURST_FRAMES = 1700  # Two bursts fit in the 3,500 unacknowledged frames at which a replay pauses.
BURST_BYTES = 1 << 20
# A replay's frames are gathered for this long before a commit. Each commit writes a database page for
# every chat in it, so a few large commits cost less than many small ones.
REPLAY_GATHERING = 0.1
OFFLINE_SECONDS = 5
LONGEST_WAIT = 10

HANDSHAKE_SECONDS = 15
LOADING_SECONDS = 0.025  # A longer wait would speed up the replay, and delay the connect by as much.
PING_SECONDS = 20  # a socket that goes silent is noticed within twice this
# Above the parser's limit, so that an oversized frame can be stepped over instead of replayed for ever.
SOCKET_LIMIT = 4 * frames.FRAME_LIMIT
# These close codes each have a rule of their own. Any other code gets the ordinary backoff.
CONNECTED_ELSEWHERE = 4001
REFUSED = 4002
TAKEN_OVER = 4010

HEALTHY_SECONDS = 60


class Acknowledgements:
    """Holds the highest frame number that was received, and the highest that was committed.

    The server gives an epoch only in dseq mode. Without one, frames are counted by `seq`, if they have it.
    """

    def __init__(self, epoch: Any) -> None:
        self._epoch = epoch
        self.received = 0
        self.committed = 0  # Only this number is acknowledged, so a crash loses no frame.

    def is_gap(self, frame: Frame) -> bool:
        """Says whether a frame is missing before this one.

        Only `dseq` can show that, because `seq` skips numbers even when nothing is lost.
        """
        return self._epoch is not None and frame.dseq is not None and frame.dseq > self.received + 1

    def count(self, frame: Frame) -> None:
        number = frame.seq if self._epoch is None else frame.dseq
        if number is not None and number > self.received:
            self.received = number

    def acknowledgement(self) -> Uplink | None:
        """Returns the frame that acknowledges all that is committed, if anything is.

        In legacy mode it is always None, because frames carry no number.
        """
        if not self.committed:
            return None
        if self._epoch is None:
            return Uplink("message.cursor_ack", {"seq": self.committed})
        return Uplink("message.sync_ack", {"dseq": self.committed, "epoch": self._epoch})


class Receiver(Protocol):
    """Stores what a link reads.

    `glimpse` sees each message as it is read. `receive` commits a burst of events, and `make_durable` syncs them
    to disk before they are acknowledged.
    """

    def glimpse(self, said: Said) -> None: ...

    async def receive(self, news: list[News]) -> None: ...

    async def make_durable(self) -> None: ...


@dataclass(kw_only=True, repr=False, eq=False)
class Link:
    """Reads and writes the frames of one connection, from the end of its handshake until it closes.

    `read` gathers events into a burst, `keep_saving` commits each burst, `keep_acknowledging` tells the
    server what is committed, and `keep_watch` looks for stalls. The four run as separate tasks, so that
    reading goes on during a commit.
    """

    socket: ClientConnection
    acks: Acknowledgements
    clock: Clock
    receiver: Receiver

    def __post_init__(self) -> None:
        self._answers: dict[str, asyncio.Future[Ack | Rejected | None]] = {}

        self._burst: list[News] = []
        self._burst_bytes = 0
        self._unsaved = asyncio.Event()
        self._burst_is_due = asyncio.Event()
        self._saved = asyncio.Event()
        self._saved.set()
        self._ack_is_due = asyncio.Event()

        self._connected_at = self.clock.server()
        self._last_replayed: float | None = time.monotonic()  # It is None once the replay has ended.

    async def read(self, known_gap: str | None) -> str | None:
        """Reads frames until the connection ends, and then returns None.

        If a frame is missing, it stops early and returns the key of the frame after the gap. The caller
        reconnects and passes that key as `known_gap`. If the same gap comes back, it is stepped over.
        """
        try:
            while True:
                frame = frames.parse(raw := await self.socket.recv(), self.clock.server())
                if self.acks.is_gap(frame):
                    if frame.key != known_gap:
                        return frame.key
                    log.warning("The same gap came back: stepping over a frame that cannot be read.")
                    known_gap = None
                self._take(frame)
                self._burst_bytes += len(raw)
                if len(self._burst) >= BURST_FRAMES or self._burst_bytes >= BURST_BYTES:
                    await self.saved()
        except ConnectionClosed:
            return None
        finally:
            for answer in self._answers.values():
                if not answer.done():
                    answer.set_result(None)

    def _take(self, frame: Frame) -> None:
        self.acks.count(frame)
        event = frame.event
        if isinstance(event, Said):  # This is by far the most common, so it is tested first.
            self._burst.append(event)
            self.receiver.glimpse(event)
        elif isinstance(event, Ack | Rejected):
            if (answer := self._answers.get(event.trace_id)) and not answer.done():
                answer.set_result(event)
        elif event is not None and not isinstance(event, Handshake):
            self._burst.append(event)
        if isinstance(event, ReplayDone):
            self._last_replayed = None
        # Only old frames prolong a replay, or a busy room would keep one open for ever.
        elif self._last_replayed and (frame.emitted_at or 0) <= self._connected_at:
            self._last_replayed = time.monotonic()
        if self._burst or self.acks.received > self.acks.committed:
            self._saved.clear()
            self._unsaved.set()
            if self._last_replayed is None:
                self._burst_is_due.set()

    async def saved(self) -> None:
        """Asks for a commit now, and waits until every frame that was read is committed."""
        self._burst_is_due.set()
        await self._saved.wait()

    async def keep_saving(self) -> None:
        """Commits the frames as they arrive. Those that arrive during one commit share the next."""
        while True:
            await self._unsaved.wait()
            await until(self._burst_is_due, REPLAY_GATHERING)
            self._unsaved.clear()
            self._burst_is_due.clear()
            burst = self._burst
            received = self.acks.received
            self._burst = []
            self._burst_bytes = 0
            if burst:
                await self.receiver.receive(burst)
            self.acks.committed = received
            self._ack_is_due.set()
            if not self._unsaved.is_set():
                self._saved.set()

    async def keep_acknowledging(self) -> None:
        """Acknowledges after each commit, and again whenever 30 s pass without one."""
        while True:
            if await until(self._ack_is_due, ACK_AGAIN_SECONDS) and self._last_replayed is None:
                await asyncio.sleep(ACK_DELAY)
            self._ack_is_due.clear()
            await self.acknowledge()

    async def keep_watch(self) -> None:
        """Ends a replay that has gone silent, and closes the socket if the clock jumps.

        The server may never send `replay.done`, and a socket seldom survives the machine's sleep.
        """
        while not self.clock.jumped():
            await next_beat(0.5 if self._last_replayed else WATCH_SECONDS)
            if self._last_replayed and time.monotonic() - self._last_replayed > REPLAY_SILENCE:
                self._take(Frame(ReplayDone()))
        log.info("The machine slept, or its clock was set. Connecting afresh.")
        await self.socket.close()

    async def close(self) -> None:
        await self.saved()
        await self.acknowledge()
        await self.socket.close()

    async def acknowledge(self) -> None:
        acknowledgement = self.acks.acknowledgement()
        await self.receiver.make_durable()
        if acknowledgement:
            await self.tell(acknowledgement)

    async def tell(self, uplink: Uplink) -> None:
        """Sends a frame that needs no answer. If the connection has closed, the frame is dropped."""
        with contextlib.suppress(ConnectionClosed):
            await self.socket.send(uplink.encode())

    async def ask(self, uplink: Uplink, trace_id: str) -> Ack | Rejected | None:
        """Sends a frame and returns the server's answer.

        Returns None if no answer came, in which case the frame may or may not have arrived.
        """
        answer: asyncio.Future[Ack | Rejected | None] = asyncio.Future()
        self._answers[trace_id] = answer
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self.socket.send(uplink.encode(trace_id))
                return await answer
        except ConnectionClosed:
            await asyncio.sleep(0.1)  # This lets `Connection` notice the close before the caller retries.
            return None
        except TimeoutError:
            return None
        finally:
            del self._answers[trace_id]


class CatchUp:
    """Tracks the replay of missed frames that follows each connect.

    Turns, runs and timeouts wait for it to end, because a later frame may recall a message or bring a verdict.
    `done` is also set if the server stays away, so `up_to_date` is the stricter test.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.changes = Changes()
        self.connected = False
        self.done = False  # It starts as False, because a replay is about to come.
        self.live_since = 0.0  # when the last replay ended, on the steady clock

    @property
    def up_to_date(self) -> bool:
        """Whether silence from the server really means that nothing has happened."""
        return self.connected and self.done

    def connection_changed(self, connected: bool) -> None:
        self.connected = connected
        if connected:
            self.done = False
        self.changes.announce()

    def replay_ended(self) -> None:
        self.done = True
        self.live_since = self.clock.steady()
        self.changes.announce()

    async def wait(self) -> None:
        await self.changes.until(lambda: self.done)

    async def until_or_lapse(
        self, changes: Changes, condition: Callable[[], object], deadline: float
    ) -> bool:
        """Waits for something that a frame brings about. Returns False once the server's clock has passed the deadline.

        Nothing lapses while we are offline or catching up, because the frame may be on its way.
        """
        while not condition():
            left = deadline - self.clock.server()
            if left > 0:
                # A connect after a sleep sets the server's clock anew, so no wait is long.
                await changes.until(condition, min(left, LONGEST_WAIT))
            elif self.up_to_date:
                return False
            else:
                await self.changes.until(lambda: self.up_to_date)
        return True

    async def give_up_while_offline(self) -> None:
        """Ends the wait if the server stays away, so that what is already stored still makes its turn."""
        while True:
            await self.changes.until(lambda: not (self.done or self.connected))
            if not await self.changes.until(lambda: self.done or self.connected, OFFLINE_SECONDS):
                self.replay_ended()


class Redial:
    """Chooses the pause after each lost connection. The pauses grow while connections keep failing."""

    def __init__(self) -> None:
        self._ordinary = Backoff(0.5, 24)  # The jitter stretches the longest pause to 30 s.
        self._elsewhere = Backoff(60, 600)

    def pause_after(self, code: int | None, reason: str, connected_for: float) -> float:
        # The backoff is reset only by a connection that lasted. Otherwise a server that accepts the
        # handshake and then drops us would be dialled again and again with almost no pause.
        if connected_for > HEALTHY_SECONDS:
            self._ordinary.reset()
        # Two clients with one device id each stay connected for as long as the other waits. So this
        # backoff is reset only by a connection that outlasted its longest pause.
        if connected_for > 15 * HEALTHY_SECONDS:
            self._elsewhere.reset()
        if code == TAKEN_OVER:
            raise NeedsPerson(
                "Another installation took over this agent. The tokens are kept: "
                "stop the other one, then start this bridge again."
            )
        if code == CONNECTED_ELSEWHERE:
            return self._elsewhere.take()
        ordinary = self._ordinary.take() * random.uniform(1, 1.25)
        if code == REFUSED:
            return max(ordinary, seconds_in(json_object(reason).get("retry_after_ms"), 1000) or 60)
        return ordinary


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
