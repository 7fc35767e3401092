"""What the server can tell us on the socket, as typed values."""

from typing import Any, NamedTuple

from bridge.rules.values import Message


class Challenge(NamedTuple):
    """The server opens the handshake with a nonce, which our `connect` frame must repeat."""

    nonce: str


class Hello(NamedTuple):
    """The server accepted the handshake, and says how it wants frames to be acknowledged."""

    device_id: str
    ack_epoch: Any  # This is None unless the server counts frames with `dseq`.


class HelloFailed(NamedTuple):
    """The server refused the handshake. The reason says whether a new token would help."""

    reason: str


class Ack(NamedTuple):
    """The server accepted the frame that we sent with this trace id."""

    trace_id: str
    at: float | None = None  # by the server's clock


class Rejected(NamedTuple):
    """The server refused the frame that we sent with this trace id. `retry_after` is in seconds."""

    trace_id: str
    code: str
    retry_after: float | None
    is_final: bool = False  # The server says that trying again will not help.


class Said(NamedTuple):
    """Somebody sent a message in one of our chats."""

    message: Message
    in_group: bool
    words: str  # This is the text without its mentions.
    provisional: bool  # A streamed copy is provisional, because the real message replaces it.


class Recalled(NamedTuple):
    """A sender took a message back. This can arrive before the message itself, and more than once."""

    message_id: str
    chat_id: str


class Verdict(NamedTuple):
    """The server reports what became of an approval card that the owner was shown."""

    message_id: str
    request_id: str
    outcome: str
    result: Any


class Signal(NamedTuple):
    """Something changed on the server. The signal only names it, so it must be read again over REST."""

    type: str
    entity_id: str


class MetadataChanged(NamedTuple):
    """Our copy of a title, description or behavior is out of date. An empty scope means all of them."""

    chat_id: str
    scope: frozenset[str]


class ReplayDone(NamedTuple):
    """The server has sent everything that we missed, and the frames that follow are live."""


class HistoryTruncated(NamedTuple):
    """The server has discarded messages that we never received."""

    key: str  # The key stays the same if this notice is replayed.
    may_be_new_device: bool = False  # The server also says this to a device that has lost nothing.


class Unreadable(NamedTuple):
    """A frame could not be understood. Its beginning is kept, so that someone can find out why."""

    cause: str
    excerpt: str
    surely_direct: bool


News = Said | Recalled | Verdict | Signal | MetadataChanged | ReplayDone | HistoryTruncated | Unreadable
Event = Challenge | Hello | HelloFailed | Ack | Rejected | News


class Frame(NamedTuple):
    """Holds one parsed frame: its event, and the numbers by which it is acknowledged."""

    event: Event | None  # A frame that we ignore has no event, but must still be acknowledged.
    dseq: int | None = None
    seq: int | None = None
    emitted_at: float | None = None
    key: str = ""  # The key stays the same each time this frame is replayed.
