"""The questions to the owner, from when they are asked until their askers have the result."""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Container
from enum import StrEnum
from typing import Any, NamedTuple

from bridge.basics.ids import derived_id, message_id, part_ids
from bridge.basics.language import tr
from bridge.basics.running import Changes
from bridge.basics.untrusted import one_line
from bridge.rules.answers import Form
from bridge.rules.routing import Shown
from bridge.store.database import Table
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


MOST_WAITING = 1000
PAUSE_AFTER_ANSWER = 2  # A yes that is sent twice must not land on the next question.
PAUSE_AFTER_DROP = 10  # Nor must a late answer to a question that has gone.

# A form is stored as a list of these, so a new one goes at the end.
STORED_FORM = (
    "choices",
    "free_text",
    "is_permission",
    "is_plan",
    "is_clis",
    "several",
    "gives_way",
    "covers",
    "is_brief",
    "is_aside",
    "descriptions",
    "terminal",
    "terminal_id",
    "is_apart",
)

UNSETTLED = (Stage.WAITING, Stage.SHOWING, Stage.OPEN)
_IS_UNSETTLED = "stage IN ('waiting', 'showing', 'open')"


class Question(NamedTuple):
    """What is asked. The id is that of the request's claim, or a new one for a CLI's question."""

    id: str
    chat_id: str  # one of the owner's own
    text: str
    form: Form
    timeout: float
    from_run: bool = False
    project: str | None = None  # that of the run which asks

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

    @property
    def seed(self) -> str:
        """What the message ids of its latest showing follow from, so that a repeat after a crash reuses them."""
        return derived_id(self.question.id, self.showings)


_SELECT = """SELECT id, text, form, timeout, from_run, stage, showings, again_because, message_ids, shown_at,
             bare_from, interrupted_at, answer, answer_id, project, chat_id FROM questions"""


class Questions(Table):
    """Reads and writes the table of questions, and announces every change to it.

    Each asker hears only of its own question, so a thousand that wait do not all wake at every change.
    """

    def __init__(self, sql: sqlite3.Connection, notices: Notices) -> None:
        super().__init__(sql)
        self._notices = notices
        self.changes = Changes()
        self.changes_to: defaultdict[str, Changes] = defaultdict(Changes)

    # Looking

    def get(self, question_id: str) -> Asked | None:
        return self._one(_asked, f"{_SELECT} WHERE id = ?", question_id)

    def first(self, chat_id: str) -> Asked | None:
        """Returns the chat's oldest question whose asker has not yet taken its result. Only that one is shown."""
        return self._one(_asked, f"{_SELECT} WHERE chat_id = ? AND NOT collected ORDER BY n LIMIT 1", chat_id)

    def chats(self) -> list[str]:
        """Returns the chats that have a question. It steps from one to the next, however many each has."""
        query = "SELECT min(chat_id) FROM questions WHERE chat_id > ? AND NOT collected"
        found = [""]
        while chat_id := self._one(str, query, found[-1]):
            found.append(chat_id)
        return found[1:]

    def waiting(self, chat_id: str | None = None) -> int:
        query = f"""SELECT count(*) FROM questions
                    WHERE NOT collected AND {_IS_UNSETTLED} AND chat_id = coalesce(?, chat_id)"""
        return self._number(query, chat_id)

    def is_run_waiting(self, chat_id: str, since: float) -> bool:
        """Returns whether a question is unsettled that a run has asked since then, or that holds up a CLI."""
        query = f"{_SELECT} WHERE chat_id = ? AND NOT collected AND {_IS_UNSETTLED} AND from_run"
        if self._one(_asked, f"{query} AND asked_at >= ?", chat_id, since):
            return True
        forms = (asked.question.form for asked in self._all(_asked, query, chat_id))
        return any(form.holds_up_agent or form.is_clis for form in forms)

    def was_refused_by(self, message_id: str) -> bool:
        """Returns whether that message ended a CLI's question without answering it."""
        return self.form_refused_by(message_id) is not None

    def was_sent_as(self, sent_id: str) -> bool:
        """Returns whether that message showed a question. The history lacks it if its ack was lost."""
        made_at = sent_id.removeprefix("msg-")[
            :10
        ]  # An id that follows from another begins with the same time.
        query = "SELECT id, showings FROM questions WHERE id BETWEEN ?1 AND ?1 || '~'"
        seeds = (
            derived_id(it, n + 1)
            for it, showings in self._sql.execute(query, (made_at,))
            for n in range(showings)
        )
        return any(sent_id in part_ids(seed) for seed in seeds)

    def form_refused_by(self, message_id: str) -> Form | None:
        return self._one(
            decode_form, "SELECT form FROM questions WHERE stage = 'refused' AND answer_id = ?", message_id
        )

    def quiet_until(self, chat_id: str) -> float:
        """Returns the time before which no question is shown."""
        query = "SELECT max(quiet_until) FROM questions WHERE chat_id = ? AND quiet_until IS NOT NULL"
        return self._one(float, query, chat_id) or 0

    # Asking and showing

    def add(self, question: Question, now: float) -> None:
        """Stores a question, unless it is here already from before a restart."""
        query = """INSERT OR IGNORE INTO questions (id, chat_id, text, form, timeout, from_run, project, asked_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)"""
        what = (question.id, question.chat_id, question.text, encode_form(question.form))
        self._sql.execute(query, (*what, question.timeout, question.from_run, question.project, now))
        self.changes.announce()

    def show_again(self, question_id: str, because: str) -> None:
        """Has an open question shown once more. A reason that is already waiting to be given stays."""
        self._update(question_id, "again_because = coalesce(again_because, ?)", "stage = 'open'", because)

    def doubt(self, question_id: str, because: str, sent_at: float, now: float) -> None:
        """Has it shown again after a pause. No bare answer counts until then, so a yes sent twice grants nothing."""
        change = "again_because = ?, interrupted_at = coalesce(interrupted_at, ?), quiet_until = ?"
        self._update(
            question_id, change, "stage IN ('showing', 'open')", because, sent_at, now + PAUSE_AFTER_ANSWER
        )

    def begin_showing(self, question_id: str) -> None:
        """Notes that a showing starts. If we had said something since the last, no bare answer counts meanwhile."""
        change = """stage = 'showing', showings = showings + 1, quiet_until = NULL,
                    interrupted_at = NULL,
                    bare_from = CASE WHEN interrupted_at IS NULL THEN bare_from END"""
        self._update(question_id, change, "stage IN ('waiting', 'open')")

    def end_showing(self, question_id: str, message_ids: list[str], at: float) -> None:
        """Notes that it has been shown as these messages, beside any earlier. A doubt meanwhile still stands."""
        earlier = self._one(json.loads, "SELECT message_ids FROM questions WHERE id = ?", question_id) or []
        change = """stage = 'open', again_because = CASE WHEN quiet_until IS NOT NULL THEN again_because END,
                    message_ids = ?,
                    shown_at = coalesce(shown_at, ?), bare_from = coalesce(bare_from, ?)"""
        self._update(question_id, change, "stage = 'showing'", json.dumps(earlier + message_ids), at, at)

    def interrupt(self, chat_id: str, at: float) -> None:
        """Notes that we are about to say something else in that chat, which a bare answer could be for."""
        if asked := self.first(chat_id):
            change = "interrupted_at = coalesce(interrupted_at, ?)"
            self._update(asked.question.id, change, "stage IN ('showing', 'open')", at)

    # Settling

    def settle(self, question_id: str, stage: Stage, answer: str, message_id: str | None, now: float) -> None:
        change = "stage = ?, answer = ?, answer_id = ?, quiet_until = ?"
        self._update(question_id, change, _IS_UNSETTLED, stage, answer, message_id, now + PAUSE_AFTER_ANSWER)

    def take_back_answer(self, message_id: str) -> None:
        """Opens a question again if its answer has been recalled before anyone acted on it."""
        for asked in map(self.first, self.chats()):
            if asked and asked.answer_id == message_id:
                self._update(asked.question.id, "stage = 'open', answer = NULL, answer_id = NULL")

    def drop(self, question_id: str, stage: Stage, now: float) -> None:
        """Ends a question without an answer, and tells the owner if they may have seen it."""
        asked = self.get(question_id)
        if asked and asked.stage in UNSETTLED:
            quiet_until = now + PAUSE_AFTER_DROP if asked.showings else None
            self._update(question_id, "stage = ?, quiet_until = ?", "1", stage, quiet_until)
            if asked.showings:
                text = (
                    tr("This question has lapsed: {question}", question=asked.question.brief)
                    if stage is Stage.EXPIRED
                    else tr("This question is withdrawn: {question}", question=asked.question.brief)
                )
                self._notices.add(text, asked.question.chat_id)

    def make_way(self, chat_id: str, now: float) -> None:
        """Withdraws the first question, if it is one that gives way."""
        if (asked := self.first(chat_id)) and asked.question.form.gives_way:
            self.drop(asked.question.id, Stage.WITHDRAWN, now)

    def withdraw_all(self, chat_id: str, now: float) -> None:
        """Withdraws a chat's questions. An answer that nobody has acted on yet is void too, unless it was no."""
        asked = self.first(chat_id)
        if asked and asked.stage is Stage.ANSWERED and asked.answer != "no" and asked.answer_id:
            self.take_back_answer(asked.answer_id)
        for question_id in self._uncollected(chat_id):
            self.drop(question_id, Stage.WITHDRAWN, now)

    def withdraw_runs(self, chat_id: str, since: float, now: float) -> None:
        """Withdraws the questions that the chat's run has asked since then."""
        query = "SELECT id FROM questions WHERE chat_id = ? AND NOT collected AND from_run AND asked_at >= ?"
        for question_id in self._all(str, query, chat_id, since):
            self.drop(question_id, Stage.WITHDRAWN, now)

    def collect(self, question_id: str) -> None:
        """Notes that the asker has the result, which makes it final and lets the next question be shown."""
        self._update(question_id, "collected = 1")
        self.changes_to.pop(question_id, None)

    def abandon(self, question_id: str, now: float) -> None:
        """Withdraws a question whose asker has gone."""
        self.drop(question_id, Stage.WITHDRAWN, now)
        self.collect(question_id)

    def abandon_except(self, question_ids: Container[str], now: float) -> None:
        """Withdraws the questions that nobody waits for after a restart, such as a tool's permission."""
        for question_id in [it for chat_id in self.chats() for it in self._uncollected(chat_id)]:
            if question_id not in question_ids:
                self.abandon(question_id, now)

    def _uncollected(self, chat_id: str) -> list[str]:
        query = "SELECT id FROM questions WHERE chat_id = ? AND NOT collected ORDER BY n"
        return self._all(str, query, chat_id)

    def _update(self, question_id: str, change: str, condition: str = "1", *values: object) -> None:
        query = f"UPDATE questions SET {change} WHERE {condition} AND id = ?"
        if self._sql.execute(query, (*values, question_id)).rowcount:
            self.changes.announce()
            if question_id in self.changes_to:
                self.changes_to[question_id].announce()


def encode_form(form: Form) -> str:
    return json.dumps([getattr(form, name) for name in STORED_FORM])


def decode_form(stored: str) -> Form:
    values = dict(zip(STORED_FORM, json.loads(stored), strict=False))  # An older release stored fewer.
    values["choices"] = tuple(values["choices"])
    values["descriptions"] = tuple(values.get("descriptions", ()))
    return Form(**values)


def _asked(*row: Any) -> Asked:
    question_id, text, form, timeout, from_run, stage, showings, again_because = row[:8]
    message_ids, at, bare_from, interrupted_at, answer, answer_id, project, chat_id = row[8:]
    question = Question(question_id, chat_id, text, decode_form(form), timeout, bool(from_run), project)
    asked = Asked(question, Stage(stage), showings, again_because, None, answer, answer_id)
    if at is None:
        return asked
    ids = json.loads(message_ids)
    # The owner can quote a later showing before its ack is stored. That has at most one part more.
    if stage == Stage.SHOWING:
        ids += [message_id(asked.seed, part) for part in range(len(ids) + 1)]
    shown = Shown(frozenset(ids), at, at + timeout, bare_from or math.inf, interrupted_at)
    return asked._replace(shown=shown)
