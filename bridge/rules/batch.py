"""When a batch runs, and how much of it one turn takes."""

from collections.abc import Iterable
from typing import NamedTuple

from bridge.rules.values import Stored

MAX_WAIT = 30
TURN_MESSAGES = 200
TURN_CHARACTERS = 2_000_000
PROMPTLY = 1


class Timing(NamedTuple):
    """When a chat's waiting messages arrived."""

    first: float
    last: float
    first_addressed: float | None


def is_addressed(batch: Iterable[Stored]) -> bool:
    return any(stored.addressed_by for stored in batch)


def due_at(timing: Timing, delay: float) -> float:
    """At once if addressed; else when the room has gone quiet, or has been busy for long enough."""
    if timing.first_addressed is not None:
        return timing.first_addressed
    return min(timing.last + delay, timing.first + max(MAX_WAIT, delay))


def next_turn(waiting: Iterable[Stored], *, now: float, live_since: float) -> list[Stored]:
    """An addressed message ends its turn, unless a replay or an outage has made a backlog of it."""
    taken: list[Stored] = []
    characters = 0
    backlog = False
    for stored in waiting:
        taken.append(stored)
        characters += len(stored.message.text)
        if stored.addressed_by and stored.arrived_at < max(live_since, now - PROMPTLY):
            backlog = True
        ends_here = stored.addressed_by and not backlog
        if ends_here or len(taken) == TURN_MESSAGES or characters >= TURN_CHARACTERS:
            break
    return taken
