"""Tells the message of a scheduled turn from a real one. The server has never had such a message."""

PREFIX = "scheduled-"


def is_scheduled(message_id: str | None) -> bool:
    return bool(message_id and message_id.startswith(PREFIX))
