"""Recording a project and putting it back, beside git's own commands, and what each holds up or keeps."""

import os
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.bench import fresh_rig, spread
from bridge.agents.checkpoints.keeper import TIDY_EVERY
from bridge.agents.checkpoints.ledger import Ledger
from bridge.agents.checkpoints.store import Repository
from bridge.rules.undoing import Scope, Wish, Wrote
from bridge.store.files import sync_folder
from tests.process.fake_claude import Claude, command
from tests.projects import any_chat
from tests.rig import until

ROUNDS = 7
RUNS = 200
RESTORED = 20_000
MESSAGES = 50


def fill(project, count):
    for number in range(count):
        (folder := project / f"{number // 1000}/{number // 50}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(os.urandom(1024).hex())
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    time.sleep(1.1)  # A file that is newer than this is read again.


def bare_record(store, project):
    """Lists the files, adds them and writes a tree, with no look at modes, folders or what is ignored."""
    names = store.git(project, "ls-files", "-z", "-o", "--exclude-standard", index=store.folder / "none")
    subprocess.run(
        ["git", "-c", "core.fsmonitor=false", "ls-files", "-z"], cwd=project, check=True, capture_output=True
    )
    store.git(project, "update-index", "-z", "--force-remove", "--stdin", lines=["0/0/0.txt"])
    store.git(project, "update-index", "-z", "--add", "--remove", "--replace", "--stdin", lines=names)
    store.git(project, "update-ref", "refs/s/last", store.git(project, "write-tree")[0].strip())


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def mib_in(folder):
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 2**20


def repeats(count):
    with tempfile.TemporaryDirectory() as name:
        project, bare = Path(name, "project"), Repository(Path(name, "bare"))
        fill(project, count)
        ledger = Ledger(Path(name, "ours"), project, [])
        first = timed(ledger.record)
        bare.prepare()
        bare_record(bare, project)
        rounds = []
        for number in range(ROUNDS):
            (project / "0/0/0.txt").write_text(str(number))
            rounds.append(
                (timed(lambda: ledger.start_run(ledger.record())), timed(lambda: bare_record(bare, project)))
            )
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        yield (
            f"{count:,} files: the first record, and its store",
            f"{first:.1f} s, {mib_in(Path(name, 'ours')):.0f} MiB",
        )
        verdict = "met" if ours <= 2 * theirs else "MISSED"
        yield (
            f"{count:,} files: a repeat, and git alone (median of {ROUNDS})",
            f"{ours * 1000:.0f} and {theirs * 1000:.0f} ms, {ours / theirs:.1f}x; target 2x {verdict}",
        )


def delays():
    with fresh_rig() as rig:
        claude = Claude(rig)
        fill(rig.home.work, 50_000)
        rig.start(preset="claude")
        slowest, end = 0, time.monotonic() + 25
        while time.monotonic() < end:
            if not rig.turns():
                rig.tell("do:say,NO_REPLY")
            name = rig.drop({"chat_id": rig.world.direct_with(rig.world.friend), "text": "ping"})
            slowest = max(slowest, timed(lambda name=name: rig.receipt(name)))
        yield (
            f"50,000 files: slowest send to another chat, over {len(claude.noted('prompt'))} runs",
            f"{slowest * 1000:.0f} ms",
        )
        rig.stop()


def growth():
    with tempfile.TemporaryDirectory() as name:
        project, store, sizes = Path(name, "project"), Path(name, "store"), []
        fill(project, 1000)
        ledger = Ledger(store, project, [])
        for number in range(RUNS):
            ledger.start_run(ledger.record())
            (project / "model.bin").write_bytes(os.urandom(1 << 20))
            ledger.end_run(Wrote.ANYTHING)
            if number % TIDY_EVERY == 0:
                ledger.tidy()
            sizes.append(mib_in(store))
        yield (
            f"largest store in each half of {RUNS} runs that write 1 MiB",
            f"{max(sizes[: RUNS // 2]):.0f} and {max(sizes[RUNS // 2 :]):.0f} MiB",
        )


def bare_restore(store, tree, target):
    """Has git write the files into an empty folder, and then syncs each file and folder."""
    target.mkdir()
    store.git(target, "read-tree", tree, index=store.scratch_index)
    store.git(target, "checkout-index", "-a", index=store.scratch_index)
    for path in (target, *target.rglob("*")):
        sync_folder(path)


def restoring():
    with tempfile.TemporaryDirectory() as name:
        project, store = Path(name, "project"), Path(name, "store")
        fill(project, RESTORED)
        ledger = Ledger(store, project, [])
        ledger.start_run(ledger.record())
        subprocess.run("rm -r [0-9]*", shell=True, cwd=project, check=True)
        tree, rounds = ledger.end_run(Wrote.ANYTHING).before, []
        for number in range(3):
            os.sync()
            ours = timed(partial(ledger.undo, f"undo {number}", Wish(Scope.ALL), any_chat))
            os.sync()
            rounds.append(
                (ours, timed(partial(bare_restore, Repository(store), tree, Path(name, str(number)))))
            )
            ledger.redo(f"redo {number}", any_chat)
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        verdict = "met" if ours <= 2 * theirs else "MISSED"
        yield (
            f"putting back {RESTORED:,} files, and git with a sync of each (median of 3)",
            f"{ours:.1f} and {theirs:.1f} s, {ours / theirs:.1f}x; target 2x {verdict}",
        )


def status_meanwhile():
    with fresh_rig() as rig:
        claude = Claude(rig)
        (site := rig.folder / "site").mkdir()
        fill(rig.home.work, RESTORED)
        rig.start(preset="claude", projects=site)
        claude.cue("sh", "rm -r [0-9]*")
        rig.tell("do:sh,done")
        until(lambda: any(text.startswith("Changed") for text in rig.said()))
        rig.tell("/undo all")
        command(rig, "/project site")
        times = []
        while not any(text.startswith("Put back") for text in rig.said()):
            times.append(timed(lambda: command(rig, "/status")))
            time.sleep(0.1)
        yield f"/status in another project meanwhile, {len(times)} times", spread(times)
        rig.stop()


def past_a_limit(limit, count, large_files):
    with fresh_rig() as rig:
        claude = Claude(rig)
        for number in range(count):
            (folder := rig.home.work / str(number // 100)).mkdir(parents=True, exist_ok=True)
            with open(folder / f"{number}.js", "wb") as file:
                file.truncate(10 << 20 if number < large_files else 0)  # This takes no room.
        rig.start(preset="claude")
        sizes = []
        for number in range(MESSAGES):
            claude.cue("sh", "true")
            rig.tell(f"do:sh,done-{number}")
            until(lambda number=number: f"done-{number}" in rig.said())
            sizes.append(psutil.Process(rig.process.pid).memory_info().rss >> 20)
        assert sum(limit in text for text in rig.said()) == 1
        yield (
            f"past {limit}: most memory in the first and last 10 of {MESSAGES} messages",
            f"{max(sizes[:10])} and {max(sizes[-10:])} MiB",
        )
        rig.stop()


def measure():
    yield from restoring()
    yield from status_meanwhile()
    yield from past_a_limit("4 GiB", 40_000, 450)
    yield from past_a_limit("200,000 files", 201_000, 0)
    for count in (1000, 50_000):
        yield from repeats(count)
    yield from delays()
    yield from growth()
