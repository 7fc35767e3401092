"""The parts that only a bridge with CLAW_ANSWER_CMD or a preset has."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from bridge.hosts.answers import Answers
from bridge.hosts.between_runs import BetweenRuns
from bridge.hosts.commands import keep_obeying
from bridge.hosts.commands.reports import Reports
from bridge.hosts.commands.scheduled import ScheduleCommands
from bridge.hosts.commands.session import SessionCommands
from bridge.hosts.commands.work import WorkCommands
from bridge.hosts.failures import Failures
from bridge.hosts.kinds import Hosts
from bridge.hosts.meter import Meter
from bridge.hosts.owner import OwnerInChat
from bridge.hosts.pace import Pace
from bridge.hosts.presets import gemini
from bridge.hosts.presets.table import PRESETS
from bridge.hosts.projects import Choices
from bridge.hosts.prompts import Prompts
from bridge.hosts.report import Report
from bridge.hosts.run import Run
from bridge.hosts.runner import Runner, settle_cut_off_runs
from bridge.hosts.sessions import Sessions
from bridge.store.grants import Grants
from bridge.store.usage import UsageTable

if TYPE_CHECKING:
    from bridge.daemon.parts import Bridge


# fmt: off
async def start_running_hosts(bridge: "Bridge") -> None:
    """Builds the runner and the owner's commands from the bridge's other parts, and starts them."""
    home, settings, owner_chat = bridge.home, bridge.settings.now, bridge.identity.owner_chat
    turns, directory, disk, tasks = bridge.turns, bridge.directory, bridge.disk, bridge.tasks

    choices = Choices(home, settings, bridge.facts)
    sessions = Sessions(home, settings, owner_chat, choices, bridge.facts)
    grants = Grants(bridge.database.sql)
    meter = Meter(bridge.settings, UsageTable(bridge.database.sql), disk, tasks)
    env_files = [home.env_file, gemini.owners_folder() / ".env"]
    failures = Failures(env_files, bridge.settings, directory, bridge.facts, bridge.notices, bridge.database)
    answers = Answers(home, bridge.identity.me, bridge.chats, bridge.outbox, bridge.claims, bridge.queues, disk)
    pace = Pace(owner_chat, bridge.settings, bridge.questions, bridge.history, bridge.notices, bridge.catchup,
                bridge.clock, disk)

    def new_owner(pass_on: Callable[[str], Awaitable[None]] | None = None) -> OwnerInChat:
        return OwnerInChat(choices.project_key, pass_on, asker=bridge.asker, grants=grants,
                           notices=bridge.notices, disk=disk)

    between_runs = BetweenRuns(directory.chat(owner_chat), new_owner, answers, sessions, meter, disk, tasks)
    hosts = Hosts(home, settings, owner_chat, choices, between_runs, tasks)
    new_run = partial(
        Run, owner_chat=owner_chat, hosts=hosts, new_owner=new_owner,
        new_report=partial(Report, answers=answers, meter=meter, tasks=tasks),
        prompts=Prompts(home.downloads, bridge.settings, hosts.live is not None, turns, bridge.composer,
                        bridge.history),
        answers=answers, sessions=sessions, failures=failures, pace=pace, recent_sends=bridge.queues,
        typing=bridge.typing, turns=turns, disk=disk, tasks=tasks,
    )
    runner = Runner(owner_chat, new_run, turns, directory, bridge.queues, bridge.commands, bridge.catchup, tasks)

    handlers = {
        **WorkCommands(owner_chat, runner, hosts, turns, sessions, bridge.history, directory, disk).handlers,
        **Reports(home, owner_chat, bridge.settings, runner, turns, choices, meter, bridge.questions, directory,
                  bridge.status).handlers,
    }
    if preset := PRESETS.get(settings.preset):
        handlers |= SessionCommands(owner_chat, preset, runner, hosts, choices, sessions, grants, bridge.history,
                                    disk).handlers
        handlers |= ScheduleCommands(bridge.settings, bridge.scheduling, bridge.facts.listed_schedules, disk).handlers

    await disk.commit(sessions.adopt_unplaced)
    await settle_cut_off_runs(turns, answers, failures, bridge.typing, directory)
    await bridge.outbox.scan()  # A reply that waits there finishes its turn, which must then not be run.
    runner.start()
    tasks.spawn(keep_obeying(bridge.commands, handlers, directory))
# fmt: on
