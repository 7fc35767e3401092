"""Which of a CLI's sessions each chat goes on with."""

from bridge.store.facts import Facts


class Sessions:
    """Stores one session id for each chat and preset."""

    def __init__(self, preset: str, facts: Facts) -> None:
        self._preset = preset
        self._facts = facts

    def get(self, chat_id: str) -> str | None:
        return self._facts.session(self._preset, chat_id).get()

    def put(self, chat_id: str, session_id: str | None) -> None:
        self._facts.session(self._preset, chat_id).put(session_id)
