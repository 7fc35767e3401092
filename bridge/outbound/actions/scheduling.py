"""The actions that make, list and cancel scheduled work."""

import contextlib
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from bridge.basics.clock import timestamp
from bridge.basics.waiting import in_own_thread
from bridge.config.live import LiveSettings
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure, Receipt, done, invalid
from bridge.formats.request import Request
from bridge.formats.requests import CancelScheduled, ListScheduled, MakeSchedule, Send
from bridge.outbound.actions.questions import Asking
from bridge.outbound.dispatcher import Handler
from bridge.outbound.job import Job
from bridge.outbound.parked import ParkedFiles
from bridge.outbound.request_file import read_request
from bridge.rules.answers import Form
from bridge.store.disk import Disk
from bridge.store.questions import Questions
from bridge.store.schedules import Schedule, Schedules

QUESTION_SECONDS = 3600
LATEST = 253_370_764_800  # The year 9999 begins. A later time may have no date in some zone.


class Entry(NamedTuple):
    """A schedule, or a `send` that waits in `outbox/` for its time. A reminder's id is its file's name."""

    id: str
    kind: Literal["schedule", "reminder"]
    text: str
    next: float


class Scheduling:
    """Carries out `schedule`, `list_scheduled` and `cancel_scheduled`. A schedule has its claim's id."""

    def __init__(
        self,
        outbox: Path,
        settings: LiveSettings,
        schedules: Schedules,
        due_at: Callable[[Schedule, LiveSettings], float | None],
        parked: ParkedFiles,
        asking: Asking,
        questions: Questions,
        disk: Disk,
    ) -> None:
        self._outbox = outbox
        self._settings = settings
        self._schedules = schedules
        self._due_at = due_at
        self._parked = parked
        self._asking = asking
        self._questions = questions
        self._disk = disk
        self.handlers: dict[type[Request], Handler] = {
            MakeSchedule: self.schedule,
            ListScheduled: self.list_scheduled,
            CancelScheduled: self.cancel_scheduled,
        }

    async def schedule(self, request: MakeSchedule, job: Job) -> Receipt:
        asked = self._questions.get(job.claim.id)  # After a restart, its time may have passed.
        question = asked.question.text if asked else await in_own_thread(partial(self._question, request))
        if await self._asking.answer(job, question, Form(), QUESTION_SECONDS) != "yes":
            raise Failure("denied", "The owner said no. Do not ask again unless they bring it up.")
        schedule = Schedule(job.claim.id, request.text, request.cron, request.at, through=time.time())
        await self._disk.commit(partial(self._schedules.add, schedule))
        due = self._due_at(schedule, self._settings)
        return done({"id": schedule.id, "next": due and timestamp(due)})

    async def list_scheduled(self, request: ListScheduled, job: Job) -> Receipt:
        return done([entry._asdict() | {"next": timestamp(entry.next)} for entry in await self.entries()])

    async def cancel_scheduled(self, request: CancelScheduled, job: Job) -> Receipt:
        if not await self.cancel(request.id):
            raise invalid(
                f"Nothing is scheduled under the id {shown(request.id)}. list_scheduled shows the ids."
            )
        return done({"id": request.id})

    async def entries(self) -> list[Entry]:
        """Returns all that is scheduled, soonest first."""
        entries = await in_own_thread(partial(self._reminders, list(self._parked.names)))
        for schedule in self._schedules.active():
            if due := self._due_at(schedule, self._settings):
                entries.append(Entry(schedule.id, "schedule", schedule.text, due))
        return sorted(entries, key=lambda entry: entry.next)

    async def cancel(self, entry_id: str) -> bool:
        """Returns False if there is no such entry."""
        if (parked := self._parked.get(entry_id)) and parked.until_wall < math.inf:
            await self._disk.write(partial((self._outbox / entry_id).unlink, missing_ok=True))
            return True
        return await self._disk.commit(partial(self._schedules.end, entry_id, time.time()))

    def _question(self, request: MakeSchedule) -> str:
        """Checks the request's times, and words the question about them."""
        from bridge.rules import cron  # A bridge with no schedule does not load cronsim.

        now, zone = time.time(), self._settings.now.timezone
        if request.at is not None:
            if request.cron:
                raise invalid('schedule takes "cron" or "at", not both. Keep one of them.')
            if request.at <= now:
                raise invalid(f'"at" is in the past. It is now {timestamp(now)}.')
            if request.at > LATEST:
                raise invalid(f'"at" is too far ahead. It is now {timestamp(now)}.')
            return cron.question_for_once(request.text, request.at, zone)
        if not (request.cron and cron.next_after(request.cron, now, zone)):
            raise invalid(
                f'"cron" cannot be {shown(request.cron)}. Give the minute, hour, day, month and weekday of '
                'times that exist, as in "0 8 * * 1-5".'
            )
        return cron.question_for(request.text, request.cron, now, zone)

    def _reminders(self, names: list[str]) -> list[Entry]:
        entries = []
        for name in names:
            with contextlib.suppress(Failure):
                request = read_request(self._outbox / name)
                if isinstance(request, Send) and request.at:
                    entries.append(Entry(name, "reminder", request.text, min(request.at, LATEST)))
        return entries
