"""Recording a project and putting it back, with real git."""

import contextlib
import os
import random
import shutil
import tarfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from bridge.agents.checkpoints import branches, restoring, snapshots, store, wording
from bridge.agents.checkpoints import ledger as ledgers
from bridge.agents.checkpoints.ledger import InDoubt, NoRun, NoSuchPath, Taken
from bridge.agents.checkpoints.store import NoCheckpoint
from bridge.rules.undoing import Scope, Wish, Wrote
from tests.projects import NAMES, Project, any_chat, git, stir, tree


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("seed", range(30))
def test_undo_and_redo_give_back_exactly_the_trees(project, seed):
    chance, root = random.Random(seed), project.root.resolve()
    (outside := root.parent / "outside").mkdir()
    stir(root, chance, 25, with_ignores=False)
    before = tree(root)
    project.run(lambda: (stir(root, chance, 12, with_ignores=False), (root / "last").touch()))
    after = tree(root)
    project.undo("all")
    assert tree(root) == before
    project.redo()
    assert tree(root) == after
    assert tree(outside) == {}


@pytest.mark.parametrize("seed", range(30))
def test_whatever_is_ignored_no_file_is_lost(project, seed):
    files = project.files
    chance, root = random.Random(seed), project.root.resolve()
    stir(root, chance, 25, with_ignores=True)
    before = files()
    project.run(lambda: (stir(root, chance, 12, with_ignores=True), (root / "last").touch()))
    after = files()
    project.undo("all")
    undone = files()
    assert all(undone.get(name) in (before.get(name), after.get(name)) for name in before | after | undone)
    assert all(name in undone for name in before.keys() & after.keys())
    assert "last" not in undone
    project.redo()
    assert files() == after


@pytest.mark.parametrize("seed", range(40))
def test_no_form_of_undo_destroys_a_byte_that_redo_cannot_bring_back(project, seed):
    """The agent's edits, its commands and someone else all change the tree, during the runs and after them."""
    chance, root = random.Random(seed), project.root
    stir(root, chance, 20, with_ignores=True)
    for number in range(2):
        edits = {f"edited{number}/{name}": str(chance.random()) for name in chance.sample(NAMES, 2)}
        project.run(lambda: stir(root, chance, chance.randint(0, 8), with_ignores=True), edits=edits)
        stir(root, chance, chance.randint(0, 4), with_ignores=True)

    earlier_states = []
    for _ in range(4):
        state = project.files()
        form = chance.choice(["", "all", "edits", f"./{chance.choice(NAMES)}", "edited0", "edited1"])
        if isinstance(project.undo(form), Taken) and project.files() != state:
            earlier_states.append(state)
        assert project.files() == state or earlier_states[-1] is state
    for state in reversed(earlier_states):
        undone = project.files()
        while project.files() == undone:  # A step that put nothing back has nothing to redo.
            assert isinstance(project.redo(), Taken)
        assert project.files() == state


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
            project.ledger.undo(f"undo {step}", Wish(Scope.ALL), any_chat)
        was_cut, cut_at = len(taken) >= step, 0
        project.ledger.undo(f"undo {step}", Wish(Scope.ALL), any_chat)
        assert tree(root) == before
        if not was_cut:
            break
        project.redo()


def test_a_file_that_has_changed_since_stays_and_blocks_no_other(project):
    project.run(edits={"a": "1", "b": "1"})
    project.put({"b": "typed at the desk"})
    assert project.undo().doubts.changed_since == ["b"]
    assert project.names() == ["a", "b"]
    assert "I left what has changed since: b." in wording.reply_to_undo(project.undo("all"), "shop")
    assert project.names() == ["b"]
    assert isinstance(project.undo(), NoRun)


def test_a_file_that_is_saved_while_others_are_put_back_stays(project, monkeypatch):
    def save_meanwhile(self):
        project.put({"a": "saved just now", "made": "saved just now"})

    project.put({"a": "old"})
    project.run(edits={"a": "new", "made": "new"})
    monkeypatch.setattr(restoring.Restoring, "check_store", save_meanwhile)
    assert project.undo().step.done == []
    assert {content for _, content in project.files().values()} == {b"saved just now"}


def test_what_redo_had_to_leave_can_be_redone_later(project):
    project.run(edits={"a": "the agent's", "b": "the agent's"})
    project.undo()
    project.put({"b": "mine"})
    assert project.redo().step.done == ["a"]
    (project.root / "b").unlink()
    project.redo()
    assert (project.root / "b").read_text() == "the agent's"


def test_edits_tests_and_a_commit_leave_nothing_in_doubt(project):
    project.put({".gitignore": "*.log", "cart.py": "old", "test.log": "yesterday"})
    git(project.root, "init")

    def check_and_commit():
        project.put({"test.log": "today"})
        git(project.root, "add", "-A")
        git(project.root, "commit", "-m", "first")

    project.run(check_and_commit, edits={"cart.py": "new"})
    project.run(wrote=Wrote.PERHAPS)
    reply = wording.reply_to_undo(project.undo(), "shop")
    assert reply == "Put back cart.py. /redo takes that back. The run's commits are still there."


def test_a_doubt_touches_nothing_and_is_the_same_when_asked_again(project):
    (project.root / "page").write_text("0")
    project.run("touch made", edits={"page": "1"})
    replies = {wording.reply_to_undo(project.undo(), "shop") for _ in range(2)}
    assert replies == {
        "I have touched nothing yet.\n"
        "Changed by a command, by you or by another program: made.\n"
        "New, and so would be deleted: made.\n\n"
        "/undo all takes back the changes to made, page.\n"
        "/undo edits takes back only the agent's edits: page.\n"
        "/undo PATH takes back one file or folder."
    }
    assert project.names() == ["made", "page"]


def test_after_undo_edits_all_means_the_same_run_and_a_plain_undo_the_one_before(project):
    project.run(edits={"first": "1"})
    project.run("touch made", edits={"second": "1"})
    project.undo("edits")
    assert project.names() == ["first", "made"]
    project.undo("all")
    assert project.names() == ["first"]
    project.redo()
    project.undo()
    assert project.names() == ["made"]


def test_the_forms_that_a_doubt_offers_mean_the_run_that_it_names(project):
    project.run("touch first")
    project.run("touch made", edits={"second": "1"})
    project.undo("edits")
    assert project.undo().files == ["first"]
    project.undo("all")
    assert project.names() == ["made"]


@pytest.mark.parametrize("typed", ["web", "web/", "./web", "`web`", "web.", "{root}/web"])
def test_a_path_takes_one_folder_and_leaves_the_rest(project, typed):
    project.run("mkdir web; touch web/a webs")
    project.undo(typed.format(root=project.root))
    assert sorted(tree(project.root)) == ["webs"]
    assert project.undo("../shop") == NoSuchPath(["webs"])


def test_a_run_with_no_recorded_file_is_not_skipped_unasked_and_pushes_out_none(project, monkeypatch):
    monkeypatch.setattr(ledgers, "KEPT", 2)
    project.put({".gitignore": "local"})
    project.run(edits={"first": "1"})
    project.run(edits={"good": "1"})
    for _ in range(3):
        project.run("echo bad >> local")
    assert project.undo().doubts.skips_a_run
    project.undo("all")
    project.undo()
    assert project.names() == [".gitignore", "local"]


def test_a_run_whose_record_failed_is_not_skipped_unasked(project):
    project.run(edits={"good": "1"})
    project.ledger.start_run(None)
    project.ledger.end_run(Wrote.ANYTHING)
    assert project.undo().doubts.skips_a_run


def test_a_run_that_only_looked_has_no_checkpoint(project):
    assert project.run("touch by-the-owner", wrote=Wrote.NOTHING) is None
    assert project.undo() == NoRun()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("rm big", "I have no copy of what has gone: big."),
        ("echo more >> big", "I cannot take back the change to big."),
        ("rm -r build", "I have no copy of what has gone: build."),
        ("rm -rf .git", "I have no copy of what has gone: .git."),
        ("rm -rf .git; git init -q", "I have no copy of what has gone: .git."),
        ("git switch -qc coupons", "The project is now on the branch coupons."),
        ("echo 2 > build/cache; touch new.log; rm -r inbox", ""),
    ],
)
def test_a_run_names_what_cannot_be_put_back(project, monkeypatch, script, said):
    monkeypatch.setattr(snapshots, "LARGEST_FILE", 100)
    project.put({".gitignore": "build/\n*.log", "build/cache": "1", "big": "x" * 200, "inbox/a.log": ""})
    git(project.root, "init")
    git(project.root, "commit", "--allow-empty", "-m", "first")
    assert wording.summary(project.run(script)) == said


def test_an_edit_of_an_ignored_file_is_named_and_is_a_doubt(project):
    project.put({".gitignore": "local/"})
    project.run(edits={"page": "1", "local/site.toml": "1"})
    assert project.undo().doubts.beyond_reach == ["local/site.toml"]


def test_a_switch_of_branch_is_a_doubt_and_no_commit(project):
    git(project.root, "init", "-b", "main")
    git(project.root, "commit", "--allow-empty", "-m", "first")
    git(project.root, "switch", "-c", "coupons")
    git(project.root, "commit", "--allow-empty", "-m", "theirs")
    git(project.root, "switch", "main")
    assert not project.run("git switch -q coupons", edits={"page": "1"}).has_commits
    assert project.undo().doubts.is_other_branch
    git(project.root, "switch", "main")
    assert isinstance(project.undo(), Taken)


def test_a_private_file_comes_back_though_ignored_and_no_diff_shows_it(project):
    project.put({".gitignore": ".env\nvault/", ".env": "KEY=the-only-copy", "vault/tls.key": "k"})
    run = project.run("cp .env backup; rm -r .env vault; echo open > notes")
    assert run.gone == ["vault"]
    diff = project.diff()
    assert diff.private == [".env", "backup"]
    assert "+open" in diff.text
    assert "the-only-copy" not in diff.text
    project.undo("all")
    assert (project.root / ".env").read_text() == "KEY=the-only-copy"


def test_a_linked_worktrees_excludes_hold(tmp_path):
    main, linked = Project(tmp_path / "main"), Project(tmp_path / "linked")
    git(main.root, "init")
    git(main.root, "commit", "--allow-empty", "-m", "first")
    git(main.root, "worktree", "add", str(linked.root))
    main.put({".git/info/exclude": "local.db"})
    assert list(linked.run("touch page local.db").counts) == ["page"]


@pytest.mark.parametrize("git_fails", [True, False])
def test_a_file_that_changes_while_it_is_read_is_left_out_and_costs_no_other(project, monkeypatch, git_fails):
    def git_beside_a_writer(self, folder, *arguments, lines=(), **options):
        if "--add" in arguments and "busy" in lines:
            project.put({"busy": "x" * len(writes)})
            writes.append(1)
            if git_fails:
                (project.store / "index.lock").touch()
                raise store.GitFailed("")
        return real_git(self, folder, *arguments, lines=lines, **options)

    real_git, writes = store.Repository.git, [1, 1]
    monkeypatch.setattr(store.Repository, "git", git_beside_a_writer)
    project.put({"busy": ""})
    assert list(project.run(edits={"page": "1"}).counts) == ["page"]


def test_a_record_that_would_take_the_reserve_writes_nothing(project, monkeypatch):
    project.run("touch small")
    stored = project.stored_bytes()
    (project.root / "photo").write_bytes(os.urandom(1 << 20))
    free = SimpleNamespace(free=store.SPARE_BYTES + (1 << 19))
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: free)
    with pytest.raises(NoCheckpoint, match="nearly full"):
        project.ledger.record()
    assert project.stored_bytes() == stored


def test_the_first_pack_goes_with_its_files(project):
    (project.root / "video").write_bytes(os.urandom(1 << 20))
    project.put({"page": "old"})
    project.ledger.record()
    (project.root / "video").unlink()
    project.run(edits={"page": "new"})
    project.ledger.tidy()
    assert project.stored_bytes() < 100_000
    project.undo()
    assert (project.root / "page").read_text() == "old"


@pytest.mark.parametrize(
    "release", sorted(Path(__file__).parents[1].glob("fixtures/checkpoints-*")), ids=lambda path: path.name
)
def test_the_checkpoints_of_every_release_open_and_are_in_doubt(tmp_path, release):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path, filter="data")
    project = Project(tmp_path)
    assert list(project.ledger.end_run(Wrote.ANYTHING).counts) == ["cut-off"]
    project.undo("all")
    project.redo()
    project.undo("all")
    assert isinstance(project.undo(), InDoubt)
    assert "+second" in project.diff().text
    project.redo()
    project.redo()
    assert project.names() == ["cut-off", "page", "undone"]
    for _ in range(4):
        project.undo("all")
    assert project.names() == []


def test_a_file_that_was_there_is_never_deleted(project, monkeypatch):
    monkeypatch.setattr(snapshots, "LARGEST_FILE", 100)
    project.put(
        {".gitignore": ".env\nkey\n", ".env": "secret", "key": "k", "big": "x" * 200, "grows": "small"}
    )
    os.utime(project.root / "key", (1, 1))
    run = project.run(": > .gitignore; echo more >> .env; echo shrunk > big; seq 100 > grows; mv key moved")
    assert (list(run.counts), run.unheld) == ([".env", ".gitignore"], ["big", "grows", "moved"])
    assert run.gone == ["key"]
    project.undo("all")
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
    assert wording.summary(run) == "Changed 2 files: kept.log (+1 -1), nested/file (+1 -1)."
    project.diff()
    project.undo("all")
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
    project.undo("all")
    assert (project.root / "moved").exists() and not (project.root / "made").exists()


def test_what_is_written_while_the_bridge_is_down_is_no_part_of_a_run(project, monkeypatch):
    monkeypatch.setattr(ledgers, "DYING_SECONDS", 0)
    project.ledger.start_run(project.ledger.record())
    project.put({"the-runs": "1"})
    project.ledger.note_alive()
    time.sleep(0.05)
    project.put({"thesis": "2"})
    run = project.ledger.end_run(Wrote.ANYTHING, was_cut_off=True)
    assert (list(run.counts), run.unheld) == (["the-runs"], ["thesis"])


def test_an_undo_that_the_disk_cut_short_can_be_finished_after_later_runs(project, monkeypatch):
    def fail_on_a_draft(path, *rest, write=restoring.files.write_synced):
        if path.name.startswith(restoring.DRAFT):
            raise OSError(28, "No space left on device")
        write(path, *rest)

    project.put({"a": "mine"})
    project.run("echo 1 > a; touch b")
    with monkeypatch.context() as full, pytest.raises(OSError):
        full.setattr(restoring.files, "write_synced", fail_on_a_draft)
        project.undo("all")
    project.run("touch c")
    project.undo("all")
    project.undo("all")
    assert project.names() == ["a"]
    assert (project.root / "a").read_text() == "mine"


def test_only_the_last_runs_are_kept(project, monkeypatch):
    monkeypatch.setattr(ledgers, "KEPT", 3)
    for number in range(6):
        project.run(f"head -c 100000 /dev/urandom > big; echo {number} > number")
    project.ledger.tidy()
    assert project.stored_bytes() < 450_000
    assert [isinstance(project.undo("all"), Taken) for _ in range(4)] == [True, True, True, False]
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
    project.undo("all")
    assert (project.root / "a").read_text() == "mine"


def test_a_store_that_has_lost_a_content_touches_nothing(project):
    project.put({"a": "mine"})
    project.run("echo 1 > a; touch b")
    shutil.rmtree(project.store / "git/objects/pack")
    with pytest.raises(NoCheckpoint):
        project.undo("all")
    assert sorted(tree(project.root)) == ["a", "b"]


def test_an_empty_git_folder_above_a_project_is_no_repository(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "shop").mkdir()
    assert branches.top_of(tmp_path / "shop") != tmp_path
