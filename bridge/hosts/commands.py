"""The owner's /stop, /new, /retry and /status."""

from functools import partial

from bridge.config.live import LiveSettings
from bridge.directory.directory import Directory
from bridge.hosts.runner import Runner
from bridge.hosts.sessions import Sessions
from bridge.inbound.commands import CommandQueue
from bridge.rules import commands
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat, Stored
from bridge.store.decision_log import log_decisions
from bridge.store.disk import Disk
from bridge.store.history import History
from bridge.store.status import Status
from bridge.turns.states import Move, State
from bridge.turns.turns import Turns


class Commands:
    """Carries out the owner's commands one by one. Each method returns the reply."""

    def __init__(
        self,
        settings: LiveSettings,
        runner: Runner,
        turns: Turns,
        sessions: Sessions,
        history: History,
        directory: Directory,
        status: Status,
        disk: Disk,
    ) -> None:
        self._settings = settings
        self._runner = runner
        self._turns = turns
        self._sessions = sessions
        self._history = history
        self._directory = directory
        self._status = status
        self._disk = disk
        self._table = {"/stop": self._stop, "/new": self._new, "/retry": self._retry, "/status": self._report}

    async def keep_obeying(self, queue: CommandQueue) -> None:
        while True:
            command = await queue.oldest()
            # Release 1.0.0 stored the line with its mention, before or after the command.
            line = command.message.text.replace(f"@{self._directory.agent.name}", "").removeprefix("@all")
            parsed = commands.parse(command.message.text, commands.COMMANDS) or commands.parse(
                line, commands.COMMANDS
            )
            carry_out = self._table[parsed.name if parsed else "/status"]
            await queue.conclude(
                command, await carry_out(self._directory.chat(command.message.chat_id), command)
            )

    async def _stop(self, chat: Chat, command: Stored) -> str:
        dropped = await self._disk.commit(
            partial(self._history.drop_batch, chat.id, Reason.STOPPED, command.n)
        )
        log_decisions((message_id, chat.id, Reason.STOPPED) for message_id in dropped)
        stopped = await self._runner.discard(chat.id, command.n) or dropped
        place = self._directory.place(chat)
        return f"Stopped the work in {place}." if stopped else f"Nothing was running in {place}."

    async def _new(self, chat: Chat, command: Stored) -> str:
        if run := self._runner.runs.get(chat.id):
            run.forget_session()
        await self._disk.commit(partial(self._sessions.put, chat.id, None))
        return f"The next turn in {self._directory.place(chat)} starts a new session."

    async def _retry(self, chat: Chat, command: Stored) -> str:
        failed = self._turns.in_failed()
        if not failed:
            return "No turn has failed."
        turn_ids = [turn_id for turn_id in failed if self._runner.can_answer(turn_id)]
        await self._turns.move(turn_ids, Move.RETRY)
        reply = f"Running {len(turn_ids)} failed turn(s) again. /status shows how it went."
        if kept := len(failed) - len(turn_ids):
            reply += f" {kept} stay in inbox/failed/, as their groups are off, muted or left."
        return reply

    async def _report(self, chat: Chat, command: Stored) -> str:
        settings, turns = self._settings.now, self._turns
        waiting = sum(turns.state(turn_id) is not State.RUNNING for turn_id in turns.in_inbox())
        sentences = [
            f"Connected, with {settings.host_name}. Groups are {'on' if settings.groups else 'off'}.",
            f"Runs: {len(self._runner.runs)}. Turns waiting: {waiting}. Turns failed: {len(turns.in_failed())}.",
            *self._status.problems.values(),
        ]
        return " ".join(sentences)
