"""Every message that we have seen or sent, with what became of it."""

import json
import logging
import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, starmap
from typing import Any, NamedTuple

from bridge.rules.batch import Timing, with_bounded_lists
from bridge.rules.values import (
    STANDINGS,
    AddressedBy,
    Attachment,
    Message,
    Reason,
    Standing,
    Stored,
    Terminal,
    Waiting,
)
from bridge.store.database import Table
from bridge.store.projects import Projects

_SELECT = """SELECT n, addressed_by, arrived_at, id, chat_id, sender_id, sent_at, text, mentions, reply_to,
             attachments, terminal FROM messages"""
_INTO = "INTO messages (id, chat_id, sender_id, sent_at, arrived_at, reason, text"
_INSERT = f"""INSERT OR IGNORE {_INTO}, mentions, reply_to, attachments, addressed_by, provisional)
              VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_FORGET = "text = NULL, mentions = NULL, reply_to = NULL, attachments = NULL, transcripts = NULL"

log = logging.getLogger(__name__)

Decided = tuple[str, str, Standing]  # a message id, its chat, and what became of it

_LABELS = {it: it.value if it == it.outcome else f"{it.outcome} ({it})" for it in (*Waiting, *Reason)}


class Transcript(NamedTuple):
    """A note's words, or why there are none. It is final once the command has run on the note."""

    text: str | None = None
    error: str | None = None
    is_final: bool = True


def encode_transcripts(transcripts: Mapping[int, Transcript]) -> str:
    return json.dumps({position: [it.text, it.error, it.is_final] for position, it in transcripts.items()})


def decode_transcripts(stored: str) -> dict[int, Transcript]:
    return {int(position): Transcript(*fields) for position, fields in json.loads(stored).items()}


class Held(NamedTuple):
    """What the gate needs to know about a message that waits for the group settings."""

    n: int
    id: str
    chat_id: str
    addressed_by: AddressedBy | None


class History(Table):
    """Reads and writes the table of messages. It is also the queue of those that wait for a turn."""

    def __init__(self, sql: sqlite3.Connection, owner_chat: str = "") -> None:
        super().__init__(sql)
        self.projects = Projects(sql, owner_chat)

    # Arriving

    def add(
        self,
        message: Message,
        reason: Standing,
        arrived_at: float,
        addressed_by: AddressedBy | None = None,
        *,
        is_copy: bool = False,
        keep_content: bool = True,
        project: str | None = None,
    ) -> bool:
        """Stores a message, or its streamed copy. Returns False, and changes nothing, if that id is here."""
        content = (message.text, *_extras(message)) if keep_content else (None,) * 4
        row = (*_envelope(message), arrived_at, str(reason), *content, addressed_by, int(is_copy))
        is_new = self._sql.execute(_INSERT, row).rowcount == 1
        if is_new and self.projects.current:
            self.projects.assign(message.id, message.chat_id, project)
        return is_new

    def add_chatter(self, lines: Sequence[tuple[Message, Reason]], arrived_at: float) -> bool:
        """Stores bare lines from shared groups at once. Returns False, and stores none, if any is a repeat."""
        ids = {message.id for message, _ in lines}
        known = f"SELECT 1 FROM messages WHERE id IN ({', '.join('?' * len(ids))})"
        if len(ids) < len(lines) or self._number(known, *ids):
            return False
        rows = ((*_envelope(message), arrived_at, str(reason), message.text) for message, reason in lines)
        places = ", ".join(["(?, ?, ?, ?, ?, ?, ?)"] * len(lines))
        self._sql.execute(f"INSERT OR IGNORE {_INTO}) VALUES {places}", [*chain.from_iterable(rows)])
        return True

    def replace_copy(self, real: Message, reason: Standing, addressed_by: AddressedBy | None) -> bool:
        """Replaces a streamed copy with the real message. Returns True if no turn has it, so it is judged anew."""
        query = """SELECT n, turn_id IS NULL AND reason NOT LIKE 'command%' FROM messages
                   WHERE id = ? AND chat_id = ? AND sender_id = ? AND provisional AND text IS NOT NULL"""
        if not (row := self._sql.execute(query, (real.id, real.chat_id, real.sender_id)).fetchone()):
            return False
        n, undecided = row
        query = """UPDATE messages SET provisional = 0, addressed_by = ?, text = ?, mentions = ?, reply_to = ?,
                   attachments = ? WHERE n = ?"""
        self._sql.execute(query, (addressed_by, real.text, *_extras(real), n))
        if undecided:
            self.mark([(n, reason)])
        return bool(undecided)

    def recall(self, message_id: str, chat_id: str, now: float) -> None:
        """Erases a message's content, or leaves a marker if the message is yet to come.

        A message of our own keeps its reason, because that row is the proof that we sent it.
        """
        query = f"""INSERT INTO messages (id, chat_id, sender_id, sent_at, arrived_at, reason)
                    VALUES (?, ?, '', ?, ?, 'recalled')
                    ON CONFLICT (id) DO UPDATE SET {_FORGET},
                        reason = CASE reason WHEN 'own' THEN 'own' ELSE 'recalled' END
                    WHERE excluded.chat_id IN ('', chat_id)"""
        self._sql.execute(query, (message_id, chat_id, now, now))

    def forget_chat(self, chat_id: str) -> None:
        self.mark((due.n, Reason.LEFT_GROUP) for due in self.commands_due() if due.message.chat_id == chat_id)
        self._sql.execute(f"UPDATE messages SET {_FORGET} WHERE chat_id = ? AND text IS NOT NULL", (chat_id,))

    def mark(self, reasons: Iterable[tuple[int, Standing]], turn_id: str | None = None) -> None:
        rows = ((reason.value, turn_id, n) for n, reason in reasons)
        self._sql.executemany("UPDATE messages SET reason = ?, turn_id = ? WHERE n = ?", rows)

    def link_answer(self, message_id: str, turn_id: str) -> None:
        self._sql.execute("UPDATE messages SET turn_id = ? WHERE id = ?", (turn_id, message_id))

    def link_terminal(self, message_id: str, terminal: Terminal) -> None:
        query = "UPDATE messages SET terminal = ?, terminal_id = ? WHERE id = ?"
        self._sql.execute(query, (terminal.name, terminal.id, message_id))

    def transcripts(self, message_id: str) -> dict[int, Transcript]:
        """Returns a message's transcripts, by the position of the attachment."""
        return (
            self._one(decode_transcripts, "SELECT transcripts FROM messages WHERE id = ?", message_id) or {}
        )

    def put_transcript(self, message_id: str, position: int, transcript: Transcript) -> None:
        query = "UPDATE messages SET transcripts = ? WHERE id = ? AND text IS NOT NULL"
        self._sql.execute(
            query, (encode_transcripts(self.transcripts(message_id) | {position: transcript}), message_id)
        )

    # Waiting

    def held(self, through: int, limit: int) -> list[Held]:
        query = """SELECT n, id, chat_id, addressed_by FROM messages INDEXED BY held
                   WHERE reason = 'held' AND n <= ? ORDER BY n LIMIT ?"""
        return self._all(Held, query, through, limit)

    def batch(self, chat_id: str) -> Generator[Stored, None, None]:
        """Yields a chat's waiting messages one by one, since a backlog can be huge."""
        query = f"{_SELECT} WHERE chat_id = ? AND reason = 'batched' ORDER BY n"
        with closing(self._sql.execute(query, (chat_id,))) as rows:
            yield from starmap(_stored, rows)

    def still_batched(self, chat_id: str, through: int) -> set[int]:
        query = "SELECT n FROM messages WHERE chat_id = ? AND reason = 'batched' AND n <= ?"
        return set(self._all(int, query, chat_id, through))

    def timing(self, chat_id: str) -> Timing | None:
        waiting = "SELECT arrived_at FROM messages WHERE chat_id = ?1 AND reason = 'batched'"
        query = f"""SELECT ({waiting} ORDER BY n LIMIT 1), ({waiting} ORDER BY n DESC LIMIT 1),
                           ({waiting} AND addressed_by IS NOT NULL ORDER BY n LIMIT 1)"""
        return self._one(Timing, query, chat_id)

    def chats_with_batches(self) -> list[str]:
        return self._all(str, "SELECT DISTINCT chat_id FROM messages WHERE reason = 'batched'")

    def drop_batch(
        self, chat_id: str, reason: Reason, which: Callable[[Held], object] = bool
    ) -> list[Decided]:
        """Gives a chat's waiting messages, or some of them, that reason in place of a turn."""
        columns = "SELECT n, id, chat_id, addressed_by FROM messages"
        query = f"""{columns} WHERE chat_id = ?1 AND reason = 'batched' UNION ALL
                    {columns} INDEXED BY held WHERE chat_id = ?1 AND reason = 'held'"""
        dropped = list(filter(which, self._all(Held, query, chat_id)))
        self.mark((message.n, reason) for message in dropped)
        return [(message.id, chat_id, reason) for message in dropped]

    def pull_arrivals_back(self, now: float) -> None:
        """Moves arrival times that lie in the future back to now. They are left when the clock is set back."""
        for reason in ("held", "batched"):
            query = f"UPDATE messages SET arrived_at = ?1 WHERE reason = '{reason}' AND arrived_at > ?1"
            self._sql.execute(query, (now,))

    def commands_due(self) -> list[Stored]:
        return self._all(_stored, f"{_SELECT} INDEXED BY commands WHERE reason = 'command_due' ORDER BY n")

    # Looking back

    def last_n(self) -> int:
        return self._number("SELECT max(seq) FROM sqlite_sequence WHERE name = 'messages'")

    def find(self, message_id: str, chat_id: str) -> Message | None:
        """Returns a message of that chat. A quote must never bring in words from another chat."""
        found = self.whole(message_id)
        return found.message if found and found.message.chat_id == chat_id else None

    def numbered(self, n: int) -> Stored | None:
        return self._one(_stored, f"{_SELECT} WHERE n = ? AND text IS NOT NULL", n)

    def answered_through(self, message_id: str) -> int | None:
        """Returns the number of the last message in the turn that a message of ours answered, if it named one."""
        query = "SELECT t.last_n FROM messages m JOIN turns t ON t.id = m.turn_id WHERE m.id = ?"
        return self._one(int, query, message_id)

    def whole(self, message_id: str) -> Stored | None:
        """Returns a stored message, unless it has been recalled or forgotten."""
        return self._one(_stored, f"{_SELECT} WHERE id = ? AND text IS NOT NULL", message_id)

    def reason(self, message_id: str) -> Standing | None:
        return self._one(STANDINGS.__getitem__, "SELECT reason FROM messages WHERE id = ?", message_id)

    def we_sent(self, message_id: str) -> bool:
        return self.reason(message_id) is Reason.OWN

    def terminal_of(self, message_id: str) -> Terminal | None:
        return self._one(Terminal, "SELECT terminal, terminal_id FROM messages WHERE id = ?", message_id)

    def turn_of(self, message_id: str) -> str | None:
        return self._one(str, "SELECT turn_id FROM messages WHERE id = ?", message_id)

    def ids_in(self, turn_id: str, first: int, last: int) -> list[str]:
        """Returns a turn's messages that have not been recalled. The numbers are those of its ends."""
        query = "SELECT id FROM messages WHERE n BETWEEN ? AND ? AND turn_id = ? AND reason != 'recalled'"
        return self._all(str, query, first, last, turn_id)

    def terminals_quoted_in(self, turn_id: str, first: int, last: int) -> frozenset[str]:
        query = """SELECT quoted.terminal_id FROM messages m JOIN messages quoted ON quoted.id = m.reply_to
                   WHERE m.n BETWEEN ? AND ? AND m.turn_id = ? AND quoted.terminal IS NOT NULL"""
        return frozenset(self._all(str, query, first, last, turn_id))

    def number_of(self, message_id: str) -> int:
        return self._number("SELECT n FROM messages WHERE id = ?", message_id)

    def context(self, chat_id: str, after: int, before: int, limit: int) -> Iterator[Stored]:
        """Yields the chat's latest messages between those two, newest first and one at a time."""
        query = f"""{_SELECT} WHERE chat_id = ? AND text IS NOT NULL AND n > ? AND n < ?
                    ORDER BY n DESC LIMIT ?"""
        return starmap(_stored, self._sql.execute(query, (chat_id, after, before, limit)))

    def last_woken_at(self, chat_id: str, before: int) -> int:
        """Returns the number of the last message before that one with which the chat woke the host."""
        query = "SELECT max(n) FROM messages INDEXED BY woke WHERE chat_id = ? AND reason = 'woke' AND n < ?"
        return self._number(query, chat_id, before)

    def count_between(self, chat_id: str, after: int, before: int, *, only_own: bool = False) -> int:
        """Counts the messages that could be context. All of them are counted from the index alone."""
        rows = "own WHERE reason = 'own' AND" if only_own else "history WHERE"
        query = f"""SELECT count(*) FROM messages INDEXED BY {rows} chat_id = ? AND text IS NOT NULL
                    AND n > ? AND n < ?"""
        return self._number(query, chat_id, after, before)

    def said_since_last_context(self, chat_id: str) -> list[str]:
        """Returns our latest notices and questions, newest first, if nothing that is context has come since."""
        query = """SELECT id FROM messages INDEXED BY own WHERE chat_id = ?1 AND reason = 'own' AND n > (
                       SELECT coalesce(max(n), 0) FROM messages WHERE chat_id = ?1 AND text IS NOT NULL
                   ) ORDER BY n DESC LIMIT 20"""
        return self._all(str, query, chat_id)

    def has_files_before(self, chat_id: str, n: int, limit: int) -> bool:
        query = """SELECT count(attachments) FROM (SELECT attachments FROM messages
                   WHERE chat_id = ? AND text IS NOT NULL AND n < ? ORDER BY n DESC LIMIT ?)"""
        return bool(self._number(query, chat_id, n, limit))

    def meanwhile(self, chat_id: str, first: int, last: int, limit: int) -> Iterator[Stored]:
        """Yields what we said after a batch began, and what the gate stopped between its messages."""
        own = "INDEXED BY own WHERE reason = 'own'"
        stopped = "WHERE n < :last AND +reason NOT IN ('own', 'batched', 'woke')"
        values = {"chat": chat_id, "first": first, "last": last, "limit": limit}
        for rows in (own, stopped):
            query = f"""{_SELECT} {rows} AND chat_id = :chat AND text IS NOT NULL AND n > :first
                        ORDER BY n DESC LIMIT :limit"""
            yield from starmap(_stored, self._sql.execute(query, values))

    def first_lines_since(self, chat_id: str, n: int) -> dict[str, int]:
        """Returns who has spoken since then, and where each of them first did."""
        query = """SELECT sender_id, min(n) FROM messages WHERE chat_id = ? AND text IS NOT NULL AND n > ?
                   GROUP BY sender_id"""
        return dict(self._sql.execute(query, (chat_id, n)))

    def last_spoken(self, chat_id: str) -> Stored | None:
        """Returns the last thing that we said there and that is context, apart from a terminal's words."""
        query = f"""{_SELECT} INDEXED BY own WHERE chat_id = ? AND reason = 'own' AND text IS NOT NULL
                    AND terminal IS NULL ORDER BY n DESC LIMIT 1"""
        return self._one(_stored, query, chat_id)

    def sent_at(self, message_id: str) -> float:
        return self._one(float, "SELECT sent_at FROM messages WHERE id = ?", message_id) or 0

    def nth_latest_send(self, chat_id: str, nth: int) -> float | None:
        query = """SELECT arrived_at FROM messages WHERE chat_id = ? AND reason = 'own'
                   ORDER BY n DESC LIMIT 1 OFFSET ?"""
        return self._one(float, query, chat_id, nth - 1)

    def expire(self, before: float, after_n: int, through_n: int) -> float:
        """Deletes old rows in that range. Returns when the newest of others' was sent, or 0."""
        old = """FROM messages WHERE n > ? AND n <= ? AND sent_at < ?
                 AND reason NOT IN ('held', 'batched', 'command_due')"""
        bounds = (after_n, through_n, before)
        others = f"SELECT max(sent_at) {old} AND reason != 'own' AND sender_id != ''"
        newest = self._one(float, others, *bounds)
        self._sql.execute(f"DELETE {old}", bounds)
        return newest or 0

    def first_n_after(self, n: int) -> int | None:
        return self._one(int, "SELECT min(n) FROM messages WHERE n > ?", n)


def _extras(message: Message) -> tuple[str | None, ...]:
    mentions = json.dumps(message.mentions) if message.mentions else None
    attachments = _encode_files(message.attachments) if message.attachments else None
    return mentions, message.reply_to, attachments


def _envelope(message: Message) -> tuple[str, str, str, float]:
    return message.id, message.chat_id, message.sender_id, message.sent_at


def _encode_files(files: Iterable[Attachment]) -> str:
    return json.dumps([[it.kind, it.name, it.mime, it.size, it.url, it.duration_ms] for it in files])


def _stored(*row: Any) -> Stored:
    n, addressed_by, arrived_at, message_id, chat_id, sender, sent_at, text = row[:8]
    mentions, reply_to, files, terminal = row[8:]
    mentioned = tuple(json.loads(mentions)) if mentions else ()
    attachments = tuple(Attachment(*file) for file in json.loads(files)) if files else ()
    message = Message(
        message_id, chat_id, sender, sent_at, text, mentioned, reply_to, attachments, terminal=terminal
    )
    return Stored(n, with_bounded_lists(message), addressed_by, arrived_at)


def log_decisions(decisions: Iterable[Decided], suffix: str = "") -> None:
    """Logs a line for each decision. They go in one write, because a backlog can hold 100,000."""
    lines = [f"{message} in {chat}: {_LABELS[standing]}{suffix}" for message, chat, standing in decisions]
    if lines:
        log.info("%s", "\n".join(lines))
