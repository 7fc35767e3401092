"""One project's checkpoints, in order, and the step that is under way."""

import contextlib
import json
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bridge.agents.checkpoints.restoring import Restoring
from bridge.agents.checkpoints.snapshots import Change, Entry, NoCheckpoint, Recorder, Repository, Snapshot
from bridge.basics.ids import new_id
from bridge.store.files import publish

KEPT = 20
DYING_SECONDS = 5  # A CLI can still write for this long after the bridge's last sign of life.
LARGEST_DIFF = 20 << 20

Whose = Callable[[str], bool]  # Takes the chat of a run, and says whether a command covers that run.


class Checkpoint(NamedTuple):
    """What one run has changed. The two trees hold only those files."""

    id: str
    before: str
    after: str
    changes: dict[str, Change]
    counts: dict[str, tuple[int, int]]  # the lines added and removed, for each file but a folder
    unheld: list[str]  # These have changed too, but cannot be put back.
    has_commits: bool
    chat_id: str  # whose run it was


class Step(NamedTuple):
    """An `/undo` or a `/redo`. It is stored before any file is touched, and kept until the next."""

    command: str  # the id of the owner's message, so that carrying that out again goes no further back
    checkpoint: str
    is_undo: bool
    left: list[str] | None = None  # the files that it had to leave, once it has finished


class Order(NamedTuple):
    """The ids of the runs that stand and of those that were undone, each with the latest last."""

    done: list[str]
    undone: list[str]
    step: Step | None
    half_done: list[str]  # the runs whose step a failing disk has cut short


class HasChanged(Exception):
    """These files are no longer as a run, or its `/undo`, left them."""

    def __init__(self, names: list[str]) -> None:
        self.names = names


class Ledger:
    """Keeps its files beside the store, not in the database, so that a full disk fails here and holds nothing up."""

    def __init__(self, folder: Path, project: Path, own_files: Sequence[Path]) -> None:
        self._folder = folder
        self._project = project
        self._store = Repository(folder)
        self._recorder = Recorder(self._store, project, own_files)
        self._started = folder / "started.json"  # the record from before a run that has not been ended

    # A run

    @property
    def has_unended_run(self) -> bool:
        return self._started.exists()

    def record(self) -> Snapshot:
        with self._store.in_use():
            return self._recorder.record()

    def start_run(self, before: Snapshot, chat_id: str = "") -> None:
        self._write(self._started, [new_id(), chat_id, *before])

    def note_alive(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._started)

    def end_run(self, *, was_cut_off: bool = False) -> Checkpoint | None:
        """Returns what the run has changed, if anything. That leaves out what was written while the bridge was down."""
        try:
            run_id, chat_id, *rest = self._read(self._started)
            ended = self._started.stat().st_mtime + DYING_SECONDS if was_cut_off else math.inf
            with self._store.in_use():
                return self._add(run_id, chat_id, Snapshot(*rest), ended)
        finally:
            self._started.unlink(missing_ok=True)

    def _add(self, run_id: str, chat_id: str, before: Snapshot, ended: float) -> Checkpoint | None:
        order = self._order()
        if run_id in order.done:
            return self.checkpoint(run_id)
        after, store = self._recorder.record(before), self._store
        changes, unheld = self._recorder.changes(before, after, ended)
        if not unheld and not any(entry and entry.blob for change in changes.values() for entry in change):
            return None
        trees = [store.tree_of({name: it[side] for name, it in changes.items()}) for side in (0, 1)]
        counts = {name: (0, 0) for name, it in changes.items() if any(entry and entry.blob for entry in it)}
        for added, removed, name in (row.split("\t", 2) for row in store.compare(*trees, "--numstat", "-z")):
            counts[name] = (int(added), int(removed)) if added != "-" else (0, 0)
        has_commits = before.commit != after.commit
        checkpoint = Checkpoint(run_id, trees[0], trees[1], changes, counts, unheld, has_commits, chat_id)
        if counts:
            self._write(self._folder / f"run-{run_id}.json", checkpoint)
            kept = sorted([*order.done, *order.undone, run_id])[-KEPT:]
            done, undone = ([it for it in ids if it in kept] for ids in ([*order.done, run_id], order.undone))
            self._put(Order(done, undone, None, [it for it in order.half_done if it in kept]))
        return checkpoint

    def tidy(self) -> None:
        """Deletes what no kept checkpoint needs."""
        order = self._order()
        kept = {f"run-{it}.json": self.checkpoint(it) for it in (*order.done, *order.undone)}
        for path in (*self._folder.glob("run-*.json"), *self._folder.glob(".*.tmp")):
            if path.name not in kept:
                path.unlink()
        self._store.keep_only(tree for it in kept.values() for tree in (it.before, it.after))

    # The owner's commands

    def latest(self, whose: Whose) -> Checkpoint | None:
        return self._last_of(self._order().done, whose)

    def _last_of(self, run_ids: list[str], whose: Whose) -> Checkpoint | None:
        return next((it for it in map(self.checkpoint, reversed(run_ids)) if whose(it.chat_id)), None)

    def diff(self, checkpoint: Checkpoint) -> str:
        path = self._folder / "diff"
        try:
            with self._store.in_use():
                self._store.compare(checkpoint.before, checkpoint.after, "-p", f"--output={path}")
            if path.stat().st_size > LARGEST_DIFF:
                raise NoCheckpoint(f"its diff is over {LARGEST_DIFF >> 20} MiB")
            return path.read_bytes().decode(errors="replace")
        finally:
            path.unlink(missing_ok=True)

    def go(self, command: str, whose: Whose = lambda chat_id: True, *, is_undo: bool) -> Step | None:
        """Undoes or redoes one run. Returns None if there is none, and raises HasChanged if it may touch nothing.

        If a step was cut short, this finishes that one instead.
        """
        order = self._order()
        if order.step and (order.step.left is None or order.step.command == command):
            return self.finish_step(command)
        if not (run := self._last_of(order.done if is_undo else order.undone, whose)):
            return None
        step = Step(command, run.id, is_undo)
        restoring = self._restoring(step)
        if names := restoring.obstacles(is_resuming=step.checkpoint in order.half_done):
            raise HasChanged(names)
        restoring.unpack()
        self._put(order._replace(step=step, half_done=[*order.half_done, step.checkpoint]))
        return self._conclude(step, restoring)

    def finish_step(self, command: str | None = None) -> Step | None:
        if (step := self._order().step) and step.left is None:
            restoring = self._restoring(step)
            restoring.unpack()
            return self._conclude(step._replace(command=command or step.command), restoring)
        return step

    def _conclude(self, step: Step, restoring: Restoring) -> Step:
        step, order = step._replace(left=restoring.carry_out()), self._order()
        source, target = (order.done, order.undone) if step.is_undo else (order.undone, order.done)
        source.remove(step.checkpoint)
        target.append(step.checkpoint)
        half_done = [it for it in order.half_done if it != step.checkpoint]
        self._put(order._replace(step=step, half_done=half_done))
        return step

    def _restoring(self, step: Step) -> Restoring:
        if not self._project.is_dir():
            raise NoCheckpoint("the folder is not there")
        run = self.checkpoint(step.checkpoint)
        changes = run.changes
        if not step.is_undo:
            changes = {name: Change(it.after, it.before) for name, it in changes.items()}
        return Restoring(self._store, self._project, changes, run.before if step.is_undo else run.after)

    # Its files

    def checkpoint(self, run_id: str) -> Checkpoint:
        stored = Checkpoint(*self._read(self._folder / f"run-{run_id}.json"))
        changes = {name: Change(*(it and Entry(*it) for it in pair)) for name, pair in stored.changes.items()}
        return stored._replace(changes=changes)

    def _order(self) -> Order:
        # A damaged list must not cost later checkpoints.
        with contextlib.suppress(FileNotFoundError, NoCheckpoint):
            done, undone, step, half_done = self._read(self._folder / "order.json")
            return Order(done, undone, step and Step(*step), half_done)
        return Order([], [], None, [])

    def _put(self, order: Order) -> None:
        self._write(self._folder / "order.json", order)

    def _read(self, path: Path) -> Any:
        try:
            return json.loads(path.read_bytes())
        except ValueError:
            raise NoCheckpoint("its store is damaged") from None

    def _write(self, path: Path, document: Sequence[object]) -> None:
        publish(path, json.dumps(document, check_circular=False).encode(), self._folder)
