"""Scratch projects for the tests of checkpoints: comparing whole trees, stirring them, and running a ledger on one."""

import os
import shutil
import stat
import subprocess

from bridge.agents.checkpoints.ledger import Ledger
from bridge.rules.undoing import Wrote, wish_in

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


def any_chat(chat_id):
    return True


class Project:
    def __init__(self, folder):
        self.root = folder.resolve() / "shop"
        self.root.mkdir(parents=True, exist_ok=True)
        self.store = folder / "store"
        self.ledger = Ledger(self.store, self.root, [self.root / "inbox", self.root / ".env.own"])
        self._commands = 0

    def put(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content.encode())

    def run(self, work=":", *, edits=None, wrote=Wrote.ANYTHING):
        """Plays a run that makes those edits, and then runs a shell line or a function."""
        self.ledger.start_run(self.ledger.record())
        self.put(edits or {})
        if isinstance(work, str):
            subprocess.run(work, shell=True, cwd=self.root, check=True)
        else:
            work()
        return self.ledger.end_run(wrote, [str(self.root / name) for name in edits or ()])

    def undo(self, argument=""):
        self._commands += 1
        return self.ledger.undo(str(self._commands), wish_in(argument), any_chat)

    def redo(self):
        self._commands += 1
        return self.ledger.redo(str(self._commands), any_chat)

    def diff(self, argument=""):
        return self.ledger.diff(wish_in(argument), any_chat)

    def files(self):
        return {name: it for name, it in tree(self.root).items() if it[1] is not None}

    def names(self):
        return sorted(name for name in self.files() if not name.startswith(".git/"))

    def stored_bytes(self):
        return sum(path.stat().st_size for path in self.store.rglob("*") if path.is_file())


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
