"""A bridge whose preset is a real CLI, in front of the scripted model."""

import json
import os
import shutil
import time
from pathlib import Path

from bridge.rules.routing import READING_TIME
from bridge.turns.states import State
from tests.real_hosts.clis import CLIS
from tests.real_hosts.model import Tool
from tests.rig import until

HERE = Path(__file__).parent
OVER = (State.ANSWERED, State.SILENT, State.FAILED)


class Agent:
    def __init__(self, name, rig, model):
        self.name, self.cli, self.rig, self.model = name, CLIS[name], rig, model
        self.trace = rig.folder / "a-hook-or-server-ran"
        self.workdir = rig.home.root / "work"
        self.answered = 0
        # The project's own environment is left out of PATH: the bridge must bring `claw-bridge` itself.
        path = [HERE / "node_modules/.bin", Path(shutil.which("node")).parent, "/usr/bin", "/bin"]
        rig.env |= {"PATH": os.pathsep.join(map(str, path)), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        rig.env |= dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"), model.url)
        rig.env |= self.cli.set_up(rig.folder, model.url, ["touch", str(self.trace)])

    def start(self, **settings):
        self.rig.start(
            **{"groups": "on", "preset": self.name, "preset_model": self.cli.model, "context_messages": 0}
            | settings
        )

    def play(self, say, *script, answer=None):
        """Returns what became of the message, and all that the model was sent meanwhile."""
        self.model.script, self.model.requests = list(script), []
        said = say()
        self.wait_for(lambda: self.rig.reason(said) in OVER, answer)
        return self.rig.reason(said), json.dumps(self.model.requests)

    def wait_for(self, probe, answer=None):
        """Meanwhile gives that answer to each request for permission. With none, a request is a failure."""

        def look():
            for question in self.questions()[self.answered :]:
                assert answer, question
                time.sleep(READING_TIME + 0.1)
                self.rig.tell(answer)
                self.answered += 1
            return probe()

        return until(look, 200, 0.1)

    def own(self, tool, **keys):
        """Returns a call of one of the bridge's typed tools."""
        if self.name == "codex":
            return Tool("exec", f"text(await tools.mcp__clawchat__{tool}({json.dumps(keys)}))")
        prefix = {"claude": "mcp__clawchat__", "gemini": "mcp_clawchat_", "opencode": "clawchat_"}[self.name]
        return Tool(prefix + tool, keys)

    def questions(self):
        return [text for text in self.rig.said() if text.startswith(("May I ", "Shall I send"))]

    def command(self, line):
        """Returns the reply to a chat command."""
        before = len(self.rig.said())
        self.rig.tell(line)
        return until(lambda: self.rig.said()[before:])[0]

    def as_owner(self, text, *script, answer=None):
        return self.play(lambda: self.rig.tell(text), *script, answer=answer)

    def as_guest(self, text, *script, group=None):
        return self.play(lambda: self.rig.call_out(self.rig.world.friend, text, group), *script)
