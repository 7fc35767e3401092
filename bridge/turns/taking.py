"""Gathering the facts for `rules/takers.py`."""

from dataclasses import dataclass

from bridge.config.settings import LiveSettings
from bridge.rules.takers import Taker, Takers, Waiter, taker_of
from bridge.store.hatch import OpenSession
from bridge.store.history import History
from bridge.store.questions import Questions
from bridge.turns.turns import TurnRecord


@dataclass(kw_only=True, repr=False, eq=False)
class Taking:
    """Knows which session is attached, and so whose each turn is. Only `attached/keeper.py` changes `session`."""

    owner_chat: str
    settings: LiveSettings
    history: History
    questions: Questions
    session: OpenSession | None = None

    def answers_in(self, chat_id: str) -> bool:
        """Returns whether what the owner writes in that chat now goes to a session."""
        return self.session is not None and chat_id == self.owner_chat

    def taker_of(self, record: TurnRecord) -> Taker:
        session = self.session
        settings = self.settings.now
        turn = Waiter(is_direct=record.chat_id == self.owner_chat, is_written=not record.runs_alone)
        if turn.is_direct and turn.is_written:
            span = (record.id, record.first_n, record.last_n)
            turn = turn._replace(quoted_terminals=self.history.terminals_quoted_in(*span))
            if session and settings.runs_a_host:
                refuses = any(map(self.questions.was_refused_by, self.history.ids_in(*span)))
                turn = turn._replace(is_new=record.last_n > session.after_n, refuses_a_run=refuses)
        there = Takers(session.terminal_id if session else None, settings.runs_a_host, settings.groups)
        return taker_of(turn, there)
