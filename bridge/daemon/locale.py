"""Choosing the language in which the bridge speaks."""

from dataclasses import dataclass

from bridge.basics import language
from bridge.basics.running import Tasks
from bridge.clawchat import lookups
from bridge.clawchat.rest import Rest
from bridge.config.settings import LiveSettings
from bridge.directory.lookup import Lookup
from bridge.store.disk import Disk
from bridge.store.facts import Facts
from bridge.store.status import Status

GREETING_WAIT = 5


@dataclass(kw_only=True, repr=False, eq=False)
class OwnersLanguage:
    """Follows CLAW_LANGUAGE, or else the locale that the owner's app last reported."""

    settings: LiveSettings
    rest: Rest
    tasks: Tasks
    disk: Disk
    facts: Facts
    status: Status

    def __post_init__(self) -> None:
        self.locale = Lookup(self.tasks, "the owner's locale", self._read)

    def apply(self) -> None:
        chosen = self.settings.now.language or language.language_for(self.facts.locale.get() or "")
        language.use(chosen or language.ENGLISH)
        self.status.update(language=language.in_force())  # A terminal's hook words its own questions.

    async def learn_for_greeting(self) -> None:
        if not self.settings.now.language:
            await self.locale.ready(GREETING_WAIT)

    async def _read(self) -> None:
        locale = await lookups.owners_locale(self.rest)
        if locale is not None and locale != (self.facts.locale.get() or ""):
            await self.disk.commit(self.facts.locale.put, locale)
            self.apply()
