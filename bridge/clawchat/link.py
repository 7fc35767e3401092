"""One accepted connection: read frames, have them committed, and only then acknowledge them."""

import asyncio
import contextlib
import logging
import time
from typing import Protocol

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from bridge.basics.clock import Clock
from bridge.basics.waiting import until
from bridge.clawchat import downlink
from bridge.clawchat.acknowledgements import Acknowledgements
from bridge.clawchat.events import Ack, Challenge, Frame, Hello, HelloFailed, News, Rejected, ReplayDone
from bridge.clawchat.uplink import Uplink

log = logging.getLogger(__name__)

ANSWER_SECONDS = 15
ACK_DELAY = 0.02  # lets the turn go first, and one acknowledgement serve many frames
ACK_AGAIN_SECONDS = 30
REPLAY_SILENCE = 5
WATCH_SECONDS = 5
BURST_FRAMES = 1750  # half of what the server lets go unacknowledged
BURST_BYTES = 1 << 20
REPLAY_GATHERING = 0.1  # a commit costs a page for each chat in it, so a backlog is cheaper in large ones


class Receiver(Protocol):
    async def receive(self, news: list[News]) -> None: ...

    async def make_durable(self) -> None: ...


class Link:
    def __init__(
        self, socket: ClientConnection, acks: Acknowledgements, clock: Clock, receiver: Receiver
    ) -> None:
        self._socket = socket
        self._acks = acks
        self._clock = clock
        self._receiver = receiver
        self._answers: dict[str, asyncio.Future[Ack | Rejected | None]] = {}

        self._burst: list[News] = []
        self._burst_bytes = 0
        self._unsaved = asyncio.Event()
        self._burst_is_due = asyncio.Event()
        self._saved = asyncio.Event()
        self._saved.set()
        self._ack_is_due = asyncio.Event()

        self._connected_at = clock.server()
        self._last_replayed: float | None = time.monotonic()  # None once the replay has ended

    async def read(self, known_gap: str | None) -> str | None:
        """Reads until the connection ends. At a new gap it stops, and returns the frame's key."""
        try:
            async for raw in self._socket:
                frame = downlink.parse(raw, self._clock.server())
                if self._acks.is_gap(frame):
                    if frame.key != known_gap:
                        return frame.key
                    log.warning("The same gap came back: stepping over a frame that cannot be read.")
                    known_gap = None
                self._take(frame)
                self._burst_bytes += len(raw)
                if len(self._burst) >= BURST_FRAMES or self._burst_bytes >= BURST_BYTES:
                    await self.saved()
        except ConnectionClosed:
            pass
        finally:
            for answer in self._answers.values():
                if not answer.done():
                    answer.set_result(None)
        return None

    def _take(self, frame: Frame) -> None:
        self._acks.count(frame)
        event = frame.event
        if isinstance(event, Ack | Rejected):
            if (answer := self._answers.get(event.trace_id)) and not answer.done():
                answer.set_result(event)
        elif event is not None and not isinstance(event, Challenge | Hello | HelloFailed):
            self._burst.append(event)
        if isinstance(event, ReplayDone):
            self._last_replayed = None
        # Only old frames prolong a replay, or a busy room would keep one open for ever.
        elif self._last_replayed and (frame.emitted_at or 0) <= self._connected_at:
            self._last_replayed = time.monotonic()
        if self._burst or self._acks.received > self._acks.committed:
            self._saved.clear()
            self._unsaved.set()
            if self._last_replayed is None:
                self._burst_is_due.set()

    async def saved(self) -> None:
        self._burst_is_due.set()
        await self._saved.wait()

    async def keep_saving(self) -> None:
        """One commit serves every frame that came while the last was being made."""
        while True:
            await self._unsaved.wait()
            await until(self._burst_is_due, REPLAY_GATHERING)
            self._unsaved.clear()
            self._burst_is_due.clear()
            burst, received = self._burst, self._acks.received
            self._burst, self._burst_bytes = [], 0
            if burst:
                await self._receiver.receive(burst)
            self._acks.committed = received
            self._ack_is_due.set()
            if not self._unsaved.is_set():
                self._saved.set()

    async def keep_acknowledging(self) -> None:
        while True:
            if await until(self._ack_is_due, ACK_AGAIN_SECONDS) and self._last_replayed is None:
                await asyncio.sleep(ACK_DELAY)
            self._ack_is_due.clear()
            await self.acknowledge()

    async def keep_watch(self) -> None:
        """Ends a replay that never says it is done, and a connection that the machine has slept through."""
        while not self._clock.jumped():
            await asyncio.sleep(0.5 if self._last_replayed else WATCH_SECONDS)
            if self._last_replayed and time.monotonic() - self._last_replayed > REPLAY_SILENCE:
                self._take(Frame(ReplayDone()))
        log.info("The machine slept, or its clock was set. Connecting afresh.")
        await self._socket.close()

    async def close(self) -> None:
        await self.saved()
        await self.acknowledge()
        await self._socket.close()

    async def acknowledge(self) -> None:
        acknowledgement = self._acks.acknowledgement()
        await self._receiver.make_durable()
        if acknowledgement:
            await self.tell(acknowledgement)

    async def tell(self, uplink: Uplink) -> None:
        with contextlib.suppress(ConnectionClosed):
            await self._socket.send(uplink.encode())

    async def ask(self, uplink: Uplink, trace_id: str) -> Ack | Rejected | None:
        """None if no answer came, in which case the frame may or may not have arrived."""
        answer: asyncio.Future[Ack | Rejected | None] = asyncio.Future()
        self._answers[trace_id] = answer
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._socket.send(uplink.encode(trace_id))
                return await answer
        except ConnectionClosed:
            await asyncio.sleep(0.1)  # the session needs a moment to see it too
            return None
        except TimeoutError:
            return None
        finally:
            del self._answers[trace_id]
