"""A schedule that is due becomes a turn."""

import asyncio
import time
from functools import partial
from pathlib import Path

from bridge.basics.clock import timestamp
from bridge.basics.ids import new_id
from bridge.basics.running import Part
from bridge.clawchat.connection import CatchUp
from bridge.config.settings import LiveSettings
from bridge.directory import Directory
from bridge.formats.turn import Due
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer
from bridge.rules.values import SCHEDULED_PREFIX, Message, Reason, Stored
from bridge.store.disk import Store
from bridge.store.history import log_decisions
from bridge.store.schedules import Schedule
from bridge.turns.states import Move
from bridge.turns.turns import TurnRecord, Turns

LOOK_SECONDS = 5  # A connect can set the server's clock anew, and the zone can change, so no wait is longer.
SET_BACK_SECONDS = 3600


class Scheduler(Part):
    """Delivers the owner's own words at the times that they agreed to, by the server's clock.

    A turn is stored in the same commit that moves its schedule on, so no time can make two.
    """

    _directory: Directory
    _settings: LiveSettings
    _composer: Composer
    _turns: Turns
    _commands: CommandQueue
    _catchup: CatchUp
    _store: Store

    def __post_init__(self) -> None:
        self._clock = self._catchup.clock
        self._zone: object = None  # that for which the stored times were worked out
        self._looked_at = 0.0

    async def run(self) -> None:
        while True:
            await self._catchup.changes.until(lambda: self._clock.is_set)
            await self._catchup.wait()  # A /cancel may be in the replay.
            if self._settings.now.runs_a_host:  # With no host, nothing would ever take a stored command.
                await self._commands.emptied()
            await self._store.schedules.changes.wait(await self.make_due_turns())

    async def make_due_turns(self) -> float:
        """Makes a turn of each schedule that is due. Returns how many seconds to wait before the next look."""
        zone = (self._settings.now.timezone, time.tzname, time.timezone)
        if zone != self._zone or self._looked_at > self._clock.server() + SET_BACK_SECONDS:
            await self._store.commit(self._work_out_times)
            self._zone = zone
        until = self._clock.seconds_until
        while (schedule := self._store.schedules.soonest()) and until(schedule.due or 0) <= 0:
            if schedule.retries:
                await self._retry(schedule, schedule.retries.split())
            elif staged := await self._store.write(self._take_soonest):
                await self._turns.deliver(staged)
            await asyncio.sleep(0)
        self._looked_at = self._clock.server()
        return min(LOOK_SECONDS, until(schedule.due or 0)) if schedule else LOOK_SECONDS

    async def _retry(self, schedule: Schedule, turn_ids: list[str]) -> None:
        """Runs again those of the turns that still wait in `failed/`.

        The time is spent only afterwards. A crash in between repeats nothing, as no run starts before both are done.
        """
        waiting = [record.id for record in self._turns.retryable() if record.id in turn_ids]
        await self._turns.move(waiting, Move.RETRY)
        await self._store.commit(self._store.schedules.advance, schedule._replace(last_due=schedule.due or 0))

    def _work_out_times(self) -> None:
        """Stores each next time. A time that has already passed in a new zone is not due."""
        now = self._clock.server()
        for stored in self._store.schedules.active():
            # The clock that it last followed may have been far ahead.
            through = max(now, stored.last_due) if stored.through > now + SET_BACK_SECONDS else stored.through
            schedule = stored._replace(through=max(through, min(self._looked_at, now)))
            self._store.schedules.advance(schedule.with_due(self._settings.now.timezone))

    def _take_soonest(self) -> Path | None:
        """Stages the turn of a schedule that is due. It does not await, so no cancellation can slip in between."""
        now = self._clock.server()
        stored = self._store.schedules.soonest()
        if not (stored and stored.due and stored.due <= now) or stored.retries:
            return None
        schedule = stored._replace(through=now, last_due=stored.due).with_due(self._settings.now.timezone)
        owner = self._directory.owner
        message = Message(SCHEDULED_PREFIX + new_id(), schedule.chat_id, owner, now, schedule.text)
        if not (schedule.last_turn and self._turns.path(schedule.last_turn).exists()):
            return self._stage(schedule, message)
        self._store.database.commit(partial(self._record, schedule, message, Reason.SCHEDULE_SKIPPED))
        log_decisions([(message.id, message.chat_id, Reason.SCHEDULE_SKIPPED)])
        return None

    def _stage(self, schedule: Schedule, message: Message) -> Path:
        n = self._store.history.last_n() + 1
        turn_id = self._turns.next_id()
        chat = self._directory.chat(schedule.chat_id)
        turn = self._composer.turn(turn_id, chat, [Stored(n, message, "direct", self._clock.steady())])
        turn["schedule"] = Due(id=schedule.id, due_at=timestamp(schedule.last_due))
        record = TurnRecord(turn_id, chat.id, message.sent_at, "owner", n, n, message.id, schedule.project)

        def alongside() -> None:
            self._record(schedule._replace(last_turn=turn_id), message, Reason.WOKE)
            self._store.history.mark([(n, Reason.WOKE)], turn_id)

        staged = self._turns.stage(turn, record, alongside)
        log_decisions([(message.id, message.chat_id, Reason.WOKE)], f", turn {turn_id}")
        return staged

    def _record(self, schedule: Schedule, message: Message, reason: Reason) -> None:
        is_kept = reason is Reason.WOKE
        now = self._clock.steady()
        project = schedule.project
        self._store.history.add(message, reason, now, "direct", keep_content=is_kept, project=project)
        self._store.schedules.advance(schedule)
