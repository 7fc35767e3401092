"""Reads JSON of an uncertain shape. A value of the wrong type becomes an empty one and never raises."""

from typing import Any

from bridge.basics.text import storable

Json = dict[str, Any]

LATEST_TIME = 32_503_680_000  # This is the year 3000, in seconds.


def object_in(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def list_in(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text_in(value: object) -> str:
    return storable(value) if isinstance(value, str) else ""


def id_in(value: object) -> str:
    """Returns the value if it is a short, printable string, or else "".

    Ids go into the log and into headers, where other characters could do harm.
    """
    return value if isinstance(value, str) and len(value) <= 256 and value.isprintable() else ""


def count_in(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else None


def seconds_in(value: object, per_second: int = 1) -> float | None:
    if isinstance(value, (int, float)) and 0 < value < LATEST_TIME * per_second:
        return value / per_second
    return None


def unwrapped(data: object, key: str) -> Json:
    """Returns the object under `key`, or else `data` itself, because some routes may answer either way."""
    return object_in(object_in(data).get(key)) or object_in(data)
