"""Records each scenario from each real CLI. Only `make transcripts` runs this, and a failure changes no file."""

import json
import subprocess

import pytest

from tests.real_hosts.agent import HERE as HOSTS
from tests.real_hosts.agent import Agent
from tests.real_hosts.clis import CLIS
from tests.real_hosts.model import Model
from tests.real_hosts.steps import needing_permission
from tests.transcripts.player import append, read_lines
from tests.transcripts.scenarios import SCENARIOS, Chat, Run, transcript_of
from tests.transcripts.tidy import tidied


class Recording(Chat):
    def __init__(self, rig, name):
        self.log, self.real = rig.folder / "channel.jsonl", HOSTS / "node_modules/.bin" / name
        super().__init__(rig, name, "tap.py", self.log, self.real)

    def wait_for_mark(self, name):
        super().wait_for_mark(name)
        append(self.log, {"mark": name})


@pytest.mark.parametrize("title", [title for title, scenario in SCENARIOS.items() if scenario.script])
@pytest.mark.parametrize("name", CLIS)
def test_record(rig, name, title):
    scenario = SCENARIOS[title]
    with Model() as model:
        agent, chat = Agent(name, rig, model), Recording(rig, name)
        model.script = [
            needing_permission(agent, step.command) if isinstance(step, Run) else step
            for step in scenario.script
        ]
        chat.play(scenario)
        model.shutdown()
    assert {path.name for path in agent.workdir.glob("[!.]*")} == set(scenario.makes)

    version = subprocess.check_output([chat.real, "--version"], env=rig.env, text=True).strip()
    lines = [{"note": f"`make transcripts` recorded this from {name}, whose version was: {version}"}]
    lines += tidied(read_lines(chat.log), rig, chat.prompts)
    path = transcript_of(name, title)
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(line, ensure_ascii=False)}\n" for line in lines), "utf-8")
