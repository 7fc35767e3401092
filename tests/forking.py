"""Starts a bridge by a fork of a process that has its modules loaded, since loading them is most of a test's cost."""

import multiprocessing
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from bridge import cli

LOADED = [
    "difflib",
    "requests",
    "watchfiles",
    "bridge.cli.run",
    "bridge.daemon.lifetime",
    "bridge.agents.starting",
    *(f"bridge.agents.clis.{name}" for name in ("claude", "codex", "gemini", "opencode")),
    "bridge.programs.descendants",
    "tests.forking",
]

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(LOADED)


class Forked:
    """Runs a patch and then `claw-bridge WORDS`, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, patch, words, env, cwd, log):
        self._process = _SERVER.Process(target=_become, args=(patch, words, env, cwd, log))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate
        self.returncode = None

    def poll(self):
        self.returncode = self._process.exitcode
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("claw-bridge", timeout)
        return self.returncode


def _become(patch, words, env, cwd, log):
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    with open(log, "ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["-c", *words]
    _apply(patch)
    sys.exit(cli.main())


def _apply(patch):
    """Runs a patch. What it replaces in one module is replaced in those that import it, as if they came later."""
    before = {module: dict(vars(module)) for name, module in sys.modules.items() if name.startswith("bridge")}
    exec(patch, {"__name__": "__main__"})
    for module, known in before.items():
        for name in [name for name, old in known.items() if vars(module)[name] is not old]:
            for other, its_own in before.items():
                if name in its_own and its_own[name] is known[name] and _imports(other, name, module):
                    setattr(other, name, vars(module)[name])


def _imports(importer, name, module):
    line = rf"from {module.__name__} import (\([^)]*|.*)\b{name}\b"
    return re.search(line, Path(importer.__file__).read_text())
