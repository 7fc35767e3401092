"""Decides when a batch runs, and how much of it one turn takes."""

from collections.abc import Iterable
from typing import NamedTuple

from bridge.rules.sizes import TURN_CHARACTERS, size_of
from bridge.rules.values import Stored

MAX_WAIT = 30
TURN_MESSAGES = 200
BACKLOG_SECONDS = 1  # An addressed message that has waited longer than this is part of a backlog.


class Timing(NamedTuple):
    """Records when a chat's waiting messages arrived, which decides when its batch is due."""

    first: float
    last: float
    first_addressed: float | None


def is_addressed(batch: Iterable[Stored]) -> bool:
    return any(stored.addressed_by for stored in batch)


def due_at(timing: Timing, delay: float) -> float:
    """Returns the time at which the batch runs.

    It runs at once if a message addresses us. Otherwise it runs when the room has been quiet for `delay`,
    or after the longest wait, so that a busy room is still answered.
    """
    if timing.first_addressed is not None:
        return timing.first_addressed
    return min(timing.last + delay, timing.first + max(MAX_WAIT, delay))


def next_turn(waiting: Iterable[Stored], *, now: float, live_since: float) -> list[Stored]:
    """Returns the waiting messages that the next turn takes.

    A turn normally ends at the first message that addresses us. After a replay or an outage it takes the
    whole backlog, up to the size limits, so that old mentions are answered together.
    """
    taken: list[Stored] = []
    characters = 0
    backlog = False
    for stored in waiting:
        taken.append(stored)
        characters += size_of(stored.message)
        if stored.addressed_by and stored.arrived_at < max(live_since, now - BACKLOG_SECONDS):
            backlog = True
        ends_here = stored.addressed_by and not backlog
        if ends_here or len(taken) == TURN_MESSAGES or characters >= TURN_CHARACTERS:
            break
    return taken
