"""Which of a CLI's sessions each chat goes on with."""

from pathlib import Path

from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.store.facts import Fact, Facts, StoredSession


class Sessions:
    """Stores one session for each preset and chat. The owner's chat has one for each folder that it works in."""

    def __init__(self, home: Home, settings: Settings, owner_chat: str, facts: Facts) -> None:
        self._home = home
        self._settings = settings
        self._owner_chat = owner_chat
        self._facts = facts

    def adopt_unplaced(self) -> None:
        """Gives CLAW_WORKDIR the owner's session from release 1.0.0, which stored no folder with it."""
        unplaced = self._facts.session(self._settings.preset, self._owner_chat)
        if session := unplaced.get():
            self._in_folder(self._settings.workdir).put(session)
            unplaced.put(None)

    def get(self, chat_id: str) -> StoredSession | None:
        return self._fact(chat_id).get()

    def put(self, chat_id: str, session: StoredSession | None) -> None:
        self._fact(chat_id).put(session)

    def _fact(self, chat_id: str) -> Fact[StoredSession]:
        if chat_id == self._owner_chat:
            return self._in_folder(self._settings.workdir)
        return self._facts.session(self._settings.preset, chat_id)

    def _in_folder(self, folder: Path) -> Fact[StoredSession]:
        return self._facts.session(
            self._settings.preset, f"{self._owner_chat} in {self._home.portable(folder)}"
        )
