"""Decides what a run may do, where its words may go, and what happens to an errand. Trust is decided here alone.

Two things hold whatever the input. No guest's word grants anything: their errand is a turn only once the owner
has sent `/do`, and even then it has none of the owner's set-up. And nothing from a run with tools reaches another
person unless the owner has seen it.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

from bridge.basics.clock import DAY
from bridge.basics.language import phrase
from bridge.rules.values import AddressedBy, Explained, Message, SenderKind

LASTS = DAY
NOTICES_PER_GUEST = 3
NOTICES_IN_ALL = 20
OWN_LINES_SECONDS = 3600


class Access(Enum):
    """How far a conversation is trusted."""

    OWNER = auto()  # the owner's words, in one of their own chats
    # The owner's words from another chat, which must not be taken for an answer in the direct one.
    OWNERS_ERRAND = auto()
    ERRAND = auto()  # a guest's words, which the owner has let run with tools
    GUEST = auto()  # anyone's words in any other chat
    STRAY = auto()  # somebody else's words in the direct chat, which must not meet its tools

    @property
    def has_tools(self) -> bool:
        """Whether it works in a project. Whatever it says then goes to one of the owner's own chats."""
        return self in (Access.OWNER, Access.OWNERS_ERRAND, Access.ERRAND)

    @property
    def is_owners(self) -> bool:
        """Whether it has the owner's set-up, memory and answers of `always`, and the bridge's tools."""
        return self in (Access.OWNER, Access.OWNERS_ERRAND)

    @property
    def is_errand(self) -> bool:
        """Whether it has a CLI to itself, for one run, and its answer is for another chat."""
        return self in (Access.OWNERS_ERRAND, Access.ERRAND)

    @property
    def keeps_session(self) -> bool:
        return self in (Access.OWNER, Access.GUEST)


class Origin(NamedTuple):
    """Where a turn comes from."""

    chat: Literal["direct", "work room", "other"]  # as that chat is now
    is_by_owner: bool = True  # Nobody else wrote any of its messages.
    came_to_own_chat: bool = True  # as that chat was then
    is_errand: bool = False


def access_for(origin: Origin) -> Access | None:
    """Returns what a turn's run may do, or None if it must not run at all, since its chat has become another kind."""
    if origin.chat == "direct":
        if origin.is_by_owner:
            return Access.OWNERS_ERRAND if origin.is_errand else Access.OWNER
        return Access.ERRAND if origin.is_errand else Access.STRAY
    if origin.is_errand or origin.came_to_own_chat != (origin.chat == "work room"):
        return None
    if origin.chat == "other":
        return Access.GUEST
    return Access.OWNER if origin.is_by_owner else None


def is_for_owner_alone(own_run_has_tools: bool | None, *, written_at: float, closed_at: float) -> bool:
    """Returns whether a request for a group that is no work room was written for the work room that it was.

    `own_run_has_tools` is None unless that group's own run wrote it, or it answers one of its turns.
    """
    return written_at <= closed_at if own_run_has_tools is None else own_run_has_tools


class ErrandStep(Explained):
    """How far an errand has got. The values are stored, so they never change."""

    OFFERED = "offered"  # Its sentence needs the errand's number.
    ASKING = "asking", phrase("It is an errand, about which the owner is asked first.")
    DUE = "due", phrase("It is an errand, and is about to run.")
    STARTED = "started"  # The rest of its story is its turn's.
    DECLINED = "declined", phrase("It was an errand, and the owner did not allow it.")
    LAPSED = "lapsed", phrase("It was an errand, which has lapsed.")
    NOT_TAKEN = "not_taken", phrase("It needs tools, but this preset takes no guest's errand.")
    TOO_MANY = (
        "too_many",
        phrase("It needs tools, but the owner has had all the errands that guests may send in 24 hours."),
    )
    TOO_LONG = "too_long", phrase("It needs tools, but is too long for the owner to review.")


class Candidate(NamedTuple):
    """One of a run's messages, which could be its errand."""

    message_id: str
    kind: SenderKind
    addressed_by: AddressedBy | None

    @property
    def calls_us(self) -> bool:
        return self.addressed_by not in (None, "all")


def errand_among(messages: Sequence[Candidate], *, has_door: bool) -> Candidate | None:
    """Returns the message that a model's mark stands for. The model never chooses the words."""
    humans = [it for it in messages if it.kind == "human"]
    callers = [
        it
        for it in messages
        if (it.kind == "human" and it.calls_us)
        or (has_door and it.kind == "agent" and it.addressed_by == "mention")
    ]
    return next(reversed(callers or humans), None)


def lines_brought(request: Message, before: Sequence[Message], me: str, count: int | None) -> list[Message]:
    """Returns what an errand is about, from the messages just before it. Both lists are oldest first.

    That is the last `count` of them, or else its sender's own recent lines, back to where a third person spoke.
    """
    if count is not None:
        return list(before[max(0, len(before) - count) :])
    brought: list[Message] = []
    for message in reversed(before):
        if (
            message.sender_id not in (request.sender_id, me)
            or message.sent_at < request.sent_at - OWN_LINES_SECONDS
        ):
            break
        if message.sender_id != me:
            brought.insert(0, message)
    return brought


def first_step(
    guest: str | None, *, is_plain_order: bool, fits: bool, takes_guests: bool, guests_shown: Sequence[str]
) -> ErrandStep:
    """Returns DUE only for the owner's plain order: one that addressed us, and brings nobody else's words.

    `guests_shown` has one entry for each recent notice.
    """
    if guest is None and is_plain_order:
        return ErrandStep.DUE
    if not fits:
        return ErrandStep.TOO_LONG
    if guest is None:
        return ErrandStep.ASKING
    if not takes_guests:
        return ErrandStep.NOT_TAKEN
    is_spent = guests_shown.count(guest) >= NOTICES_PER_GUEST or len(guests_shown) >= NOTICES_IN_ALL
    return ErrandStep.TOO_MANY if is_spent else ErrandStep.OFFERED
