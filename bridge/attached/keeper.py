"""Letting a session attach, and ending it."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bridge.basics.ids import derived_id
from bridge.basics.running import Changes, log
from bridge.basics.untrusted import object_at, objects_in, text_in
from bridge.config.claude_files import has_our_hooks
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
        self.changes = Changes()

    async def take_up(self) -> None:
        """Goes on from what the last bridge left. It must come before any host, and any request."""
        await self.hatch.withdraw_offer()
        if last := self.hatch.last_session():
            await self._follow(last)  # Even one that has ended may have left an answer, which must be masked.

    async def look(self) -> None:
        if (
            (last := self.hatch.last_session())
            and last.ended
            and (self.taking.session or last.left is not None)
        ):
            await self._finish(last)
        wish = self.hatch.wish()
        session = self.taking.session
        if isinstance(wish, OpenSession) and not (session and session.id == wish.id):
            await self.end(WAS_REPLACED)
            await self._admit(wish)
        elif session and wish == session.id:
            await self.end(WAS_DETACHED)
        elif session and not _is_alive(session):
            await self.end(HAS_QUIT)
        if wish:
            await self.disk.write(self.hatch.drop_wish, wish)

    def has_desk(self, session: OpenSession) -> bool:
        """Returns whether its prompts come to the phone."""
        return bool(session.hooks_file) and has_our_hooks(Path(session.hooks_file), self.home)

    async def _admit(self, wish: OpenSession) -> None:
        session = wish._replace(after_n=self.history.last_n(), ended="", left=None)
        prompts = (
            "come here too" if self.has_desk(session) else "stay in the terminal, where one would hold it up"
        )
        text = f"{session.name} now answers here. Its permission prompts {prompts}. /detach lets it go."
        await self._tell(text, derived_id(session.id, HELLO))
        await self.disk.commit(self.facts.told_of_hold_up.put, None)
        await self._follow(session)
        await self.disk.write(self.hatch.put_session, session)
        log.info("A session of %s has attached.", session.title)

    async def _follow(self, session: OpenSession | None) -> None:
        self.taking.session = session
        self.settings.attached_folder = Path(session.folder) if session else None
        self.changes.announce()
        if session:
            await self.secrets.look_in(None)

    async def end(self, because: str) -> None:
        """Ends the session, if there is one. What it was handed may be half done, so no other agent gets that."""
        if not self.taking.session:
            return
        await self.outbox.scan()  # An answer that waits there finishes its turn.
        await self.hatch.withdraw_offer()
        if (session := self.taking.session) and not session.ended:
            ended = session._replace(ended=because, left=tuple(filter(None, [self.hatch.handed()])))
            self.taking.session = ended
            await self.disk.write(self.hatch.put_session, ended)
            await self._finish(ended)

    async def _finish(self, ended: OpenSession) -> None:
        await self.outbox.scan()
        await self._follow(None)
        if ended.left is None:
            return
        text = f"{ended.name} no longer answers here, since {ended.ended}."
        if ended.ended != WAS_REPLACED:
            settings = self.settings.now
            text += (
                " The bridge's own agent does." if settings.runs_a_host else " Messages now wait in inbox/."
            )
        if left := [it for it in ended.left if it == self.hatch.handed()]:
            text += (
                f"\nIt had this and has not answered, so it may be partly done:\n{self._first_words(left)}"
            )
        await self._tell(text, derived_id(ended.id, FAREWELL))
        await self.turns.move(left, Move.LEFT_UNANSWERED)
        await self.disk.write(self.hatch.put_session, ended._replace(left=None))
        for turn_id in self.turns.in_inbox():
            self.turns.announce_landing(turn_id)
        log.info("The attached session has ended, since %s.", ended.ended)

    async def give_up(self, record: TurnRecord, cause: str) -> None:
        """Moves a turn to `failed/`, and tells the owner why."""
        text = self.secrets.in_failure(f"{cause}\n{self._first_words([record.id])}")
        with contextlib.suppress(
            OSError
        ):  # The same turn can fail again after a /retry, and is then told again.
            handed = self.home.handed / f"{record.id}.json"
            moved_at = (handed if handed.exists() else self.turns.path(record.id)).stat().st_ctime_ns
            await self._tell(text, derived_id(record.id, moved_at))
        await self.turns.move([record.id], Move.LEFT_UNANSWERED)

    async def give_up_if_for_nobody(self, record: TurnRecord) -> None:
        if self.taking.taker_of(record) is Taker.NOBODY:
            await self.give_up(
                record, "This was for a terminal that is no longer attached, so nobody got it:"
            )

    def _first_words(self, turn_ids: Sequence[str]) -> str:
        names = (f"{turn_id}.json" for turn_id in turn_ids)
        turns = (object_at(self.home.handed / name) or object_at(self.home.inbox / name) for name in names)
        lines = []
        for line in (line for turn in turns for line in objects_in(turn, "messages")):
            is_recalled = self.history.reason(text_in(line, "id")) is Reason.RECALLED
            words = self.secrets.in_words(text_in(line, "text"))
            lines.append(
                "- a recalled message" if is_recalled else f"- {in_quotes(words) if words else 'a file'}"
            )
        return "\n".join(lines[:MOST_NAMED])

    async def _tell(self, text: str, notice_id: str) -> None:
        await self.disk.commit(partial(self.notices.add, text, interrupts=True, notice_id=notice_id))


def _is_alive(session: OpenSession) -> bool:
    from bridge.basics import ancestry  # A bridge with no session does not load psutil.

    return ancestry.is_alive(session.terminal_id)
