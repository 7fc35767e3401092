"""The background tasks of a running bridge."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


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
