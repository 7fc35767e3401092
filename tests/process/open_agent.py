"""A stand-in for an agent that is already open: a program in a folder, which runs the commands that it is told to."""

import contextlib
import json
import re
import select
import subprocess
import sys

import psutil

from tests.rig import PATIENCE, PROGRAM

SOURCE = """
import json, subprocess, sys
for words, given in map(json.loads, sys.stdin):
    done = subprocess.run(words, input=given, text=True, capture_output=True)
    print(json.dumps([words, done.returncode, done.stdout, done.stderr]), flush=True)
"""


class OpenAgent:
    def __init__(self, rig, name="shop"):
        self.rig = rig
        self.folder = rig.folder / name
        self.folder.mkdir(exist_ok=True)
        self.turn = None
        env = {name: value for name, value in rig.env.items() if name != "CLAW_HOME"}
        self.process = subprocess.Popen(
            [sys.executable, "-c", SOURCE],
            cwd=self.folder,
            env=env,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def begin(self, *words, stdin=""):
        print(json.dumps([[*PROGRAM, *words], stdin]), file=self.process.stdin, flush=True)

    def has_result(self, seconds=0):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def result(self):
        assert self.has_result(PATIENCE)
        done = subprocess.CompletedProcess(*json.loads(self.process.stdout.readline()))
        assert "Traceback" not in done.stderr, done.stderr
        self.turn = [self.turn, *re.findall(r"listen --turn (\w+)", done.stdout + done.stderr)][-1]
        return done

    def run(self, *words, stdin=""):
        self.begin(*words, stdin=stdin)
        return self.result()

    def attach(self):
        return self.run("attach", "--home", str(self.rig.home.root))

    def take(self, answer=None):
        """Gives any answer to its last turn, and returns the next prompt."""
        done = self.run("listen", *(["--turn", self.turn] if answer else []), stdin=answer or "")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def answer(self, text, *flags):
        return self.run("listen", "--turn", self.turn, text, "--timeout", "0", *flags)

    def quit(self):
        with contextlib.suppress(psutil.Error):
            for process in (whole := psutil.Process(self.process.pid), *whole.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        self.process.wait()
