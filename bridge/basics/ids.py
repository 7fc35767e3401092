"""Ids: ULIDs for turns, claims and messages, and safe names for ids that others chose."""

import hashlib

from ulid import ULID


def new_id(after: str = "") -> str:
    """An id that sorts after `after`, even if the clock has gone back."""
    fresh = str(ULID())
    return fresh if fresh > after else str(ULID.from_int(int(ULID.from_str(after)) + 1))


def message_id(seed: str, part: int) -> str:
    """The same for every retry of that part, so the server keeps one copy."""
    tail = hashlib.sha256(f"{seed}/{part}".encode()).digest()[:10]
    return f"msg-{ULID.from_bytes(ULID.from_str(seed).bytes[:6] + tail)}"


def folder_name(foreign_id: str) -> str:
    return hashlib.sha256(foreign_id.encode(errors="replace")).hexdigest()[:20]
