"""The frozen values that the rules work on, and the names of their results.

A message first waits in a queue (`Waiting`), and then gets a decision (`Reason`). Those are stored with it, so they
never change. If its reason is `WOKE`, the rest of its story is its turn's, in `turns/states.py`.
"""

from enum import StrEnum
from typing import Literal, NamedTuple, Self

from bridge.basics.language import phrase

SenderKind = Literal["human", "agent", "unknown", "self"]
ReplyMode = Literal["all", "mention"]
AddressedBy = Literal["direct", "mention", "all", "reply", "name"]

EVERYONE = "all"

SCHEDULED_PREFIX = "scheduled-"


class Attachment(NamedTuple):
    """Describes a file in a message. The content itself is at `url`."""

    kind: str
    name: str
    mime: str
    size: int | None
    url: str
    duration_ms: int | None = None


class Message(NamedTuple):
    """Holds one chat message, with its fragments joined into text. `mentions` holds user ids."""

    id: str
    chat_id: str
    sender_id: str
    sent_at: float
    text: str
    mentions: tuple[str, ...] = ()
    reply_to: str | None = None
    attachments: tuple[Attachment, ...] = ()
    truncated: bool = False  # This copy lacks a part of what is stored.
    terminal: str | None = None  # the name of the project, if we sent it for a terminal there


class Terminal(NamedTuple):
    """Describes a terminal that speaks through us. `id` tells it from another in the same project."""

    name: str
    id: str


class Stored(NamedTuple):
    """Holds a message from our history, with when it arrived and how it addressed us."""

    n: int  # Messages are numbered in the order of their arrival, across all chats.
    message: Message
    addressed_by: AddressedBy | None
    arrived_at: float


class Person(NamedTuple):
    """Describes a member of a chat, who may be a human or an agent."""

    id: str
    name: str
    kind: SenderKind


class Agent(NamedTuple):
    """Describes the agent that this bridge connects as. `id` is its user id."""

    id: str
    name: str
    behavior: str


class Chat(NamedTuple):
    """Describes a direct chat or a group. `gone` says why we are no longer in it, if we are not."""

    id: str
    is_group: bool
    peer_id: str | None = None
    title: str = ""
    description: str = ""
    owner_id: str | None = None
    gone: Literal["left", "dissolved"] | None = None
    # Whoever holds this value takes the group for a work room, so nothing is sent with it unless it still is one.
    is_work_room: bool = False

    @property
    def is_shared(self) -> bool:
        """Whether it is a group with other people in it, where a group's manners apply."""
        return self.is_group and not self.is_work_room


class GroupSettings(NamedTuple):
    """Holds the owner's three settings for one group. The server stores them, but only we enforce them."""

    muted: bool = False
    reply_mode: ReplyMode = "all"
    batch_delay_seconds: float = 10


def is_scheduled(message_id: str | None) -> bool:
    """Tells the message of a scheduled turn from a real one. The server has never had such a message."""
    return bool(message_id and message_id.startswith(SCHEDULED_PREFIX))


class Explained(StrEnum):
    """A stored value, with what `why` says of it: a sentence that names any fix, and one of the public outcomes.

    The outcome is the value itself, unless a third item gives another.
    """

    sentence: str
    outcome: str

    def __new__(cls, value: str, sentence: str = "", outcome: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_ = value
        member.sentence = sentence
        member.outcome = outcome or value
        return member


class Waiting(Explained):
    """The queue that a message waits in."""

    HELD = "held", phrase("It waits, at most 5 s, for the group's settings to be read."), "waiting"
    BATCHED = (
        "batched",
        phrase("It waits a moment for more messages, or for the server to say who sent it."),
        "waiting",
    )
    COMMAND_DUE = (
        "command_due",
        phrase("It is the owner's command to the bridge, and is about to run."),
        "command",
    )


class Reason(Explained):
    """Why a message did or did not wake the host."""

    WOKE = "woke", phrase("It went to inbox/. The answer is up to the agent.")
    OWN = "own"
    COMMAND = "command", phrase("It was the owner's command to the bridge. The reply is in their own chat.")
    ANSWER = (
        "answer",
        phrase("It was the owner's answer to a question, and went to whoever asked."),
        "command",
    )
    FOR_NOBODY = (
        "for_nobody",
        phrase("Nobody could safely take it, and the owner was told why."),
        "command",
    )
    GROUPS_OFF = "groups_off", phrase("Groups were off. Set CLAW_GROUPS=on in .env to take part.")
    MUTED = "muted", phrase("The agent is muted in this group. Its owner can unmute it in the app.")
    NOT_ADDRESSED = (
        "not_addressed",
        phrase(
            "This group is in mention mode. Pick the agent from the @ list, or set its reply mode to all."
        ),
    )
    AGENT_SENDER = (
        "agent_sender",
        phrase(
            "An agent sent it, and only humans are answered. CLAW_AGENT_DOOR=on admits a mention in a group."
        ),
    )
    DOOR_SHUT = (
        "door_shut",
        phrase("The door for agents was used. It opens when a human speaks here."),
        "agent_sender",
    )
    UNKNOWN_SENDER = (
        "unknown_sender",
        phrase("The server did not say that the sender is human. It is kept in inbox/quiet/."),
    )
    GUEST_OVER_BUDGET = (
        "guest_over_budget",
        phrase("Its sender had used up CLAW_WAKES_PER_GUEST for 24 hours. It is kept in inbox/quiet/."),
        "over_budget",
    )
    GUESTS_OVER_BUDGET = (
        "guests_over_budget",
        phrase("Guests had used up CLAW_GUEST_WAKES_PER_DAY. It is kept in inbox/quiet/."),
        "over_budget",
    )
    RESERVED = (
        "reserved",
        phrase("The rest of the allowance is kept for mentions. It is kept in inbox/quiet/."),
        "over_budget",
    )
    ROOM_CLOSED = "room_closed", phrase("The work room closed first. Send it again if you want it."), "silent"
    BEFORE_PAIRING = (
        "before_pairing",
        phrase("It is from before the pairing. Send it again for an answer."),
        "too_old",
    )
    OLD_CHATTER = (
        "old_chatter",
        phrase("It arrived over an hour late, with no mention, so it is only context."),
        "too_old",
    )
    PAST_KEEPING = (
        "past_keeping",
        phrase("It was older than CLAW_KEEP_DAYS. Send it again for an answer."),
        "too_old",
    )
    RECALLED = "recalled", phrase("Its sender took it back.")
    LEFT_GROUP = "left_group", phrase("The agent is no longer in this group. Add it again to resume.")
    STOPPED = "stopped", phrase("The owner discarded it with /stop or /new."), "silent"
    SCHEDULE_SKIPPED = (
        "schedule_skipped",
        phrase("This time was skipped, because the schedule's last time was still in inbox/."),
        "silent",
    )


Standing = Waiting | Reason
STANDINGS: dict[str, Standing] = {standing.value: standing for standing in (*Waiting, *Reason)}
