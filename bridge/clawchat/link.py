"""One accepted connection. It reads frames, has them committed, and only then acknowledges them."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from typing import Protocol

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from bridge.basics.clock import Clock
from bridge.basics.running import log, next_beat, until
from bridge.clawchat import frames
from bridge.clawchat.acknowledging import Acknowledgements
from bridge.clawchat.frames import (
    Ack,
    Frame,
    Handshake,
    News,
    Rejected,
    ReplayDone,
    Said,
    Uplink,
)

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
