"""The owner's chat commands that have not been carried out yet."""

import asyncio
from dataclasses import dataclass

from bridge.basics.running import Changes
from bridge.rules.values import Message, Reason, Stored, Waiting
from bridge.store.disk import Disk
from bridge.store.history import History, log_decisions
from bridge.store.notices import Notices
from bridge.turns.hosting import Hosting

STOP_SECONDS = 1


@dataclass(kw_only=True, repr=False, eq=False)
class CommandQueue:
    """Hands out the commands in order. Each is a stored message, so a crash loses none."""

    hosting: Hosting
    disk: Disk
    history: History
    notices: Notices

    def __post_init__(self) -> None:
        self.changes = Changes()
        self._set_aside: set[int] = set()  # by the number of its message

    def expect_stop(self, message: Message) -> None:
        """Halts the chat's work if this `/stop` is held up, as by a full disk. The rest of it follows later."""

        def halt_unless_done() -> None:
            if self.history.reason(message.id) in (None, Waiting.COMMAND_DUE):
                self.hosting.agents.halt(message.chat_id)

        asyncio.get_running_loop().call_later(STOP_SECONDS, halt_unless_done)

    async def oldest(self) -> Stored:
        """Returns the oldest command, waiting for one if there is none."""
        while not (due := self._due()):
            self.changes.announce()  # The queue also empties when a command is recalled.
            await self.changes.wait()
        return due[0]

    def set_aside(self, command: Stored) -> None:
        """Lets all else go past a slow command. It stays due until it is concluded, so a crash repeats it."""
        self._set_aside.add(command.n)

    @property
    def has_due(self) -> bool:
        return bool(self._due())

    def _due(self) -> list[Stored]:
        return [it for it in self.history.commands_due() if it.n not in self._set_aside]

    async def drop_batch(self, chat_id: str, before: int) -> int:
        """Discards the messages from before a command which have yet to become a turn, and counts them."""
        dropped = await self.disk.commit(
            self.history.drop_batch, chat_id, Reason.STOPPED, lambda it: it.n < before
        )
        log_decisions(dropped)
        return len(dropped)

    async def conclude(self, command: Stored, reply: str) -> None:
        def record() -> None:
            self.history.mark([(command.n, Reason.COMMAND)])
            if reply:
                self.notices.add(reply, command.message.chat_id)

        await self.disk.commit(record)
        self._set_aside.discard(command.n)

    async def emptied(self) -> None:
        await self.changes.until(lambda: not self._due())
