"""Decides which message is an errand, and what happens to it first. An errand is never the model's own words."""

from collections.abc import Sequence
from enum import StrEnum

from bridge.rules.values import AddressedBy, SenderKind

LASTS = 24 * 3600
NOTICES_PER_GUEST = 3
NOTICES_IN_ALL = 20


class Step(StrEnum):
    """How far an errand has got. The values are stored, so they never change."""

    OFFERED = "offered"
    ASKING = "asking"
    DUE = "due"
    STARTED = "started"
    DECLINED = "declined"
    LAPSED = "lapsed"
    NOT_TAKEN = "not_taken"
    TOO_MANY = "too_many"
    TOO_LONG = "too_long"


EXPLANATIONS = {
    Step.OFFERED: "It is an errand, and waits for the owner's /do {number}.",
    Step.ASKING: "It is an errand that quotes someone else, so the owner is asked first.",
    Step.DUE: "It is an errand, and is about to run.",
    Step.DECLINED: "It was an errand that quotes someone else, and the owner did not allow it.",
    Step.LAPSED: "It was an errand, which has lapsed.",
    Step.NOT_TAKEN: "It needs tools, but this preset takes no guest's errand.",
    Step.TOO_MANY: "It needs tools, but the owner has had all the errands that guests may send in 24 hours.",
    Step.TOO_LONG: "It needs tools, but is too long for the owner to review.",
}


def may_be_errand(kind: SenderKind, addressed_by: AddressedBy | None) -> bool:
    return kind == "human" and addressed_by not in (None, "all")


def first_step(
    guest: str | None, *, quotes_another: bool, fits: bool, takes_guests: bool, guests_shown: Sequence[str]
) -> Step:
    """Returns DUE only for words that are all the owner's. `guests_shown` has one entry for each recent notice."""
    if guest is None and not quotes_another:
        return Step.DUE
    if not fits:
        return Step.TOO_LONG
    if guest is None:
        return Step.ASKING
    if not takes_guests:
        return Step.NOT_TAKEN
    is_spent = guests_shown.count(guest) >= NOTICES_PER_GUEST or len(guests_shown) >= NOTICES_IN_ALL
    return Step.TOO_MANY if is_spent else Step.OFFERED
