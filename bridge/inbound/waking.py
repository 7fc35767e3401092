"""Whether a batch wakes the host. The rule is `rules/wake.py`; this gathers the facts that it takes."""

from contextlib import AbstractContextManager

from bridge.config.live import LiveSettings
from bridge.directory.directory import Directory
from bridge.inbound.budget import Budget
from bridge.rules import gate, wake
from bridge.rules.batch import is_addressed
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat, Stored
from bridge.store.chats import Chats
from bridge.store.history import History


class Waking:
    """Decides about a batch from what is stored now.

    The door is CLAW_AGENT_DOOR, by which another agent can wake the host once for each human line.
    """

    def __init__(
        self, settings: LiveSettings, directory: Directory, history: History, chats: Chats, budget: Budget
    ) -> None:
        self._settings = settings
        self._directory = directory
        self._history = history
        self._chats = chats
        self._budget = budget

    def stopped(self, chat: Chat, batch: list[Stored]) -> Reason | None:
        """Returns why the batch makes no turn at all. Mute and mode may have changed since it began."""
        directory = self._directory
        return directory.closed_to_us(chat) or gate.stopped_by(
            directory.settings_for(chat), is_addressed(batch)
        )

    def people_who_matter(self, chat: Chat, batch: list[Stored]) -> set[str]:
        """Returns everyone whose kind the decision depends on.

        Besides the senders, that is anyone unknown who has spoken since the door for agents was last used,
        because a human's line opens it even if the gate stopped that line.
        """
        people = {stored.message.sender_id for stored in batch}
        if self._needs_door(chat, batch) and (used_at := self._chats.door_used_at(chat.id)) is not None:
            speakers = self._history.first_lines_since(chat.id, used_at)
            people |= {speaker for speaker in speakers if self._directory.who(speaker).kind == "unknown"}
        return people

    def decide(self, chat: Chat, batch: list[Stored]) -> wake.Decision:
        senders = {stored.message.sender_id for stored in batch}
        kinds = {sender: self._directory.who(sender).kind for sender in senders}
        door = self._door(chat, senders) if self._needs_door(chat, batch) else None
        return wake.decide(
            batch, kinds, self._directory.settings_for(chat), door, self._budget.allowance(chat, senders)
        )

    def promising(self, chat: Chat, decision: wake.Decision) -> AbstractContextManager[None]:
        return self._budget.promising(chat, decision.charge.payer)

    def record(self, chat: Chat, batch: list[Stored], decision: wake.Decision) -> None:
        payer, refused = decision.charge
        if payer:
            self._budget.spend(chat, payer)
        if refused:
            self._budget.report_refusal(
                chat, batch[decision.reasons.index(refused)].message.sender_id, refused
            )
        if decision.door_used_at:
            self._chats.shut_door(chat.id, decision.door_used_at)

    def _needs_door(self, chat: Chat, batch: list[Stored]) -> bool:
        """Returns whether the door is switched on, and someone who is not known to be human mentions us."""
        if not (chat.is_group and self._settings.now.agent_door):
            return False
        callers = (stored.message.sender_id for stored in batch if stored.addressed_by == "mention")
        return any(self._directory.who(caller).kind != "human" for caller in callers)

    def _door(self, chat: Chat, senders: set[str]) -> wake.Door:
        used_at = self._chats.door_used_at(chat.id)
        speakers = {} if used_at is None else self._history.first_lines_since(chat.id, used_at)
        human_lines = [n for speaker, n in speakers.items() if self._directory.who(speaker).kind == "human"]
        members = {sender for sender in senders if self._chats.is_member(chat.id, sender)}
        return wake.Door(members, wake.door_opens_after(used_at, human_lines))
