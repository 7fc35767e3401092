"""Group messages that arrive while the group settings are being read."""

import asyncio
from collections import deque
from functools import partial

from bridge.basics.clock import Clock
from bridge.basics.tasks import Tasks
from bridge.basics.waiting import Changes
from bridge.clawchat.catchup import CatchUp
from bridge.directory.directory import Directory
from bridge.rules import gate
from bridge.rules.reasons import Waiting
from bridge.store.decision_log import Decided, log_decisions
from bridge.store.disk import Disk
from bridge.store.history import History

PAGE = 1000


class HeldMessages:
    """Holds messages for at most 5 s until the settings are known, and then puts them through the gate."""

    def __init__(
        self, history: History, directory: Directory, catchup: CatchUp, clock: Clock, disk: Disk, tasks: Tasks
    ) -> None:
        self._history = history
        self._directory = directory
        self._catchup = catchup
        self._clock = clock
        self._disk = disk
        self._tasks = tasks
        self._holds: deque[tuple[float, int]] = deque()  # a deadline, and the last message that it covers
        self._backlog_through = 0
        self.released = Changes()

    @property
    def must_hold(self) -> bool:
        """Whether a new group message must wait. It does while earlier ones do, so that it overtakes none."""
        return self._directory.group_settings.in_flight or bool(self._holds)

    @property
    def holds_backlog(self) -> bool:
        """Whether a part of a replay is still here. A batch waits for it, so that a backlog is one turn."""
        return bool(self._holds) and self._holds[0][1] <= self._backlog_through

    def hold(self) -> None:
        """Starts the wait for every message that has been stored as held so far."""
        self._holds.append((self._clock.steady() + gate.SETTINGS_WAIT, self._history.last_n()))
        if not self._catchup.done:
            self._backlog_through = self._holds[-1][1]
        if len(self._holds) == 1:
            self._tasks.spawn(self._release())

    def resume(self) -> None:
        """Starts the wait for any messages that were still held when the bridge last stopped."""
        if self._history.held(self._history.last_n(), 1):
            self.hold()

    async def _release(self) -> None:
        settings = self._directory.group_settings
        while self._holds:
            deadline, through = self._holds[0]
            await settings.settled(deadline - self._clock.steady())
            if not settings.in_flight:
                through = self._holds[-1][1]
            while True:
                decisions = await self._disk.commit(partial(self._gate_a_page, through))
                log_decisions(decisions)
                if len(decisions) < PAGE:
                    break
                await asyncio.sleep(0)
            while self._holds and self._holds[0][1] <= through:
                self._holds.popleft()
            self.released.announce()

    def _gate_a_page(self, through: int) -> list[Decided]:
        page = self._history.held(through, PAGE)
        directory = self._directory
        rooms = {held.chat_id for held in page}
        settings = {chat_id: directory.settings_for(directory.chat(chat_id)) for chat_id in rooms}
        judged = [
            (held, gate.stopped_by(settings[held.chat_id], held.addressed_by is not None) or Waiting.BATCHED)
            for held in page
        ]
        self._history.mark((held.n, standing) for held, standing in judged)
        return [(held.id, held.chat_id, standing) for held, standing in judged]
