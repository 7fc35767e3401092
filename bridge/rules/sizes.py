"""Keeps a turn to a bounded size, whatever its senders paste and quote."""

from collections.abc import Iterable, Sequence

from bridge.rules.values import Attachment, Message

TURN_CHARACTERS = 2_000_000
LEAST_KEPT = 2_000  # of each quote and each context message
MOST_FILES = 100  # of one message
MOST_MENTIONS = 1_000  # of one message
NEWEST_MEDIA = 4  # A host is handed this many of a turn's pictures, and as many of its voice notes.

# A mention or a file counts as this many characters, since each adds fields to the turn and work to make it.
MENTION_SIZE = 200
FILE_SIZE = 300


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
    files, mentions = message.attachments[:MOST_FILES], message.mentions[:MOST_MENTIONS]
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
    total, share = 0, None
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
