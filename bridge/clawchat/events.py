"""What the server can tell us on the socket, as typed values."""

from typing import Any, NamedTuple

from bridge.rules.values import Message


class Challenge(NamedTuple):
    nonce: str


class Hello(NamedTuple):
    device_id: str
    ack_epoch: Any  # None unless the server counts frames with `dseq`


class HelloFailed(NamedTuple):
    reason: str


class Ack(NamedTuple):
    trace_id: str


class Rejected(NamedTuple):
    trace_id: str
    code: str
    retry_after: float | None


class Said(NamedTuple):
    message: Message
    in_group: bool
    words: str  # the text without its mentions
    provisional: bool  # a streamed copy, which the real message replaces


class Recalled(NamedTuple):
    message_id: str
    chat_id: str


class Verdict(NamedTuple):
    """The owner's answer to an approval card."""

    message_id: str
    request_id: str
    outcome: str
    result: Any


class Signal(NamedTuple):
    type: str
    entity_id: str


class MetadataChanged(NamedTuple):
    chat_id: str
    scope: frozenset[str]


class ReplayDone(NamedTuple):
    pass


class HistoryTruncated(NamedTuple):
    key: str  # the same if this notice is replayed


class Unreadable(NamedTuple):
    cause: str
    excerpt: str
    surely_direct: bool


News = Said | Recalled | Verdict | Signal | MetadataChanged | ReplayDone | HistoryTruncated | Unreadable
Event = Challenge | Hello | HelloFailed | Ack | Rejected | News


class Frame(NamedTuple):
    event: Event | None  # None for one that we ignore, which still counts towards the acknowledgement
    dseq: int | None = None
    seq: int | None = None
    emitted_at: float | None = None
    key: str = ""  # the same each time this frame is replayed
