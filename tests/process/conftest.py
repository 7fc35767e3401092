import os
import signal

import pytest

from tests.process.fake_claude import Claude, is_alive
from tests.process.open_agent import OpenAgent


@pytest.fixture
def claude(rig):
    claude = Claude(rig)
    del rig.env["CLAW_CHECKPOINTS"]
    yield claude
    rig.kill()
    for pid in filter(is_alive, claude.noted("child")):
        os.kill(pid, signal.SIGKILL)


@pytest.fixture
def open_agent(rig):
    opened = []

    def open_one(name="shop"):
        opened.append(OpenAgent(rig, name))
        return opened[-1]

    yield open_one
    for agent in opened:
        agent.quit()
