"""Whether a work room still has only the owner and us in it, and closing one that does not."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from bridge.basics.clock import Clock
from bridge.basics.language import phrase, tr
from bridge.basics.running import Backoff, Changes, Tasks, log
from bridge.clawchat.http import Outage, Refusal
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.rules.showing import in_quotes
from bridge.rules.values import Reason
from bridge.store.disk import Disk
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.store.projects import Projects, WorkRoom
from bridge.store.questions import Questions

PATIENCE = 30  # The owner hears of a longer wait for the members.
NOT_ALONE = phrase("we are no longer the only two in it")


@dataclass(kw_only=True, repr=False, eq=False)
class WorkRooms:
    """Closes a work room in one commit. All that follows from that is decided from what this commit stores."""

    settings: LiveSettings
    directory: Directory
    clock: Clock
    tasks: Tasks
    disk: Disk
    history: History
    projects: Projects
    notices: Notices
    questions: Questions

    def __post_init__(self) -> None:
        self._told_of_wait: set[str] = set()
        self._reviews: dict[str, asyncio.Task[bool]] = {}
        self.closings = Changes()

    async def are_we_alone(self, chat_id: str) -> bool | None:
        """Returns whether the server now lists exactly the owner and us, or None if it does not say."""
        (directory := self.directory).room(chat_id).start()  # for its title
        try:
            return await directory.member_ids_now(chat_id) == {directory.owner, directory.me}
        except Refusal:
            self.directory.check_membership(chat_id)
        except Outage:
            pass
        return None

    async def confirm(self, chat_id: str) -> bool:
        """Returns whether it is still a work room, by a fresh read of its members. While that fails, it waits."""
        backoff = Backoff(1, 10)
        began = time.monotonic()
        while self.projects.is_work_room(chat_id):
            is_alone = False if self.directory.chat(chat_id).gone else await self.are_we_alone(chat_id)
            if is_alone:
                self._told_of_wait.discard(chat_id)
                return self.projects.is_work_room(chat_id)
            if is_alone is False:
                await self.disk.commit(self.close, chat_id, NOT_ALONE)
                break
            if time.monotonic() - began > PATIENCE and chat_id not in self._told_of_wait:
                self._told_of_wait.add(chat_id)
                text = tr(
                    "I cannot read who is in {place}, so its work and my replies wait until I can.",
                    place=self._place(chat_id),
                )
                await self.disk.commit(self.notices.add, text)
            await self.closings.wait(backoff.take())
        return False

    def review(self, only: str | None = None) -> None:
        """Has the members of one room read again now, or of all, since they may have changed."""
        for chat_id in self.projects.work_rooms():
            if only in (None, chat_id):
                if older := self._reviews.get(chat_id):
                    older.cancel()
                self._reviews[chat_id] = self.tasks.spawn(self.confirm(chat_id))

    def follow_settings(self) -> None:
        """Closes the rooms that the settings no longer allow, and withdraws the questions of those that are muted."""
        settings = self.settings.now
        for chat_id in self.projects.work_rooms():
            if not (settings.preset and settings.groups):
                self.close(chat_id, phrase("a work room needs a preset and CLAW_GROUPS=on"))
            elif self.directory.settings_for(self.directory.chat(chat_id)).muted:
                self.questions.withdraw_all(chat_id, self.clock.server())

    def close(self, chat_id: str, because: str, at: float | None = None) -> None:
        """Makes it an ordinary group again, from the time of the message that closes it, or else from now.

        It is a part of its caller's commit. What the owner wrote there before that time may still be on its way.
        """
        if not self.projects.room(chat_id).project:
            return
        closed = WorkRoom(None, self.history.last_n(), time.time(), at or self.clock.server())
        self.projects.put_room(chat_id, closed)
        self.redirect_notices(chat_id)
        dropped = (
            self.history.whole(it) for it, _, _ in self.history.drop_batch(chat_id, Reason.ROOM_CLOSED)
        )
        text = tr(
            "I have closed the work room in {place}, since {cause}. Any work there is stopped. "
            "What I had yet to send there comes here, and so do its schedules and reminders.",
            place=self._place(chat_id),
            cause=because,
        )
        self.notices.add(text, interrupts=True)
        self.tell_dropped(chat_id, [it.message.text for it in dropped if it])
        self.questions.withdraw_all(chat_id, self.clock.server())
        self.projects.move_to_direct_chat(chat_id)
        self.closings.announce()
        log.info("The work room %s has closed, since %s.", chat_id, because)

    def tell_dropped(self, chat_id: str, texts: Sequence[str]) -> None:
        """Names the owner's messages that a room has dropped as it closed. It is a part of its caller's commit."""
        if texts:
            opening = tr(
                "This was dropped when the work room in {place} closed. You can send it again:",
                place=self._place(chat_id),
            )
            named = (f"- {in_quotes(text) if text else tr('a file')}" for text in texts)
            self.notices.add("\n".join([opening, *named]), interrupts=True)

    def opened(self) -> None:
        self.directory.settings_changes.announce()  # Its batch delay is gone.

    def redirect_notices(self, chat_id: str) -> None:
        """Hands the notices that a room cannot take to the direct chat, where "this chat" would mislead."""
        self.notices.redirect(chat_id, tr("In {place}:", place=self._place(chat_id)) + "\n")

    async def owner_is_told(self) -> None:
        """Waits until the news of a closing has gone, as it explains what follows."""
        await self.notices.sent(self.directory.owner_chat)

    def _place(self, chat_id: str) -> str:
        return self.directory.place(self.directory.chat(chat_id))
