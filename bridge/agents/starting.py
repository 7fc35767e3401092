"""Putting the agents' parts together, on the port that the core hands them."""

from bridge.agents import clis
from bridge.agents.commands import Commands
from bridge.agents.conversation import Conversations
from bridge.agents.errands import ErrandDesk
from bridge.agents.failures import Failures
from bridge.agents.memory import Memory
from bridge.agents.runner import Runner, fail_cut_off_runs
from bridge.basics.running import Tasks
from bridge.config.settings import PRESETS, LiveSettings
from bridge.port import Port
from bridge.store.disk import Disk


async def start(settings: LiveSettings, port: Port, disk: Disk, tasks: Tasks) -> Conversations:
    """Ends what the last bridge left running, and begins to answer. Returns the conversations, for retention."""
    # An answer command may be any of the CLIs, so all their keys count as secrets.
    port.voice.keep_secrets_of(path for name in PRESETS for path in clis.named(name).env_files())
    home = disk.home
    now = settings.now
    cli = clis.named(settings.now.preset)
    memory = Memory(now.preset, port.owner_chat, disk, tasks)
    failures = Failures(settings, port, memory)
    errands = ErrandDesk(cli.keeps_errands_apart and cli.can_be_live(now), port, disk, tasks)
    conversations = Conversations(home, settings, cli, port, memory, failures, errands)
    runner = Runner(conversations, port, memory)

    await memory.commit(conversations.take_up)
    for chat_id in (port.owner_chat, *port.projects.work_rooms()):
        for project in memory.of(chat_id).background_in.get() or ():
            await memory.commit(failures.report_lost_background, chat_id, project, "The bridge was restarted")
    port.voice.before_each_question(conversations.send_prose)
    await fail_cut_off_runs(port, failures)
    await runner.clear_changed_rooms()
    await conversations.end_cut_off_work()
    # A reply that waits in `outbox/` finishes its turn, which must then not be run.
    await port.voice.collect()
    runner.start()
    if now.preset:
        errands.take_up()
    tasks.spawn(Commands(home, settings, runner, conversations, errands, port, memory).keep_obeying())
    return conversations
