"""What every part of a running bridge shares: the home, the settings in force, the clock and the store."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, TypeVar

from bridge.basics.clock import Clock
from bridge.basics.faults import NeedsPerson
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.rules.reasons import Reason
from bridge.store.chats import Chats
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.store.history import History
from bridge.store.inbox import Inbox
from bridge.store.pairing import Pairing
from bridge.store.records import Records
from bridge.store.status import Status
from bridge.store.turns import Turns

T = TypeVar("T")
log = logging.getLogger(__name__)

Decided = tuple[str, str, Reason]  # a message id, its chat, and what became of it


class Runtime:
    def __init__(self, home: Home, settings: Settings, pairing: Pairing, status: Status) -> None:
        self.home = home
        self.settings = settings
        self.me = pairing.user_id
        self.agent_id = pairing.agent_id
        self.owner = pairing.owner_id
        self.owner_chat = pairing.owner_chat
        self.paired_at = pairing.first_paired_at
        self.status = status
        self.clock = Clock()
        self.disk = Disk(home, status)
        self.inbox = Inbox(home)

        self.database = Database(home.database)
        self.history = History(self.database.sql)
        self.chats = Chats(self.database.sql)
        self.turns = Turns(self.database.sql)
        self.records = Records(self.database.sql)

        self.tasks = asyncio.TaskGroup()  # a bug in any task ends them all, and the process
        self.connected = False
        self.caught_up = asyncio.Event()  # clear at start, and during a replay
        self.notice_due = asyncio.Event()
        self.command_due = asyncio.Event()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self.tasks.create_task(work)

    async def save(self, change: Callable[[], T]) -> T:
        """Commits the change, however long the disk takes to allow it."""
        return await self.disk.insist(lambda: self.database.commit(change))

    async def save_unsynced(self, change: Callable[[], T]) -> T:
        """For a change that somebody is waiting behind. Call `sync` before anything depends on its lasting."""
        return await self.disk.insist(lambda: self.database.commit_unsynced(change))

    async def sync(self) -> None:
        await self.disk.insist(self.database.sync)

    def tell_owner(self, text: str, *, is_context: bool = True) -> None:
        """Call it inside `save`, so that the notice and its cause are committed together."""
        self.records.add_notice(text, is_context)
        self.notice_due.set()

    async def guard_the_home(self) -> None:
        """Brings deleted folders back. A `.claw/` that was moved is waited for; a deleted one is not."""
        private = os.open(self.home.private, os.O_RDONLY)
        while True:
            await asyncio.sleep(5)
            if os.fstat(private).st_nlink == 0:
                raise NeedsPerson(f"{self.home.private} was deleted. Restore it, or pair again.")
            with contextlib.suppress(OSError):
                self.database.check_still_there()
                self.home.repair()


def log_decisions(decisions: Iterable[Decided], suffix: str = "") -> None:
    """One line each, in one write: a backlog can be 100,000 of them."""
    lines = [
        f"{message_id} in {chat_id}: {_LABELS[reason]}{suffix}" for message_id, chat_id, reason in decisions
    ]
    if lines:
        log.info("%s", "\n".join(lines))


_LABELS: dict[Reason, str] = {
    reason: reason.value if reason.outcome == reason.value else f"{reason.outcome} ({reason.value})"
    for reason in Reason
    if reason is not Reason.OWN
}
