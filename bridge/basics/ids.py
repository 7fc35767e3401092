"""Makes ULIDs for turns, claims and messages, and safe folder names for ids that others chose."""

import hashlib
import os
import time
from collections.abc import Iterator

# A ULID is 48 bits of milliseconds and 80 of chance, in these letters. Its library would add a twentieth to a start.
LETTERS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
MOST_PARTS = 8  # of one question or notice


def new_id(after: str = "") -> str:
    """Returns a new id that sorts after `after`, even if the clock has gone back."""
    if (fresh := id_at(time.time_ns(), os.urandom(16))) > after:
        return fresh
    return _spelled(1 + sum(LETTERS.index(it) << 5 * place for place, it in enumerate(reversed(after))), 26)


def id_at(nanoseconds: int, facts: object) -> str:
    """Returns an id from that time, which is the same whenever the facts are."""
    return _spelled(max(0, nanoseconds) // 10**6, 10) + _tail(str(facts))


def derived_id(seed: str, number: int) -> str:
    """Returns an id that is the same each time for this seed and number, and can itself be a seed."""
    return seed[:10] + _tail(f"{seed}/{number}")  # The first ten letters are the seed's time.


def message_id(seed: str, part: int) -> str:
    """Returns the id for one part of a message. It never changes, so the server keeps one copy of any repeats."""
    return f"msg-{derived_id(seed, part)}"


def part_ids(seed: str) -> Iterator[str]:
    """Yields the ids that the parts of a question or a notice can have, since a reply may quote any of them."""
    return (message_id(seed, part) for part in range(MOST_PARTS))


def _tail(text: str) -> str:
    return _spelled(int.from_bytes(hashlib.sha256(text.encode()).digest()[:10]), 16)


def _spelled(number: int, length: int) -> str:
    return "".join([LETTERS[number >> shift & 31] for shift in range(5 * length - 5, -1, -5)])


def folder_name(foreign_id: str) -> str:
    return hashlib.sha256(foreign_id.encode(errors="replace")).hexdigest()[:20]
