"""A bridge that must end does end, with the right status."""

import pytest

from tests.rig import PATIENCE

SHORT_DEADLINES = (
    "from bridge.daemon import lifetime; lifetime.CANCEL_SECONDS = 0.1; lifetime.EXIT_SECONDS = 1\n"
)
IGNORES_CANCELLATION = """
import asyncio, contextlib
from bridge.daemon import lifetime
async def stubborn(*_):
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(600)
lifetime.keep_folders = stubborn
"""
BLOCKS_THE_LOOP = """
import asyncio, time
from bridge.daemon import lifetime
async def blocking(*_):
    try:
        await asyncio.sleep(600)
    finally:
        time.sleep(600)
lifetime.keep_folders = blocking
"""


@pytest.fixture(autouse=True)
def in_a_new_interpreter(rig):
    rig.forks = False


@pytest.mark.parametrize("stuck", [IGNORES_CANCELLATION, BLOCKS_THE_LOOP], ids=["task", "loop"])
def test_a_stuck_part_holds_up_no_exit(rig, world, stuck):
    rig.patch(SHORT_DEADLINES + stuck)
    rig.start()
    assert rig.stop() == 0
    rig.start()
    world.hang_up(4010)
    assert rig.process.wait(PATIENCE) == 3
    assert "took over" in rig.log


def test_a_bug_in_a_query_ends_the_bridge_and_is_not_taken_for_a_full_disk(rig):
    rig.patch(
        "from bridge.store.history import History\n"
        "History.still_batched = lambda self, *_: self._sql.execute('SELECT nonsense FROM messages')"
    )
    rig.start()
    said = rig.tell("hello")
    assert rig.process.wait(PATIENCE) == 1
    assert "no such column" in rig.log and "Cannot save" not in rig.log
    rig.log_file.write_text("")
    rig.patch("")
    rig.start()
    rig.turn_with(said)


def test_a_bridge_with_no_preset_loads_none_of_the_agents_code(rig):
    rig.patch("import atexit, sys\natexit.register(lambda: print('Loaded:', *sys.modules))")
    rig.start(wake_cmd="true")
    rig.ask(turn=rig.turn_with(rig.tell("hi"))["id"], text="Hello.")
    rig.stop()
    assert "bridge.programs.doorbell" in rig.log and "bridge.agents" not in rig.log
