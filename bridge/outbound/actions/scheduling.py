"""The actions that make, list and cancel scheduled work."""

import contextlib
import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from bridge.basics.clock import Clock, timestamp
from bridge.basics.language import local, phrase, tr
from bridge.basics.running import in_own_thread
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure, Receipt, done, invalid
from bridge.formats.requests import CancelScheduled, ListScheduled, MakeSchedule, Retry, Send
from bridge.outbound.actions.questions import Asking
from bridge.outbound.job import Job, read_request
from bridge.outbound.parked import ParkedFiles
from bridge.outbound.secrets import Secrets
from bridge.rules.answers import Form
from bridge.rules.guest_tools import is_guests_reminder
from bridge.rules.showing import LATEST, in_quotes, time_in_words
from bridge.store.disk import Disk
from bridge.store.notices import Notices
from bridge.store.projects import Projects, name_of
from bridge.store.schedules import MOST_SCHEDULES, Schedule, Schedules

GO_ON = phrase("Go on with the failed work.")


class Scheduled(NamedTuple):
    """A schedule, or a `send` that waits in `outbox/` for its time. A reminder's id is its file's name."""

    id: str
    kind: Literal["schedule", "reminder", "guest's reminder"]
    text: str
    next: float
    project: str | None
    chat_id: str | None  # the owner's own chat that it belongs to, or where a guest's will be posted


@dataclass(kw_only=True, repr=False, eq=False)
class Scheduling:
    """Carries out `schedule`, `list_scheduled` and `cancel_scheduled`. A schedule has its claim's id."""

    settings: LiveSettings
    parked: ParkedFiles
    asking: Asking
    clock: Clock
    disk: Disk
    projects: Projects
    schedules: Schedules
    notices: Notices
    secrets: Secrets
    home: Home

    async def schedule(self, request: MakeSchedule, job: Job) -> Receipt:
        async def wording() -> str:
            self._require_room(job)
            project = request.project or self.projects.current_in(self.asking.chat_of(job))
            # It runs where the question said.
            await self.disk.write(job.claim.note, "project", project)
            return await in_own_thread(self._question, request, name_of(project) if project else "")

        await self.asking.confirm(job, wording)
        self._require_room(job)
        schedule = Schedule(job.claim.id, request.text, request.cron, request.at, self.clock.server())
        return await self._add(job, schedule._replace(project=job.claim.journal.get("project")))

    async def retry(self, request: Retry, job: Job) -> Receipt:
        """Asks until that time. Whatever comes of it the turns stay in `failed/`, so going without is no failure."""
        when = time_in_words(request.at, self.settings.now.timezone)
        question = tr("Shall I go on with the failed work on {when}?", when=when)
        seconds = request.at - self.clock.server()
        with contextlib.suppress(Failure):
            if await self.asking.answer(job, question, Form(gives_way=True), seconds) == "yes":
                turn_ids = " ".join(request.turns)
                schedule = Schedule(job.claim.id, GO_ON, None, request.at, self.clock.server())
                return await self._add(job, schedule._replace(project=request.project, retries=turn_ids))
        return done({"id": None, "next": None})

    async def _add(self, job: Job, schedule: Schedule) -> Receipt:
        project = schedule.project or self.projects.current
        schedule = schedule._replace(project=project).with_due(self.settings.now.timezone)
        add = self.schedules.add
        await self.disk.commit(lambda: add(schedule._replace(chat_id=self.asking.chat_of(job))))
        return done({"id": schedule.id, "next": schedule.due and timestamp(schedule.due)})

    def _require_room(self, job: Job) -> None:
        if self.schedules.count_except(job.claim.id) >= MOST_SCHEDULES:
            message = f"There are {MOST_SCHEDULES:,} schedules, which is the limit. Cancel some."
            raise Failure("too_large", message)

    async def list_scheduled(self, request: ListScheduled, job: Job) -> Receipt:
        return done([entry._asdict() | {"next": timestamp(entry.next)} for entry in await self.entries()])

    async def cancel_scheduled(self, request: CancelScheduled, job: Job) -> Receipt:
        by_a_run = [it for it in await self.entries() if it.id == request.id] if request.run_in else []
        if is_guests_reminder(request.id) or not await self.cancel(request.id):
            raise invalid(
                f"Nothing waits under the id {shown(request.id)}: it may have run. list_scheduled shows the ids."
            )
        for entry in by_a_run:
            when = time_in_words(entry.next, self.settings.now.timezone)
            words = in_quotes(self.secrets.in_words(local(entry.text)))
            text = (
                tr(
                    "The agent has cancelled the schedule {words}, which was due on {when}.",
                    words=words,
                    when=when,
                )
                if entry.kind == "schedule"
                else tr(
                    "The agent has cancelled the reminder {words}, which was due on {when}.",
                    words=words,
                    when=when,
                )
            )
            await self.disk.commit(self.notices.add, text, request.run_in)
        return done({"id": request.id})

    async def entries(self) -> list[Scheduled]:
        """Returns all that is scheduled, soonest first. A session may be asking, so it leaves out guests' reminders."""
        names = [name for name in self.parked if not is_guests_reminder(name)]
        reminders = await in_own_thread(self._reminders, names)
        entries = [it._replace(chat_id=self.projects.own_chat(it.chat_id)) for it in reminders]
        for stored in self.schedules.active():
            if due := stored.due or stored.with_due(self.settings.now.timezone).due:
                text = GO_ON if stored.retries else stored.text
                entries.append(Scheduled(stored.id, "schedule", text, due, stored.project, stored.chat_id))
        return sorted(entries, key=lambda entry: entry.next)

    async def guests_reminders(self) -> list[Scheduled]:
        """Returns the reminders that guests' runs have set, soonest first. No session may be given their words."""
        reminders = await in_own_thread(self._reminders, list(filter(is_guests_reminder, self.parked)))
        return sorted((it._replace(kind="guest's reminder") for it in reminders), key=lambda it: it.next)

    async def cancel(self, entry_id: str) -> bool:
        """Returns False if there is no such entry."""
        if (parked := self.parked.get(entry_id)) and parked.send_at < math.inf:
            await self.disk.write(partial((self.home.outbox / entry_id).unlink, missing_ok=True))
            return True
        return await self.disk.commit(self.schedules.end, entry_id, self.clock.server())

    def _question(self, request: MakeSchedule, project: str) -> str:
        """Checks the request's times, and words the question about them."""
        from bridge.rules import cron  # A bridge with no schedule does not load cronsim.

        now = self.clock.server()
        zone = self.settings.now.timezone
        if request.at is not None:
            if request.cron:
                raise invalid('schedule takes "cron" or "at", not both. Keep one of them.')
            if request.at <= now:
                raise invalid(f'"at" is in the past. It is now {timestamp(now)}.')
            if request.at > LATEST:
                raise invalid(f'"at" is too far ahead. It is now {timestamp(now)}.')
            return cron.question_for_once(request.text, request.at, zone, project)
        if not (request.cron and cron.next_after(request.cron, now, zone)):
            raise invalid(
                f'"cron" cannot be {shown(request.cron)}. Give the minute, hour, day, month and weekday of '
                'times that exist, as in "0 8 * * 1-5".'
            )
        return cron.question_for(request.text, request.cron, now, zone, project)

    def _reminders(self, names: list[str]) -> list[Scheduled]:
        entries = []
        for name in names:
            with contextlib.suppress(Failure):
                request = read_request(self.home.outbox / name)
                if isinstance(request, Send) and request.at:
                    at = min(request.at, LATEST)
                    chat_id = request.run_in or request.chat_id
                    entries.append(Scheduled(name, "reminder", request.text, at, None, chat_id))
        return entries
