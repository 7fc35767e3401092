"""Decides who pays for a wake, so that nobody but the owner can run up the owner's bill."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bridge.rules.reasons import Reason


class Allowance(NamedTuple):
    """The two limits on guests' wakes, where 0 is none, and what has been spent in the last 24 hours."""

    owner: str
    per_guest: int
    for_all: int
    spent: Mapping[str, int]
    spent_by_all: int


class Charge(NamedTuple):
    """The guest who pays for a wake, or the reason why nobody can. With neither, the wake is free."""

    payer: str | None = None
    refused: Reason | None = None


def charge(wakers: Sequence[str], allowance: Allowance) -> Charge:
    """Charges the first of these senders who has some allowance left. The owner's own wake is free."""
    if allowance.owner in wakers:
        return Charge()
    able = [guest for guest in wakers if not 0 < allowance.per_guest <= allowance.spent.get(guest, 0)]
    if not able:
        return Charge(refused=Reason.GUEST_OVER_BUDGET)
    if 0 < allowance.for_all <= allowance.spent_by_all:
        return Charge(refused=Reason.GUESTS_OVER_BUDGET)
    return Charge(payer=able[0])
