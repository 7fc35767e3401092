"""Makes ULIDs for turns, claims and messages, and safe folder names for ids that others chose."""

import hashlib

from ulid import ULID, base32


def new_id(after: str = "") -> str:
    """Returns a new id that sorts after `after`, even if the clock has gone back."""
    fresh = str(ULID())
    return fresh if fresh > after else str(ULID.from_int(int(ULID.from_str(after)) + 1))


def id_at(nanoseconds: int, facts: object) -> str:
    """Returns an id from that time, which is the same whenever the facts are."""
    return base32.encode_timestamp((max(0, nanoseconds) // 10**6).to_bytes(6)) + _tail(str(facts))


def derived_id(seed: str, number: int) -> str:
    """Returns an id that is the same each time for this seed and number, and can itself be a seed."""
    return seed[:10] + _tail(f"{seed}/{number}")  # The first ten letters are the seed's time.


def message_id(seed: str, part: int) -> str:
    """Returns the id for one part of a message. It never changes, so the server keeps one copy of any repeats."""
    return f"msg-{derived_id(seed, part)}"


def _tail(text: str) -> str:
    return base32.encode_randomness(hashlib.sha256(text.encode()).digest()[:10])


def folder_name(foreign_id: str) -> str:
    return hashlib.sha256(foreign_id.encode(errors="replace")).hexdigest()[:20]
