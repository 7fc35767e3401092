"""When each chat's turns are run."""

import asyncio
import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bridge.agents.conversation import access_of
from bridge.agents.conversations import Conversations
from bridge.agents.failures import Failures
from bridge.agents.holds import Holds, overlap
from bridge.agents.run.phases import Cue
from bridge.agents.run.run import Run
from bridge.basics.language import phrase, tr
from bridge.basics.running import Changes, Tasks, log
from bridge.basics.untrusted import object_at, objects_in, text_in
from bridge.port import SKIPPED, Move, Port, State, TurnRecord, Turns, Voice
from bridge.programs.process import HostFailed
from bridge.store.disk import Disk
from bridge.store.projects import name_of

GUESTS_AT_ONCE = 3
PROJECTS_AT_ONCE = 4
LAST_ANSWER_WAIT = 10
RELIST_SECONDS = 5
STOPPING_SECONDS = 20


async def fail_cut_off_runs(port: Port, voice: Voice, failures: Failures) -> None:
    """Fails the runs that a stop or a crash cut off. One may have done half its work, so none is repeated."""
    for chat_id, records in port.turns.running().items():
        voice.clear_typing(port.chat(chat_id))
        failure = HostFailed(phrase("the bridge stopped during the run, which may have been partly done"))
        await failures.fail(records, partial(failures.report, records[0], failure))
        log.warning("Turn %s: host_failed, since %s.", ", ".join(it.id for it in records), failure)


@dataclass(kw_only=True, repr=False, eq=False)
class Runner:
    """Keeps one run at a time going in each chat that has turns, and in each project. No guest holds up the owner."""

    conversations: Conversations
    port: Port
    voice: Voice
    turns: Turns
    disk: Disk
    tasks: Tasks

    def __post_init__(self) -> None:
        self._spawn = self.tasks.spawn
        self._guest_slots = asyncio.Semaphore(GUESTS_AT_ONCE)
        self._waiting: dict[str, dict[str, TurnRecord]] = {}  # by chat, and then by turn id
        self._halted: set[str] = set()  # the chats whose work has been ended ahead of their `/stop`
        self._told_to_wait: set[str] = set()  # by turn id
        self._changes = Changes()  # A turn has landed or gone, or a run has ended.
        self.holds = Holds(self._changes)

    def start(self) -> None:
        self.turns.on_landing.append(self._take_up)
        self._spawn(self._keep_listing())
        self._spawn(self.port.rooms.closings.on_each(lambda: self._spawn(self.clear_changed_rooms())))

    async def _keep_listing(self) -> None:
        """Finds the turns that were there at start, and any that a person moves back by hand."""
        while True:
            with contextlib.suppress(OSError):
                for turn_id in self.turns.in_inbox():
                    self._take_up(turn_id)
            await asyncio.sleep(RELIST_SECONDS)

    def _take_up(self, turn_id: str) -> None:
        record = self.turns.get(turn_id)
        if record is None or self.turns.state(turn_id) is State.RUNNING or not self.port.is_hosts(record):
            return
        if record.chat_id not in self._waiting:
            self._waiting[record.chat_id] = {}
            self._spawn(self._serve(record.chat_id))
        self._waiting[record.chat_id][turn_id] = record
        self._changes.announce()

    async def _serve(self, chat_id: str) -> None:
        port = self.port
        waiting = self._waiting[chat_id]
        while waiting:
            # While we are offline, the host would most likely fail too.
            await port.connected()
            # The last answer enters our history once it is sent, and the next prompt should have it.
            await self.voice.drain(port.chat(chat_id), LAST_ANSWER_WAIT)
            async with contextlib.nullcontext() if port.projects.current_in(chat_id) else self._guest_slots:
                await port.caught_up()
                await self._wait_for_project(chat_id)
                if waiting and port.projects.is_work_room(chat_id):
                    await port.rooms.confirm(chat_id)
                    await port.caught_up()
                if records := [it for it in self._still_there(waiting) if not self._must_wait(it)]:
                    await self._run(chat_id, records)
        del self._waiting[chat_id]

    async def _wait_for_project(self, chat_id: str) -> None:
        """Waits until one of the chat's turns may have its project, and says why unless only schedules wait."""
        waiting = self._waiting[chat_id]
        while (records := self._still_there(waiting)) and all(map(self._must_wait, records)):
            held_up = (it for it in records if self._hold_up(it) and not it.is_scheduled)
            if untold := [it for it in held_up if it.id not in self._told_to_wait]:
                self._told_to_wait.update(it.id for it in untold)
                text = tr(
                    "That has to wait, since {cause}. It will start by itself.",
                    cause=self._hold_up(untold[0]),
                )
                await self.disk.commit(self.voice.notice, text, chat_id)
            else:
                await self._changes.wait()
            await self.port.caught_up()

    def _must_wait(self, record: TurnRecord) -> bool:
        """Returns whether a turn waits for another run, or for an `/undo`. That is soon over, and needs no notice."""
        is_held = record.project and self.holds.covers(self.conversations.folder_of(record.project))
        return bool(is_held or self._hold_up(record))

    def _hold_up(self, record: TurnRecord) -> str:
        """Returns why other runs keep a turn from its project, or nothing."""
        if not record.project:
            return ""
        for run in self.runs_in(self.conversations.folder_of(record.project)):
            place = self.port.name_of(run.chat.id, record.chat_id)
            return tr(
                "{project} is being worked on from {place}", project=name_of(run.project or ""), place=place
            )
        if sum(bool(run.project) for run in self.conversations.runs.values()) < PROJECTS_AT_ONCE:
            return ""
        return tr("{count} projects are being worked on, which is the limit", count=PROJECTS_AT_ONCE)

    def runs_in(self, project: Path) -> list[Run]:
        """Returns the runs in a project, in one inside it, or in one around it."""
        runs = self.conversations.runs.values()
        folder_of = self.conversations.folder_of
        return [run for run in runs if run.project and overlap(folder_of(run.project), project)]

    async def _run(self, chat_id: str, records: list[TurnRecord]) -> None:
        waiting = self._waiting[chat_id]
        self._told_to_wait -= waiting.keys()
        if not (access := access_of(records[0], self.port)):
            await self.clear_changed_rooms()
            return
        if closed := self.port.closed_to_us(chat_id):
            waiting.clear()
            await self.turns.move([record.id for record in records], SKIPPED[closed])
            log.info("Turn %s: %s", ", ".join(record.id for record in records), closed)
            return

        conversation = self.conversations.for_turn(records[0], access)
        run = conversation.begin(records)
        for turn_id in run.turn_ids:  # The others wait for the next run.
            del waiting[turn_id]
        steering = self._spawn(self._keep_steering(run)) if run.place.is_live else None
        try:
            await run.carry_out()
        finally:
            self.conversations.end_run(conversation)
            self._changes.announce()
            if steering:
                steering.cancel()
        await self.conversations.close_former_rooms()

    async def _keep_steering(self, run: Run) -> None:
        """Offers the run each turn that lands while it works, until it declines one. That one waits as usual."""
        waiting = self._waiting[run.chat.id]

        def has_a_message() -> bool:
            return any(map(run.wants, waiting.values()))

        while await self._changes.until(has_a_message) and await run.takes_steering():
            await self.port.caught_up()
            if records := [record for record in self._still_there(waiting) if run.wants(record)]:
                if not (taken := await run.steer(records)):
                    return
                for turn_id in taken:
                    waiting.pop(turn_id, None)

    def _still_there(self, waiting: dict[str, TurnRecord]) -> list[TurnRecord]:
        """Forgets the turns whose files have gone, and returns the others, oldest first."""
        for turn_id in [turn_id for turn_id in waiting if not self.turns.path(turn_id).exists()]:
            del waiting[turn_id]
        for turn_id in waiting:  # A `/project` that came just before one has since moved it.
            waiting[turn_id] = self.turns.get(turn_id) or waiting[turn_id]
        return [waiting[turn_id] for turn_id in sorted(waiting)]

    async def clear_changed_rooms(self) -> None:
        """Stops and abandons whatever was meant for a group before it became a work room, or ceased to be one."""

        def is_stale(record: TurnRecord) -> bool:
            return not access_of(record, self.port)

        stale = list(filter(is_stale, self.turns.retryable()))
        dropped: list[TurnRecord] = []
        for waiting in self._waiting.values():
            dropped += (waiting.pop(it.id) for it in self._still_there(waiting) if is_stale(it))
        turn_ids = [record.id for record in (*stale, *dropped)]
        runs = [it for it in self.conversations.runs.values() if is_stale(it.first_turn)]
        for run in runs:
            await run.send_unsent()
            if run.stop():
                turn_ids += run.turn_ids
                dropped += filter(None, map(self.turns.get, run.turn_ids))
        texts: dict[str, list[str]] = {}  # by work room
        for record in sorted(it for it in dropped if it.project):
            lines = objects_in(object_at(self.turns.path(record.id)), "messages")
            kept = (line for line in lines if not self.port.all_recalled([text_in(line, "id")]))
            texts.setdefault(record.chat_id, []).extend(text_in(line, "text") for line in kept)

        def tell_owner() -> None:
            for chat_id, of_room in texts.items():
                self.port.rooms.tell_dropped(chat_id, of_room)

        await self.turns.move(turn_ids, Move.ROOM_CHANGES, tell_owner if texts else None)
        self._changes.announce()
        for run in runs:
            await self.let_end(run.chat.id)
        await self.conversations.close_former_rooms()

    async def recalled(self, message_ids: Collection[str]) -> None:
        """Ends each run that has no message left, and drops each such errand. The core drops any other turn."""
        for run in list(self.conversations.runs.values()):
            if set(message_ids).isdisjoint(run.message_ids):
                continue
            if self.port.all_recalled(run.message_ids) and run.stop(Cue.RECALL):
                await self.turns.move(run.turn_ids, Move.RECALL, partial(self._note_recall, run))
                log.info("Turn %s: silent (recalled)", ", ".join(run.turn_ids))
            elif run.project and run.can_be_stopped:
                text = tr(
                    "The agent has already read the message that you recalled, and goes on with the rest. "
                    "/stop ends it."
                )
                await self.disk.commit(partial(self.voice.notice, text, run.chat.id, interrupts=True))
        for record in list(self._waiting.get(self.port.owner_chat, {}).values()):
            errand = record.errand and object_at(self.turns.path(record.id))
            if errand and text_in(errand, "errand", "message_id") in message_ids:
                await self.turns.move([record.id], Move.RECALL)
        self._changes.announce()

    def _note_recall(self, run: Run) -> None:
        if run.project:
            text = tr("That message was recalled, so I stopped the work on it.")
            self.voice.notice(text, run.chat.id, interrupts=True)
        self.voice.withdraw_questions(run.chat.id, run.began_at, self.port.clock.server())

    # For the owner's commands

    def is_live(self, chat_id: str) -> bool:
        run = self.conversations.runs.get(chat_id)
        return bool(run and run.place.is_live)

    async def let_end(self, chat_id: str) -> None:
        """Waits for the chat's run, if that is ending."""
        if (run := self.conversations.runs.get(chat_id)) and run.is_ending:
            await self._changes.until(lambda: run not in self.conversations.runs.values(), STOPPING_SECONDS)

    async def has_work(self, chat_id: str, before: int) -> bool:
        """Returns whether the chat has a run, or anything waiting from before that message.

        Commands skip the queue, so an earlier message would otherwise be carried out in a project or a session
        that it was not meant for. A run that is ending is let end.
        """
        await self.let_end(chat_id)
        return chat_id in self.conversations.runs or self.has_waiting(chat_id, before)

    def has_waiting(self, chat_id: str, before: int) -> bool:
        waiting = self._waiting.get(chat_id, {}).values()
        has_turn = any(it.first_n < before and not it.is_scheduled for it in waiting)
        return has_turn or self.port.has_batch(chat_id, before)

    async def stop(self, chat_id: str, before: int) -> bool:
        """Ends the chat's run, and drops all that waits from before that message. Returns whether there was any."""
        dropped = await self.port.commands.drop_batch(chat_id, before)
        run = self.conversations.runs.get(chat_id)
        running = run.turn_ids if run else []
        stopped = await self.stop_turns(chat_id, lambda it: it.first_n < before or it.id in running)
        was_halted = chat_id in self._halted
        self._halted = self._halted - {chat_id}
        return bool(stopped or dropped or was_halted)

    async def stop_turns(self, chat_id: str, is_meant: Callable[[TurnRecord], bool]) -> bool:
        """Discards those of the chat's turns, waiting or running. Returns whether there were any."""
        waiting = self._waiting.get(chat_id, {})
        turn_ids = [waiting.pop(record.id).id for record in list(waiting.values()) if is_meant(record)]
        run = self.conversations.runs.get(chat_id)
        if run and is_meant(run.first_turn) and run.stop():
            turn_ids += run.turn_ids
        await self._discard(turn_ids)
        self._changes.announce()
        return bool(turn_ids)

    def halt(self, chat_id: str) -> None:
        """Ends all that is running in a chat, without waiting for the disk."""
        if (run := self.conversations.runs.get(chat_id)) and run.stop():
            self._halted.add(chat_id)
            self._spawn(self._discard(run.turn_ids))
        for conversation in self.conversations.of_chat(chat_id):
            if conversation.is_between_runs:
                self._spawn(conversation.close())

    async def _discard(self, turn_ids: list[str]) -> None:
        if turn_ids:
            await self.turns.move(sorted(turn_ids), Move.STOP)
            log.info("Turn %s: silent (stopped)", ", ".join(sorted(turn_ids)))
