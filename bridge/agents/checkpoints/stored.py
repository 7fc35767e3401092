"""What a project's ledger keeps in its folder, and the bytes of each file.

They are files beside the store, and not rows in the database, so that a full disk fails here and holds nothing up.
Format 2 is an object with named keys. Format 1, which release 1.2.0 wrote, is a list.
"""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from bridge.agents.checkpoints.changes import Change
from bridge.agents.checkpoints.snapshots import Snapshot
from bridge.agents.checkpoints.store import DAMAGED, Entry, NoCheckpoint
from bridge.basics.language import phrase
from bridge.store.files import publish

FORMAT = 2


class Started(NamedTuple):
    """A run that has not been ended. `before` is None if the project could not be recorded."""

    id: str
    chat_id: str
    before: Snapshot | None


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """What one run has changed. The two trees hold only those files."""

    id: str
    chat_id: str
    before: str = ""
    after: str = ""
    changes: dict[str, Change] = field(default_factory=dict)
    # The lines added and removed, for each file.
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)
    edited: list[str] = field(default_factory=list)  # the files that its edits are known to have written
    unheld: list[str] = field(default_factory=list)  # These have changed too, but cannot be put back.
    gone: list[str] = field(default_factory=list)  # These have gone, and cannot be brought back.
    copies: list[str] = field(default_factory=list)  # These have the content of a private file.
    began_on: str | None = None  # the branch
    ended_on: str | None = None
    has_commits: bool = False


class Row(NamedTuple):
    """A run in the ledger. One that is blank could write, but has no recorded file."""

    id: str
    chat_id: str
    is_blank: bool = False


class Undone(NamedTuple):
    """One `/undo` that `/redo` can take back."""

    run: str
    names: list[str]
    passes: bool  # A plain `/undo` now goes to the run before this one.


class UndoStep(NamedTuple):
    """An `/undo` or a `/redo`. It is stored before any file is touched, and kept until the next."""

    command: str  # the id of the owner's message, so that carrying that out again goes no further back
    run: str
    is_undo: bool
    names: list[str]  # all that it is about
    passes: bool = False
    lingers: bool = False  # `/undo all` or a path, if it comes next, still means this run.
    done: list[str] | None = None  # the names that it has taken back, once it has ended


@dataclass(kw_only=True)
class Order:
    """A project's runs and what has been undone of them, each with the latest last."""

    rows: list[Row] = field(default_factory=list)
    undone: list[Undone] = field(default_factory=list)
    lingering: list[str] = field(default_factory=list)  # the runs that `/undo edits` has just passed
    step: UndoStep | None = None


class Shelf:
    """Reads and writes those files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.started_file = folder / "started.json"

    def started(self) -> Started:
        stored = self._read(self.started_file)
        if isinstance(stored, list):
            run_id, chat_id, tree, modes, left_out, _commit, began = stored
            return Started(run_id, chat_id, Snapshot(tree, modes, left_out, {}, None, "", began))
        return Started(stored["id"], stored["chat_id"], stored["before"] and Snapshot(**stored["before"]))

    def put_started(self, started: Started) -> None:
        before = started.before and started.before._asdict()
        self._write(self.started_file, {"id": started.id, "chat_id": started.chat_id, "before": before})

    def checkpoint(self, run_id: str) -> Checkpoint:
        stored = self._read(self._run_file(run_id))
        if isinstance(stored, list):  # Its edits are not known, and any move of HEAD counted as a commit.
            keys = ("id", "before", "after", "changes", "counts", "unheld", "has_commits", "chat_id")
            stored = dict(zip(keys, stored, strict=True)) | {"has_commits": False}
        changes = {
            name: Change(*(it and Entry(*it) for it in pair)) for name, pair in stored["changes"].items()
        }
        return Checkpoint(**stored | {"changes": changes})

    def put_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._write(self._run_file(checkpoint.id), vars(checkpoint))

    def order(self) -> Order:
        with contextlib.suppress(
            FileNotFoundError, NoCheckpoint
        ):  # A damaged one must not cost later checkpoints.
            stored = self._read(self._folder / "order.json")
            if isinstance(stored, list):
                return self._order_of_format_1(*stored[:3])
            return Order(
                rows=[Row(**it) for it in stored["rows"]],
                undone=[Undone(**it) for it in stored["undone"]],
                lingering=stored["lingering"],
                step=stored["step"] and UndoStep(**stored["step"]),
            )
        return Order()

    def put_order(self, order: Order) -> None:
        stored = {
            "rows": [it._asdict() for it in order.rows],
            "undone": [it._asdict() for it in order.undone],
            "lingering": order.lingering,
            "step": order.step and order.step._asdict(),
        }
        self._write(self._folder / "order.json", stored)

    def delete_all_but(self, rows: list[Row]) -> None:
        kept = {self._run_file(row.id) for row in rows}
        for path in {*self._folder.glob("run-*.json"), *self._folder.glob(".*.tmp")} - kept:
            path.unlink()

    def _order_of_format_1(self, done: list[str], undone: list[str], step: list[Any] | None) -> Order:
        runs = {run_id: self.checkpoint(run_id) for run_id in (*done, *undone)}
        order = Order(
            rows=[Row(run.id, run.chat_id) for run in runs.values()],
            undone=[Undone(run_id, list(runs[run_id].changes), passes=True) for run_id in undone],
        )
        if step:
            command, run_id, is_undo, left = step
            names = list(runs[run_id].changes)
            taken_back = None if left is None else sorted(set(names) - set(left))
            order.step = UndoStep(command, run_id, is_undo, names, passes=is_undo, done=taken_back)
        return order

    def _run_file(self, run_id: str) -> Path:
        return self._folder / f"run-{run_id}.json"

    def _read(self, path: Path) -> Any:
        try:
            stored = json.loads(path.read_bytes())
        except ValueError:
            raise NoCheckpoint(DAMAGED) from None
        if isinstance(stored, dict) and stored.pop("format", None) != FORMAT:
            raise NoCheckpoint(phrase("its store is from a newer claw-bridge"))
        return stored

    def _write(self, path: Path, document: dict[str, Any]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        publish(path, json.dumps({"format": FORMAT} | document, check_circular=False).encode(), self._folder)
