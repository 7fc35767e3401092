"""Group messages that arrive during a settings read wait for it, at most 5 s, and then meet the gate."""

import asyncio
from collections import deque
from functools import partial

from bridge.directory.directory import Directory
from bridge.inbound.batches import Batches
from bridge.rules import gate
from bridge.rules.reasons import Reason
from bridge.runtime import Decided, Runtime, log_decisions

PAGE = 1000


class Gatekeeper:
    def __init__(self, runtime: Runtime, directory: Directory, batches: Batches) -> None:
        self._runtime = runtime
        self._directory = directory
        self._batches = batches
        self._holds: deque[tuple[float, int]] = deque()  # a deadline, and the last message that it covers
        self._backlog_through = 0

    @property
    def must_hold(self) -> bool:
        """Also while earlier messages are held, so that none is overtaken."""
        return self._directory.group_settings.in_flight or bool(self._holds)

    def hold(self) -> None:
        self._holds.append(
            (self._runtime.clock.steady() + gate.SETTINGS_WAIT, self._runtime.history.last_n())
        )
        if not self._runtime.caught_up.is_set():
            self._backlog_through = self._holds[-1][1]
            self._batches.backlog_is_gated.clear()
        if len(self._holds) == 1:
            self._runtime.spawn(self._release())

    def resume(self) -> None:
        """Takes up what an earlier run left held."""
        if self._runtime.history.held(self._runtime.history.last_n(), 1):
            self.hold()

    async def _release(self) -> None:
        settings = self._directory.group_settings
        while self._holds:
            deadline, through = self._holds[0]
            await settings.settled(deadline - self._runtime.clock.steady())
            if not settings.in_flight:
                through = self._holds[-1][1]
            while True:
                decisions = await self._runtime.save(partial(self._gate_a_page, through))
                log_decisions(decisions)
                for chat_id in {chat_id for _, chat_id, reason in decisions if reason is Reason.BATCHED}:
                    self._batches.stir(chat_id)
                if len(decisions) < PAGE:
                    break
                await asyncio.sleep(0)
            while self._holds and self._holds[0][1] <= through:
                self._holds.popleft()
            if through >= self._backlog_through:
                self._batches.backlog_is_gated.set()

    def _gate_a_page(self, through: int) -> list[Decided]:
        history, chats = self._runtime.history, self._runtime.chats
        page = history.held(through, PAGE)
        rooms = {held.chat_id for held in page}
        settings = {chat_id: self._directory.settings_for(chats.known(chat_id)) for chat_id in rooms}
        verdicts = [
            (held, gate.stopped_by(settings[held.chat_id], held.addressed_by is not None) or Reason.BATCHED)
            for held in page
        ]
        history.mark((held.n, reason) for held, reason in verdicts)
        return [(held.id, held.chat_id, reason) for held, reason in verdicts]
