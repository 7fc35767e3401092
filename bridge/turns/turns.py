"""The one owner of every turn."""

import asyncio
import contextlib
import json
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from bridge.basics.ids import new_id
from bridge.basics.loose import list_in, text_in
from bridge.basics.waiting import Tasks
from bridge.config.home import Home
from bridge.formats.turn import Turn
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.turns.records import TurnFiles, TurnRecord, TurnRecords, last_answer_name
from bridge.turns.states import MOVES, File, Move, Rule, State

SYNC_DELAY = 0.02

# A change to other tables that must be committed together with a turn's, or not at all.
Alongside = Callable[[], object]


class Turns:
    """Makes turns and moves them, keeping each one's row and file in step through any crash."""

    def __init__(self, home: Home, database: Database, disk: Disk, tasks: Tasks) -> None:
        self._files = TurnFiles(home)
        self._records = TurnRecords(database.sql)
        self._database = database
        self._disk = disk
        self._tasks = tasks
        self._listeners: list[Callable[[str], object]] = []
        self._unrecorded: dict[str, str] = {}  # the turns in `inbox/` that have no row, by their messages
        self._sync_is_due = False

    # Looking

    def get(self, turn_id: str) -> TurnRecord | None:
        """Returns None for an id that is not one of our turns, such as the name of a stray file."""
        return self._records.get(turn_id) if turn_id.isascii() else None

    def state(self, turn_id: str) -> State | None:
        return self._records.state(turn_id)

    def running(self) -> list[TurnRecord]:
        return self._records.running()

    def in_inbox(self) -> list[str]:
        return self._files.in_inbox()

    def in_failed(self) -> list[str]:
        return self._files.in_failed()

    def path(self, turn_id: str) -> Path:
        """Returns where the turn's file is while it is in `inbox/`."""
        return self._files.path(turn_id)

    def has_file(self, turn_id: str) -> bool:
        return self.path(turn_id).exists() or self._files.failed_path(turn_id).exists()

    def retryable(self) -> list[TurnRecord]:
        """Returns the failed turns that have not been abandoned, oldest first. A guest's errand runs only once."""
        failed = filter(None, map(self.get, self.in_failed()))
        return [it for it in failed if not it.is_guests_errand and self.state(it.id) is not State.ABANDONED]

    def read(self, turn_id: str, *, failed: bool = False) -> Turn:
        turn: Turn = json.loads(
            (self._files.failed_path(turn_id) if failed else self.path(turn_id)).read_bytes()
        )
        return turn

    def on_landing(self, listener: Callable[[str], object]) -> None:
        """Has the listener called with the id of each turn that lands in `inbox/`.

        It is called at once, so that a `/stop` in the same burst of frames already finds the turn.
        """
        self._listeners.append(listener)

    # Making: write the file aside, commit the row, then rename the file into place.

    def next_id(self) -> str:
        return new_id(after=self._records.last_id())

    def stage(self, turn: Turn, record: TurnRecord, alongside: Alongside) -> Path:
        """Writes the file and commits the row. It does not await, so the caller's last checks still hold."""

        def add() -> None:
            self._records.add(record)
            alongside()

        for line in turn["messages"]:
            if replaced := self._unrecorded.get(line["id"]):
                self._files.delete(replaced, math.inf)
        staged = self._files.stage(turn)
        try:
            self._database.commit(add, synced=False)
        except Exception:
            staged.unlink(missing_ok=True)
            raise
        return staged

    async def deliver(self, staged: Path) -> None:
        if await self._disk.write(self._files.deliver, staged):
            self._announce_landing(staged.stem)
        if not self._sync_is_due:
            self._sync_is_due = True
            self._tasks.spawn(self._sync_soon())

    async def recover(self) -> None:
        """Finishes what a crash left staged. A file with no row is deleted, as its messages still wait."""
        for staged in await self._disk.write(self._files.staged):
            if self.get(staged.stem):
                await self.deliver(staged)
            else:
                await self._disk.write(staged.unlink)
        # A power cut can keep a rename and lose the commit before it. That file goes when its messages come again.
        for turn_id in (it for it in self.in_inbox() if not self.get(it) and self.path(it).is_file()):
            with contextlib.suppress(OSError, ValueError, RecursionError):
                self._unrecorded |= {
                    text_in(it, "id"): turn_id for it in list_in(self.read(turn_id), "messages")
                }

    async def end_finished_runs(self, is_unfinished: Callable[[str], bool]) -> None:
        """Settles the turns of each run that a crash cut off after its end. It asks about the answer's request."""
        by_chat: dict[str, list[str]] = {}
        for record in self.running():
            by_chat.setdefault(record.chat_id, []).append(record.id)
        for turn_ids in by_chat.values():
            if is_unfinished(last_answer_name(turn_ids[-1])):
                await self.move(turn_ids, Move.RUN_ANSWERED)
            elif not self.has_file(turn_ids[0]):  # It was deleting its files.
                await self.move(turn_ids, Move.RUN_SILENT)

    async def _sync_soon(self) -> None:
        """Saves the rows and the renames, so that a power cut brings no turn back. The host need not wait for that."""
        await asyncio.sleep(SYNC_DELAY)
        self._sync_is_due = False
        await self._disk.sync()
        await self._disk.write(self._files.sync_deliveries)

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
        allowed = {turn_id: MOVES[move] for turn_id, move in moves.items() if self._allows(turn_id, move)}
        for turn_id, rule in allowed.items():
            if rule.file is File.DELETED:
                await self._disk.write(self._files.delete, turn_id, asked_at)
            elif rule.file is File.TO_FAILED:
                await self._disk.write(self._files.move_to_failed, turn_id)
        if alongside or any(rule.target for rule in allowed.values()):
            await self._disk.commit(self._set_states, allowed, alongside, synced=synced)
        for turn_id, rule in allowed.items():
            if rule.file is File.TO_INBOX:
                await self._disk.write(self._files.move_to_inbox, turn_id)
                self._announce_landing(turn_id)

    def move_in_commit(self, turn_id: str, move: Move) -> None:
        """Makes a move that touches no file. It is one statement, so it can share another part's commit."""
        assert MOVES[move].file is File.STAYS
        self._set_states({turn_id: MOVES[move]}, None)

    def _allows(self, turn_id: str, move: Move) -> bool:
        return self._records.state(turn_id) in MOVES[move].sources

    def _set_states(self, rules: Mapping[str, Rule], alongside: Alongside | None) -> None:
        for turn_id, rule in rules.items():
            # The state is checked again, since another move may have come first while the disk was full.
            if rule.target and self._records.state(turn_id) in rule.sources:
                self._records.set_state(turn_id, rule.target)
        if alongside:
            alongside()

    def _announce_landing(self, turn_id: str) -> None:
        for listener in self._listeners:
            listener(turn_id)

    # Forgetting

    async def keep_until(self, turn_id: str, moment: float) -> None:
        """Keeps the row for a reminder that names the turn, and is due after the row would have expired."""
        await self._disk.commit(self._records.keep_until, turn_id, moment)

    def expire(self, before: float) -> None:
        self._records.expire(before, keep={*self.in_inbox(), *self.in_failed()})
