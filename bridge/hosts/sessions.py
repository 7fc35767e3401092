"""Which of a CLI's sessions each chat goes on with."""

from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.hosts.projects import Choices
from bridge.store.facts import Fact, Facts, Seen, StoredSession

TITLES_KEPT = 100


class Sessions:
    """Stores one session for each preset and chat. The owner's chat has one for each project."""

    def __init__(
        self, home: Home, settings: Settings, owner_chat: str, choices: Choices, facts: Facts
    ) -> None:
        self._home = home
        self._settings = settings
        self._owner_chat = owner_chat
        self._choices = choices
        self._facts = facts

    def adopt_unplaced(self) -> None:
        """Gives CLAW_WORKDIR the owner's session from release 1.0.0, which stored no folder with it."""
        unplaced = self._facts.session(self._settings.preset, self._owner_chat)
        if session := unplaced.get():
            self._in_project(self._home.portable(self._settings.workdir)).put(session)
            unplaced.put(None)

    def get(self, chat_id: str) -> StoredSession | None:
        return self._fact(chat_id).get()

    def put(self, chat_id: str, session: StoredSession | None, first_words: str = "") -> None:
        """Stores a chat's session. If it begins one of the owner's, their first words are kept to list it by."""
        if session and first_words and chat_id == self._owner_chat and not self.get(chat_id):
            titles = [*self.titles().items(), (session.id, first_words)]
            self._facts.session_titles.put(dict(titles[-TITLES_KEPT:]))
        self._fact(chat_id).put(session)

    def forget_seen(self, chat_id: str) -> None:
        """Has the next prompt give the rules and the context in full, as it must after a compaction."""
        if session := self.get(chat_id):
            self.put(chat_id, session._replace(seen=Seen()))

    def titles(self) -> dict[str, str]:
        """Returns the owner's first words in each session that we began. The CLIs would show only our rules."""
        return self._facts.session_titles.get() or {}

    def _fact(self, chat_id: str) -> Fact[StoredSession]:
        if chat_id == self._owner_chat:
            return self._in_project(self._choices.project_key)
        return self._facts.session(self._settings.preset, chat_id)

    def _in_project(self, project: str) -> Fact[StoredSession]:
        return self._facts.session(self._settings.preset, f"{self._owner_chat} in {project}")


class RunSession:
    """The session that one run works in. Changes show here at once, and are stored by whoever commits them."""

    def __init__(self, sessions: Sessions, chat_id: str, is_kept: bool) -> None:
        self._sessions = sessions
        self._chat_id = chat_id
        self.is_kept = is_kept
        self.stored = sessions.get(chat_id) if is_kept else None
        self.first_words = ""
        self._was_compacted = False

    @property
    def seen(self) -> Seen:
        return self.stored.seen if self.stored else Seen()

    @property
    def has_pictures(self) -> bool:
        return bool(self.stored and self.stored.has_pictures)

    def named(self, session_id: str, model: str, got_pictures: bool) -> bool:
        """Takes the id that the CLI has given, and returns whether there is anything new to store."""
        known = self.stored
        seen = known.seen if known and known.id == session_id else Seen()
        self.stored = StoredSession(session_id, model, self.has_pictures or got_pictures, seen)
        return self.stored != known

    def put(self, session: StoredSession | None) -> None:
        self.stored = session
        self.store()

    def compacted(self) -> None:
        """Forgets what the session has been sent, this run's prompt included, since only a summary is left."""
        self._was_compacted = True
        if self.stored:
            self.stored = self.stored._replace(seen=Seen())

    def put_seen(self, seen: Seen) -> None:
        if self.stored and not self._was_compacted:
            self.put(self.stored._replace(seen=seen))

    def store(self) -> None:
        if self.is_kept:
            self._sessions.put(self._chat_id, self.stored, self.first_words)
