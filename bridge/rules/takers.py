"""Decides who takes a turn: the attached session, the bridge's own host, or whoever reads `inbox/`."""

from enum import Enum, auto
from typing import NamedTuple


class Taker(Enum):
    SESSION = auto()
    OWN_HOST = auto()
    FOLDERS = auto()
    NOBODY = auto()  # It answers a terminal that is not attached, so any other agent would act blind.


class Takers(NamedTuple):
    """Who there is."""

    session: str | None  # the id of the attached session's terminal
    runs_a_host: bool
    groups: bool


class Waiter(NamedTuple):
    """What matters about a turn that waits."""

    is_direct: bool  # It belongs to the owner's direct chat.
    is_written: bool = True  # Somebody wrote it there. It is no schedule and no errand.
    is_new: bool = True  # It came after the session attached.
    refuses_a_run: bool = False  # Its words ended a question of the host's, which waits to hear them.
    quoted_terminals: frozenset[str] = frozenset()


def taker_of(turn: Waiter, there: Takers) -> Taker:
    if turn.quoted_terminals:
        return Taker.SESSION if turn.quoted_terminals == {there.session} else Taker.NOBODY
    if there.runs_a_host:
        is_owners_word = turn.is_direct and turn.is_written and turn.is_new and not turn.refuses_a_run
        return Taker.SESSION if there.session and is_owners_word else Taker.OWN_HOST
    return Taker.SESSION if there.session and (turn.is_direct or there.groups) else Taker.FOLDERS
