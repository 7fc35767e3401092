"""/schedules and /cancel."""

from functools import partial

from bridge.basics.text import one_line
from bridge.config.live import LiveSettings
from bridge.hosts.commands import Given, Handler
from bridge.outbound.actions.scheduling import Scheduling
from bridge.rules.showing import time_in_words
from bridge.store.disk import Disk
from bridge.store.facts import Fact

MOST_ROWS = 30


class ScheduleCommands:
    """Lists and cancels scheduled work. A number means what it meant in the last list that the owner saw."""

    def __init__(
        self, settings: LiveSettings, scheduling: Scheduling, listed: Fact[list[str]], disk: Disk
    ) -> None:
        self._settings = settings
        self._scheduling = scheduling
        self._listed = listed
        self._disk = disk
        self.handlers: dict[str, Handler] = {"/schedules": self.schedules, "/cancel": self.cancel}

    async def schedules(self, given: Given) -> str:
        entries = await self._scheduling.entries()
        await self._disk.commit(partial(self._listed.put, [entry.id for entry in entries[:MOST_ROWS]]))
        if not entries:
            return "Nothing is scheduled."
        zone = self._settings.now.timezone
        rows = [
            f"{number}. {time_in_words(entry.next, zone)}, {entry.kind}: {one_line(entry.text, 100)}"
            for number, entry in enumerate(entries[:MOST_ROWS], 1)
        ]
        more = [f"There are {len(entries) - MOST_ROWS} more."] if entries[MOST_ROWS:] else []
        return "\n".join([*rows, *more, "Send /cancel N to cancel one."])

    async def cancel(self, given: Given) -> str:
        waiting = {entry.id: entry for entry in await self._scheduling.entries()}
        numbered = {str(number): it for number, it in enumerate(self._listed.get() or waiting, 1)}
        if not (entry_id := numbered.get(given.argument.rstrip("."))):
            return "Send /cancel and a number from the list that /schedules gives."
        chosen = waiting.get(entry_id)
        if not (chosen and await self._scheduling.cancel(entry_id)):
            return "That one has already run, or was cancelled. /schedules gives a fresh list."
        return f"Cancelled the {chosen.kind}: {one_line(chosen.text, 100)}"
