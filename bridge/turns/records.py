"""A turn as it is stored: its file, and its row, which outlives the file so that the id stays a good destination."""

import contextlib
import os
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

from bridge.config.home import Home, json_names
from bridge.formats.turn import Trust, Turn
from bridge.rules.values import is_scheduled
from bridge.store import files
from bridge.store.tables import Table
from bridge.turns.states import State


class TurnFiles:
    """Writes, moves and deletes turn files. Every method is safe to repeat after a crash."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def path(self, turn_id: str) -> Path:
        return self._home.inbox / f"{turn_id}.json"

    def failed_path(self, turn_id: str) -> Path:
        return self._home.failed_turns / f"{turn_id}.json"

    def in_inbox(self) -> list[str]:
        return [name[:-5] for name in json_names(self._home.inbox)]

    def in_failed(self) -> list[str]:
        return [name[:-5] for name in json_names(self._home.failed_turns)]

    def staged(self) -> list[Path]:
        return sorted(self._home.staged.iterdir())

    def stage(self, turn: Turn) -> Path:
        """Writes the file where no host looks. Its suffix says which folder it is bound for."""
        path = self._home.staged / f"{turn['id']}.{'wake' if turn['wake'] else 'quiet'}"
        try:
            files.write_synced(path, files.encode(turn))
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return path

    def deliver(self, staged: Path) -> bool:
        """Renames a staged file into place, and returns whether it wakes the host."""
        wakes = staged.suffix == ".wake"
        if staged.exists():
            os.rename(staged, f"{self._home.inbox if wakes else self._home.quiet}/{staged.stem}.json")
        return wakes

    def sync_deliveries(self) -> None:
        files.sync_folder(self._home.staged)

    def delete(self, turn_id: str, asked_at: float) -> None:
        """Deletes the file, wherever it is.

        A file that went to `failed/` after `asked_at` stays. The request that asks was then a part of the
        failed run, and `/retry` still needs the turn.
        """
        for folder in (self._home.inbox, self._home.quiet, self._home.failed_turns):
            path = f"{folder}/{turn_id}.json"
            with contextlib.suppress(FileNotFoundError):
                if folder is not self._home.failed_turns or os.stat(path).st_ctime < asked_at:
                    os.unlink(path)
                return

    def move_to_failed(self, turn_id: str) -> None:
        if self.path(turn_id).exists():
            files.move(self.path(turn_id), self.failed_path(turn_id))

    def move_to_inbox(self, turn_id: str) -> None:
        if self.failed_path(turn_id).exists():
            files.move(self.failed_path(turn_id), self.path(turn_id))


class TurnRecord(NamedTuple):
    """The facts of a turn. `first_n` and `last_n` number its first and last stored messages."""

    id: str
    chat_id: str
    made_at: float
    trust: Trust
    first_n: int
    last_n: int
    last_message_id: str
    project: str | None = None  # where it must run, if it came to one of the owner's own chats
    errand: int | None = None  # the number of the errand that it is; then it has no message of its chat's

    @property
    def is_guests_errand(self) -> bool:
        return self.errand is not None and self.trust == "guest"

    @property
    def runs_alone(self) -> bool:
        return self.is_scheduled or self.errand is not None

    @property
    def is_scheduled(self) -> bool:
        return is_scheduled(self.last_message_id)


def last_answer_name(turn_id: str) -> str:
    """Returns the name of a run's last answer. After a crash, a request of that name shows that the run had ended."""
    return f"answer-{turn_id}.json"


def lowest_trust(records: Iterable[TurnRecord]) -> Trust:
    return "owner" if {record.trust for record in records} == {"owner"} else "guest"


_COLUMNS = ", ".join(TurnRecord._fields)


class TurnRecords(Table):
    """Reads and writes the table of turns, whose column `reason` holds the state."""

    def add(self, turn: TurnRecord) -> None:
        self._sql.execute(f"INSERT INTO turns ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", turn)

    def get(self, turn_id: str) -> TurnRecord | None:
        return self._one(TurnRecord, f"SELECT {_COLUMNS} FROM turns WHERE id = ?", turn_id)

    def last_id(self) -> str:
        return self._one(str, "SELECT max(id) FROM turns") or ""

    def running(self) -> list[TurnRecord]:
        return self._all(TurnRecord, f"SELECT {_COLUMNS} FROM turns WHERE reason = 'running' ORDER BY id")

    def state(self, turn_id: str) -> State | None:
        return self._one(State, "SELECT reason FROM turns WHERE id = ?", turn_id)

    def set_state(self, turn_id: str, state: State) -> None:
        self._sql.execute("UPDATE turns SET reason = ? WHERE id = ?", (state.value, turn_id))

    def keep_until(self, turn_id: str, moment: float) -> None:
        query = "UPDATE turns SET needed_until = ?1 WHERE id = ?2 AND needed_until < ?1"
        self._sql.execute(query, (moment, turn_id))

    def expire(self, before: float, keep: Container[str]) -> None:
        old = self._all(str, "SELECT id FROM turns WHERE max(made_at, needed_until) < ?", before)
        self._sql.executemany("DELETE FROM turns WHERE id = ?", ((it,) for it in old if it not in keep))
