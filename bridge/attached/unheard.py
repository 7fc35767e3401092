"""Telling the owner when their words wait in vain."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bridge.attached.keeper import SessionKeeper
from bridge.basics.language import local, tr
from bridge.basics.untrusted import Json
from bridge.clawchat.catching_up import CatchUp
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.store.disk import Disk
from bridge.store.facts import Facts
from bridge.store.hatch import Hatch, OpenSession, sentence_to_attach
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.store.questions import Questions
from bridge.turns.turns import TurnRecord, Turns

UNREAD = "⏳"
PROMPT_SECONDS = 5  # Someone at the desk would have answered a prompt by then.


@dataclass(kw_only=True, repr=False, eq=False)
class Unheard:
    """Says so once for each hold-up. Only the owner's own words count, as nobody waits for a schedule."""

    home: Home
    settings: LiveSettings
    keeper: SessionKeeper
    hatch: Hatch
    turns: Turns
    submit: Callable[[Json], None]
    owner_chat: str
    catchup: CatchUp
    disk: Disk
    history: History
    facts: Facts
    notices: Notices
    questions: Questions

    def __post_init__(self) -> None:
        self._first_landed_at: float | None = None
        self._state: object = None
        self._state_since = 0.0
        self._marked: dict[str, TurnRecord] = {}  # those with our reaction, by id

    def note_landing(self) -> None:
        self._first_landed_at = self._first_landed_at or time.monotonic()

    async def note_taken(self) -> None:
        if self.facts.told_of_hold_up.get() or not self.facts.knows_of_hosts.get():
            await self.disk.commit(self.facts.told_of_hold_up.put, None)
            await self.disk.commit(self.facts.knows_of_hosts.put, True)

    async def look_without_session(self) -> None:
        self._mark_unread([])
        settings = self.settings.now
        if (
            self._first_landed_at is None
            or time.monotonic() < self._first_landed_at + settings.unheard_seconds
        ):
            return
        self._first_landed_at = None
        if self.facts.knows_of_hosts.get():
            return

        def record() -> None:
            if settings.runs_a_host or self.turns.has_finished_any():
                self.facts.knows_of_hosts.put(True)
            elif any(map(_is_owners, filter(None, map(self.turns.get, self.turns.in_inbox())))):
                self.facts.knows_of_hosts.put(True)
                advice = tr(
                    "No agent has read your message yet. It is kept. Say this to the agent in your terminal:"
                )
                self.notices.add(f"{advice}\n\n{local(sentence_to_attach(self.home))}")

        await self.disk.commit(record)

    async def look_at_listener(
        self,
        session: OpenSession,
        handed: TurnRecord | None,
        waiting: Sequence[TurnRecord],
        *,
        is_listening: bool,
    ) -> None:
        self._mark_unread(waiting if handed else [])
        last_word = self.history.last_spoken(self.owner_chat) if handed else None
        is_held_up = any(map(_is_owners, [handed, *waiting] if handed else [] if is_listening else waiting))
        state = (handed and handed.id, last_word and last_word.n) if is_held_up else None
        if not self._has_lasted(state, self.settings.now.unheard_seconds):
            return
        asked = self.questions.first(self.owner_chat)
        if asked and asked.shown and asked.question.form.terminal_id == session.terminal_id:
            because = tr("Your message waits for this.")
            await self._tell_once(lambda: self.questions.show_again(asked.question.id, because))
        elif not handed:
            await self._say_once(
                tr(
                    "{session} is not listening, so your message waits. "
                    "At the terminal, tell it to run claw-bridge listen again.",
                    session=session.name,
                )
            )
        elif not session.has_desk(self.home):
            await self._say_once(
                tr(
                    "{session} has not answered yet, and reads nothing new meanwhile. It may still be at work, "
                    "or a prompt may wait in the terminal. I cannot tell which.",
                    session=session.name,
                )
            )
        elif self.hatch.resting.exists():
            await self._say_once(
                tr(
                    "{session} has stopped without answering. "
                    "At the terminal, tell it to answer with claw-bridge listen.",
                    session=session.name,
                )
            )

    async def look_at_thread(
        self,
        session: OpenSession,
        handed: TurnRecord | None,
        waiting: Sequence[TurnRecord],
        *,
        is_asking: bool,
    ) -> None:
        self._mark_unread(waiting if handed else [])
        is_held_up = is_asking and any(map(_is_owners, filter(None, [handed, *waiting])))
        if self._has_lasted(is_held_up or None, min(PROMPT_SECONDS, self.settings.now.unheard_seconds)):
            await self._say_once(
                tr(
                    "A prompt waits in the terminal of {session}, and holds up your message. "
                    "It can only be answered there.",
                    session=session.name,
                )
            )

    def _has_lasted(self, state: object, seconds: float) -> bool:
        """Returns whether this hold-up has stood for that long. No turn is handed over while we are offline."""
        if state != self._state or not self.catchup.up_to_date:
            self._state = state
            self._state_since = time.monotonic()
        return state is not None and time.monotonic() > self._state_since + seconds

    async def _say_once(self, text: str) -> None:
        await self._tell_once(lambda: self.notices.add(text, interrupts=True))

    async def _tell_once(self, tell: Callable[[], None]) -> None:
        def record() -> None:
            self.facts.told_of_hold_up.put(True)
            tell()

        if not self.facts.told_of_hold_up.get():
            await self.disk.commit(record)

    def _mark_unread(self, behind: Sequence[TurnRecord]) -> None:
        """Reacts to each message that waits behind another, and takes that back once it has left `inbox/`."""
        for record in behind:
            if _is_owners(record) and record.chat_id == self.owner_chat and record.id not in self._marked:
                self._marked[record.id] = record
                self._react(record, removed=False)
        for turn_id in [it for it in self._marked if not self.turns.path(it).exists()]:
            record = self._marked.pop(turn_id)
            if self.history.whole(record.last_message_id):
                self._react(record, removed=True)

    def _react(self, record: TurnRecord, *, removed: bool) -> None:
        where = {"chat_id": record.chat_id, "message_id": record.last_message_id}
        self.submit({"action": "react", "emoji": UNREAD, "removed": removed} | where)


def _is_owners(record: TurnRecord) -> bool:
    return record.trust == "owner" and not record.is_scheduled
