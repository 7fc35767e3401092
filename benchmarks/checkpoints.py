"""A repeat record of a project beside git's own commands for it, what it holds up, and the size of the store."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.bench import fresh_rig
from bridge.agents.checkpoints.keeper import TIDY_EVERY
from bridge.agents.checkpoints.ledger import Ledger
from bridge.agents.checkpoints.snapshots import Repository
from tests.process.fake_claude import Claude

ROUNDS = 7
RUNS = 200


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
        slowest, until = 0, time.monotonic() + 25
        while time.monotonic() < until:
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
            ledger.end_run()
            if number % TIDY_EVERY == 0:
                ledger.tidy()
            sizes.append(mib_in(store))
        yield (
            f"largest store in each half of {RUNS} runs that write 1 MiB",
            f"{max(sizes[: RUNS // 2]):.0f} and {max(sizes[RUNS // 2 :]):.0f} MiB",
        )


def measure():
    for count in (1000, 50_000):
        yield from repeats(count)
    yield from delays()
    yield from growth()
