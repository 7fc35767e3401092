"""How many questions two everyday tasks of 25 steps ask, on the real CLIs, if each is answered with `always`."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.bench import fresh_rig
from bridge.turns.states import State
from tests.real_hosts.agent import Agent
from tests.real_hosts.clis import CLIS
from tests.real_hosts.model import Model

TARGETS = (5, 1)
FILES = {
    "README.md": "# Shop\n",
    ".gitignore": "__pycache__\n.pytest_cache\n",
    "Makefile": "test:\n\tpython -m pytest -q\n",
    "cart.py": "def total(prices):\n    return sum(prices)\n",
    "test_cart.py": "from cart import total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n",
}
# Each task also writes its two files with the CLI's own tool, before the first line that names them.
FIRST = r"""
ls -la
git status --short
git log --oneline -5
cat README.md
grep -rn "def total" .
head -20 cart.py
wc -l cart.py test_cart.py
cat Makefile
python -m pytest -q
cat tax.py
python -m pytest -q test_cart.py 2>&1 | tail -5
git diff --stat
git add tax.py && git commit -m "Add the tax"
cat test_tax.py
pytest -q -k tax
pytest -x -v test_tax.py::test_tax
python -m pytest --tb=short; echo "exit $?"
make test
git status
git add -A
git diff --cached | head -40
git commit -m "$(cat <<'EOF'⏎Test the tax⏎⏎It's checked (once) by `make test`.⏎EOF⏎)"
git log --oneline | head -3
git show --stat HEAD
git status --short && git diff HEAD~2 --name-only
"""
SECOND = r"""
pwd && ls
git status -sb
git log -3 --format='%h %s'
grep -n "return" cart.py tax.py
grep -rl total --include='*.py' .
tail -n 5 test_cart.py
cat tax.py test_tax.py
make test 2>&1 | tail -3
git show HEAD~1 -- tax.py
head discount.py
pytest -q
git add discount.py
git commit -q -m 'Add a discount'
wc -l test_discount.py
python -m pytest -q test_discount.py -v
pytest --lf -q 2>&1 | tail -20
python -m pytest -k "discount and not tax" -x
python -c "import discount; print(discount.off(10))"
make test
git diff
git add . && git status --short
git commit -m "Test the discount" && git log --oneline -2
git diff HEAD~2..HEAD --stat
ls -1 | wc -l
git status
"""
WRITTEN = {
    "tax.py": "def tax(price):\n    return price / 5",
    "test_tax.py": "def test_tax():\n    assert __import__('tax').tax(5) == 1",
    "discount.py": "def off(price):\n    return price - 1",
    "test_discount.py": "def test_discount():\n    assert __import__('discount').off(2) == 1",
}


def git(folder, *words):
    return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def script(agent, task):
    for line in task.strip().split("\n"):
        for name, text in WRITTEN.items():
            if line in (f"cat {name}", f"head {name}", f"wc -l {name}"):
                yield agent.cli.write(
                    agent.workdir / name, text.replace("\n", "\n+" if agent.name == "codex" else "\n")
                )
        # Codex's sandbox cannot write in `.git`, so its model asks to leave for those commands.
        must_leave = agent.name == "codex" and line.startswith(("git add", "git commit"))
        options = (
            {"sandbox_permissions": "require_escalated", "justification": "It writes in .git"}
            if must_leave
            else {}
        )
        yield agent.cli.shell(line.replace("⏎", "\n"), **options)
    yield "Done."


def measure():
    for name in CLIS:
        with fresh_rig() as rig, Model() as model:
            agent = Agent(name, rig, model)
            rig.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{rig.env['PATH']}"
            agent.workdir.mkdir(exist_ok=True)
            for file, text in FILES.items():
                (agent.workdir / file).write_text(text)
            for words in (
                "init",
                "config user.name Olive",
                "config user.email olive@example.com",
                "add .",
                "commit -m first",
            ):
                git(agent.workdir, *words.split())
            agent.start(progress_seconds=0)
            for number, (task, target) in enumerate(zip((FIRST, SECOND), TARGETS, strict=True), 1):
                before = len(agent.questions())
                fate, _ = agent.as_owner(f"Task {number}", *script(agent, task), answer="always")
                commits = int(git(agent.workdir, "rev-list", "--count", "HEAD"))
                assert (fate, commits) == (State.ANSWERED, 1 + 2 * number), rig.said()
                count = len(agent.questions()) - before
                yield (
                    f"{name}: questions in task {number}",
                    f"{count}; target {target} {'met' if count <= target else 'MISSED'}",
                )
            rig.stop()
            model.shutdown()
