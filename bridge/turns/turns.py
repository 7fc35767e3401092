"""The one owner of every turn: its file, and its row, which outlives the file so that the id stays a destination."""

import asyncio
import contextlib
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, cast

from bridge.basics.ids import new_id
from bridge.basics.running import Tasks
from bridge.basics.untrusted import list_in, object_at, text_in
from bridge.config.home import json_names
from bridge.formats.turn import Trust, Turn
from bridge.rules.values import is_scheduled
from bridge.store import files
from bridge.store.database import Table
from bridge.store.disk import Disk
from bridge.turns.states import ItsFile, Move, State

SYNC_DELAY = 0.02

# A change to other tables that must be committed together with a turn's, or not at all.
Alongside = Callable[[], object]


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


_COLUMNS = ", ".join(TurnRecord._fields)


class Turns(Table):
    """Makes turns and moves them, keeping each one's row and file in step. Every step is safe to repeat.

    The column `reason` holds a turn's state.
    """

    def __init__(self, disk: Disk, tasks: Tasks) -> None:
        super().__init__(disk.database.sql)
        self._disk = disk
        self._home = disk.home
        self._tasks = tasks
        # Each gets the id of a turn as it lands in `inbox/`, so a `/stop` in the same burst already finds the turn.
        self.on_landing: list[Callable[[str], object]] = []
        self._unrecorded: dict[str, str] = {}  # the turns in `inbox/` that have no row, by their messages
        self._sync_is_due = False

    # Looking

    def get(self, turn_id: str) -> TurnRecord | None:
        """Returns None for an id that is not one of our turns, such as the name of a stray file."""
        query = f"SELECT {_COLUMNS} FROM turns WHERE id = ?"
        return self._one(TurnRecord, query, turn_id) if turn_id.isascii() else None

    def state(self, turn_id: str) -> State | None:
        return self._one(State, "SELECT reason FROM turns WHERE id = ?", turn_id)

    def running(self) -> dict[str, list[TurnRecord]]:
        """Returns the turns of each chat's run."""
        turns = self._all(TurnRecord, f"SELECT {_COLUMNS} FROM turns WHERE reason = 'running' ORDER BY id")
        return {it.chat_id: [turn for turn in turns if turn.chat_id == it.chat_id] for it in turns}

    def in_inbox(self) -> list[str]:
        return [name[:-5] for name in json_names(self._home.inbox)]

    def in_failed(self) -> list[str]:
        return [name[:-5] for name in json_names(self._home.failed_turns)]

    def path(self, turn_id: str, *, failed: bool = False) -> Path:
        """Returns where the turn's file is while it is in `inbox/`, or in `inbox/failed/`."""
        return (self._home.failed_turns if failed else self._home.inbox) / f"{turn_id}.json"

    def has_finished_any(self) -> bool:
        """Returns whether any host has dealt with a turn of the owner's, be it only by deleting its file."""
        query = "SELECT id FROM turns WHERE trust = 'owner' AND reason != 'stopped' ORDER BY id"
        return any(not self.path(turn_id).exists() for (turn_id,) in self._sql.execute(query))

    def retryable(self) -> list[TurnRecord]:
        """Returns the failed turns that have not been abandoned, oldest first. A guest's errand runs only once."""
        failed = filter(None, map(self.get, self.in_failed()))
        return [it for it in failed if not it.is_guests_errand and self.state(it.id) is not State.ABANDONED]

    def read(self, turn_id: str, *, failed: bool = False) -> Turn:
        return cast(Turn, json.loads(self.path(turn_id, failed=failed).read_bytes()))

    def schedule_of(self, turn_id: str) -> str | None:
        """Returns the schedule that made a turn which is in `inbox/` or has failed."""
        turn = object_at(self.path(turn_id)) or object_at(self.path(turn_id, failed=True))
        return text_in(turn, "schedule", "id") or None

    # Making: write the file aside, commit the row, then rename the file into place.

    def next_id(self) -> str:
        return new_id(after=self._one(str, "SELECT max(id) FROM turns") or "")

    def stage(self, turn: Turn, record: TurnRecord, alongside: Alongside) -> Path:
        """Writes the file where no host looks, and commits the row. It does not await, so earlier checks still hold."""

        def add() -> None:
            self._insert("INSERT INTO turns", record)
            alongside()

        for line in turn["messages"]:
            if replaced := self._unrecorded.get(line["id"]):
                self._delete_file(replaced, math.inf)
        staged = self._home.staged / f"{turn['id']}.{'wake' if turn['wake'] else 'quiet'}"
        try:
            files.write_synced(staged, files.encode(turn))
            self._disk.database.commit(add, synced=False)
        except Exception:
            staged.unlink(missing_ok=True)
            raise
        return staged

    async def deliver(self, staged: Path) -> None:
        """Renames a staged file into the folder that its suffix says it is bound for."""
        folder = self._home.inbox if staged.suffix == ".wake" else self._home.quiet
        await self._disk.write(lambda: staged.exists() and staged.rename(f"{folder}/{staged.stem}.json"))
        if folder is self._home.inbox:
            self.announce_landing(staged.stem)
        if not self._sync_is_due:
            self._sync_is_due = True
            self._tasks.spawn(self._sync_soon())

    async def recover(self) -> None:
        """Finishes what a crash left staged. A file with no row is deleted, as its messages still wait."""
        for staged in await self._disk.write(lambda: sorted(self._home.staged.iterdir())):
            if self.get(staged.stem):
                await self.deliver(staged)
            else:
                await self._disk.write(staged.unlink)
        # A power cut can keep a rename and lose the commit before it. That file goes when its messages come again.
        for turn_id in (it for it in self.in_inbox() if not self.get(it) and self.path(it).is_file()):
            with contextlib.suppress(OSError, ValueError, RecursionError):
                for line in list_in(self.read(turn_id), "messages"):
                    self._unrecorded[text_in(line, "id")] = turn_id

    async def end_finished_runs(self, is_unfinished: Callable[[str], bool]) -> None:
        """Settles the turns of each run that a crash cut off after its end. It asks about the answer's request."""
        for records in self.running().values():
            turn_ids = [record.id for record in records]
            if is_unfinished(last_answer_name(turn_ids[-1])):
                await self.move(turn_ids, Move.RUN_ANSWERED)
            elif turn_ids[0] not in (*self.in_inbox(), *self.in_failed()):  # It was deleting its files.
                await self.move(turn_ids, Move.RUN_SILENT)

    async def _sync_soon(self) -> None:
        """Saves the rows and the renames, so that a power cut brings no turn back. The host need not wait for that."""
        await asyncio.sleep(SYNC_DELAY)
        self._sync_is_due = False
        await self._disk.sync()
        await self._disk.write(files.sync_folder, self._home.staged)

    # Moving

    async def move(self, turn_ids: Iterable[str], move: Move, alongside: Alongside | None = None) -> None:
        await self.move_each(dict.fromkeys(turn_ids, move), alongside)

    async def move_each(
        self,
        moves: Mapping[str, Move],
        alongside: Alongside | None = None,
        *,
        synced: bool = True,
        asked_at: float = math.inf,
    ) -> None:
        """Makes each turn's move, where the table allows it, in one commit.

        A file leaves `inbox/` before the commit and enters it after, so a crash in between never leaves a
        file there that would be run again unasked. `asked_at` is when the request behind the move was
        written: a turn that has failed since then keeps its file, for `/retry`.
        """
        allowed = {turn_id: move for turn_id, move in moves.items() if self._allows(turn_id, move)}
        for turn_id, move in allowed.items():
            if move.file is ItsFile.DELETED:
                await self._disk.write(self._delete_file, turn_id, asked_at)
            elif move.file is ItsFile.TO_FAILED:
                for folder in (self._home.inbox, self._home.handed):
                    await self._disk.write(
                        _move_file, folder / f"{turn_id}.json", self.path(turn_id, failed=True)
                    )
        if alongside or any(move.target for move in allowed.values()):
            await self._disk.commit(self._set_states, allowed, alongside, synced=synced)
        for turn_id, move in allowed.items():
            if move.file is ItsFile.TO_INBOX:
                await self._disk.write(_move_file, self.path(turn_id, failed=True), self.path(turn_id))
                self.announce_landing(turn_id)

    async def take_back(self, turn_id: str) -> None:
        """Returns a turn to `inbox/` that was handed over, and never reached the session."""
        await self._disk.write(_move_file, self._home.handed / f"{turn_id}.json", self.path(turn_id))

    def move_in_commit(self, turn_id: str, move: Move) -> None:
        """Makes a move that touches no file. It is one statement, so it can share another part's commit."""
        assert move.file is ItsFile.STAYS
        self._set_states({turn_id: move}, None)

    def _allows(self, turn_id: str, move: Move) -> bool:
        """A reply that was written before its turn failed leaves the file in `failed/`, and does not undo that."""
        state = self.state(turn_id)
        if state is State.FAILED and move.is_fate_of_reply:
            return not self.path(turn_id, failed=True).exists()
        return state in move.sources

    def _set_states(self, moves: Mapping[str, Move], alongside: Alongside | None) -> None:
        for turn_id, move in moves.items():
            # The state is checked again, since another move may have come first while the disk was full.
            if move.target and self._allows(turn_id, move):
                self._sql.execute("UPDATE turns SET reason = ? WHERE id = ?", (move.target.value, turn_id))
        if alongside:
            alongside()

    def _delete_file(self, turn_id: str, asked_at: float) -> None:
        """Deletes it wherever it is, unless it went to `failed/` after `asked_at`: that request was the run's own."""
        for folder in (self._home.inbox, self._home.handed, self._home.quiet, self._home.failed_turns):
            path = f"{folder}/{turn_id}.json"
            with contextlib.suppress(FileNotFoundError):
                if folder is not self._home.failed_turns or os.stat(path).st_ctime < asked_at:
                    os.unlink(path)
                return

    def announce_landing(self, turn_id: str) -> None:
        for listener in self.on_landing:
            listener(turn_id)

    # Forgetting

    async def keep_until(self, turn_id: str, moment: float) -> None:
        """Keeps the row for a reminder that names the turn, and is due after the row would have expired."""
        query = "UPDATE turns SET needed_until = ?1 WHERE id = ?2 AND needed_until < ?1"
        await self._disk.commit(self._sql.execute, query, (moment, turn_id))

    def expire(self, before: float) -> None:
        old = set(self._all(str, "SELECT id FROM turns WHERE max(made_at, needed_until) < ?", before))
        self._sql.executemany(
            "DELETE FROM turns WHERE id = ?",
            zip(
                old
                - {*self.in_inbox(), *self.in_failed(), *(it[:-5] for it in json_names(self._home.handed))}
            ),
        )


def _move_file(source: Path, target: Path) -> None:
    if source.exists():
        files.move(source, target)
