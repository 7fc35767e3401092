"""The owner's chat commands that have not been carried out yet."""

import asyncio
from collections.abc import Callable

from bridge.basics.running import Changes
from bridge.rules.values import Message, Reason, Stored, Waiting
from bridge.store.disk import Store

STOP_SECONDS = 1


class CommandQueue:
    """Hands out the commands in order. Each is a stored message, so a crash loses none."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.changes = Changes()
        self._set_aside: set[int] = set()  # by the number of its message
        # Whoever runs the host sets these: whether a chat has a live run, and how to end its work at once.
        self.is_live: Callable[[str], bool] = lambda chat_id: False
        self.halt: Callable[[str], None] = lambda chat_id: None

    def expect_stop(self, message: Message) -> None:
        """Halts the chat's work if this `/stop` is held up, as by a full disk. The rest of it follows later."""

        def halt_unless_done() -> None:
            if self._store.history.reason(message.id) in (None, Waiting.COMMAND_DUE):
                self.halt(message.chat_id)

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

    def _due(self) -> list[Stored]:
        return [it for it in self._store.history.commands_due() if it.n not in self._set_aside]

    async def conclude(self, command: Stored, reply: str) -> None:
        def record() -> None:
            self._store.history.mark([(command.n, Reason.COMMAND)])
            if reply:
                self._store.notices.add(reply, command.message.chat_id)

        await self._store.commit(record)
        self._set_aside.discard(command.n)

    async def emptied(self) -> None:
        await self.changes.until(lambda: not self._due())
