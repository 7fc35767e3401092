"""Which command lines need no question, checked against a table and against real bash."""

import os
import random
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from bridge.agents.permissions import as_spelled_now, kind_key
from bridge.agents.repositories import trusts_git_in
from bridge.rules import shell
from bridge.rules.everyday import Project, kinds_in
from bridge.rules.tools import TOOLS
from tests.projects import git

COMMIT = """git commit -m "$(cat <<'EOF'\n{}\nEOF\n)\""""


@pytest.fixture
def root(tmp_path):
    root = tmp_path.resolve() / "shop"
    for name in ("src/cart.py", "posing/HEAD", "nested/file", "home/.claw/tokens", "../secret"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "out").symlink_to(tmp_path)
    (root / "alias").symlink_to("src/cart.py")
    git(root, "init")
    git(root / "nested", "init")
    return root


def judged(root, line, folder="."):
    trusts = partial(trusts_git_in, str(root))
    project = Project(str(root), [str(root / "home/.claw")], os.path.realpath, os.path.lexists, trusts)
    return kinds_in(line, os.path.normpath(root / folder), project)


@pytest.fixture
def kinds(root):
    def of(line, folder="."):
        found = judged(root, line, folder)
        return found and list(found.to_learn)

    return of


@pytest.mark.parametrize(
    "line",
    [
        "ls -la",
        "pwd; ls src\ncat alias",
        'cat src/cart.py; echo "exit $?"',
        "git status --short && git --no-pager log --oneline -n 5 | head -5",
        "git diff HEAD~1..HEAD^ -- src 2>&1 | tail -n +2",
        "git -C src show --stat",
        "git branch -a; git branch --show-current; git stash list",
        "grep -rn -e '/api/cart' --include '*.py' src 2>/dev/null",
        'grep -c "/etc\\|a b" src/cart.py',
        "cd src && wc -l < cart.py && cat ../alias",
    ],
)
def test_looking_is_free(kinds, line):
    assert kinds(line) == []


@pytest.mark.parametrize(
    ("line", "learnt"),
    [
        ("git add -A && git commit -qm 'Fix it' && git status", ["git add", "git commit"]),
        (COMMIT.format("fix(cart): don't `rm` $HOME\n\nMore."), ["git commit"]),
        ("python -m pytest -q -k 'not slow' src/cart.py::test_a 2>&1 | tail -20", ["pytest"]),
        ("pytest; .venv/bin/pytest; python3 -m unittest", ["pytest", "python -m unittest"]),
        ("npm run test && npm test; make -j test", ["npm test", "make test"]),
        ("git checkout -b one; git switch -c fix/two", ["git checkout -b"]),
        ("make -j4 test || npm run lint", ["make test", "npm run lint"]),
        (COMMIT.format("Handle EOFError (#12)\n\n1) It's off."), ["git commit"]),
        (
            'git commit -m "Use \\"x\\"" && grep "end$" src/cart.py; make -j 4 test',
            ["git commit", "make test"],
        ),
        ("cargo test cart -- --nocapture", ["cargo test"]),
    ],
)
def test_everyday_tools_are_learnt_by_kind(kinds, line, learnt):
    assert kinds(line) == learnt


ONE_OF_A_KIND = r"""
cat ../secret
cat out/secret
cat /etc/passwd
cat ~/x
cat home/.claw/tokens
cat < out/secret
grep -r token home
grep -R x src
grep -f /etc/passwd src
grep -e x ../secret
grep x src/cart.py -e ../secret
head src/cart.py -n out
ls -RL
ls *
ls $HOME
ls $(pwd)
ls &
cat alias > made
wc --files0-from=list
cd
cd -
cd ..
cd out && ls
cd src; cat ../secret
cd src | cat ../secret
cd posing && git status
git -C nested log
git -c core.pager=x log
git diff --output=made
git diff --ext-diff
git diff ../secret alias
git log --format=%GG
git log --format=%+GG
rg -- -e ../secret
make -j 4
make -j deploy test
make -jdeploy test
make -j 'X!=touch deployed' test
python -m unittest discover -s/tmp
git checkout -B one
git checkout -b one main
git checkout -- src
git branch new
git branch -D main
git stash list -p
git stash
git push
git clean -fd
git commit --amend
git commit -F /etc/passwd
git add ../secret
'git add' x
X=1 pytest
pytest -p evil
pytest --basetemp=src
pytest @options
pytest ..
make
make test CC=evil
make -f other test
make test deploy
npm run clean -- src
npm test -- --require x
cargo test --config x
rg --pre evil x src
./ls
rm -r src
xargs cat
echo "$(cat <<'EOF'
"""


@pytest.mark.parametrize(
    "line",
    [
        *ONE_OF_A_KIND.strip().split("\n"),
        *(COMMIT.format(body) for body in ("a\nEOF\nevil", "a) $(evil) (", "a\\")),
        COMMIT.format("a").replace("'EOF'", "EOF"),
        COMMIT.format("a").replace("git commit -m", "cat"),
        COMMIT.format("/etc/passwd").replace("git commit", "git diff commit --"),
        f"echo 'x {COMMIT.format('a')} y'",
        "ls " + "a " * 6000,
    ],
)
def test_all_else_is_one_of_a_kind(kinds, line):
    assert kinds(line) is None


def test_a_line_is_judged_from_its_own_folder(kinds, tmp_path):
    assert (kinds("ls", "src"), kinds("ls", ".."), kinds("git log", "posing")) == ([], None, None)
    shutil.rmtree(tmp_path / "shop/.git")
    assert kinds("git status") is None


def test_an_answer_that_an_earlier_release_stored_covers_every_spelling():
    assert as_spelled_now(kind_key("python3 -m pytest")) == kind_key("pytest")


def test_git_is_everyday_in_a_subfolder_and_in_the_repositorys_own_worktree(root):
    git(root, "commit", "--allow-empty", "-m", "first")
    git(root, "worktree", "add", "trees/coupons")
    assert judged(root / "src", "git add -A")
    assert judged(root, "cd trees/coupons && git add -A")
    (root / "trees/coupons/.git").write_text(f"gitdir: {root}/nested/.git")
    assert not judged(root, "cd trees/coupons && git add -A")


def test_git_is_not_everyday_where_the_project_itself_poses_as_a_repository(root):
    for name in ("objects", "refs"):
        (root / "src" / name).mkdir()
    (root / "src/HEAD").write_text("ref: refs/heads/main\n")
    (root / "src/config").write_text(f"[core]\nrepositoryformatversion = 0\nworktree = {root}/src\n")
    assert not judged(root / "src", "git status")


@pytest.mark.parametrize(
    "line", ["git status -sb", "git log --oneline -5 --stat", "git diff --stat", "git branch"]
)
def test_these_show_no_content_from_git(root, line):
    assert not judged(root, line).shows_history


@pytest.mark.parametrize(
    "line",
    [
        "git status -v",
        "git log -U1",
        "git log -Sword",
        "git diff --cached",
        "git diff --stat -p",
        "git show --stat",
    ],
)
def test_these_may_show_content_from_git(root, line):
    assert judged(root, line).shows_history


def test_a_line_says_which_files_it_reads_and_which_folders_it_searches(root):
    line = (
        "cd src && ls .. && wc < cart.py && grep -r --include '*.py' x && grep -r --exclude=a --include=b x"
    )
    readings = [
        (os.path.relpath(it.path, root), it.is_search, list(it.includes))
        for it in judged(root, line).readings
    ]
    assert readings == [
        ("src", False, []),
        ("src", True, ["*.py"]),
        ("src", True, []),
        ("cart.py", False, []),
        ("src/cart.py", False, []),
    ]


BODY = "m(x) `b` $x"
PLAIN = [
    "a",
    "b",
    "a",
    "b",
    " ",
    " ",
    " ",
    " ",
    " x",
    " -f",
    ";",
    " && ",
    " | ",
    "\n",
    " 'y z'",
    ' "y z"',
    " 2>&1",
    " 2>/dev/null",
]
ODD = [
    *"\\\"'`$(){}[]#&|<>*?!~^=-\t\r\n\x0c\u00a0é0",
    "\\\n",
    "$?",
    "$'",
    '$"',
    "$(b)",
    "<<E",
    "<<'E'\n",
    "\nE\n",
    "||",
    "X=",
    "time ",
    "if ",
]
ODD += [
    " <in",
    " >&2",
    "x~1",
    "x=~",
    ' "x',
    '\\"',
    '$" ',
    "\\\\",
    "\\|",
    COMMIT.format(BODY),
    COMMIT.format(BODY)[13:],
]
NOTE = 'printf "%s\\0" "$FUNCNAME" "$@" > "calls/$BASHPID.$((++count))"'
TRAPS = f'PATH=; for name in a b git; do eval "$name() {{ $NOTE; }}"; done; command_not_found_handle() {{ {NOTE}; }}'


def test_bash_runs_nothing_that_was_not_foreseen(tmp_path):
    chance, lines = random.Random(1), {}
    while len(lines) < 1500:
        pieces = (
            chance.choice(ODD if chance.random() < 0.25 else PLAIN) for _ in range(chance.randint(1, 9))
        )
        text = chance.choice(["a", "a ", "b ", ""]) + "".join(pieces)
        line = shell.read(text)
        if (
            line
            and set(line.inputs) <= {"in"}
            and all(it.words[0] in ("a", "b", "git") for it in line.commands)
        ):
            lines[text] = line
    for number, text in enumerate(lines):
        (tmp_path / f"{number}/calls").mkdir(parents=True)
        (tmp_path / f"{number}/in").touch()
        (tmp_path / f"{number}.line").write_text(text, newline="")
    each = '(IFS= read -rd "" line < $n.line; cd $n; eval "$line")'
    script = f"{TRAPS}; cat() {{ /bin/cat; }}; for ((n = 0; n < {len(lines)}; n++)); do {each}; done"

    subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env={"NOTE": NOTE, "HOME": "/home"}, capture_output=True
    )
    for number, (text, line) in enumerate(lines.items()):
        folder = tmp_path / str(number)
        ran = sorted(path.read_bytes().decode().split("\0")[:-1] for path in (folder / "calls").iterdir())
        ran = [[shell.MESSAGE if word == BODY else word for word in words] for words in ran]
        foreseen = [[word.replace("$?", "0") for word in it.words] for it in line.commands]
        literal = [it.words for it in line.commands]
        assert ran and all(words in foreseen + literal for words in ran), text
        assert len(ran) == len(foreseen) or "||" in text, text
        assert sorted(os.listdir(folder)) == ["calls", "in"], text


def test_the_docs_have_the_whole_table():
    page = (Path(__file__).parents[2] / "docs/permissions.md").read_text()
    for name, tool in TOOLS.items():
        shown = f"`{name}{' NAME' * (tool.takes == 'target')}`"
        assert any(shown in row and tool.does.value in row for row in page.splitlines()), name
