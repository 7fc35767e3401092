"""Decides when a batch runs, and keeps its turn to a bounded size, whatever its senders paste and quote."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bridge.rules.values import Attachment, Message, Stored

TURN_CHARACTERS = 2_000_000
LEAST_KEPT = 2_000  # of each quote and each context message
MOST_FILES = 100  # of one message
MOST_MENTIONS = 1_000  # of one message
RECENT = 10  # This many earlier messages always come with a turn, with their files.
MOST_CONTEXT = 100
NEWEST_MEDIA = 4  # A host is handed this many of a turn's pictures, and as many of its voice notes.

# A mention or a file counts as this many characters, since each adds fields to the turn and work to make it.
MENTION_SIZE = 200
FILE_SIZE = 300
MAX_WAIT = 30
TURN_MESSAGES = 200
BACKLOG_SECONDS = 1  # An addressed message that has waited longer than this is part of a backlog.


def context_size(setting: int | None, unheard: int) -> int:
    """Returns how many earlier messages a turn gets. `unheard` counts those since the host was last woken there."""
    return min(max(RECENT, unheard), MOST_CONTEXT) if setting is None else setting


def size_of(message: Message) -> int:
    if not (message.mentions or message.attachments):
        return len(message.text)
    files = sum(map(_size_of_file, message.attachments))
    return len(message.text) + MENTION_SIZE * len(message.mentions) + files


def cut(message: Message, share: int) -> Message:
    """Cuts the text, the files and the mentions to that share each, and marks the message if it lost anything."""
    if size_of(message) <= share:
        return message
    files: list[Attachment] = []
    room = max(share, 20 * FILE_SIZE)
    for file in message.attachments:
        if (room := room - _size_of_file(file)) < 0:
            break
        files.append(file)
    mentions = message.mentions[: share // MENTION_SIZE]
    kept = message._replace(text=message.text[:share], mentions=mentions, attachments=tuple(files))
    return message if kept == message else kept._replace(truncated=True)


def with_bounded_lists(message: Message) -> Message:
    """Drops the files and mentions past the limits. No app sends that many, but a frame can hold 50,000."""
    if len(message.attachments) <= MOST_FILES and len(message.mentions) <= MOST_MENTIONS:
        return message
    files = message.attachments[:MOST_FILES]
    mentions = message.mentions[:MOST_MENTIONS]
    return message._replace(attachments=files, mentions=mentions, truncated=True)


def equal_share(sizes: Sequence[int], spare: int) -> int:
    """Returns the length to cut the longest texts to, so that all of them together fit in `spare`."""
    if sum(sizes) <= spare:
        return max(sizes, default=0)
    for done, size in enumerate(sorted(sizes)):
        share = spare // (len(sizes) - done)
        if size > share:
            return max(share, 0)
        spare -= size
    return max(sizes, default=0)


def share_out(messages: Iterable[tuple[Message, int]], spare: int) -> dict[str, Message]:
    """Cuts messages to equal shares of `spare`, and returns them by id. Each comes with how often it is shown.

    It cuts as it reads, since the share only ever shrinks, so the whole texts are never in memory together.
    """
    kept: dict[str, Message] = {}
    sizes: list[int] = []
    total = 0
    share = None
    for message, copies in messages:
        size = size_of(message)
        sizes += [size] * copies
        total += size * copies
        if total > spare and size > LEAST_KEPT:
            share = max(LEAST_KEPT, equal_share(sizes, spare))
        kept[message.id] = cut(message, share) if share else message
    if share:
        share = max(LEAST_KEPT, equal_share(sizes, spare))
        return {message_id: cut(message, share) for message_id, message in kept.items()}
    return kept


def _size_of_file(file: Attachment) -> int:
    return FILE_SIZE + len(file.name) + len(file.mime) + len(file.url)


class Timing(NamedTuple):
    """Records when a chat's waiting messages arrived, which decides when its batch is due."""

    first: float
    last: float
    first_addressed: float | None


def is_addressed(batch: Iterable[Stored]) -> bool:
    return any(stored.addressed_by for stored in batch)


def due_at(timing: Timing, delay: float) -> float:
    """Returns the time at which the batch runs.

    It runs at once if a message addresses us. Otherwise it runs when the room has been quiet for `delay`,
    or after the longest wait, so that a busy room is still answered.
    """
    if timing.first_addressed is not None:
        return timing.first_addressed
    return min(timing.last + delay, timing.first + max(MAX_WAIT, delay))


def next_turn(waiting: Iterable[Stored], *, now: float, live_since: float) -> list[Stored]:
    """Returns the waiting messages that the next turn takes.

    A turn normally ends at the first message that addresses us. After a replay or an outage it takes the
    whole backlog, up to the size limits, so that old mentions are answered together.
    """
    taken: list[Stored] = []
    characters = 0
    backlog = False
    for stored in waiting:
        taken.append(stored)
        characters += size_of(stored.message)
        if stored.addressed_by and stored.arrived_at < max(live_since, now - BACKLOG_SECONDS):
            backlog = True
        ends_here = stored.addressed_by and not backlog
        if ends_here or len(taken) == TURN_MESSAGES or characters >= TURN_CHARACTERS:
            break
    return taken
