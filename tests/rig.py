"""A real bridge process in a scratch home, beside a sandbox."""

import contextlib
import itertools
import json
import os
import shlex
import sqlite3
import subprocess
import sys
import time

from bridge.basics.faults import Fault
from bridge.clawchat import connect_codes
from bridge.config.home import Home, json_names
from bridge.sandbox.routes import store_file
from bridge.store import pairing
from bridge.store.database import open_for_reading
from bridge.turns import outcomes
from tests.forking import Forked

PROGRAM = [sys.executable, "-m", "bridge"]
MAIN = "from bridge.cli import main\nraise SystemExit(main())"
PATIENCE = 60  # only a failing test waits this long, so a slow machine changes no result


def until(probe, seconds=PATIENCE, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(pause)
    return found


def texts(turn, part="messages"):
    return [line["text"] for line in turn[part]]


def fragments(frame):
    return frame["payload"]["message"]["body"]["fragments"]


def text_of(frame):
    return "".join(
        part.get("text") or f"@{part['display']}" for part in fragments(frame) if "url" not in part
    )


class Rig:
    def __init__(self, folder, sandbox):
        self.folder = folder
        self.sandbox = sandbox
        self.world = sandbox.world
        self.home = Home(folder.resolve() / "home")
        self.home.create()
        self.log_file = folder / "log"
        self.log_file.touch()
        self.process = None
        self.program = PROGRAM
        self.forks = False  # If so, `launch` is quicker, but the interpreter is not a new one.
        # The address is in the environment, so no mistake in a test's .env can reach the real service.
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "CLAW_BASE_URL": sandbox.url}
        self.env["CLAW_HOME"] = str(self.home.root)
        self._serial = itertools.count()

    def configure(self, **settings):
        self.home.env_file.write_text(
            "".join(f"CLAW_{name.upper()}={json.dumps(str(value))}\n" for name, value in settings.items())
        )

    def patch(self, source):
        """Runs this in the bridge's process first, such as to shorten a long timer."""
        self.program = [sys.executable, "-c", f"{source}\n{MAIN}"]

    def script(self, source):
        path = self.folder / f"script{next(self._serial)}.py"
        path.write_text(f"import json, os, pathlib, subprocess, sys, time\n{source}\n")
        return shlex.join([sys.executable, str(path)])

    def cli(self, *words, stdin=""):
        done = subprocess.run(
            [*PROGRAM, *words],
            env=self.env,
            cwd=self.folder,
            input=stdin,
            text=True,
            capture_output=True,
            timeout=PATIENCE,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def pair(self):
        if not self.home.pairing.exists():
            pairing.save(
                self.home,
                connect_codes.redeem(self.sandbox.url, pairing.device(self.home), self.world.code, None),
            )

    def launch(self):
        self.pair()
        if self.forks:
            patch = "" if self.program == PROGRAM else self.program[-1].removesuffix(MAIN)
            self.process = Forked(patch, ["run"], self.env, self.folder, self.log_file)
            return
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.program, "run"],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def start(self, **settings):
        if settings:
            self.configure(**settings)
        until(lambda: not self.world.connection)
        is_new = not self.world.sent
        self.launch()
        until(lambda: (self.world.connection and self.world.sent) or self.process.poll() is not None)
        # The greeting is stored once it is acknowledged. A message sent before that would get ahead of it.
        if is_new and not self.world.mischief.withholds_acks:
            until(
                lambda: (
                    self.process.poll() is not None
                    or self.query("SELECT 1 FROM messages WHERE reason = 'own'")
                )
            )
        assert self.process.returncode is None, self.log

    def query(self, sql, *values):
        with contextlib.closing(open_for_reading(self.home.database)) as database:
            return database.execute(sql, values).fetchall()

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def tell(self, text):
        return self.world.say(self.world.direct, self.world.owner, text)

    def file(self, content, name, mime):
        return store_file(self.world, self.sandbox.url, name, mime, content)

    def send_file(self, content, name, mime):
        return self.world.say(self.world.direct, self.world.owner, self.file(content, name, mime))

    def call_out(self, sender, text, group=None):
        return self.world.say(
            group or self.world.group, sender, self.world.mention(self.world.me), f" {text}"
        )

    def turns(self, folder=None):
        found = []
        for name in json_names(folder or self.home.inbox):
            with contextlib.suppress(FileNotFoundError):
                found.append(json.loads(((folder or self.home.inbox) / name).read_bytes()))
        return found

    def turn_with(self, message_id):
        return until(lambda: [t for t in self.turns() if message_id in (m["id"] for m in t["messages"])])[0]

    def reason(self, message_id):
        query = "SELECT m.reason, t.reason FROM messages m LEFT JOIN turns t ON t.id = turn_id WHERE m.id = ?"
        with contextlib.suppress(
            Fault, sqlite3.OperationalError
        ):  # The first run may be creating the tables.
            return next((outcomes.fate_of(*row) for row in self.query(query, message_id)), None)

    def expect(self, message_id, reason):
        def has_that_fate():
            assert self.process.poll() != 1, "the bridge crashed"
            return self.reason(message_id) == reason

        until(has_that_fate)

    def drop(self, request, name=None):
        name = name or f"{next(self._serial):06}.json"
        (self.home.outbox / ".draft").write_bytes(
            request if isinstance(request, bytes) else json.dumps(request).encode()
        )
        (self.home.outbox / ".draft").rename(self.home.outbox / name)
        return name

    def receipt(self, name, status=None):
        def read():
            with contextlib.suppress(FileNotFoundError):
                receipt = json.loads((self.home.receipts / name).read_bytes())
                return receipt if status in (None, receipt["status"]) else None

        return until(read)

    def ask(self, **request):
        return self.receipt(self.drop(request))

    def frames(self, chat=None):
        """What the agent has sent since its greeting."""
        return [frame for frame in list(self.world.sent.values())[1:] if chat in (None, frame["chat_id"])]

    def said(self, chat=None):
        return [text_of(frame) for frame in self.frames(chat)]

    def calls(self, ending, method=None):
        return [
            call
            for call in self.world.calls
            if call["path"].endswith(ending) and method in (None, call["method"])
        ]

    def all_acknowledged(self):
        return max(self.world.cursors.values(), default=0) == len(self.world.log)

    def on_disk(self, text):
        def holds(path):
            with contextlib.suppress(OSError):
                return text.encode() in path.read_bytes()

        return any(map(holds, self.home.root.rglob("*")))
