"""What became of recent messages, read from outside the running bridge."""

from contextlib import closing
from typing import NamedTuple

from bridge.config.home import Home
from bridge.rules.reasons import Reason
from bridge.store.database import open_for_reading


class Outcome(NamedTuple):
    message_id: str
    chat_id: str
    chat_title: str
    sender_id: str
    sender_name: str
    sent_at: float
    turn_id: str | None
    reason: Reason


def recent(home: Home, limit: int, chat_id: str | None = None) -> list[Outcome]:
    """Oldest first. A message that woke the host shares the fate of its turn."""
    if not home.database.exists():
        return []
    with closing(open_for_reading(home.database)) as sql:
        if not sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'messages'").fetchone():
            return []  # the first run is creating it this instant
        rows = sql.execute(
            """SELECT m.id, m.chat_id, CASE c.is_group WHEN 0 THEN 'direct' ELSE coalesce(c.title, '') END,
                      m.sender_id, coalesce(p.name, ''), m.sent_at,
                      m.turn_id, CASE m.reason WHEN 'woke' THEN coalesce(t.reason, 'woke') ELSE m.reason END
               FROM messages m LEFT JOIN turns t ON t.id = m.turn_id
               LEFT JOIN chats c ON c.id = m.chat_id LEFT JOIN people p ON p.id = m.sender_id
               WHERE m.reason != 'own' AND (?1 IS NULL OR m.chat_id = ?1) ORDER BY m.n DESC LIMIT ?2""",
            (chat_id, limit),
        ).fetchall()
    return [Outcome._make((*row[:-1], Reason(row[-1]))) for row in reversed(rows)]
