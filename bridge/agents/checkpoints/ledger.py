"""One project's checkpoints, in order: adding a run's, and carrying out `/undo`, `/redo` and `/diff`."""

import contextlib
import math
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from bridge.agents.checkpoints import branches, changes
from bridge.agents.checkpoints.changes import Change
from bridge.agents.checkpoints.restoring import Restoring
from bridge.agents.checkpoints.snapshots import Recorder, Snapshot, is_among, parents_of
from bridge.agents.checkpoints.store import GitFailed, NoCheckpoint, Repository
from bridge.agents.checkpoints.stored import Checkpoint, Order, Row, Shelf, Started, Undone, UndoStep
from bridge.basics.ids import new_id
from bridge.basics.language import phrase
from bridge.rules import undoing
from bridge.rules.private import is_private
from bridge.rules.undoing import Doubts, Scope, Situation, Wish, Wrote

KEPT = 20
DYING_SECONDS = 5  # A CLI can still write for this long after the bridge's last sign of life.
LARGEST_DIFF = 20 << 20

Whose = Callable[[str], bool]  # Takes the chat of a run, and says whether a command covers that run.


class Taken(NamedTuple):
    """An `/undo` or a `/redo` that has ended."""

    step: UndoStep
    run: Checkpoint
    rest: list[str]  # the run's files that stand, and that the step was not about


class InDoubt(NamedTuple):
    """A plain `/undo` that has touched nothing."""

    run: Checkpoint
    files: list[str]
    doubts: Doubts
    is_now_on: str | None
    skipped: Checkpoint | None


class NoSuchPath(NamedTuple):
    """The run did not change that path, but these files."""

    files: list[str]


class NoRun(NamedTuple):
    """There is nothing to act on. `blank` is a last run that could write, and has no recorded file."""

    blank: Checkpoint | None = None


class Diff(NamedTuple):
    """Some of a run's files, and how all but the private ones have changed."""

    run: Checkpoint
    files: list[str]
    private: list[str]
    text: str


class Ledger:
    """Makes each step safe to repeat after a crash. Its methods block, and only one may be at work at a time."""

    def __init__(self, folder: Path, project: Path, not_the_projects: Sequence[Path]) -> None:
        self._folder = folder
        self._project = project
        self._store = Repository(folder)
        self._shelf = Shelf(folder)
        self._recorder = Recorder(self._store, project, not_the_projects)

    # A run

    def record(self, before: Snapshot | None = None) -> Snapshot:
        """Records the project. If git or the disk fails half way, what has been written for it goes."""
        try:
            with self._store.in_use():
                return self._recorder.record(before)
        except (GitFailed, OSError):
            with contextlib.suppress(NoCheckpoint, OSError):
                self.tidy()
            raise

    def start_run(self, before: Snapshot | None, chat_id: str = "") -> None:
        self._settle_cut_step()
        self._shelf.put_started(Started(new_id(), chat_id, before))

    @property
    def has_unended_run(self) -> bool:
        return self._shelf.started_file.exists()

    def note_alive(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._shelf.started_file)

    def end_run(
        self,
        wrote: Wrote,
        edited: Collection[str] = (),
        *,
        whose: Whose | None = None,
        was_cut_off: bool = False,
    ) -> Checkpoint | None:
        """Returns what the run has changed. That leaves out what was written while the bridge was down.

        A run that could write is kept even if no record shows what it did, so that `/undo` does not skip it unasked.
        `whose` picks the runs that share their commands with this one.
        """
        try:
            started = self._shelf.started()
            order = self._shelf.order()
            if any(row.id == started.id for row in order.rows):
                return self._shelf.checkpoint(started.id)
            if wrote is Wrote.NOTHING:
                return None
            ended = self._shelf.started_file.stat().st_mtime + DYING_SECONDS if was_cut_off else math.inf
            run = Checkpoint(id=started.id, chat_id=started.chat_id)
            try:
                if started.before:
                    run = self._compared(started, started.before, edited, ended)
            finally:
                if run.counts or run.unheld or run.gone or wrote is Wrote.ANYTHING:
                    self._add(run, order, whose or run.chat_id.__eq__)
            return run if started.before else None
        finally:
            self._shelf.started_file.unlink(missing_ok=True)

    def _compared(
        self, started: Started, before: Snapshot, edited: Collection[str], ended: float
    ) -> Checkpoint:
        after = self.record(before)
        store = self._store
        with store.in_use():
            found = changes.between(before, after, store, self._project, ended)
            counts = {name: (0, 0) for name, change in found.changes.items() if change.blobs}
            old, new = self._trees(found.changes) if counts else ("", "")
            for row in store.compare(old, new, "--numstat", "-z") if counts else ():
                added, removed, name = row.split("\t", 2)
                counts[name] = (int(added), int(removed)) if added != "-" else (0, 0)
        written = self._names_of(edited)
        unrecorded = [it for it in written if is_among(it, after.left_out) and it not in after.modes]
        composed = set(map(undoing.composed, written))
        has_moved = before.branch is not None and before.last_move != after.last_move
        return Checkpoint(
            id=started.id,
            chat_id=started.chat_id,
            before=old,
            after=new,
            changes=found.changes if counts else {},
            counts=counts,
            edited=[name for name in counts if undoing.composed(name) in composed],
            unheld=sorted({*found.unheld, *unrecorded}),
            gone=found.gone,
            copies=found.copies,
            began_on=before.branch,
            ended_on=after.branch,
            has_commits=has_moved and branches.has_committed_since(self._project, before.last_move),
        )

    def _names_of(self, paths: Collection[str]) -> list[str]:
        inside = (Path(it) for it in paths if Path(it).is_relative_to(self._project))
        names = (str(it.relative_to(self._project)) for it in inside)
        return [name for name in names if not self._recorder.is_foreign(name)]

    def _trees(self, some: dict[str, Change]) -> tuple[str, str]:
        old = self._store.tree_of({name: change.before for name, change in some.items()})
        return old, self._store.tree_of({name: change.after for name, change in some.items()})

    def _add(self, run: Checkpoint, order: Order, whose: Whose) -> None:
        """Stores a run. Of several blank ones in a row only the last is kept, and none pushes out a recorded one."""
        self._shelf.put_checkpoint(run)
        own = [row for row in order.rows if row.chat_id == run.chat_id]
        if own and own[-1].is_blank and not run.counts:
            order.rows.remove(own[-1])
        order.rows.append(Row(run.id, run.chat_id, is_blank=not run.counts))
        if len(recorded := sorted(row.id for row in order.rows if not row.is_blank)) > KEPT:
            order.rows = [row for row in order.rows if row.id >= recorded[-KEPT]]
        kept = {row.id for row in order.rows}
        order.undone = [it for it in order.undone if it.run in kept]
        order.lingering = [it for it in order.lingering if it in kept]
        _forget_lingering(order, whose)
        order.step = None
        self._shelf.put_order(order)

    def tidy(self) -> None:
        """Deletes what no kept checkpoint needs."""
        rows = self._shelf.order().rows
        self._shelf.delete_all_but(rows)
        runs = (self._shelf.checkpoint(row.id) for row in rows if not row.is_blank)
        self._store.keep_only([tree for run in runs for tree in (run.before, run.after)])

    # The owner's commands

    def undo(self, command: str, wish: Wish, whose: Whose) -> Taken | InDoubt | NoSuchPath | NoRun:
        """Carries out one form of `/undo`. If that very command has been begun before, it only finishes it."""
        if taken := self._repeated(command):
            return taken
        order = self._shelf.order()
        row = _meant(order, whose, may_linger=wish.scope in (Scope.ALL, Scope.PATH))
        blank = _blank_after(row, order, whose)
        skipped = self._shelf.checkpoint(blank.id) if blank else None
        if not row:
            return NoRun(skipped)
        run = self._shelf.checkpoint(row.id)
        standing = _standing(run, order)
        edited = set(run.edited)
        files = undoing.files_for(self._from_the_project(wish), standing, edited)
        if wish.scope is Scope.PATH and not files:
            return NoSuchPath(standing)

        is_the_rest = len(files) == len(standing)
        names = _with_folders(files, run, every_folder=is_the_rest)
        passes = is_the_rest or wish.scope is Scope.EDITS
        lingers = not is_the_rest and (passes or row.id in order.lingering)
        step = UndoStep(command, run.id, True, names, passes, lingers)
        restoring = self._restoring(step, run, is_resuming=False)
        if wish.scope is Scope.IF_SURE:
            situation = Situation(
                files=files,
                edited=edited,
                changed_since=set(files) - set(restoring.clear),
                beyond_reach=[*run.unheld, *run.gone],
                began_on=run.began_on,
                is_now_on=branches.branch_of(self._project),
                skips_a_run=bool(skipped),
            )
            if doubts := undoing.doubts_in(situation):
                if _forget_lingering(order, whose):  # The forms that the reply offers must mean this run.
                    self._shelf.put_order(order)
                return InDoubt(run, files, doubts, situation.is_now_on, skipped)
        _forget_lingering(order, whose)
        if passes:
            order.rows = [it for it in order.rows if it != blank]  # The owner has now gone past it.
        return self._take(step, run, restoring, order)

    def redo(self, command: str, whose: Whose) -> Taken | NoRun:
        if taken := self._repeated(command):
            return taken
        order = self._shelf.order()
        own = {row.id for row in order.rows if whose(row.chat_id)}
        if not (undone := next((it for it in reversed(order.undone) if it.run in own), None)):
            return NoRun()
        run = self._shelf.checkpoint(undone.run)
        step = UndoStep(command, undone.run, False, undone.names)
        _forget_lingering(order, whose)
        return self._take(step, run, self._restoring(step, run, is_resuming=False), order)

    def diff(self, wish: Wish, whose: Whose) -> Diff | NoSuchPath | NoRun:
        order = self._shelf.order()
        if not (row := _meant(order, whose, may_linger=True)):
            return NoRun()
        run = self._shelf.checkpoint(row.id)
        standing = _standing(run, order)
        if not (files := undoing.files_for(self._from_the_project(wish), standing, set(run.edited))):
            return NoSuchPath(standing)
        private = {*run.copies, *filter(is_private, files)}
        path = self._folder / "diff"
        try:
            with self._store.in_use():
                trees = self._trees({name: run.changes[name] for name in files if name not in private})
                self._store.compare(*trees, "-p", f"--output={path}")
            if path.stat().st_size > LARGEST_DIFF:
                raise NoCheckpoint(
                    phrase(
                        "its diff is over {size} MiB. Send /diff and a file or folder",
                        size=LARGEST_DIFF >> 20,
                    )
                )
            text = path.read_bytes().decode(errors="replace")
        finally:
            path.unlink(missing_ok=True)
        return Diff(run, files, [name for name in files if name in private], text)

    def finish_step(self) -> None:
        """Finishes the step that a crash has cut off."""
        if step := self._shelf.order().step:
            self._repeated(step.command)

    def _from_the_project(self, wish: Wish) -> Wish:
        return wish._replace(path=wish.path.removeprefix(f"{self._project}/"))

    def _restoring(self, step: UndoStep, run: Checkpoint, *, is_resuming: bool) -> Restoring:
        if not self._project.is_dir():
            raise NoCheckpoint(phrase("the folder is not there"))
        some = {name: run.changes[name] for name in step.names}
        if not step.is_undo:
            some = {name: Change(it.after, it.before) for name, it in some.items()}
        return Restoring(self._store, self._project, some, is_resuming=is_resuming)

    def _take(self, step: UndoStep, run: Checkpoint, restoring: Restoring, order: Order) -> Taken:
        restoring.check_store()
        order.step = step
        self._shelf.put_order(order)
        return self._conclude(step._replace(done=restoring.carry_out()), run, order)

    def _repeated(self, command: str) -> Taken | None:
        """Returns what that command has done if it is the last, after finishing it. Any other step is settled."""
        order = self._shelf.order()
        if not (step := order.step) or step.command != command:
            self._settle_cut_step()
            return None
        run = self._shelf.checkpoint(step.run)
        if step.done is not None:
            return _taken(step, run, order)
        done = self._restoring(step, run, is_resuming=True).carry_out()
        return self._conclude(step._replace(done=done), run, order)

    def _settle_cut_step(self) -> None:
        """Ends a step that a failing disk has cut short where it stands, so that `/redo` covers what it did."""
        order = self._shelf.order()
        if (step := order.step) and step.done is None:
            run = self._shelf.checkpoint(step.run)
            begun = self._restoring(step, run, is_resuming=True).begun()
            self._conclude(step._replace(done=begun, passes=False), run, order, was_cut_short=True)

    def _conclude(
        self, step: UndoStep, run: Checkpoint, order: Order, *, was_cut_short: bool = False
    ) -> Taken:
        done = step.done or []
        if not step.is_undo:
            _note_redo(step, run, order, was_cut_short)
        elif done or step.passes:
            order.undone.append(Undone(run.id, done, step.passes))
        is_passed_in_part = not step.is_undo and _is_passed(run.id, order)
        if step.lingers or is_passed_in_part:
            order.lingering.append(run.id)
        order.step = step
        self._shelf.put_order(order)
        return _taken(step, run, order)


def _note_redo(step: UndoStep, run: Checkpoint, order: Order, was_cut_short: bool) -> None:
    """Takes an `/undo` off the list. What could not be redone stays, behind all else, in case it later can be."""
    place = max(number for number, it in enumerate(order.undone) if it.run == run.id)
    del order.undone[place]
    done = set(step.done or ())
    if left := [name for name in step.names if name in run.counts and name not in done]:
        rest = Undone(run.id, _with_folders(left, run, every_folder=False), passes=False)
        order.undone.insert(place if was_cut_short else 0, rest)
    order.rows.sort(key=lambda row: row.id == run.id and bool(done))  # It is now what `/undo` comes to first.


def _is_passed(run_id: str, order: Order) -> bool:
    return any(it.run == run_id and it.passes for it in order.undone)


def _meant(order: Order, whose: Whose, *, may_linger: bool) -> Row | None:
    """Returns the run that a command means: the latest that has not been passed, or one that lingers."""
    rows = [row for row in reversed(order.rows) if whose(row.chat_id) and not row.is_blank]
    lingering = [row for row in rows if may_linger and row.id in order.lingering]
    return next(iter(lingering or [row for row in rows if not _is_passed(row.id, order)]), None)


def _blank_after(row: Row | None, order: Order, whose: Whose) -> Row | None:
    later = order.rows[order.rows.index(row) :] if row else order.rows
    return next((it for it in reversed(later) if it.is_blank and whose(it.chat_id)), None)


def _forget_lingering(order: Order, whose: Whose) -> bool:
    """Returns whether any run of those chats was lingering."""
    own = {row.id for row in order.rows if whose(row.chat_id)}.intersection(order.lingering)
    order.lingering = [it for it in order.lingering if it not in own]
    return bool(own)


def _standing(run: Checkpoint, order: Order) -> list[str]:
    """Returns the run's files that have not been put back."""
    undone = {name for it in order.undone if it.run == run.id for name in it.names}
    return [name for name in run.counts if name not in undone]


def _with_folders(files: list[str], run: Checkpoint, *, every_folder: bool) -> list[str]:
    """Returns the files, and the changed folders that they are in. One that still holds anything is never removed."""
    parents = {parent for name in files for parent in parents_of(name)}
    folders = (name for name in run.changes if name not in run.counts and (every_folder or name in parents))
    return sorted([*files, *folders])


def _taken(step: UndoStep, run: Checkpoint, order: Order) -> Taken:
    names = set(step.names)
    return Taken(step, run, [name for name in _standing(run, order) if name not in names])
