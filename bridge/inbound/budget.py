"""What guests have spent of their allowance, and telling the owner when it runs out."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator

from bridge.basics.clock import DAY, Clock
from bridge.basics.text import one_line
from bridge.config.live import LiveSettings
from bridge.directory.directory import Directory
from bridge.rules.allowance import Allowance
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat
from bridge.store.charges import Charges
from bridge.store.facts import Facts
from bridge.store.notices import Notices


class Budget:
    """Gathers the facts for `rules/allowance.py`, and stores what it decides."""

    def __init__(
        self,
        owner: str,
        settings: LiveSettings,
        charges: Charges,
        directory: Directory,
        facts: Facts,
        notices: Notices,
        clock: Clock,
    ) -> None:
        self._owner = owner
        self._settings = settings
        self._charges = charges
        self._directory = directory
        self._facts = facts
        self._notices = notices
        self._clock = clock
        self._promised: dict[str, str] = {}  # who will pay for each chat's turn whose files are being fetched

    def allowance(self, chat: Chat, senders: Collection[str]) -> Allowance:
        settings, since = self._settings.now, self._clock.server() - DAY
        per_guest, for_all = settings.wakes_per_guest, settings.guest_wakes_per_day
        guests = [sender for sender in senders if sender != self._owner]
        promised = Counter(payer for chat_id, payer in self._promised.items() if chat_id != chat.id)
        spent = {
            guest: self._charges.to_guest(guest, since) + promised[guest] for guest in guests if per_guest
        }
        spent_by_all = self._charges.to_all(since) + promised.total() if for_all and guests else 0
        return Allowance(self._owner, per_guest, for_all, spent, spent_by_all)

    @contextlib.contextmanager
    def promising(self, chat: Chat, payer: str | None) -> Iterator[None]:
        """Sets a wake aside for this chat, so that no other spends it while the turn's files are fetched."""
        if payer:
            self._promised[chat.id] = payer
        try:
            yield
        finally:
            self._promised.pop(chat.id, None)

    def spend(self, chat: Chat, payer: str) -> None:
        self._charges.add(payer, self._clock.server())
        self._promised.pop(chat.id, None)

    def report_refusal(self, chat: Chat, guest: str, reason: Reason) -> None:
        """Tells the owner, at most once a day for each of the two settings."""
        settings, now = self._settings.now, self._clock.server()
        told = self._facts.told_over_budget.get() or {}
        if reason in told and abs(now - told[reason]) < DAY:
            return
        self._facts.told_over_budget.put(told | {reason: now})
        spent, setting = f"They have used their {settings.wakes_per_guest}", "CLAW_WAKES_PER_GUEST"
        if reason is Reason.GUESTS_OVER_BUDGET:
            spent = f"Guests have used all {settings.guest_wakes_per_day}"
            setting = "CLAW_GUEST_WAKES_PER_DAY"
        name = one_line(self._directory.who(guest).name, 60)
        self._notices.add(
            f'I did not answer "{name}" in {self._directory.place(chat)}. {spent} wakes for 24 hours. '
            f"Your own messages still wake me. {setting} in .env changes the limit.",
            is_context=False,
        )
