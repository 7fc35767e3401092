"""Defines the shape of a turn file. docs/file-formats.md explains each field."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from bridge.rules.values import AddressedBy, ReplyMode, SenderKind

Trust = Literal["owner", "guest"]
OwnedBy = Literal["owner", "self", "other", "unknown"]

# These are what reading or rendering raises if a person has edited a turn's file.
UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, MemoryError)


class Sender(TypedDict):
    """Says who wrote a message, and whether that is the agent's owner."""

    id: str
    name: str
    kind: SenderKind
    is_owner: bool


class File(TypedDict):
    """Describes an attachment. `path` is its downloaded copy, and `error` says why there is none."""

    kind: str
    name: str
    mime: str
    size: int | None
    url: str
    path: str | None
    error: NotRequired[str]
    duration_ms: NotRequired[int]
    transcript: NotRequired[str]
    transcript_error: NotRequired[str]


class Quote(TypedDict):
    """Names the message that a reply quotes. Its text is None if the bridge does not have it."""

    id: str
    text: str | None
    attachments: NotRequired[list[File]]
    truncated: NotRequired[bool]


class Line(TypedDict):
    """Holds one message, as the host sees it."""

    id: str
    sent_at: str
    sender: Sender
    text: str
    addressed_by: AddressedBy | None
    mentions: list[str]
    mention_names: list[str]
    reply_to: Quote | None
    attachments: list[File]
    truncated: NotRequired[bool]


class Self(TypedDict):
    """Describes the agent that the host speaks for."""

    id: str
    name: str
    behavior: str


class TurnChat(TypedDict):
    """Describes the chat that the turn belongs to."""

    id: str
    type: Literal["direct", "group"]
    title: str | None
    description: str | None
    owned_by: OwnedBy | None
    reply_mode: ReplyMode | None


class Due(TypedDict):
    """Names the schedule that made a turn, and the time at which it was due."""

    id: str
    due_at: str


class ErrandSource(TypedDict):
    """Says where an errand was asked for. `readers` names those who will read its answer, for a prompt."""

    chat_id: str
    message_id: str
    readers: str


class Turn(TypedDict):
    """Holds all that a host needs for one answer: the new messages, earlier context and a ready prompt."""

    format: Literal[1]
    id: str
    created_at: str
    wake: bool
    addressed: bool
    trust: Trust
    agent: Self
    chat: TurnChat
    context: list[Line]
    context_left_out: NotRequired[int]  # A turn from an older release lacks it.
    messages: list[Line]
    prompt: str
    schedule: NotRequired[Due]
    errand: NotRequired[ErrandSource]


def trust_of(messages: Sequence[Line]) -> Trust:
    """Returns `owner` only if there are messages and the owner wrote them all. No messages prove nothing."""
    return "owner" if messages and all(line["sender"]["is_owner"] for line in messages) else "guest"


def owned_by(group_owner: str | None, *, our_owner: str, us: str) -> OwnedBy:
    if group_owner is None:
        return "unknown"
    return "owner" if group_owner == our_owner else "self" if group_owner == us else "other"
