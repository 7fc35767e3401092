"""Letting a session attach, and ending it."""

import asyncio
import contextlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bridge.basics.ids import derived_id
from bridge.basics.language import sentences, tr
from bridge.basics.running import log
from bridge.basics.untrusted import object_at, objects_in, text_in
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.outbound.outbox import Outbox
from bridge.outbound.secrets import Secrets
from bridge.rules.showing import in_quotes
from bridge.rules.takers import Taker
from bridge.rules.values import Reason
from bridge.store.disk import Disk
from bridge.store.facts import Facts
from bridge.store.hatch import Hatch, OpenSession
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.turns.states import Move
from bridge.turns.taking import Taking
from bridge.turns.turns import TurnRecord, Turns

# The ids of a session's two notices follow from its own, so a step that a crash repeats says nothing twice.
HELLO = 0
FAREWELL = 1
MOST_NAMED = 10

# These are stored, and `listen` prints them.
HAS_QUIT = "it has quit"
WAS_DETACHED = "it was detached"
WAS_REPLACED = "another session has attached"


@dataclass(kw_only=True, repr=False, eq=False)
class SessionKeeper:
    """Makes each wish true, and notices a session that has quit. Every step is safe to repeat."""

    home: Home
    settings: LiveSettings
    taking: Taking
    hatch: Hatch
    turns: Turns
    outbox: Outbox
    secrets: Secrets
    disk: Disk
    history: History
    facts: Facts
    notices: Notices

    def __post_init__(self) -> None:
        self._changing = asyncio.Lock()

    async def take_up(self) -> None:
        """Goes on from what the last bridge left. It must come before any host, and any request."""
        await self.hatch.withdraw_offer()
        last = self.hatch.last_session()
        # One that has ended may still answer a failed turn, and its secrets must be known then.
        if last and (not last.ended or last.left is not None or self.turns.in_failed()):
            await self._pass_to(last)

    async def look(self) -> None:
        async with self._changing:
            wish = self.hatch.wish()
            session = self.taking.session
            if isinstance(wish, OpenSession) and not (session and session.id == wish.id):
                await self._close(WAS_REPLACED)
                await self._admit(wish)
            elif session and (session.ended or wish == session.id or not _is_alive(session)):
                await self._close(WAS_DETACHED if wish == session.id else HAS_QUIT)
                await self._pass_to(None)
            if wish:
                await self.disk.write(self.hatch.drop_wish, wish)

    async def end(self, because: str) -> None:
        async with self._changing:
            await self._close(because)
            await self._pass_to(None)

    def waiting(self) -> list[TurnRecord]:
        """Returns the session's turns that are still in `inbox/`, oldest first."""
        records = filter(None, map(self.turns.get, self.turns.in_inbox() if self.taking.session else ()))
        return [it for it in records if self.taking.taker_of(it) is Taker.SESSION]

    async def _admit(self, wish: OpenSession) -> None:
        """Lets a session in. What waited for the one that it replaces is now its own."""
        before = self.taking.session
        after_n = before.after_n if before and before.ended == WAS_REPLACED else self.history.last_n()
        session = wish._replace(after_n=after_n, ended="", left=None)
        prompts = tr("Its permission prompts stay in the terminal, where one would hold it up.")
        if session.has_desk(self.home):
            prompts = tr("Its permission prompts come here too.")
        text = sentences(
            tr("{session} now answers here.", session=session.name), prompts, tr("/detach lets it go.")
        )
        await self._tell(text, derived_id(session.id, HELLO))
        await self.disk.commit(self.facts.told_of_hold_up.put, None)
        await self._pass_to(session)
        await self.disk.write(self.hatch.put_session, session)
        log.info("A session of %s has attached.", session.title)

    async def _pass_to(self, session: OpenSession | None) -> None:
        """Has the turns go to that session, or to none. Those that waited for the last one land anew."""
        waiting = self.waiting()
        self.taking.session = session
        self.settings.attached_folder = Path(session.folder) if session else None
        for record in waiting:
            self.turns.announce_landing(record.id)
        if session:
            await self.secrets.look_in(None)

    async def _close(self, because: str) -> None:
        """Ends any session. What it was handed may be half done, so no other agent gets that."""
        if not (session := self.taking.session):
            return
        await self.outbox.scan()  # An answer that waits there finishes its turn.
        await self.hatch.withdraw_offer()
        if not session.ended:
            session = session._replace(ended=because, left=tuple(filter(None, [self.hatch.handed()])))
            self.taking.session = session
            await self.disk.write(self.hatch.put_session, session)
        if session.left is None:
            return
        text = self._farewell(session)
        if left := [it for it in session.left if it == self.hatch.handed()]:
            unanswered = tr("It had this and has not answered, so it may be partly done:")
            text = "\n".join([text, unanswered, self._first_words(left[0])])
        await self._tell(text, derived_id(session.id, FAREWELL))
        # A crash may have come between the move of its file and the commit.
        failed = [it for it in session.left if self.turns.path(it, failed=True).exists()]
        await self.turns.move([*left, *failed], Move.LEFT_UNANSWERED)
        await self.disk.write(self.hatch.put_session, session._replace(left=None))
        log.info("The attached session has ended, since %s.", session.ended)

    def _farewell(self, session: OpenSession) -> str:
        if session.ended == WAS_REPLACED:
            return tr(
                "{session} no longer answers here, since another session has attached.", session=session.name
            )
        gone = tr("{session} no longer answers here, since it was detached.", session=session.name)
        if session.ended == HAS_QUIT:
            gone = tr("{session} no longer answers here, since it has quit.", session=session.name)
        if self.settings.now.runs_a_host:
            return sentences(gone, tr("The bridge's own agent does."))
        return sentences(gone, tr("Messages now wait in inbox/."))

    async def give_up(self, record: TurnRecord, cause: str) -> None:
        """Moves a turn to `failed/`, and tells the owner why."""
        text = self.secrets.in_failure(f"{cause}\n{self._first_words(record.id)}")
        # The same turn can fail again after a /retry, and is then told again.
        with contextlib.suppress(OSError):
            handed = self.home.handed / f"{record.id}.json"
            moved_at = (handed if handed.exists() else self.turns.path(record.id)).stat().st_ctime_ns
            await self._tell(text, derived_id(record.id, moved_at))
        await self.turns.move([record.id], Move.LEFT_UNANSWERED)

    async def give_up_if_for_nobody(self, record: TurnRecord) -> None:
        if self.taking.taker_of(record) is Taker.NOBODY:
            await self.give_up(
                record, tr("This was for a terminal that is no longer attached, so nobody got it:")
            )

    def _first_words(self, turn_id: str) -> str:
        turn = object_at(self.home.handed / f"{turn_id}.json") or object_at(self.turns.path(turn_id))
        lines = []
        for line in objects_in(turn, "messages")[:MOST_NAMED]:
            is_recalled = self.history.reason(text_in(line, "id")) is Reason.RECALLED
            words = self.secrets.in_words(text_in(line, "text"))
            named = tr("a recalled message") if is_recalled else in_quotes(words) if words else tr("a file")
            lines.append(f"- {named}")
        return "\n".join(lines)

    async def _tell(self, text: str, notice_id: str) -> None:
        await self.disk.commit(partial(self.notices.add, text, interrupts=True, notice_id=notice_id))


def _is_alive(session: OpenSession) -> bool:
    from bridge.basics import ancestry  # A bridge with no session does not load psutil.

    return ancestry.is_alive(session.terminal_id)
