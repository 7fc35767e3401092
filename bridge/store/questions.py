"""The questions for the owner, from being asked to being settled."""

import json
import math
import sqlite3
from collections.abc import Container
from enum import StrEnum
from typing import Any, NamedTuple

from bridge.basics.text import one_line
from bridge.basics.waiting import Changes
from bridge.rules.answers import Form, Shown
from bridge.store.database import Database
from bridge.store.notices import Notices


class Stage(StrEnum):
    """How far a question has got. The values are stored, so they never change."""

    WAITING = "waiting"  # behind another question
    SHOWING = "showing"  # on its way to the owner, for the first time or again
    OPEN = "open"
    ANSWERED = "answered"
    REFUSED = "refused"  # The owner met a tool's permission with other words.
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    UNSENT = "unsent"  # The server would not take it.


UNSETTLED = (Stage.WAITING, Stage.SHOWING, Stage.OPEN)
_IS_UNSETTLED = "stage IN ('waiting', 'showing', 'open')"


class Question(NamedTuple):
    """What is asked. The id is that of the request's claim, or a new one for a CLI's question."""

    id: str
    text: str
    form: Form
    timeout: float
    from_run: bool = False

    @property
    def brief(self) -> str:
        return one_line(self.text.replace("`", ""), 120)


class Asked(NamedTuple):
    """A question with all that has happened to it."""

    question: Question
    stage: Stage
    showings: int
    again_because: str | None  # set while it is to be shown once more
    shown: Shown | None
    answer: str | None
    answer_id: str | None  # the message that settled it


_SELECT = """SELECT id, text, form, timeout, from_run, stage, showings, again_because, message_ids, shown_at,
             bare_from, interrupted_at, answer, answer_id FROM questions"""


class Questions:
    """Reads and writes the table of questions, and announces every change to it."""

    def __init__(self, database: Database, notices: Notices) -> None:
        self._database = database
        self._sql: sqlite3.Connection = database.sql
        self._notices = notices
        self.changes = Changes()

    # Looking

    def get(self, question_id: str) -> Asked | None:
        row = self._sql.execute(f"{_SELECT} WHERE id = ?", (question_id,)).fetchone()
        return _asked(row) if row else None

    def first(self) -> Asked | None:
        """Returns the oldest question whose asker has not yet taken its result. Only that one is ever shown."""
        row = self._sql.execute(f"{_SELECT} WHERE NOT collected ORDER BY n LIMIT 1").fetchone()
        return _asked(row) if row else None

    def unsettled(self) -> list[Asked]:
        rows = self._sql.execute(f"{_SELECT} WHERE NOT collected AND {_IS_UNSETTLED} ORDER BY n")
        return [_asked(row) for row in rows]

    def last_dropped_at(self) -> float:
        """Returns when a question that the owner had seen last lapsed or was withdrawn."""
        return float(self._sql.execute("SELECT max(dropped_at) FROM questions").fetchone()[0] or 0)

    # Asking and showing

    def add(self, question: Question, now: float) -> None:
        """Stores a question, unless it is here already from before a restart."""
        form = json.dumps(question.form)
        self._change(
            "INSERT OR IGNORE INTO questions (id, text, form, timeout, from_run, asked_at) VALUES (?, ?, ?, ?, ?, ?)",
            *(question.id, question.text, form, question.timeout, question.from_run, now),
        )

    def show_again(self, question_id: str, because: str) -> None:
        self._change(
            "UPDATE questions SET again_because = ? WHERE id = ? AND stage = 'open'", because, question_id
        )

    def begin_showing(self, question_id: str) -> None:
        """Notes that a showing starts. If we had said something since the last, no bare answer counts meanwhile."""
        self._change(
            """UPDATE questions SET stage = 'showing', showings = showings + 1, interrupted_at = NULL,
               bare_from = CASE WHEN interrupted_at IS NULL THEN bare_from END
               WHERE id = ? AND stage IN ('waiting', 'open')""",
            question_id,
        )

    def end_showing(self, question_id: str, message_ids: list[str], at: float) -> None:
        self._change(
            """UPDATE questions SET stage = 'open', again_because = NULL, message_ids = ?1,
               shown_at = coalesce(shown_at, ?2), bare_from = coalesce(bare_from, ?2)
               WHERE id = ?3 AND stage = 'showing'""",
            *(json.dumps(message_ids), at, question_id),
        )

    def interrupt(self, at: float) -> None:
        """Notes that we are about to say something else in the owner's chat, which a bare answer could be for."""
        self._change(
            """UPDATE questions SET interrupted_at = coalesce(interrupted_at, ?)
               WHERE NOT collected AND stage IN ('showing', 'open')""",
            at,
        )

    # Settling

    def settle(self, question_id: str, stage: Stage, answer: str, message_id: str | None = None) -> None:
        query = f"UPDATE questions SET stage = ?, answer = ?, answer_id = ? WHERE id = ? AND {_IS_UNSETTLED}"
        self._change(query, stage.value, answer, message_id, question_id)

    def take_back_answer(self, message_id: str) -> None:
        """Opens a question again if its answer has been recalled before anyone acted on it."""
        query = "UPDATE questions SET stage = 'open', answer = NULL, answer_id = NULL"
        self._change(f"{query} WHERE NOT collected AND answer_id = ?", message_id)

    def drop(self, question_id: str, stage: Stage, now: float) -> None:
        """Ends a question without an answer, and tells the owner if they may have seen it."""

        def record() -> None:
            asked = self.get(question_id)
            if asked and asked.stage in UNSETTLED:
                self.settle(question_id, stage, "")
                if asked.showings:
                    self._change("UPDATE questions SET dropped_at = ? WHERE id = ?", now, question_id)
                    how = "has lapsed" if stage is Stage.EXPIRED else "is withdrawn"
                    self._notices.add(f"This question {how}: {asked.question.brief}", is_context=False)

        self._database.commit(record)

    def withdraw_all(self, now: float) -> None:
        for asked in self.unsettled():
            self.drop(asked.question.id, Stage.WITHDRAWN, now)

    def collect(self, question_id: str) -> None:
        """Notes that the asker has the result, which makes it final and lets the next question be shown."""
        self._change("UPDATE questions SET collected = 1 WHERE id = ?", question_id)

    def abandon_except(self, question_ids: Container[str], now: float) -> None:
        """Withdraws the questions that nobody waits for after a restart, such as a tool's permission."""
        for (question_id,) in self._sql.execute("SELECT id FROM questions WHERE NOT collected").fetchall():
            if question_id not in question_ids:
                self.drop(question_id, Stage.WITHDRAWN, now)
                self.collect(question_id)

    def expire(self, before: float) -> None:
        self._sql.execute("DELETE FROM questions WHERE collected AND asked_at + timeout < ?", (before,))

    def _change(self, query: str, *values: object) -> None:
        if self._sql.execute(query, values).rowcount:
            self.changes.announce()


def _asked(row: Any) -> Asked:
    (
        question_id,
        text,
        form,
        timeout,
        from_run,
        stage,
        showings,
        again_because,
        *showing,
        answer,
        answer_id,
    ) = row
    choices, *flags = json.loads(form)
    message_ids, at, bare_from, interrupted_at = showing
    shown = None
    if at is not None:
        shown = Shown(
            frozenset(json.loads(message_ids)), at, at + timeout, bare_from or math.inf, interrupted_at
        )
    question = Question(question_id, text, Form(tuple(choices), *flags), timeout, bool(from_run))
    return Asked(question, Stage(stage), showings, again_because, shown, answer, answer_id)
