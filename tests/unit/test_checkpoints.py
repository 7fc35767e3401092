"""Recording a project and putting it back, with real git."""

import contextlib
import os
import random
import shutil
import stat
import subprocess
import time
from types import SimpleNamespace

import pytest

from bridge.agents.checkpoints import keeper, snapshots
from bridge.agents.checkpoints import ledger as ledgers
from bridge.agents.checkpoints.ledger import HasChanged, Ledger
from bridge.agents.checkpoints.snapshots import NoCheckpoint

NAMES = ["a", "b.log", "src", "deep", "-rf", "*", ":(top)", "new\nline", "中文", 'q"uote', " "]


def tree(folder):
    """Returns all that is in a folder: each name's mode, and its bytes or where it leads."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + files):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, folder)] = (oct(mode), content)
    return found


def git(folder, *words):
    identity = ["-c", "user.name=Olive", "-c", "user.email=olive@example.com"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


class Project:
    def __init__(self, folder):
        self.root = folder / "shop"
        self.root.mkdir(parents=True)
        self.store = folder / "store"
        self.ledger = Ledger(self.store, self.root, [self.root / "inbox", self.root / ".env.own"])
        self._commands = 0

    def put(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content.encode())

    def run(self, work):
        self.ledger.start_run(self.ledger.record())
        subprocess.run(work, shell=True, cwd=self.root, check=True) if isinstance(work, str) else work()
        return self.ledger.end_run()

    def go(self, is_undo=True):
        self._commands += 1
        return self.ledger.go(str(self._commands), is_undo=is_undo)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def stir(root, chance, count, with_ignores):
    for _ in range(count):
        folders = [root, *(it for it in sorted(root.rglob("*")) if it.is_dir() and it.resolve() == it)]
        path, what = (
            chance.choice(folders) / chance.choice(NAMES),
            chance.choice("fffffddlmmx" + "i" * with_ignores),
        )
        if what == "i":
            (root / ".gitignore").write_text(chance.choice(["", "*.log\n", "src/\n", "a\n"]))
        elif what == "m":
            if path.is_file() and not path.is_symlink():
                path.chmod(chance.choice([0o600, 0o644, 0o755, 0o444]))
        else:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
            if what == "f":
                path.write_bytes(chance.choice([b"", b"one\r\n", b"two\r\n", chance.randbytes(20)]))
            elif what == "d":
                path.mkdir(chance.choice([0o700, 0o755]))
            elif what == "l":
                path.symlink_to(chance.choice(["a", "src", "nowhere", str(root.parent / "outside")]))


@pytest.mark.parametrize("seed", range(30))
def test_undo_and_redo_give_back_exactly_the_trees(project, seed):
    chance, root = random.Random(seed), project.root.resolve()
    (outside := root.parent / "outside").mkdir()
    stir(root, chance, 25, with_ignores=False)
    before = tree(root)
    project.run(lambda: (stir(root, chance, 12, with_ignores=False), (root / "last").touch()))
    after = tree(root)
    assert (project.go().left, tree(root)) == ([], before)
    assert (project.go(is_undo=False).left, tree(root), tree(outside)) == ([], after, {})


@pytest.mark.parametrize("seed", range(30))
def test_whatever_is_ignored_no_file_is_lost(project, seed):
    def files():
        return {name: it for name, it in tree(root).items() if it[1] is not None}

    chance, root = random.Random(seed), project.root.resolve()
    stir(root, chance, 25, with_ignores=True)
    before = files()
    project.run(lambda: (stir(root, chance, 12, with_ignores=True), (root / "last").touch()))
    after = files()
    with contextlib.suppress(HasChanged):  # A folder that must make way may hold ignored files.
        project.go()
        undone = files()
        assert all(
            undone.get(name) in (before.get(name), after.get(name)) for name in before | after | undone
        )
        assert all(name in undone for name in before.keys() & after.keys()) and "last" not in undone
        project.go(is_undo=False)
    assert files() == after


@pytest.mark.parametrize("seed", range(6))
def test_a_step_that_is_cut_short_anywhere_is_finished_and_goes_no_further(project, monkeypatch, seed):
    def counted(operation):
        def run(*arguments, **options):
            operation(*arguments, **options)
            taken.append(operation)
            if len(taken) == cut_at:
                raise SystemExit

        return run

    chance, root, taken, cut_at = random.Random(seed), project.root.resolve(), [], 0
    project.run(lambda: stir(root, chance, 25, with_ignores=False))
    before = tree(root)
    project.run(lambda: (stir(root, chance, 12, with_ignores=False), (root / "last").touch()))
    for name in ("rename", "unlink", "rmdir", "mkdir"):
        monkeypatch.setattr(os, name, counted(getattr(os, name)))
    for step in range(1, 100, 3):
        taken[:], cut_at = [], step
        with contextlib.suppress(SystemExit):
            project.ledger.go(f"undo {step}", is_undo=True)
        was_cut, cut_at = len(taken) >= step, 0
        project.ledger.go(f"undo {step}", is_undo=True)
        assert tree(root) == before
        if not was_cut:
            break
        project.go(is_undo=False)


def test_later_work_is_never_overwritten(project):
    project.run("echo a > a; echo b > b")
    project.put({"b": "typed at the desk"})
    with pytest.raises(HasChanged) as refusal:
        project.go()
    assert refusal.value.args == ("b",) and sorted(tree(project.root)) == ["a", "b"]


def test_a_file_that_was_there_is_never_deleted(project, monkeypatch):
    monkeypatch.setattr(snapshots, "LARGEST_FILE", 100)
    project.put(
        {".gitignore": ".env\nkey\n", ".env": "secret", "key": "k", "big": "x" * 200, "grows": "small"}
    )
    os.utime(project.root / "key", (1, 1))
    run = project.run(": > .gitignore; echo more >> .env; echo shrunk > big; seq 100 > grows; mv key moved")
    assert (list(run.counts), run.unheld) == ([".gitignore"], ["grows", "moved"])
    assert "secret" not in project.ledger.diff(run) and "cannot cover grows, moved" in keeper.summary(run)
    project.go()
    assert sorted(tree(project.root)) == [".env", ".gitignore", "big", "grows", "moved"]


def test_the_projects_repository_is_only_read_and_none_of_its_programs_runs(project):
    project.put(
        {".gitattributes": "* text eol=crlf filter=spy diff=spy", "kept.log": "1\n", "inbox/turn": ""}
    )
    git(project.root, "init")
    git(project.root, "add", "kept.log")
    git(project.root, "commit", "-m", "first")
    project.put({".gitignore": "*.log", "nested/file": "1\n"})
    git(project.root / "nested", "init")
    for key in ("core.fsmonitor", "filter.spy.clean", "filter.spy.smudge", "diff.spy.textconv"):
        git(project.root, "config", key, f"touch {project.root}/../ran; cat")
    before = tree(project.root)
    run = project.run("echo 2 > kept.log; echo 2 > nested/file; echo 2 > .env.own; echo 2 > inbox/turn")
    assert keeper.summary(run) == "Changed 2 files: kept.log (+1 -1), nested/file (+1 -1)."
    project.ledger.diff(run)
    project.go()
    assert {name for name, it in tree(project.root).items() if before.get(name) != it} == {
        ".env.own",
        "inbox/turn",
    }
    assert not (project.root.parent / "ran").exists()


@pytest.mark.parametrize(("rules", "changed"), [("*.log", ["a"]), ("shop/", ["a", "b.log"])])
def test_a_project_inside_a_repository_follows_its_rules_unless_they_ignore_it(project, rules, changed):
    git(project.root.parent, "init")
    (project.root.parent / ".gitignore").write_text(rules)
    assert list(project.run("touch a b.log").counts) == changed


def test_a_write_that_keeps_the_size_and_the_time_is_seen(project):
    project.put({"a": "1"})
    os.utime(project.root / "a", (1, 1))
    assert project.run(lambda: (project.put({"a": "2"}), os.utime(project.root / "a", (1, 1))))


def test_folders_that_swap_their_names_are_seen_though_no_file_was_touched(project, monkeypatch):
    project.put({"one/a": "1", "two/a": "2"})
    monkeypatch.setattr(snapshots, "time", SimpleNamespace(time=lambda: time.time() + 60))
    assert list(project.run("mv one x; mv two one; mv x two").counts) == ["one/a", "two/a"]


@pytest.mark.parametrize("script", ["mv data/n moved", "mv ../far moved", "mv key moved; echo more >> moved"])
def test_a_file_that_was_only_moved_in_is_never_deleted(project, script):
    project.put({".gitignore": "data/\nkey", "data/n": "1", "key": "2", "../far": "3"})
    for name in ("data/n", "../far"):
        os.utime(project.root / name, (1, 1))
    assert project.run(f"{script}; touch made").unheld == ["moved"]
    project.go()
    assert (project.root / "moved").exists() and not (project.root / "made").exists()


def test_what_is_written_while_the_bridge_is_down_is_no_part_of_a_run(project, monkeypatch):
    monkeypatch.setattr(ledgers, "DYING_SECONDS", 0)
    project.ledger.start_run(project.ledger.record())
    project.put({"the-runs": "1"})
    project.ledger.note_alive()
    time.sleep(0.05)
    project.put({"thesis": "2"})
    run = project.ledger.end_run(was_cut_off=True)
    assert (list(run.counts), run.unheld) == (["the-runs"], ["thesis"])


def test_an_undo_that_the_disk_cut_short_can_be_finished_after_later_runs(project, monkeypatch):
    project.put({"a": "mine"})
    project.run("echo 1 > a; touch b")
    with monkeypatch.context() as full, pytest.raises(OSError):
        full.setattr("bridge.agents.checkpoints.ledger.write_synced", lambda *arguments: open("/", "w"))  # noqa: SIM115
        project.go()
    project.run("touch c")
    assert project.go() and project.go() and tree(project.root).keys() == {"a"}
    assert (project.root / "a").read_text() == "mine"


def test_commits_are_left_alone_and_named(project):
    git(project.root, "init")
    run = project.run(
        lambda: (project.put({"a": ""}), git(project.root, "commit", "--allow-empty", "-m", "x"))
    )
    assert "commits are still there" in keeper.outcome(project.go(), run)


def test_only_the_last_runs_are_kept(project, monkeypatch):
    monkeypatch.setattr(ledgers, "KEPT", 3)
    for number in range(6):
        project.run(f"head -c 100000 /dev/urandom > big; echo {number} > number")
    project.ledger.tidy()
    assert sum(path.stat().st_size for path in project.store.rglob("*") if path.is_file()) < 450_000
    assert [bool(project.go()) for _ in range(4)] == [True, True, True, False]
    assert (project.root / "number").read_text() == "2\n"


@pytest.mark.parametrize("broken", ["index", "git/HEAD", "order.json", "index.lock", "**/*"])
def test_a_broken_store_costs_at_most_one_checkpoint(project, broken):
    project.run("echo 1 > a; mkdir src; echo 1 > src/b")
    for path in [it for it in project.store.glob(broken) if it.is_file()] or [project.store / broken]:
        path.unlink(missing_ok=True)
        path.write_text("nonsense")
    with contextlib.suppress(NoCheckpoint):
        project.run("echo 2 > a")
    project.put({"a": "mine"})
    project.run("echo 3 > a")
    project.go()
    assert (project.root / "a").read_text() == "mine"


def test_a_store_that_has_lost_a_content_touches_nothing(project):
    project.put({"a": "mine"})
    project.run("echo 1 > a; touch b")
    shutil.rmtree(project.store / "git/objects/pack")
    with pytest.raises(NoCheckpoint):
        project.go()
    assert sorted(tree(project.root)) == ["a", "b"]
