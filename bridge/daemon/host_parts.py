"""The parts that only a bridge with CLAW_ANSWER_CMD or a preset has."""

from functools import partial
from typing import TYPE_CHECKING

from bridge.hosts.answers import Answers
from bridge.hosts.commands import Commands
from bridge.hosts.failures import Failures
from bridge.hosts.kinds import Hosts
from bridge.hosts.presets import gemini
from bridge.hosts.prompts import Prompts
from bridge.hosts.run import Run
from bridge.hosts.runner import Runner, settle_cut_off_runs
from bridge.hosts.sessions import Sessions

if TYPE_CHECKING:
    from bridge.daemon.parts import Bridge


# fmt: off
async def start_running_hosts(bridge: "Bridge") -> None:
    """Builds the runner and the owner's commands from the bridge's other parts, and starts them."""
    owner_chat = bridge.identity.owner_chat
    sessions = Sessions(bridge.home, bridge.settings.now, owner_chat, bridge.facts)
    env_files = [bridge.home.env_file, gemini.owners_folder() / ".env"]
    failures = Failures(env_files, bridge.settings, bridge.directory, bridge.facts, bridge.notices, bridge.database)
    answers = Answers(bridge.home, bridge.identity.me, bridge.chats, bridge.outbox, bridge.claims, bridge.queues,
                      bridge.recent_sends, bridge.disk)
    new_run = partial(
        Run, owner_chat=owner_chat, hosts=Hosts(bridge.home, bridge.settings),
        prompts=Prompts(bridge.settings, bridge.turns, bridge.composer, bridge.history), answers=answers,
        sessions=sessions, failures=failures, recent_sends=bridge.recent_sends, typing=bridge.typing,
        turns=bridge.turns, disk=bridge.disk, tasks=bridge.tasks,
    )
    runner = Runner(owner_chat, new_run, bridge.turns, bridge.directory, bridge.queues, bridge.commands,
                    bridge.catchup, bridge.tasks)
    commands = Commands(bridge.settings, runner, bridge.turns, sessions, bridge.history, bridge.directory,
                        bridge.status, bridge.disk)

    await bridge.disk.commit(sessions.adopt_unplaced)
    await settle_cut_off_runs(bridge.turns, answers, failures, bridge.typing, bridge.directory)
    await bridge.outbox.scan()  # A reply that waits there finishes its turn, which must then not be run.
    runner.start()
    bridge.tasks.spawn(commands.keep_obeying(bridge.commands))
# fmt: on
