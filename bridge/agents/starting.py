"""Putting the agents' parts together, on the port that the core hands them."""

from collections.abc import Awaitable, Callable
from functools import partial

from bridge.agents import clis
from bridge.agents.commands import Commands
from bridge.agents.conversation import Conversations
from bridge.agents.failures import Failures
from bridge.agents.memory import Memory
from bridge.agents.runner import Runner, fail_cut_off_runs
from bridge.basics.tasks import Tasks
from bridge.config.home import Home
from bridge.config.live import LiveSettings
from bridge.config.settings import PRESETS
from bridge.port import Port
from bridge.store.disk import Disk


async def start(
    home: Home, settings: LiveSettings, port: Port, disk: Disk, tasks: Tasks
) -> Callable[[float], Awaitable[None]]:
    """Ends what the last bridge left running, and begins to answer. Returns what deletes the agents' old files."""
    # An answer command may be any of the CLIs, so all their keys count as secrets.
    port.voice.keep_secrets_of(path for name in PRESETS for path in clis.named(name).env_files())
    memory = Memory(settings.now.preset, disk, tasks)
    failures = Failures(settings, port, memory)
    conversations = Conversations(
        home, settings, clis.named(settings.now.preset), port, memory, failures, tasks
    )
    runner = Runner(conversations, port, tasks)
    await memory.commit(conversations.take_up)
    for project in memory.background_in.get():
        await memory.commit(partial(failures.report_lost_background, project, "The bridge was restarted"))
    port.voice.before_each_question(conversations.send_prose)
    await fail_cut_off_runs(port, failures)
    conversations.take_up_checkpoints()
    await (
        port.voice.collect()
    )  # A reply that waits in `outbox/` finishes its turn, which must then not be run.
    runner.start()
    tasks.spawn(Commands(home, settings, runner, conversations, port, memory).keep_obeying())
    return conversations.expire_guests
