"""Group messages that wait for the group settings, since a mute may just have been set."""

import asyncio
from collections import deque
from dataclasses import dataclass

from bridge.basics.clock import Clock
from bridge.basics.running import Changes, Tasks
from bridge.clawchat.catching_up import CatchUp
from bridge.directory.directory import Directory
from bridge.rules import gate
from bridge.rules.values import Waiting
from bridge.store.disk import Disk
from bridge.store.history import Decided, History, log_decisions

PAGE = 1000


@dataclass(kw_only=True, repr=False, eq=False)
class HeldMessages:
    """Holds messages for at most 5 s until the settings are known, and then puts them through the gate."""

    directory: Directory
    catchup: CatchUp
    tasks: Tasks
    clock: Clock
    disk: Disk
    history: History

    def __post_init__(self) -> None:
        self._holds: deque[tuple[float, int]] = deque()  # a deadline, and the last message that it covers
        self._backlog_through = 0
        self.released = Changes()

    @property
    def must_hold(self) -> bool:
        """Whether a new group message must wait. It does while earlier ones do, so that it overtakes none."""
        return self.directory.group_settings.in_flight or bool(self._holds)

    @property
    def holds_backlog(self) -> bool:
        """Whether a part of a replay is still here. A batch waits for it, so that a backlog is one turn."""
        return bool(self._holds) and self._holds[0][1] <= self._backlog_through

    def hold(self) -> None:
        """Starts the wait for every message that has been stored as held so far."""
        self._holds.append((self.clock.steady() + gate.SETTINGS_WAIT, self.history.last_n()))
        if not self.catchup.done:
            self._backlog_through = self._holds[-1][1]
        if len(self._holds) == 1:
            self.tasks.spawn(self._release())

    def resume(self) -> None:
        """Starts the wait for any messages that were still held when the bridge last stopped."""
        if self.history.held(self.history.last_n(), 1):
            self.hold()

    async def _release(self) -> None:
        settings = self.directory.group_settings
        while self._holds:
            deadline, through = self._holds[0]
            await settings.settled(deadline - self.clock.steady())
            if not settings.in_flight:
                through = self._holds[-1][1]
            while True:
                decisions = await self.disk.commit(self._gate_a_page, through)
                log_decisions(decisions)
                if len(decisions) < PAGE:
                    break
                await asyncio.sleep(0)
            while self._holds and self._holds[0][1] <= through:
                self._holds.popleft()
            self.released.announce()

    def _gate_a_page(self, through: int) -> list[Decided]:
        page = self.history.held(through, PAGE)
        directory = self.directory
        rooms = {held.chat_id for held in page}
        settings = {chat_id: directory.settings_for(directory.chat(chat_id)) for chat_id in rooms}
        stops = (gate.stopped_by(settings[it.chat_id], it.addressed_by is not None) for it in page)
        judged = [(held, stop or Waiting.BATCHED) for held, stop in zip(page, stops, strict=True)]
        self.history.mark((held.n, standing) for held, standing in judged)
        return [(held.id, held.chat_id, standing) for held, standing in judged]
