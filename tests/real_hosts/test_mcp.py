"""The MCP server, added with each CLI's own `mcp add` and called by its model."""

import json
import subprocess

import pytest

from tests.real_hosts.model import Tool
from tests.real_hosts.steps import offered_names, only
from tests.rig import PROGRAM

TEXT = {"text": "through MCP"}
# For each CLI: how to add a server, how to run one prompt with its tools allowed, and the model's call.
RECIPES = {
    "claude": ("add -s user claw --", "-p go --allowedTools mcp__claw", Tool("mcp__claw__send", TEXT)),
    "codex": (
        "add claw --",
        'exec --skip-git-repo-check -c mcp_servers.claw.default_tools_approval_mode="approve" go',
        Tool("exec", f"text(await tools.mcp__claw__send({json.dumps(TEXT)}))"),
    ),
    "gemini": ("add -s user claw", "--skip-trust -m flash --yolo -p go", Tool("mcp_claw_send", TEXT)),
    "opencode": ("add claw --", "run --title chat go", Tool("claw_send", TEXT)),
}


def test_a_running_agent_sends_through_mcp(agent, rig):
    adding, running, call = RECIPES[agent.name]
    rig.start()
    launcher = rig.folder / "claw-bridge"
    launcher.write_text(f'#!/bin/sh\nexec {" ".join(PROGRAM)} "$@"\n')
    launcher.chmod(0o755)
    project = rig.folder / "project"
    project.mkdir()
    env = {name: value for name, value in rig.env.items() if name != "CLAW_HOME"} | {"PWD": str(project)}
    env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    agent.model.script = [call, "Done."]
    for words in (["mcp", *adding.split(), launcher, "mcp", "--home", rig.home.root], running.split()):
        done = subprocess.run(
            [agent.name, *words],
            cwd=project,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert rig.said() == ["through MCP"]
    assert "message_ids" in json.dumps(agent.model.requests[-1])


@pytest.mark.parametrize(
    "agent", ["codex"], indirect=True
)  # The others pass a server their whole environment.
def test_the_owners_own_server_asks_first_in_a_session(agent, rig, world, live):
    program, *arguments = [*PROGRAM, "mcp", "--home", str(rig.home.root)]
    with (rig.folder / ".codex/config.toml").open("a") as config:
        config.write(f'[mcp_servers.claw]\ncommand = "{program}"\nargs = {json.dumps(arguments)}\n')
        config.write('default_tools_approval_mode = "approve"\nrequired = true\n')
    agent.start(preset_live=live)
    call = Tool("exec", f"text(await tools.mcp__claw__send({json.dumps(TEXT | {'chat_id': world.group})}))")
    _, sent = agent.as_owner("tell them", call, "Not sent.", answer="no")
    assert "denied" in sent and not rig.frames(world.group)


@only("claude")
def test_a_session_is_offered_our_timer_and_none_of_the_clis(agent, live):
    agent.start(preset_live=live, preset_args="--disallowedTools WebFetch")
    _, sent = agent.as_owner("hello", "Hello.")
    assert "mcp__clawchat__do" in offered_names(agent)
    assert not offered_names(agent) & {"ScheduleWakeup", "CronCreate", "WebFetch"}
    assert "ScheduleWakeup" not in sent
