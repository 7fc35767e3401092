"""What the rules talk about."""

from typing import Literal, NamedTuple

SenderKind = Literal["human", "agent", "unknown", "self"]
AddressedBy = Literal["direct", "mention", "all", "reply", "name"]

EVERYONE = "all"


class Attachment(NamedTuple):
    kind: str
    name: str
    mime: str
    size: int | None
    url: str


class Message(NamedTuple):
    id: str
    chat_id: str
    sender_id: str
    sent_at: float
    text: str
    mentions: tuple[str, ...] = ()
    reply_to: str | None = None
    attachments: tuple[Attachment, ...] = ()


class Stored(NamedTuple):
    """A message in our history."""

    n: int  # the order of arrival, across all chats
    message: Message
    addressed_by: AddressedBy | None
    arrived_at: float


class Person(NamedTuple):
    id: str
    name: str
    kind: SenderKind


class Agent(NamedTuple):
    """The agent that this bridge is."""

    id: str
    name: str
    behavior: str


class Chat(NamedTuple):
    id: str
    is_group: bool
    peer_id: str | None = None
    title: str = ""
    description: str = ""
    owner_id: str | None = None
    gone: Literal["left", "dissolved"] | None = None


class GroupSettings(NamedTuple):
    """The owner's three settings for one group. The server stores them; only we enforce them."""

    muted: bool = False
    reply_mode: Literal["all", "mention"] = "all"
    batch_delay_seconds: float = 10
