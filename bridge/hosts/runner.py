"""When each chat's turns are run."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial

from bridge.basics.tasks import Tasks
from bridge.basics.waiting import Changes
from bridge.clawchat.catchup import CatchUp
from bridge.directory.directory import Directory
from bridge.hosts.answers import Answers
from bridge.hosts.failures import Failures
from bridge.hosts.host import HostFailed
from bridge.hosts.run import Run
from bridge.inbound.commands import CommandQueue
from bridge.outbound.queues import Queues
from bridge.outbound.typing_signal import TypingSignal
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat
from bridge.turns.records import TurnRecord
from bridge.turns.states import Move, State
from bridge.turns.turns import Turns

log = logging.getLogger(__name__)

GUESTS_AT_ONCE = 3
LAST_ANSWER_WAIT = 10
RELIST_SECONDS = 5
STOPPING_SECONDS = 20

SKIPPED = {
    Reason.MUTED: Move.SKIPPED_MUTED,
    Reason.GROUPS_OFF: Move.SKIPPED_GROUPS_OFF,
    Reason.LEFT_GROUP: Move.SKIPPED_LEFT_GROUP,
}


async def settle_cut_off_runs(
    turns: Turns, answers: Answers, failures: Failures, typing: TypingSignal, directory: Directory
) -> None:
    """Ends the runs that a stop or a crash cut off. One may have done half its work, so none is repeated."""
    cut_off: dict[str, list[str]] = {}
    for record in turns.running():
        cut_off.setdefault(record.chat_id, []).append(record.id)
    for chat_id, turn_ids in cut_off.items():
        chat = directory.chat(chat_id)
        typing.clear(chat)
        if answers.has_left_reply(turn_ids[-1]):
            await turns.move(turn_ids, Move.RUN_ANSWERED)
        elif turns.has_file(turn_ids[0]):
            failure = HostFailed("the bridge stopped during the run, which may have been partly done")
            await turns.move(turn_ids, Move.RUN_FAILS, partial(failures.report, chat, failure))
            log.warning("Turn %s: host_failed, since %s.", ", ".join(turn_ids), failure)
        else:  # The run had ended, and was deleting its files.
            await turns.move(turn_ids, Move.RUN_SILENT)


class Runner:
    """Keeps one run at a time going in each chat that has turns. The owner's chat never waits for another."""

    def __init__(
        self,
        owner_chat: str,
        new_run: Callable[[Chat, list[TurnRecord]], Run],
        turns: Turns,
        directory: Directory,
        queues: Queues,
        commands: CommandQueue,
        catchup: CatchUp,
        tasks: Tasks,
    ) -> None:
        self._owner_chat = owner_chat
        self._new_run = new_run
        self._turns = turns
        self._directory = directory
        self._queues = queues
        self._commands = commands
        self._catchup = catchup
        self._tasks = tasks
        self._guest_slots = asyncio.Semaphore(GUESTS_AT_ONCE)
        self._waiting: dict[str, dict[str, TurnRecord]] = {}  # by chat, and then by turn id
        self._landings = Changes()
        self._endings = Changes()
        self.runs: dict[str, Run] = {}  # by chat

    def start(self) -> None:
        self._turns.on_landing(self._take_up)
        self._tasks.spawn(self._keep_listing())

    def can_answer(self, turn_id: str) -> bool:
        """Returns False for a turn of a chat that we may not speak in now, and for a file that is not our turn."""
        record = self._turns.get(turn_id)
        return record is not None and not self._directory.closed_to_us(self._directory.chat(record.chat_id))

    async def has_work(self, chat_id: str, before: int) -> bool:
        """Returns whether the chat has a run, or a turn from before that message. A run that is ending is let end."""
        if (run := self.runs.get(chat_id)) and run.is_over:
            await self._endings.until(lambda: self.runs.get(chat_id) is not run, STOPPING_SECONDS)
        waiting = self._waiting.get(chat_id, {}).values()
        return chat_id in self.runs or any(it.first_n < before and not it.is_scheduled for it in waiting)

    async def discard(self, chat_id: str, before: int) -> int:
        """Ends the chat's run, and drops its turns from before that message. Returns how many turns went."""
        waiting = self._waiting.get(chat_id, {})
        turn_ids = [waiting.pop(record.id).id for record in list(waiting.values()) if record.first_n < before]
        if run := self.runs.get(chat_id):
            run.stop()
            turn_ids += run.turn_ids
        if turn_ids:
            await self._turns.move(sorted(turn_ids), Move.STOP)
            log.info("Turn %s: silent (stopped)", ", ".join(sorted(turn_ids)))
        return len(turn_ids)

    async def _keep_listing(self) -> None:
        """Finds the turns that were there at start, and any that a person moves back by hand."""
        while True:
            with contextlib.suppress(OSError):
                for turn_id in self._turns.in_inbox():
                    self._take_up(turn_id)
            await asyncio.sleep(RELIST_SECONDS)

    def _take_up(self, turn_id: str) -> None:
        record = self._turns.get(turn_id)
        if record is None or self._turns.state(turn_id) is State.RUNNING:
            return
        if record.chat_id not in self._waiting:
            self._waiting[record.chat_id] = {}
            self._tasks.spawn(self._serve(record.chat_id))
        self._waiting[record.chat_id][turn_id] = record
        self._landings.announce()

    async def _serve(self, chat_id: str) -> None:
        waiting = self._waiting[chat_id]
        slot = contextlib.nullcontext() if chat_id == self._owner_chat else self._guest_slots
        while waiting:
            # While we are offline, the host would most likely fail too.
            await self._catchup.changes.until(lambda: self._catchup.connected)
            # The last answer enters our history once it is sent, and the next prompt should have it.
            await self._queues.drain(self._directory.chat(chat_id), LAST_ANSWER_WAIT)
            async with slot:
                await self._catchup.wait()  # A recall or a /stop may be in the replay.
                await self._commands.emptied()
                if records := self._still_there(waiting):
                    await self._run(self._directory.chat(chat_id), records)
        del self._waiting[chat_id]

    async def _run(self, chat: Chat, records: list[TurnRecord]) -> None:
        waiting = self._waiting[chat.id]
        # An answer that cannot be sent is not worth paying for.
        if closed := self._directory.closed_to_us(chat):
            waiting.clear()
            await self._turns.move([record.id for record in records], SKIPPED[closed])
            log.info("Turn %s: %s", ", ".join(record.id for record in records), closed)
            return
        run = self.runs[chat.id] = self._new_run(chat, records)
        for turn_id in run.turn_ids:  # Those that did not fit in its prompt wait for the next run.
            del waiting[turn_id]
        steering = self._tasks.spawn(self._keep_steering(run)) if chat.id == self._owner_chat else None
        try:
            await run.carry_out()
        finally:
            del self.runs[chat.id]
            self._endings.announce()
            if steering:
                steering.cancel()

    async def _keep_steering(self, run: Run) -> None:
        """Offers the run each turn that lands while it works, until it declines one. That one waits as usual."""
        waiting = self._waiting[run.chat.id]

        def has_a_message() -> bool:
            return any(not record.is_scheduled for record in waiting.values())

        while await self._landings.until(has_a_message) and await run.takes_steering():
            await self._catchup.wait()
            await self._commands.emptied()
            if records := [record for record in self._still_there(waiting) if not record.is_scheduled]:
                if not (taken := await run.steer(records)):
                    return
                for turn_id in taken:
                    waiting.pop(turn_id, None)

    def _still_there(self, waiting: dict[str, TurnRecord]) -> list[TurnRecord]:
        """Forgets the turns whose files have gone, and returns the others, oldest first."""
        for turn_id in [turn_id for turn_id in waiting if not self._turns.path(turn_id).exists()]:
            del waiting[turn_id]
        return [waiting[turn_id] for turn_id in sorted(waiting)]
