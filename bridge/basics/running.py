"""What the running bridge is made of: its parts, its log, and the ways to run tasks and wait that asyncio lacks."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar, TypeVarTuple

log = logging.getLogger("bridge")

T = TypeVar("T")
Args = TypeVarTuple("Args")


async def until(event: asyncio.Event, seconds: float | None) -> bool:
    """Waits for the event for at most that long, and returns whether it is set."""
    if not event.is_set():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    return event.is_set()


async def next_beat(every: float) -> None:
    """Sleeps until the clock is at a multiple of that many seconds, so that an idle bridge's chores wake together."""
    await asyncio.sleep(every - time.monotonic() % every)


class Changes:
    """Lets one part announce that its state has changed, and others wait for that without polling.

    It keeps no state itself. Whoever wakes looks at the part again, so a needless announcement does no harm.
    """

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def announce(self) -> None:
        event = self._next
        self._next = asyncio.Event()
        event.set()

    async def wait(self, seconds: float | None = None) -> bool:
        """Waits for the next announcement. Returns False if the time ran out first."""
        return await until(self._next, seconds)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Waits until the condition holds. Returns False if the time ran out first."""
        if condition():
            return True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._next.wait()
        return bool(condition())

    async def on_each(self, react: Callable[[], object]) -> None:
        """Calls `react` after every announcement, until it is cancelled."""
        while True:
            await self._next.wait()
            react()


def in_own_thread(work: Callable[[*Args], T], *arguments: *Args) -> asyncio.Future[T]:
    """Runs blocking work in a new thread. Unlike in a pool, a stuck call delays no other, nor the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except Exception as error:  # noqa: BLE001 - raised again in whoever awaits
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


class ThreadLimit:
    """Runs blocking work in threads, at most so many at once.

    A thread keeps its place until it really ends, even if nobody waits for it any more, because until then it
    holds its file descriptors.
    """

    def __init__(self, most: int) -> None:
        self._places = asyncio.Semaphore(most)

    async def start(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Waits for a place and starts the work. Wait for the result with `asyncio.wait`, which never cancels."""
        await self._places.acquire()
        future = in_own_thread(work)
        future.add_done_callback(self._ended)
        return future

    def _ended(self, future: asyncio.Future[T]) -> None:
        self._places.release()
        if not future.cancelled():
            future.exception()  # Reading the error stops asyncio from logging it as forgotten.


async def result_within(future: asyncio.Future[T], seconds: float) -> T:
    """Returns a future's result, or raises TimeoutError and leaves the future as it is."""
    if not future.done():
        await asyncio.wait([future], timeout=seconds)
    if not future.done():
        raise TimeoutError
    return future.result()


async def first_of(*futures: asyncio.Future[Any]) -> None:
    """Waits until one of them is done, and cancels none."""
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)


class Backoff:
    """Gives pauses that double from the first up to the longest."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = first
        self._longest = longest

    def take(self) -> float:
        pause = self._next
        self._next = min(self._next * 2, self._longest)
        return pause

    def __iter__(self) -> Iterator[float]:
        return iter(self.take, None)

    def reset(self) -> None:
        self._next = self._first


class Tasks:
    """Runs tasks that fail together: the first error in any of them is a reason to end the bridge.

    `asyncio.TaskGroup` does that too, but it reports the error only after every task has ended, so one stuck
    task would keep a broken bridge alive for ever.
    """

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._cancelling = False
        self.error: BaseException | None = None
        self.failed = asyncio.Event()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        if self._cancelling:
            task.cancel()
        return task

    async def cancel_all(self, seconds: float) -> bool:
        """Cancels every task and waits for them. Returns False if some are still running after that long."""
        self._cancelling = True
        for task in self._running:
            task.cancel()
        if not self._running:
            return True
        _, stuck = await asyncio.wait(self._running, timeout=seconds)
        await asyncio.sleep(0)  # Lets any task that was spawned meanwhile see its cancellation.
        return not stuck

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error and not self.error:
            self.error = error
            self.failed.set()
