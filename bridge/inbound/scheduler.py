"""A schedule that is due becomes a turn."""

import time
from functools import partial
from pathlib import Path

from bridge.basics.clock import Clock, timestamp
from bridge.basics.ids import new_id
from bridge.clawchat.catchup import CatchUp
from bridge.config.live import LiveSettings
from bridge.formats.turn import Due
from bridge.inbound.commands import CommandQueue
from bridge.inbound.composer import Composer
from bridge.rules import scheduled
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat, Message, Stored
from bridge.store.database import Database
from bridge.store.decision_log import log_decisions
from bridge.store.disk import Disk
from bridge.store.history import History
from bridge.store.pairing import Identity
from bridge.store.schedules import Schedule, Schedules
from bridge.turns.records import TurnRecord
from bridge.turns.turns import Turns

LOOK_SECONDS = 5  # A timer does not count the hours that a laptop is closed, so the clock is read this often.
SET_BACK_SECONDS = 3600


def due_at(schedule: Schedule, settings: LiveSettings) -> float | None:
    """Returns when a schedule is next due, which may be in the past."""
    if not schedule.cron:
        return schedule.at
    from bridge.rules import cron  # A bridge with no schedule does not load cronsim.

    return cron.next_after(schedule.cron, schedule.through, settings.now.timezone)


class Scheduler:
    """Delivers the owner's own words at the times that they agreed to.

    A turn is stored in the same commit that moves its schedule on, so no time can make two.
    """

    def __init__(
        self,
        identity: Identity,
        settings: LiveSettings,
        schedules: Schedules,
        history: History,
        composer: Composer,
        turns: Turns,
        commands: CommandQueue,
        catchup: CatchUp,
        clock: Clock,
        database: Database,
        disk: Disk,
    ) -> None:
        self._chat = Chat(identity.owner_chat, False, identity.owner)
        self._owner = identity.owner
        self._settings = settings
        self._schedules = schedules
        self._history = history
        self._composer = composer
        self._turns = turns
        self._commands = commands
        self._catchup = catchup
        self._clock = clock
        self._database = database
        self._disk = disk
        self._zone = settings.now.timezone
        self._looked_at = 0.0

    async def run(self) -> None:
        while True:
            await self._schedules.changes.until(self._schedules.active)
            await self._catchup.wait()  # A /cancel may be in the replay.
            if self._settings.now.runs_a_host:  # With no host, nothing would ever take a stored command.
                await self._commands.emptied()
            await self._schedules.changes.wait(await self.make_due_turns())

    async def make_due_turns(self) -> float:
        """Makes a turn of each schedule that is due. Returns how many seconds to wait before the next look."""
        while staged := await self._disk.write(self._stage_next):
            await self._turns.deliver(staged)
        self._zone, self._looked_at = self._settings.now.timezone, time.time()
        times = filter(None, (due_at(schedule, self._settings) for schedule in self._schedules.active()))
        return max(0, min([LOOK_SECONDS, *(due - time.time() for due in times)]))

    def _stage_next(self) -> Path | None:
        """Stages one turn, if any is due. It does not await, so no cancellation can slip in between."""
        now = time.time()
        for stored in self._schedules.active():
            schedule = self._corrected(stored, now)
            if schedule != stored:
                self._database.commit(partial(self._schedules.advance, schedule))
            due = due_at(schedule, self._settings)
            if due is not None and due <= now:
                schedule = schedule._replace(through=now, last_due=due)
                message = Message(
                    scheduled.PREFIX + new_id(),
                    self._chat.id,
                    self._owner,
                    self._clock.server(),
                    schedule.text,
                )
                if not (schedule.last_turn and self._turns.path(schedule.last_turn).exists()):
                    return self._stage(schedule, message)
                self._database.commit(partial(self._record, schedule, message, Reason.SCHEDULE_SKIPPED))
                log_decisions([(message.id, message.chat_id, Reason.SCHEDULE_SKIPPED)])
        return None

    def _corrected(self, schedule: Schedule, now: float) -> Schedule:
        """Allows for a clock that was far ahead, and for a new zone in which a time has already passed."""
        now = max(now, self._clock.server())  # The server's time shows when ours is the one that is behind.
        if schedule.through > now + SET_BACK_SECONDS:
            return schedule._replace(through=max(now, schedule.last_due))
        if self._settings.now.timezone != self._zone:
            return schedule._replace(through=max(schedule.through, self._looked_at))
        return schedule

    def _stage(self, schedule: Schedule, message: Message) -> Path:
        n, turn_id = self._history.last_n() + 1, self._turns.next_id()
        due = Due(id=schedule.id, due_at=timestamp(schedule.last_due))
        turn = self._composer.turn(
            turn_id, self._chat, [Stored(n, message, "direct", self._clock.steady())], True, due
        )
        record = TurnRecord(turn_id, self._chat.id, message.sent_at, "owner", n, n, message.id)

        def alongside() -> None:
            self._record(schedule._replace(last_turn=turn_id), message, Reason.WOKE)
            self._history.mark([(n, Reason.WOKE)], turn_id)

        staged = self._turns.stage(turn, record, alongside)
        log_decisions([(message.id, message.chat_id, Reason.WOKE)], f", turn {turn_id}")
        return staged

    def _record(self, schedule: Schedule, message: Message, reason: Reason) -> None:
        self._history.add(message, reason, self._clock.steady(), "direct", keep_content=reason is Reason.WOKE)
        self._schedules.advance(schedule)
        if not schedule.cron:
            self._schedules.end(schedule.id, schedule.through)
