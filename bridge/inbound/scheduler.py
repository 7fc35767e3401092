"""A schedule that is due becomes a turn."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bridge.basics.clock import Clock, timestamp
from bridge.basics.ids import new_id
from bridge.clawchat.catching_up import CatchUp
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.formats.turn import Due
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer
from bridge.rules.values import SCHEDULED_PREFIX, Message, Reason, Stored
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.store.history import History, log_decisions
from bridge.store.schedules import Schedule, Schedules
from bridge.turns.states import Move
from bridge.turns.turns import TurnRecord, Turns

LOOK_SECONDS = 5  # A connect can set the server's clock anew, and the zone can change, so no wait is longer.
SET_BACK_SECONDS = 3600


@dataclass(kw_only=True, repr=False, eq=False)
class Scheduler:
    """Delivers the owner's own words at the times that they agreed to, by the server's clock.

    A turn is stored in the same commit that moves its schedule on, so no time can make two.
    """

    directory: Directory
    settings: LiveSettings
    composer: Composer
    turns: Turns
    commands: CommandQueue
    catchup: CatchUp
    clock: Clock
    disk: Disk
    history: History
    schedules: Schedules
    database: Database

    def __post_init__(self) -> None:
        self._zone: object = None  # that for which the stored times were worked out
        self._looked_at = 0.0

    async def run(self) -> None:
        while True:
            await self.catchup.changes.until(lambda: self.clock.is_set)
            await self.catchup.wait()  # A /cancel may be in the replay.
            await self.commands.emptied()
            await self.schedules.changes.wait(await self.make_due_turns())

    async def make_due_turns(self) -> float:
        """Makes a turn of each schedule that is due. Returns how many seconds to wait before the next look."""
        zone = (self.settings.now.timezone, time.tzname, time.timezone)
        if zone != self._zone or self._looked_at > self.clock.server() + SET_BACK_SECONDS:
            await self.disk.commit(self._work_out_times)
            self._zone = zone
        until = self.clock.seconds_until
        while (schedule := self.schedules.soonest()) and until(schedule.due or 0) <= 0:
            if schedule.retries:
                await self._retry(schedule, schedule.retries.split())
            elif staged := await self.disk.write(self._take_soonest):
                await self.turns.deliver(staged)
            await asyncio.sleep(0)
        self._looked_at = self.clock.server()
        return min(LOOK_SECONDS, until(schedule.due or 0)) if schedule else LOOK_SECONDS

    async def _retry(self, schedule: Schedule, turn_ids: list[str]) -> None:
        """Runs again those of the turns that still wait in `failed/`.

        The time is spent only afterwards. A crash in between repeats nothing, as no run starts before both are done.
        """
        waiting = [record.id for record in self.turns.retryable() if record.id in turn_ids]
        await self.turns.move(waiting, Move.RETRY)
        await self.disk.commit(self.schedules.advance, schedule._replace(last_due=schedule.due or 0))

    def _work_out_times(self) -> None:
        """Stores each next time. A time that has already passed in a new zone is not due."""
        now = self.clock.server()
        for stored in self.schedules.active():
            # The clock that it last followed may have been far ahead.
            through = max(now, stored.last_due) if stored.through > now + SET_BACK_SECONDS else stored.through
            schedule = stored._replace(through=max(through, min(self._looked_at, now)))
            self.schedules.advance(schedule.with_due(self.settings.now.timezone))

    def _take_soonest(self) -> Path | None:
        """Stages the turn of a schedule that is due. It does not await, so no cancellation can slip in between."""
        now = self.clock.server()
        stored = self.schedules.soonest()
        if not (stored and stored.due and stored.due <= now) or stored.retries:
            return None
        schedule = stored._replace(through=now, last_due=stored.due).with_due(self.settings.now.timezone)
        owner = self.directory.owner
        message = Message(SCHEDULED_PREFIX + new_id(), schedule.chat_id, owner, now, schedule.text)
        if not (schedule.last_turn and self.turns.path(schedule.last_turn).exists()):
            return self._stage(schedule, message)
        self.database.commit(partial(self._record, schedule, message, Reason.SCHEDULE_SKIPPED))
        log_decisions([(message.id, message.chat_id, Reason.SCHEDULE_SKIPPED)])
        return None

    def _stage(self, schedule: Schedule, message: Message) -> Path:
        n = self.history.last_n() + 1
        turn_id = self.turns.next_id()
        chat = self.directory.chat(schedule.chat_id)
        turn = self.composer.turn(turn_id, chat, [Stored(n, message, "direct", self.clock.steady())])
        turn["schedule"] = Due(id=schedule.id, due_at=timestamp(schedule.last_due))
        record = TurnRecord(turn_id, chat.id, message.sent_at, "owner", n, n, message.id, schedule.project)

        def alongside() -> None:
            self._record(schedule._replace(last_turn=turn_id), message, Reason.WOKE)
            self.history.mark([(n, Reason.WOKE)], turn_id)

        staged = self.turns.stage(turn, record, alongside)
        log_decisions([(message.id, message.chat_id, Reason.WOKE)], f", turn {turn_id}")
        return staged

    def _record(self, schedule: Schedule, message: Message, reason: Reason) -> None:
        is_kept = reason is Reason.WOKE
        now = self.clock.steady()
        project = schedule.project
        self.history.add(message, reason, now, "direct", keep_content=is_kept, project=project)
        self.schedules.advance(schedule)
