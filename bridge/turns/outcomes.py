"""What became of recent messages, read from outside the running bridge."""

import sqlite3
import time
from typing import NamedTuple

from bridge.basics.language import phrase
from bridge.config.home import Home
from bridge.rules import trust
from bridge.rules.trust import ErrandStep
from bridge.rules.values import STANDINGS, Reason, Standing
from bridge.store.database import read_only
from bridge.turns.states import State

# A message that woke the host shares the fate of its turn, once that turn is no longer open.
Fate = Standing | State


_OF_ERRANDS = {
    State.OPEN: phrase("It is an errand, and waits behind the owner's other work."),
    State.RUNNING: phrase("It is an errand, and is running."),
    State.ANSWERED: phrase("It ran as an errand. Its answer goes to the owner first, who has not let it go."),
    State.FAILED: phrase("It ran as an errand, and failed."),
    State.STOPPED: phrase("It was an errand, which the owner stopped."),
}


class Outcome(NamedTuple):
    """One message, without its content, and what became of it."""

    message_id: str
    chat_id: str
    chat_title: str
    sender_id: str
    sender_name: str
    sent_at: float
    turn_id: str | None
    fate: Fate
    errand: str = ""  # what has become of it as an errand

    @property
    def sentence(self) -> str:
        return self.errand or self.fate.sentence


def recent(home: Home, limit: int, chat_id: str | None = None, except_chat: str = "") -> list[Outcome]:
    """Returns the outcomes of the latest messages that others sent, oldest first."""
    with read_only(home.database, "messages") as sql:
        query = """SELECT m.id, m.chat_id, CASE c.is_group WHEN 0 THEN 'direct' ELSE coalesce(c.title, '') END,
                          m.sender_id, coalesce(p.name, ''), m.sent_at, m.turn_id, m.reason, t.reason
                   FROM messages m LEFT JOIN turns t ON t.id = m.turn_id
                   LEFT JOIN chats c ON c.id = m.chat_id LEFT JOIN people p ON p.id = m.sender_id
                   WHERE m.reason != 'own' AND (?1 IS NULL OR m.chat_id = ?1) AND m.chat_id != ?3
                   ORDER BY m.n DESC LIMIT ?2"""
        rows = sql.execute(query, (chat_id, limit, except_chat)).fetchall()
        found = [Outcome._make((*row[:-2], fate_of(*row[-2:]), "")) for row in reversed(rows)]
    with read_only(home.database, "errands") as sql:
        return [
            it._replace(errand="" if it.fate is Reason.RECALLED else as_errand(sql, it.message_id))
            for it in found
        ]


def as_errand(sql: sqlite3.Connection, message_id: str) -> str:
    """Says what has become of a message as an errand, or nothing if it has not been one."""
    query = """SELECT number, step, e.made_at, t.reason, t.last_n, e.chat_id
               FROM errands e LEFT JOIN turns t ON t.id = e.turn_id WHERE message_id = ?"""
    row = sql.execute(query, (message_id,)).fetchone()
    if row is None:
        return ""
    number, step, made_at, state, started_after, chat_id = row
    if step == ErrandStep.OFFERED and made_at + trust.LASTS < time.time():
        step = ErrandStep.LAPSED
    if step == ErrandStep.OFFERED:
        return phrase("It is an errand, and waits for the owner's /do {number}.", number=number)
    if step != ErrandStep.STARTED:
        return ErrandStep(step).sentence
    query = "SELECT 1 FROM messages WHERE chat_id = ? AND reason = 'own' AND n > ? AND reply_to = ?"
    if sql.execute(query, (chat_id, started_after, message_id)).fetchone():
        return phrase("It ran as an errand, and the owner let its answer go.")
    return _OF_ERRANDS.get(state, phrase("It ran as an errand, and has no answer."))


def fate_of(of_message: str, of_turn: str | None) -> Fate:
    is_settled = of_message == Reason.WOKE and of_turn != State.OPEN
    return State(of_turn) if of_turn and is_settled else STANDINGS[of_message]
