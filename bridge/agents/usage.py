"""How much each chat has used of the host, day by day."""

from typing import NamedTuple

from bridge.basics.language import phrase
from bridge.store.database import Table


class Used(NamedTuple):
    """An amount of use. Each figure is None where the CLI does not report it."""

    runs: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @classmethod
    def reported(cls, read: object, written: object, cost: object = None) -> "Used":
        """Returns a CLI's figures, with None for any that is missing or absurd."""
        tokens = [it if type(it) is int and 0 <= it < 10**12 else None for it in (read, written)]
        dollars = cost if isinstance(cost, int | float) and 0 <= cost < 10**9 else None
        return cls(0, tokens[0], tokens[1], dollars)


_ADDED = ", ".join(f"{it} = coalesce({it} + excluded.{it}, {it}, excluded.{it})" for it in Used._fields)


class UsageTable(Table):
    """Reads and writes the table of use."""

    def add(self, chat_id: str, day: str, used: Used) -> None:
        query = f"INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET {_ADDED}"
        self._sql.execute(query, (day, chat_id, *used))

    def rows(self) -> list[tuple[str, str, Used]]:
        """Returns each chat's use on each day of the owner's calendar, after that day and the chat's id."""
        rows = self._sql.execute("SELECT * FROM usage ORDER BY day, chat_id")
        return [(day, chat_id, Used(*used)) for day, chat_id, *used in rows]

    def totals(self, since: str) -> dict[str, Used]:
        """Returns each chat's use from that day on, the busiest first."""
        query = """SELECT chat_id, sum(runs), sum(input_tokens), sum(output_tokens), sum(cost_usd) FROM usage
                   WHERE day >= ? GROUP BY chat_id ORDER BY 2 DESC"""
        return {chat_id: Used(*used) for chat_id, *used in self._sql.execute(query, (since,))}


def in_words(used: Used) -> str:
    """Returns a phrase, since both a chat and the terminal show it."""
    words = phrase("1 run") if used.runs == 1 else phrase("{runs} runs", runs=used.runs)
    if used.input_tokens is not None or used.output_tokens is not None:
        read, written = f"{used.input_tokens or 0:,}", f"{used.output_tokens or 0:,}"
        words = phrase("{runs}, {read} tokens in, {written} out", runs=words, read=read, written=written)
    if used.cost_usd is not None:
        words = phrase("{used}, ${dollars}", used=words, dollars=f"{used.cost_usd:.2f}")
    return words
