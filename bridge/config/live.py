"""The settings of a running bridge."""

from bridge.basics.waiting import Changes
from bridge.config.settings import Settings


class LiveSettings:
    """Holds the settings in force. Parts read `now` each time, because an edit to `.env` can replace it."""

    def __init__(self, settings: Settings) -> None:
        self.now = settings
        self.groups_switched = Changes()

    def replace(self, settings: Settings) -> None:
        before, self.now = self.now, settings
        if settings.groups != before.groups:
            self.groups_switched.announce()
