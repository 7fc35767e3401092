"""A real CLI in a pseudo-terminal, with its owner at the keys and the scripted model behind it."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import pexpect
import psutil
import pyte

from bridge.rules.routing import READING_TIME
from tests.process.phone import heard, open_question
from tests.real_hosts.clis import put
from tests.real_hosts.model import Tool
from tests.real_hosts.steps import needing_permission
from tests.rig import PATIENCE, until

ROWS, COLUMNS = 50, 200
BIN = Path(sys.executable).parent
ESC, ENTER, RIGHT = "\x1b", "\r", "\x1b[C"
AT_REST = "Nothing more to do."  # what the model says when it has no step to take
# pyte does not know the modern sequences for the keyboard, nor the questions about what a terminal can do.
UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[[<>=][\d;]*[a-z]|\x1b\[\?[\d;]*(?:[umnq]|\$p)|\x1b[P_].*?\x1b\\")


class Manner(NamedTuple):
    """How one CLI is started, and how its screen is read and answered."""

    flags: tuple
    ready: str  # on the screen once it takes a line
    asking: str  # on the screen while a permission prompt is open
    once: tuple  # the keys that allow a command once
    always: tuple  # and those that allow it from then on


MANNERS = {
    "claude": Manner(("--permission-mode", "manual"), "❯", "Do you want to proceed", ("1",), ("2",)),  # noqa: RUF001
    "codex": Manner((), "›", "Would you like to run", ("y",), ("y",)),  # noqa: RUF001
    "gemini": Manner(("-m", "flash"), "Type your message", "Allow execution", ("1",), ("2",)),
    "opencode": Manner((), "Ask anything", "Permission required", (ENTER,), (RIGHT, ENTER, ENTER)),
}


class Answer(NamedTuple):
    """A step in which the model answers its newest turn, in the way that it was told to."""

    words: str


def text_of(request):
    """Returns every string in a request, without the line numbers that Claude Code puts on a file."""
    if isinstance(request, str):
        return re.sub(r"(?m)^ *\d+[\t→]", "", request)
    parts = request.values() if isinstance(request, dict) else request if isinstance(request, list) else ()
    return "\n".join(map(text_of, parts))


class Terminal:
    """The CLI in the project "shop", set to ask before it runs a command.

    The model follows plans. Each begins when its cue is in the conversation, so no test depends on which of two
    things reaches the model first. A step is as in `Model.script`, or an `Answer`, and a function gets plain text.
    """

    def __init__(self, agent):
        self.agent, self.rig, self.name = agent, agent.rig, agent.name
        self.manner = MANNERS[self.name]
        self.project = self.rig.folder / "shop"
        # Claude Code keeps what is allowed at the root of the repository, which must not be one that tests share.
        subprocess.run(["git", "init", "--quiet", self.project], env=self.rig.env, check=True)
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self.process = None
        self.conversation = ""  # as the model was last sent it
        self._plans = {}
        self._outputs_read = set()
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # short enough for a socket
        agent.model.script = [self._step]
        self._skip_first_run()

    def _skip_first_run(self):
        user = self.rig.folder
        if self.name == "claude":
            seen = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
            trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
            put(user / ".claude.json", seen | {"projects": trusted})
            put(user / ".claude/settings.json", {})
        elif self.name == "codex":
            config = user / ".codex/config.toml"
            trusted = f'[projects."{self.project}"]\ntrust_level = "trusted"\n'
            # The bridge's home is under /tmp, where the sandbox would otherwise let a command write.
            sandbox = "[sandbox_workspace_write]\nexclude_slash_tmp = true\n"
            put(config, config.read_text().partition("[mcp_servers")[0] + trusted + sandbox)
        elif self.name == "gemini":
            settings = json.loads((user / ".gemini/settings.json").read_text())
            put(user / ".gemini/settings.json", {key: settings[key] for key in ("security", "privacy")})
            put(user / ".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})
        else:
            put(self.project / "opencode.json", {"permission": {"bash": "ask"}})

    # The screen and the keys

    def open(self, *words):
        env = {name: value for name, value in self.rig.env.items() if name != "CLAW_HOME"}
        env |= {"TERM": "xterm-256color", "PATH": f"{env['PATH']}{os.pathsep}{BIN}"}
        env |= dict.fromkeys(("TMPDIR", "XDG_RUNTIME_DIR"), self._scratch.name)
        self.process = pexpect.spawn(
            self.name, [*words, *self.manner.flags], cwd=self.project, env=env, dimensions=(ROWS, COLUMNS)
        )
        self.screen.write_process_input = self.process.send  # Codex asks where the cursor is.
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        stream = pyte.ByteStream(self.screen)
        with contextlib.suppress(pexpect.EOF, OSError, ValueError):
            while True:
                output = self.process.read_nonblocking(65536, None)
                with contextlib.suppress(TypeError):  # An unknown sequence was split between two reads.
                    stream.feed(UNKNOWN_TO_PYTE.sub(b"", output))

    @property
    def text(self):
        rows = ("".join(self.screen.buffer[y][x].data for x in range(COLUMNS)) for y in range(ROWS))
        return "\n".join(filter(None, map(str.rstrip, rows)))

    def shows(self, words):
        until(lambda: words in self.text, PATIENCE, 0.1)

    def press(self, *keys):
        for key in keys:
            time.sleep(1)  # A new dialog ignores a key, and an Enter straight after text is part of a paste.
            self.process.send(key)

    def type(self, words):
        """Types words without entering them. A CLI that is still starting drops keys, so they may be typed again."""

        def have_appeared():
            self.press("\x15" + words if tries else words)  # Ctrl-U clears the line.
            tries.append(words)
            with contextlib.suppress(AssertionError):
                return until(lambda: words[:20] in self.text, 10, 0.1)
            return False

        tries = []
        until(have_appeared, PATIENCE)

    def enter(self, line, *steps):
        self.plan(line, *steps)
        self.type(line)
        self.press(ENTER)

    def is_asking(self):
        return self.manner.asking in self.text

    def allow(self, *, always=False):
        self.shows(self.manner.asking)
        self.press(*(self.manner.always if always else self.manner.once))

    def close(self):
        """Ends the CLI and all that it started. Codex's server leaves the process tree, but keeps the environment."""
        if self.process:
            with contextlib.suppress(pexpect.ExceptionPexpect):  # It gives a process only 0.1 s to die.
                self.process.close(force=True)

        def is_all_gone():
            processes = psutil.process_iter(["environ"])
            ours = [it for it in processes if (it.info["environ"] or {}).get("XDG_RUNTIME_DIR") == scratch]
            for process in ours:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            return not ours

        scratch = self._scratch.name
        until(is_all_gone, pause=0.1)
        self._scratch.cleanup()

    # The model

    def plan(self, cue, *steps):
        self._plans[cue] = list(steps)

    def _step(self, request):
        body = json.loads(request)
        if "single-line task title" in request or (self.name == "claude" and not body.get("tools")):
            return "A title"
        self.conversation = text = text_of(body)
        # Of a background command, Claude Code gives only the path of the output.
        if unread := set(re.findall(r"<output-file>(/.*?)</output-file>", text)) - self._outputs_read:
            self._outputs_read |= unread
            return [Tool("Read", {"file_path": path}) for path in unread]
        steps = next((steps for cue, steps in list(self._plans.items()) if steps and cue in text), [AT_REST])
        step = steps.pop(0)
        step = step(text) if callable(step) else step
        return self._answer(text, step.words) if isinstance(step, Answer) else step

    def _answer(self, text, words):
        if self.name == "codex":
            return words
        form = r"(?m)^(.*)\n\n(.* listen --turn \w{26}) (<<'\w+'\nyour answer\n\w+|'your answer')"
        how, command, blank = re.findall(form, text)[-1]
        filled = blank.replace("your answer", words) if blank.startswith("<<") else shlex.quote(words)
        return self._run_as_told(f"{command} {filled}", how)

    def _listen(self, text):
        return self._run_as_told(*re.findall(r"(?m)^(\S*claw-bridge listen)\n\n(.*)", text)[-1])

    def _run_as_told(self, command, how):
        options = {"run_in_background": True} if "run_in_background" in how else {}
        if timeout := re.search(r"timeout (\d+)", how):
            options["timeout"] = int(timeout[1])
        tool = self.agent.cli.shell(command)
        return tool._replace(arguments=tool.arguments | options)

    def asking_to_run(self, command):
        return needing_permission(self.agent, command)

    # The phone

    @property
    def attach_command(self):
        """Codex runs a command in a login shell, which may reset PATH."""
        program = BIN / "claw-bridge" if self.name == "codex" else "claw-bridge"
        return shlex.join([str(program), "attach", "--home", str(self.rig.home.root)])

    def attached(self):
        return json.loads(self.rig.cli("status", "--json").stdout)["attached"]

    def attach(self):
        """Opens the CLI, has it attach, and allows only what `attach` says that the owner must."""
        self.open()
        self.shows(self.manner.ready)
        then = "I am attached." if self.name == "codex" else self._listen
        self.enter("Attach to my phone.", self.asking_to_run(self.attach_command), then)
        self.allow(always=self.name != "claude")
        heard(self.rig, "now answers here")
        if self.name == "claude":
            self.shows("again for: claw-bridge listen")
            self.allow(always=True)
        if self.name != "codex":
            until(lambda: "It is listening" in self.agent.command("/status"), PATIENCE, 0.5)
        if self.name in ("claude", "codex"):
            self.shows(AT_REST if self.name == "claude" else then)

    def order(self, words, *steps):
        """Sends the owner's words from the phone, and has the model take those steps once it is given them."""
        self.plan(words, *steps)
        return self.rig.tell(words)

    def answer_on_phone(self, subject, answer):
        until(lambda: subject in open_question(self.rig))
        time.sleep(READING_TIME + 0.1)
        self.rig.tell(answer)
