"""Keeping work rooms private: reading their members, and closing one as soon as it is not."""

import asyncio
import logging
import time

from bridge.basics.clock import Clock
from bridge.basics.part import Part
from bridge.basics.waiting import Backoff, Changes, Tasks
from bridge.clawchat.http import Outage, Refusal
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.rules.values import Reason
from bridge.store.chats import Room
from bridge.store.disk import Store

log = logging.getLogger(__name__)

PATIENCE = 30  # The owner hears of a longer wait for the members.
NOT_ALONE = "we are no longer the only two in it"
AFTER_CLOSING = "What I had yet to send there comes here, and so do its schedules and reminders."


class WorkRooms(Part):
    """Closes a work room in one commit. All that follows from that is decided from what this commit stores."""

    _settings: LiveSettings
    _directory: Directory
    _clock: Clock
    _tasks: Tasks
    _store: Store

    def __post_init__(self) -> None:
        self._told_of_wait: set[str] = set()
        self._reviews: dict[str, asyncio.Task[bool]] = {}
        self.closings = Changes()

    async def are_we_alone(self, chat_id: str) -> bool | None:
        """Returns whether the server now lists exactly the owner and us, or None if it does not say."""
        identity = self._directory.identity
        self._directory.room(chat_id).start()  # for its title
        try:
            return await self._directory.member_ids_now(chat_id) == {identity.owner, identity.me}
        except Refusal:
            self._directory.check_membership(chat_id)
        except Outage:
            pass
        return None

    async def confirm(self, chat_id: str) -> bool:
        """Returns whether it is still a work room, by a fresh read of its members. While that fails, it waits."""
        backoff, began = Backoff(1, 10), time.monotonic()
        while self._store.projects.is_work_room(chat_id):
            is_alone = False if self._directory.chat(chat_id).gone else await self.are_we_alone(chat_id)
            if is_alone:
                self._told_of_wait.discard(chat_id)
                return self._store.projects.is_work_room(chat_id)
            if is_alone is False:
                await self._store.commit(self.close, chat_id, NOT_ALONE)
                break
            if time.monotonic() - began > PATIENCE and chat_id not in self._told_of_wait:
                self._told_of_wait.add(chat_id)
                text = f"I cannot read who is in {self._place(chat_id)}, so its work and my replies wait until I can."
                await self._store.commit(self._store.notices.add, text)
            await self.closings.wait(backoff.take())
        return False

    def review(self, only: str | None = None) -> None:
        """Has the members of one room read again now, or of all, since they may have changed."""
        for chat_id in self._store.projects.work_rooms():
            if only in (None, chat_id):
                if older := self._reviews.get(chat_id):
                    older.cancel()
                self._reviews[chat_id] = self._tasks.spawn(self.confirm(chat_id))

    def follow_settings(self) -> None:
        """Closes the rooms that the settings no longer allow, and withdraws the questions of those that are muted."""
        settings = self._settings.now
        for chat_id in self._store.projects.work_rooms():
            if not (settings.preset and settings.groups):
                self.close(chat_id, "a work room needs a preset and CLAW_GROUPS=on")
            elif self._directory.settings_for(self._directory.chat(chat_id)).muted:
                self._store.questions.withdraw_all(chat_id, self._clock.server())

    def close(self, chat_id: str, because: str, at: float | None = None) -> None:
        """Makes it an ordinary group again, from the time of the message that closes it, or else from now.

        It is a part of its caller's commit. What the owner wrote there before that time may still be on its way.
        """
        if not self._store.projects.room(chat_id).project:
            return
        closed = Room(None, self._store.history.last_n(), time.time(), at or self._clock.server())
        self._store.projects.put_room(chat_id, closed)
        self.redirect_notices(chat_id)
        self._store.history.drop_batch(chat_id, Reason.ROOM_CLOSED)
        text = f"I have closed the work room in {self._place(chat_id)}, since {because}. Any work there is stopped."
        self._store.notices.add(f"{text} {AFTER_CLOSING}", interrupts=True)
        self._store.questions.withdraw_all(chat_id, self._clock.server())
        self._store.projects.move_to_direct_chat(chat_id)
        self.closings.announce()
        log.info("The work room %s has closed, since %s.", chat_id, because)

    def opened(self) -> None:
        self._directory.settings_changes.announce()  # Its batch delay is gone.

    def redirect_notices(self, chat_id: str) -> None:
        """Hands the notices that a room cannot take to the direct chat, where "this chat" would mislead."""
        self._store.notices.redirect(chat_id, f"In {self._place(chat_id)}:\n")

    async def owner_is_told(self) -> None:
        """Waits until the news of a closing has gone, as it explains what follows."""
        await self._store.notices.sent(self._directory.identity.owner_chat)

    def _place(self, chat_id: str) -> str:
        return self._directory.place(self._directory.chat(chat_id))
