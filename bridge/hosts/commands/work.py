"""/stop, /new and /retry."""

from functools import partial

from bridge.directory.directory import Directory
from bridge.hosts.commands import Given, Handler
from bridge.hosts.kinds import Hosts
from bridge.hosts.runner import Runner
from bridge.hosts.sessions import Sessions
from bridge.rules.reasons import Reason
from bridge.store.decision_log import log_decisions
from bridge.store.disk import Disk
from bridge.store.history import History
from bridge.turns.states import Move
from bridge.turns.turns import Turns


class WorkCommands:
    """Carries out the commands that end or repeat work. Every running host has them."""

    def __init__(
        self,
        owner_chat: str,
        runner: Runner,
        hosts: Hosts,
        turns: Turns,
        sessions: Sessions,
        history: History,
        directory: Directory,
        disk: Disk,
    ) -> None:
        self._owner_chat = owner_chat
        self._runner = runner
        self._hosts = hosts
        self._turns = turns
        self._sessions = sessions
        self._history = history
        self._directory = directory
        self._disk = disk
        self.handlers: dict[str, Handler] = {"/stop": self.stop, "/new": self.new, "/retry": self.retry}

    async def stop(self, given: Given) -> str:
        chat, place = given.chat, self._directory.place(given.chat)
        was_running = chat.id in self._runner.runs
        dropped = await self._disk.commit(partial(self._history.drop_batch, chat.id, Reason.STOPPED, given.n))
        log_decisions((message_id, chat.id, Reason.STOPPED) for message_id in dropped)
        stopped = await self._runner.discard(chat.id, given.n) or dropped
        if chat.id == self._owner_chat and not was_running and await self._hosts.close_live():
            return "Stopped the background work in this chat."
        return f"Stopped the work in {place}." if stopped else f"Nothing was running in {place}."

    async def new(self, given: Given) -> str:
        if run := self._runner.runs.get(given.chat.id):
            run.forget_session()
        await self._disk.commit(partial(self._sessions.put, given.chat.id, None))
        is_busy = given.chat.id == self._owner_chat and self._hosts.live and await self._hosts.live.is_busy()
        warning = " That will end this one's background work." if is_busy else ""
        return f"The next turn in {self._directory.place(given.chat)} starts a new session.{warning}"

    async def retry(self, given: Given) -> str:
        failed = self._turns.in_failed()
        if not failed:
            return "No turn has failed."
        turn_ids = [turn_id for turn_id in failed if self._runner.can_answer(turn_id)]
        await self._turns.move(turn_ids, Move.RETRY)
        reply = f"Running {len(turn_ids)} failed turn(s) again. /status shows how it went."
        if kept := len(failed) - len(turn_ids):
            reply += f" {kept} stay in inbox/failed/, as their groups are off, muted or left."
        return reply
