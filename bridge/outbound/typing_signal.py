"""The sign in a chat that the agent is typing."""

import asyncio
import math
import time
from dataclasses import dataclass

from bridge.basics.running import Tasks, until
from bridge.clawchat import frames
from bridge.clawchat.connection import Connection
from bridge.directory.directory import Directory
from bridge.rules.values import Chat

REPEAT_SECONDS = 4
LONGEST_SECONDS = 60  # A sign that stays for longer looks like a hang.


@dataclass(kw_only=True, repr=False, eq=False)
class TypingSignal:
    """Shows typing in a chat while any holder wants it, up to a minute each. A holder is a request or a run."""

    directory: Directory
    connection: Connection
    tasks: Tasks

    def __post_init__(self) -> None:
        self._wanted: dict[str, dict[str, float]] = {}  # by chat: who wants it, and until when
        self._shown: dict[str, tuple[Chat, asyncio.Event]] = {}

    def start(self, chat: Chat, holder: str, seconds: float = math.inf, is_showing: bool = False) -> None:
        self._wanted.setdefault(chat.id, {})[holder] = time.monotonic() + min(seconds, LONGEST_SECONDS)
        if chat.id not in self._shown:
            self._shown[chat.id] = chat, asyncio.Event()
            self.tasks.spawn(self._show(*self._shown[chat.id], is_showing))
        self._shown[chat.id][1].set()

    def stop(self, chat_id: str, holder: str) -> None:
        if self._wanted.get(chat_id, {}).pop(holder, None):
            self._shown[chat_id][1].set()

    def clear(self, chat: Chat) -> None:
        """Ends what a killed bridge may have left showing."""
        self.start(chat, "nobody", seconds=0, is_showing=True)

    async def end_all(self) -> None:
        for holders in self._wanted.values():
            holders.clear()
        for chat, _ in list(self._shown.values()):
            if link := self.connection.link:
                await link.tell(frames.typing(chat, False))

    async def _show(self, chat: Chat, changed: asyncio.Event, on: bool) -> None:
        while True:
            link = await self.connection.connected()
            changed.clear()
            left = max(self._wanted[chat.id].values(), default=0) - time.monotonic()
            if left > 0 and not self.directory.closed_to_us(self.directory.chats.get(chat.id) or chat):
                on = True
                await link.tell(frames.typing(chat, True))
                await until(changed, min(left, REPEAT_SECONDS))
            elif on:
                on = False
                await link.tell(frames.typing(chat, False))
            else:
                del self._wanted[chat.id], self._shown[chat.id]
                return
