"""One project's checkpoints, in order, and putting a run's files back without losing a byte that none of them holds."""

import contextlib
import json
import math
import os
import shutil
import stat
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bridge.agents.checkpoints import snapshots
from bridge.agents.checkpoints.snapshots import (
    Change,
    Entry,
    GitFailed,
    NoCheckpoint,
    Recorder,
    Repository,
    Snapshot,
    blob_of,
    parents_of,
)
from bridge.basics.ids import new_id
from bridge.store.files import publish, write_synced

DRAFT = ".claw-restoring"
KEPT = 20
DYING_SECONDS = 5  # A CLI can still write for this long after the bridge's last sign of life.
LARGEST_DIFF = 20 << 20

Whose = Callable[[str], bool]  # Takes the chat of a run, and says whether a command covers that run.


class Restoring:
    """Takes each name from its change's `after` to its `before`. Every step is safe to repeat."""

    def __init__(self, store: Repository, project: Path, changes: Mapping[str, Change], tree: str) -> None:
        self._store = store
        self._project = project
        self._changes = changes
        self._tree = tree  # It holds the wanted contents.
        self._unpacked = store.folder / "unpacked"

    def obstacles(self, *, is_resuming: bool) -> list[str]:
        """Returns the names that have changed since. One that is half way there is fine once that has begun."""
        return [name for name in self._changes if not self._is_clear(name, is_resuming)]

    def unpack(self) -> None:
        """Reads and checks all the wanted contents, so that a broken store is found before any file is touched."""
        shutil.rmtree(self._unpacked, ignore_errors=True)
        with self._store.in_use():
            self._store.unpack(self._tree, self._unpacked)
            for name, (wanted, _) in self._changes.items():
                if wanted and wanted.blob and blob_of(self._unpacked / name) != wanted.blob:
                    raise GitFailed("its store is damaged")

    def carry_out(self) -> list[str]:
        """Changes the files, and returns the names that it had to leave as they are."""
        left = self.obstacles(is_resuming=True)
        changes = sorted(it for it in self._changes.items() if it[0] not in left)
        for name, (wanted, _) in reversed(changes):  # A folder comes after all that is in it.
            if (found := self._at(name)) and (not wanted or wanted.is_folder != found.is_folder):
                self._remove(name, found, must_go=wanted is not None)
        for name, (wanted, _) in changes:
            if wanted and self._at(name) != wanted:
                self._put(name, wanted)
        for name, (wanted, _) in reversed(changes):  # A folder's own mode may forbid writing in it.
            if wanted and wanted.is_folder:
                os.chmod(self._project / name, stat.S_IMODE(wanted.mode))
        shutil.rmtree(self._unpacked, ignore_errors=True)
        return left

    def _at(self, name: str) -> Entry | None:
        """Returns what stands under a name. Nothing stands behind a link."""
        path = self._project / name
        if not (all(map(self._is_folder, parents_of(name))) and os.path.lexists(path)):
            return None
        found = path.lstat()
        is_small_file = stat.S_ISREG(found.st_mode) and found.st_size <= snapshots.LARGEST_FILE
        return Entry(found.st_mode, blob_of(path) if is_small_file or stat.S_ISLNK(found.st_mode) else "")

    def _is_folder(self, name: str) -> bool:
        return (self._project / name).is_dir() and not (self._project / name).is_symlink()

    def _is_clear(self, name: str, is_resuming: bool) -> bool:
        if name not in self._changes:
            return False
        found, (wanted, expected) = self._at(name), self._changes[name]
        in_the_way = (it for it in parents_of(name) if not self._is_folder(it))
        existing = (it for it in in_the_way if os.path.lexists(self._project / it))
        if wanted and not all(self._is_clear(it, is_resuming) for it in existing):
            return False
        if found and found.is_folder:
            if wanted and not wanted.is_folder:  # It must make way, so it may hold nothing else.
                return bool(expected and expected.is_folder) and self._holds_only_the_runs(name, is_resuming)
            return not expected or expected.is_folder or (is_resuming and wanted is not None)
        is_other_kind = not (wanted and expected) or wanted.is_folder != expected.is_folder
        if is_resuming and (found == wanted or (not found and is_other_kind)):
            return True
        return found == expected or (expected is not None and expected.is_folder and not (found and wanted))

    def _holds_only_the_runs(self, folder: str, is_resuming: bool) -> bool:
        def is_the_runs(name: str) -> bool:
            if not self._is_clear(name, is_resuming):
                return False
            if self._is_folder(name):
                return self._holds_only_the_runs(name, is_resuming)
            return self._at(name) == self._changes[name].after

        return all(is_the_runs(f"{folder}/{it}") for it in os.listdir(self._project / folder))

    def _remove(self, name: str, found: Entry, *, must_go: bool) -> None:
        if found.is_folder:
            with contextlib.suppress(*() if must_go else (OSError,)):  # It stays if it holds anything else.
                os.rmdir(self._project / name)
        elif found == self._changes[name].after:
            os.unlink(self._project / name)

    def _put(self, name: str, wanted: Entry) -> None:
        path = self._project / name
        (path if wanted.is_folder else path.parent).mkdir(parents=True, exist_ok=True)
        if not wanted.is_folder:
            draft = path.with_name(DRAFT)
            draft.unlink(missing_ok=True)
            try:
                if stat.S_ISLNK(wanted.mode):
                    draft.symlink_to(os.readlink(self._unpacked / name))
                else:
                    write_synced(draft, (self._unpacked / name).read_bytes(), 0o600)
                    draft.chmod(stat.S_IMODE(wanted.mode))
                os.rename(draft, path)
            except OSError:
                draft.unlink(missing_ok=True)
                raise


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
    """The files that are its arguments are no longer as a run, or its `/undo`, left them."""


class Ledger:
    """Keeps its files beside the store, not in the database, so that a full disk fails here and holds nothing up."""

    def __init__(self, folder: Path, project: Path, own_files: Sequence[Path]) -> None:
        self._folder = folder
        self._project = project
        self._store = Repository(folder)
        self._recorder = Recorder(self._store, project, own_files)
        self.started = folder / "started.json"  # the record from before a run that has not been ended

    # A run

    def record(self) -> Snapshot:
        with self._store.in_use():
            return self._recorder.record()

    def start_run(self, before: Snapshot, chat_id: str = "") -> None:
        self._write(self.started, [new_id(), chat_id, *before])

    def note_alive(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.started)

    def end_run(self, *, was_cut_off: bool = False) -> Checkpoint | None:
        """Returns what the run has changed, if anything. That leaves out what was written while the bridge was down."""
        try:
            run_id, chat_id, *rest = self._read(self.started)
            ended = self.started.stat().st_mtime + DYING_SECONDS if was_cut_off else math.inf
            with self._store.in_use():
                return self._add(run_id, chat_id, Snapshot(*rest), ended)
        finally:
            self.started.unlink(missing_ok=True)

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

    def latest(self, whose: Whose, *, undone: bool = False) -> Checkpoint | None:
        run_ids = self._order().undone if undone else self._order().done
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
        if not (run := self.latest(whose, undone=not is_undo)):
            return None
        step = Step(command, run.id, is_undo)
        restoring = self._restoring(step)
        if names := restoring.obstacles(is_resuming=step.checkpoint in order.half_done):
            raise HasChanged(*names)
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
