"""Counting what the host uses."""

from datetime import date, datetime
from functools import partial

from bridge.basics.tasks import Tasks
from bridge.config.live import LiveSettings
from bridge.store.disk import Disk
from bridge.store.usage import UsageTable, Used


class Meter:
    """Adds runs, tokens and cost to a chat's row for today, in the owner's zone."""

    def __init__(self, settings: LiveSettings, table: UsageTable, disk: Disk, tasks: Tasks) -> None:
        self._settings = settings
        self._table = table
        self._disk = disk
        self._tasks = tasks

    @property
    def today(self) -> date:
        return datetime.now(self._settings.now.timezone).date()

    def add(self, chat_id: str, used: Used) -> None:
        self._tasks.spawn(
            self._disk.commit_unsynced(partial(self._table.add, chat_id, self.today.isoformat(), used))
        )

    def since(self, day: date) -> dict[str, Used]:
        return self._table.totals(day.isoformat())
