"""The sessions that a CLI names and lists."""

import re
from collections.abc import Callable, Iterable

from bridge.agents.memory import Listed
from bridge.basics.language import tr

MOST_SESSIONS = 20


def plain_id(value: object) -> str | None:
    """Returns the value if it looks like an id. It comes back as an argument, so it must not pass for a flag."""
    return value if isinstance(value, str) and re.fullmatch(r"\w[\w.-]{0,127}", value) else None


def any_id(value: object) -> str | None:
    """Returns the value if it is a string. That is enough for an id which only ever goes back inside JSON."""
    return value if isinstance(value, str) else None


def as_listed(
    rows: Iterable[tuple[object, str]], read_id: Callable[[object], str | None] = plain_id
) -> list[Listed]:
    return [Listed(found, _owners_words(title)) for given, title in rows if (found := read_id(given))]


def _owners_words(title: str) -> str:
    """Returns the owner's first line if the title is a whole prompt of ours, as for an old session."""
    if not title.startswith("You are an agent in a ClawChat"):
        return title
    said = re.search(r"(?m)^> (.+)", title.partition("\n# New (")[2])
    return said[1] if said else tr("begun in this chat")
