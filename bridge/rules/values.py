"""Defines the frozen values that the rules work on."""

from typing import Literal, NamedTuple

SenderKind = Literal["human", "agent", "unknown", "self"]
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
    reply_mode: Literal["all", "mention"] = "all"
    batch_delay_seconds: float = 10


def is_scheduled(message_id: str | None) -> bool:
    """Tells the message of a scheduled turn from a real one. The server has never had such a message."""
    return bool(message_id and message_id.startswith(SCHEDULED_PREFIX))
