"""/schedules and /cancel."""

from bridge.basics.text import one_line
from bridge.config.live import LiveSettings
from bridge.hosts.commands import Given, Handler
from bridge.outbound.actions.scheduling import Entry, Scheduling
from bridge.rules.cron import in_words

MOST_ROWS = 30


class ScheduleCommands:
    """Lists and cancels scheduled work. A number means what it meant in the last list that the owner saw."""

    def __init__(self, settings: LiveSettings, scheduling: Scheduling) -> None:
        self._settings = settings
        self._scheduling = scheduling
        self._listed: list[Entry] | None = None
        self.handlers: dict[str, Handler] = {"/schedules": self.schedules, "/cancel": self.cancel}

    async def schedules(self, given: Given) -> str:
        self._listed = entries = await self._scheduling.entries()
        if not entries:
            return "Nothing is scheduled."
        rows = [
            f"{number}. {in_words(entry.next, self._settings.now.timezone)}, {entry.kind}: {one_line(entry.text, 100)}"
            for number, entry in enumerate(entries[:MOST_ROWS], 1)
        ]
        more = [f"There are {len(entries) - MOST_ROWS} more."] if entries[MOST_ROWS:] else []
        return "\n".join([*rows, *more, "Send /cancel N to cancel one."])

    async def cancel(self, given: Given) -> str:
        entries = await self._scheduling.entries()
        numbered = {str(number): entry for number, entry in enumerate(self._listed or entries, 1)}
        if not (chosen := numbered.get(given.argument.rstrip("."))):
            return "Send /cancel and a number from the list that /schedules gives."
        is_waiting = any(entry.id == chosen.id for entry in entries)
        if not (is_waiting and await self._scheduling.cancel(chosen.id)):
            return f"That {chosen.kind} has already run, or was cancelled."
        return f"Cancelled the {chosen.kind}: {one_line(chosen.text, 100)}"
