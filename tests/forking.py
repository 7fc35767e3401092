"""Starts a bridge by a fork of a process that has the libraries loaded, since loading them is much of a test's cost.

The bridge's own modules are loaded afresh each time, so that a patch and a late import work as in a real start.
"""

import multiprocessing
import os
import subprocess
import sys
import time

LIBRARIES = (
    "argparse asyncio difflib dotenv requests sqlite3 tomllib ulid watchfiles websockets.asyncio.client"
)

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(LIBRARIES.split())


class Forked:
    """Runs `python -c SOURCE WORDS`, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, source, words, env, cwd, log):
        self._process = _SERVER.Process(target=_become, args=(source, words, env, cwd, log))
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


def _become(source, words, env, cwd, log):
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    with open(log, "ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["-c", *words]
    exec(source, {"__name__": "__main__"})
