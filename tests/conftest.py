import pytest
from hypothesis import HealthCheck, settings

from tests.mischief import Sandbox
from tests.rig import Rig

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def sandbox():
    with Sandbox() as running:
        yield running
        for release in running.world.mischief.rest_stalls.values():
            release.set()


@pytest.fixture
def world(sandbox):
    return sandbox.world


@pytest.fixture
def rig(tmp_path, sandbox):
    rig = Rig(tmp_path, sandbox)
    rig.forks = True
    # A test's own marks in the project would bring a line about changed files. Tests of checkpoints remove this.
    rig.env["CLAW_CHECKPOINTS"] = "off"
    yield rig
    rig.kill()
    print(rig.log[-5000:])
    assert "Traceback" not in rig.log
    assert not any(token in rig.log for token in sandbox.world.tokens)
