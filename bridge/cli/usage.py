import argparse
from contextlib import closing

from bridge.agents.usage import UsageRow, UsageTable, in_words
from bridge.basics.terminal import print_json, print_table
from bridge.basics.text import one_line
from bridge.config.home import Home
from bridge.store.chats import Chats
from bridge.store.database import open_for_reading


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="as one JSON array, with a row for each chat and day"
    )


def run(home: Home, options: argparse.Namespace) -> None:
    rows, names = _read(home)
    if options.json:
        return print_json([{"chat_id": row.chat_id, "day": row.day} | row.used._asdict() for row in rows])
    table = [[row.day, names[row.chat_id], in_words(row.used)] for row in rows]
    return print_table(table or [["The bridge has not run a host yet."]])


def _read(home: Home) -> tuple[list[UsageRow], dict[str, str]]:
    """Returns the rows, and a name for each of their chats."""
    if not home.database.exists():
        return [], {}
    with closing(open_for_reading(home.database)) as sql:
        if not sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'usage'").fetchone():
            return [], {}  # The database is from an earlier release, and this one has not run on it yet.
        rows, chats = UsageTable(sql).rows(), Chats(sql)
        return rows, {row.chat_id: one_line(chats.name_of(row.chat_id), 30) for row in rows}
