"""Makes ULIDs for turns, claims and messages, and safe folder names for ids that others chose."""

import hashlib

from ulid import ULID, base32


def new_id(after: str = "") -> str:
    """Returns a new id that sorts after `after`, even if the clock has gone back."""
    fresh = str(ULID())
    return fresh if fresh > after else str(ULID.from_int(int(ULID.from_str(after)) + 1))


def message_id(seed: str, part: int) -> str:
    """Returns the id for one part of a message.

    The same seed and part always give the same id, so the server keeps one copy however often it is sent.
    """
    tail = hashlib.sha256(f"{seed}/{part}".encode()).digest()[:10]
    return f"msg-{seed[:10]}{base32.encode_randomness(tail)}"  # The first ten letters are the seed's time.


def derived_id(seed: str, number: int) -> str:
    """Returns an id that is the same each time for this seed and number, and can itself be a seed."""
    return message_id(seed, number).removeprefix("msg-")


def folder_name(foreign_id: str) -> str:
    return hashlib.sha256(foreign_id.encode(errors="replace")).hexdigest()[:20]
