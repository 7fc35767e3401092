import os
import signal

import pytest

from tests.process.fake_claude import Claude, is_alive


@pytest.fixture
def claude(rig):
    claude = Claude(rig)
    del rig.env["CLAW_CHECKPOINTS"]
    yield claude
    rig.kill()
    for pid in filter(is_alive, claude.noted("child")):
        os.kill(pid, signal.SIGKILL)
