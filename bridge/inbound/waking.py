"""Whether a batch wakes the host, and at whose cost. The rule is `rules/wake.py`; this gathers its facts."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from bridge.basics.clock import DAY, Clock
from bridge.basics.language import sentences, tr
from bridge.basics.untrusted import Json, one_line
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.rules import gate, wake
from bridge.rules.batch import is_addressed
from bridge.rules.values import Chat, Message, Reason, Stored
from bridge.rules.wake import Allowance
from bridge.store.chats import Chats
from bridge.store.database import Database, Table
from bridge.store.facts import Facts
from bridge.store.history import History
from bridge.store.notices import Notices


class Charges(Table):
    """Reads and writes the table that the guests' allowance is counted from."""

    def add(self, guest: str, at: float) -> None:
        self._sql.execute("INSERT INTO charges VALUES (?, ?)", (guest, at))

    def to_guest(self, guest: str, since: float) -> int:
        return self._number("SELECT count(*) FROM charges WHERE guest = ? AND at > ?", guest, since)

    def to_all(self, since: float) -> int:
        return self._number("SELECT count(*) FROM charges WHERE at > ?", since)


@dataclass(kw_only=True, repr=False, eq=False)
class Waking:
    """Decides about a batch from what is stored now.

    The door is CLAW_AGENT_DOOR, by which another agent can wake the host once for each human line.
    """

    settings: LiveSettings
    directory: Directory
    clock: Clock
    submit: Callable[[Json], object]  # It writes a request in `outbox/`.
    history: History
    chats: Chats
    facts: Facts
    notices: Notices
    database: Database

    def __post_init__(self) -> None:
        self._charges = Charges(self.database.sql)
        self._promised: dict[str, str] = {}  # who will pay for each chat's turn whose files are being fetched

    def stopped(self, chat: Chat, batch: list[Stored]) -> Reason | None:
        """Returns why the batch makes no turn at all. Mute and mode may have changed since it began."""
        settings = self.directory.settings_for(chat)
        return self.directory.closed_to_us(chat) or gate.stopped_by(settings, is_addressed(batch))

    def people_who_matter(self, chat: Chat, batch: list[Stored]) -> set[str]:
        """Returns everyone whose kind the decision depends on.

        Besides the senders, that is anyone unknown who has spoken since the door for agents was last used,
        because a human's line opens it even if the gate stopped that line.
        """
        people = {stored.message.sender_id for stored in batch}
        if self._needs_door(chat, batch):
            speakers = self._speakers_since_door(chat)
            people |= {speaker for speaker in speakers if self.directory.who(speaker).kind == "unknown"}
        return people

    def decide(self, chat: Chat, batch: list[Stored]) -> wake.Decision:
        senders = {stored.message.sender_id for stored in batch}
        kinds = {sender: self.directory.who(sender).kind for sender in senders}
        door = self._door(chat, senders) if self._needs_door(chat, batch) else None
        settings = self.directory.settings_for(chat)
        return wake.decide(batch, kinds, settings, door, self._allowance(chat, senders))

    def record(self, chat: Chat, batch: list[Stored], decision: wake.Decision) -> None:
        payer, refused = decision.charge
        if payer:
            self._charges.add(payer, self.clock.server())
            self._promised.pop(chat.id, None)
        if refused and refused is not Reason.RESERVED:
            turned_away = [it for it, why in zip(batch, decision.reasons, strict=True) if why is refused]
            first = next((it for it in turned_away if it.addressed_by), turned_away[0])
            self._report_refusal(chat, first.message.sender_id, refused)
            for stored in turned_away:
                if stored.addressed_by and self.settings.now.preset:
                    self._show_refusal(stored.message)
        if decision.door_used_at:
            self.chats.shut_door(chat.id, decision.door_used_at)

    def _needs_door(self, chat: Chat, batch: list[Stored]) -> bool:
        """Returns whether the door is switched on, and someone who is not known to be human mentions us."""
        if not (chat.is_group and self.settings.now.agent_door):
            return False
        callers = (stored.message.sender_id for stored in batch if stored.addressed_by == "mention")
        return any(self.directory.who(caller).kind != "human" for caller in callers)

    def _speakers_since_door(self, chat: Chat) -> dict[str, int]:
        used_at = self.chats.door_used_at(chat.id)
        return {} if used_at is None else self.history.first_lines_since(chat.id, used_at)

    def _door(self, chat: Chat, senders: set[str]) -> wake.Door:
        used_at = self.chats.door_used_at(chat.id)
        speakers = self._speakers_since_door(chat)
        human_lines = [n for speaker, n in speakers.items() if self.directory.who(speaker).kind == "human"]
        members = {sender for sender in senders if self.chats.is_member(chat.id, sender)}
        return wake.Door(members, wake.door_opens_after(used_at, human_lines))

    # The guests' allowance

    def _allowance(self, chat: Chat, senders: Collection[str]) -> Allowance:
        settings = self.settings.now
        since = self.clock.server() - DAY
        per_guest = settings.wakes_per_guest
        for_all = settings.guest_wakes_per_day
        guests = [sender for sender in senders if sender != self.directory.owner]
        promised = Counter(payer for chat_id, payer in self._promised.items() if chat_id != chat.id)
        spent = {it: self._charges.to_guest(it, since) + promised[it] for it in guests if per_guest}
        spent_by_all = self._charges.to_all(since) + promised.total() if for_all and guests else 0
        has_reserve = bool(settings.preset)
        return Allowance(self.directory.owner, per_guest, for_all, spent, spent_by_all, has_reserve)

    @contextlib.contextmanager
    def promising(self, chat: Chat, payer: str | None) -> Iterator[None]:
        """Sets a wake aside for this chat, so that no other spends it while the turn's files are fetched."""
        if payer:
            self._promised[chat.id] = payer
        try:
            yield
        finally:
            self._promised.pop(chat.id, None)

    def _show_refusal(self, message: Message) -> None:
        """Lets a guest see that they were heard, at most once a day, since silence would look like a fault."""
        now = self.clock.server()
        guest = message.sender_id
        fact = self.facts.shown_over_budget
        shown = {it: at for it, at in (fact.get() or {}).items() if abs(now - at) < DAY}
        if guest not in shown and self.directory.who(guest).kind == "human":
            fact.put(shown | {guest: now})
            target = {"chat_id": message.chat_id, "message_id": message.id}
            self.submit({"action": "react", "emoji": "💤"} | target)

    def _report_refusal(self, chat: Chat, guest: str, reason: Reason) -> None:
        """Tells the owner, at most once a day for each of the two settings."""
        settings = self.settings.now
        now = self.clock.server()
        told = self.facts.told_over_budget.get() or {}
        if reason in told and abs(now - told[reason]) < DAY:
            return
        self.facts.told_over_budget.put(told | {reason: now})
        spent = tr(
            "They have reached their limit of calls on me, which is {count} in 24 hours.",
            count=settings.wakes_per_guest,
        )
        setting = "CLAW_WAKES_PER_GUEST"
        if reason is Reason.GUESTS_OVER_BUDGET:
            spent = tr(
                "Guests have reached their joint limit of calls on me, which is {count} in 24 hours.",
                count=settings.guest_wakes_per_day,
            )
            setting = "CLAW_GUEST_WAKES_PER_DAY"
        name = one_line(self.directory.who(guest).name, 60)
        place = self.directory.place(chat)
        unanswered = tr('I did not answer "{name}" in {place}.', name=name, place=place)
        advice = tr("I still answer you. {setting} in .env changes the limit.", setting=setting)
        self.notices.add(sentences(unanswered, spent, advice))
