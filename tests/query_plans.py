"""Runs every query that a message or a request can cost, and asks SQLite how it would answer each."""

import re
import sqlite3
from types import SimpleNamespace

from bridge.rules.values import Chat, Message, Person, Reason, Waiting
from bridge.store.chats import Chats
from bridge.store.database import MIGRATIONS
from bridge.store.history import History
from bridge.turns.states import Move
from bridge.turns.turns import Turns

PARTIAL_INDEXES = ("held", "batched", "commands", "running")  # they hold only what is waiting


def of_a_busy_bridge():
    sql, statements = sqlite3.connect(":memory:"), []
    sql.executescript(";".join(MIGRATIONS))
    sql.execute("INSERT INTO turns VALUES ('0', 'c', 0, 'owner', 1, 1, 'm', 'woke', 0, NULL, NULL)")
    sql.set_trace_callback(statements.append)
    history, chats, turns = (
        History(sql),
        Chats(sql),
        Turns(SimpleNamespace(database=SimpleNamespace(sql=sql), home=None), None),
    )
    message = Message("m", "c", "u", 0, "hi")
    for query, *arguments in (
        (history.add, message, Waiting.BATCHED, 0),
        (history.add_chatter, [(message._replace(id=it), Reason.MUTED) for it in "ab"], 0),
        (history.replace_copy, message, Waiting.BATCHED, None),
        (history.held, 1, 1),
        (list, history.batch("c")),
        (history.still_batched, "c", 1),
        (history.timing, "c"),
        (history.chats_with_batches,),
        (history.drop_batch, "c", Reason.STOPPED),
        (history.pull_arrivals_back, 0),
        (history.find, "m", "c"),
        (history.reason, "m"),
        (history.context, "c", 0, 1, 10),
        (history.number_of, "m"),
        (history.has_files_before, "c", 1, 10),
        (list, history.meanwhile("c", 1, 2, 10)),
        (history.first_lines_since, "c", 1),
        (history.nth_latest_send, "c", 20),
        (history.recall, "m", "c", 0),
        (history.forget_chat, "c"),
        (history.expire, 0, 0, 1),
        (chats.put, Chat("c", True)),
        (chats.get, "c"),
        (chats.direct_with, "u"),
        (chats.put_members, "c", [Person("u", "U", "human")]),
        (chats.person, "u"),
        (chats.is_member, "c", "u"),
        (chats.members, "c"),
        (turns.get, "0"),
        (turns.next_id,),
        (turns.running,),
        (turns.state, "0"),
        (turns.move_in_commit, "0", Move.REPLY_SENT),
    ):
        query(*arguments)
    sql.set_trace_callback(None)
    return {text: [row[3] for row in sql.execute(f"EXPLAIN QUERY PLAN {text}")] for text in statements}


def scans(plans):
    whole_table = re.compile(
        rf"SCAN (messages|turns|chats|people|members)(?!.*INDEX ({'|'.join(PARTIAL_INDEXES)})\b)"
    )
    return {text: steps for text, steps in plans.items() if any(map(whole_table.match, steps))}
