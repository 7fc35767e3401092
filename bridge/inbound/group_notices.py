"""What the owner is told about a group: that a team has stalled at the door, or that we answer where they are not."""

from dataclasses import dataclass

from bridge.basics.language import tr
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.rules.showing import in_quotes
from bridge.rules.values import Chat, Reason, Stored
from bridge.rules.wake import Decision
from bridge.store.chats import Chats
from bridge.store.facts import Facts
from bridge.store.history import History
from bridge.store.notices import Notices


@dataclass(kw_only=True, repr=False, eq=False)
class GroupNotices:
    """Queues these notices in the commit that makes the turn, so a crash neither loses nor repeats one.

    None quotes a message, since the owner's chat is no place for words that a stranger chose.
    """

    settings: LiveSettings
    directory: Directory
    history: History
    chats: Chats
    facts: Facts
    notices: Notices

    def record(self, chat: Chat, batch: list[Stored], decision: Decision) -> None:
        if not chat.is_shared:
            return
        if decision.wake:
            if self.settings.now.preset:
                self._tell_if_absent(chat, batch)
            return
        for stored, reason in zip(batch, decision.reasons, strict=True):
            if self._met_shut_door(stored, reason):
                self._tell_of_door(chat, stored.message.sender_id)
                return

    def _met_shut_door(self, stored: Stored, reason: Reason) -> bool:
        """Returns whether an open door would have let this message in."""
        if self.settings.now.agent_door:
            return reason is Reason.DOOR_SHUT
        is_call = reason is Reason.AGENT_SENDER and stored.addressed_by == "mention"
        return is_call and self.chats.is_member(stored.message.chat_id, stored.message.sender_id)

    def _tell_of_door(self, chat: Chat, caller: str) -> None:
        """The notice quotes nothing that the other agent wrote, and no model sees it."""
        owner = self.directory.owner
        is_off = not self.settings.now.agent_door
        told_off = self.facts.told_door_is_off(chat.id)
        if not self.chats.is_member(chat.id, owner) or (is_off and told_off.get()):
            return
        told = self.facts.told_of_door(chat.id)
        told_at = told.get()
        if told_at is not None and owner not in self.history.first_lines_since(chat.id, told_at):
            return
        told.put(self.history.last_n())
        if is_off:
            told_off.put(True)
        name = in_quotes(self.directory.who(caller).name, 60)
        self._tell(_about_the_door(name, self.directory.place(chat), is_off=is_off))

    def _tell_if_absent(self, chat: Chat, batch: list[Stored]) -> None:
        """Tells the owner once. A member list that is stale or was refused proves nothing, so a later wake decides."""
        owner = self.directory.owner
        if self.chats.is_member(chat.id, owner) or any(it.message.sender_id == owner for it in batch):
            return
        told = self.facts.told_of_absence(chat.id)
        if not told.get() and self.directory.members(chat.id).fresh and self.chats.members(chat.id):
            told.put(True)
            self._tell(
                tr(
                    "I have been woken in {place}, which you are not in. Its members can have me answer there, "
                    "at your cost. To end that, tell me to leave it, or set CLAW_GROUPS=off in .env to stop me "
                    "in every group.",
                    place=self.directory.place(chat),
                )
            )

    def _tell(self, text: str) -> None:
        """Queues a notice that interrupts, so that a "go on" in reply to it cannot approve an open question."""
        self.notices.add(text, interrupts=True)


def _about_the_door(caller: str, place: str, *, is_off: bool) -> str:
    if is_off:
        return tr(
            "{caller} called me in {place}, and I did not answer: I answer only humans. To go on, mention me there. "
            "With CLAW_AGENT_DOOR=on in .env, I answer another agent once for each line from a human. "
            "I say this only once for each group.",
            caller=caller,
            place=place,
        )
    return tr(
        "{caller} called me in {place}, and I did not answer: I answer another agent only once for each line "
        "from a human. To go on, mention me there. I will not say this again until you have written there.",
        caller=caller,
        place=place,
    )
