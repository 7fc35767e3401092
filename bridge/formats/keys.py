"""The types of value that a request's keys can hold, each with its check and its JSON Schema.

These are written out, not left to a validation library, because they accept what people really type (stray
spaces, any case, one id in place of a list) and say in plain words what a wrong value should be.
"""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from bridge.basics.clock import parse_timestamp
from bridge.basics.untrusted import Json, one_line, storable
from bridge.formats.receipt import Failure, invalid

STANDING_TEXT_LIMIT = 3000  # the server's limit on an agent's behavior and a group's description
LONGEST_DESCRIPTION = 500


def shown(value: object) -> str:
    """Describes a wrong value, briefly and safely, for an error message."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list) and not all(isinstance(it, str) for it in value):
        return "a list with more than text in it"
    return one_line(json.dumps(value, ensure_ascii=False), 60)


def _of_text(accept: Callable[[str], object] = str) -> Callable[[object], Any]:
    return lambda value: accept(storable(value)) if isinstance(value, str) else None


class KeyType(NamedTuple):
    """What one key accepts. The check and the JSON Schema stand together, so they cannot drift apart."""

    wanted: str
    schema: Json
    accept: Callable[[Any], Any]  # returns the tidied value, or None to refuse it
    is_words: bool = False  # It is free text that somebody will read, so it could hold a secret.
    hint: str = ""  # a sentence about a likely mistake

    def as_words(self) -> "KeyType":
        return self._replace(is_words=True)

    def check(self, key: str, value: object) -> Any:
        accepted = self.accept(value)
        if accepted is None:
            raise invalid(f'"{key}" is {shown(value)}, but it must be {self.wanted}. {self.hint}'.rstrip())
        return accepted


def matching(wanted: str, pattern: str, tidy: Callable[[str], str] = str.strip) -> KeyType:
    accept = _of_text(lambda text: tidy(text) if re.fullmatch(pattern, tidy(text)) else None)
    return KeyType(wanted, {"type": "string", "pattern": f"^(?:{pattern})$"}, accept)


def one_of(*choices: str) -> KeyType:
    kind = matching("one of " + ", ".join(choices), "|".join(choices), lambda text: text.strip().lower())
    return kind._replace(schema={"enum": list(choices)})


def an_id(prefix: str, wanted: str) -> KeyType:
    return matching(f"{wanted} ({prefix}…)", f"{prefix}[!-~]{{1,200}}")


def list_of(item: KeyType, least: int, most: int) -> KeyType:
    def accept(value: object) -> list[Any] | None:
        listed = [value] if isinstance(value, str) else value
        if not isinstance(listed, list) or not least <= len(listed) <= most:
            return None
        items = [item.accept(entry) for entry in listed]
        return None if None in items else list(dict.fromkeys(items))

    many = {"type": "array", "items": item.schema, "minItems": least, "maxItems": most}
    count = f"{least} to {most}" if least else f"up to {most}"
    return KeyType(f"a list of {count} items, each {item.wanted}", {"anyOf": [many, item.schema]}, accept)


def whole_number(least: int, most: int) -> KeyType:
    def accept(value: object) -> int | None:
        return value if type(value) is int and least <= value <= most else None

    schema = {"type": "integer", "minimum": least, "maximum": most}
    return KeyType(f"a whole number from {least} to {most}", schema, accept)


def seconds_up_to(most: int) -> KeyType:
    def accept(value: Any) -> float | None:
        return value if type(value) in (int, float) and 0 < value <= most else None

    schema = {"type": "number", "exclusiveMinimum": 0, "maximum": most}
    return KeyType(f"a number of seconds above 0 and up to {most:,}", schema, accept)


def within_limit(text: str, what: str = "That text") -> str:
    if len(text) > STANDING_TEXT_LIMIT:
        raise Failure("too_large", f"{what} would be {len(text):,} characters. Shorten it to 3,000.")
    return text


def _choices(value: object) -> list[str] | None:
    """Accepts choices that an answer can tell apart, whatever its case."""
    listed = _CHOICE_LIST.accept(value)
    return listed if listed and len({choice.casefold() for choice in listed}) == len(listed) > 1 else None


def _descriptions(value: object) -> list[str] | None:
    if isinstance(value, list) and len(value) <= 9 and all(isinstance(it, str) for it in value):
        return [one_line(storable(it), LONGEST_DESCRIPTION) for it in value]
    return None


def _chat(text: str) -> str:
    return "owner" if text.strip().lower() == "owner" else text.strip()


TEXT = KeyType("text in quotes", {"type": "string"}, _of_text()).as_words()
_STANDING_SCHEMA = TEXT.schema | {"maxLength": STANDING_TEXT_LIMIT}
STANDING_TEXT = TEXT._replace(schema=_STANDING_SCHEMA, accept=_of_text(within_limit))
WORDS = matching("text of 1 to 3,000 characters", r"[\s\S]{1,3000}").as_words()
TITLE = matching("a title of 1 to 60 characters", ".{1,60}").as_words()
SWITCH = KeyType("true or false", {"type": "boolean"}, lambda it: it if isinstance(it, bool) else None)
MOMENT = KeyType(
    "an ISO 8601 time with an offset, such as 2030-01-31T09:00:00+01:00",
    {"type": "string", "format": "date-time"},
    _of_text(parse_timestamp),
)
_emoji = _of_text(lambda text: text.strip() if 0 < len(text.strip().encode()) <= 64 else None)
EMOJI = KeyType("one emoji", {"type": "string", "minLength": 1, "maxLength": 64}, _emoji).as_words()
TURN = matching("the id of a turn", "[0-9A-Z]{26}", lambda text: text.strip().upper())
CHAT = matching('"owner" or a conversation id (cnv_…)', "owner|cnv_[!-~]{1,200}", _chat)
CHAT = CHAT._replace(hint='For a person, use "user_id" instead.')
TOKEN = matching("an id in quotes", ".{1,256}")
PATH = matching("a path", r"[^\x00]{1,4096}", str)
USER = an_id("usr_", "a user id")
GROUP = an_id("cnv_", "a conversation id")
AGENT = an_id("agt_", "an agent id")
QUERY = matching("words to find, of up to 1,000 characters in all", r"[\s\S]{0,1000}")
CRON = matching('five cron fields in the owner\'s zone, as in "0 8 * * 1-5"', r"[!-~\s]{1,500}")
QUESTION = matching("a question of up to 20,000 characters", r"[\s\S]{1,20000}").as_words()
_CHOICE_LIST = list_of(matching("one line", ".{1,200}"), 2, 9)
CHOICES = KeyType(
    "a list of 2 to 9 different choices, each one line of up to 200 characters",
    _CHOICE_LIST.schema["anyOf"][0],
    _choices,
).as_words()
DESCRIPTIONS = KeyType(
    "a list of up to 9 texts, one for each choice",
    {"type": "array", "items": {"type": "string"}, "maxItems": 9},
    _descriptions,
).as_words()
CHECKSUMS = list_of(matching("a file's SHA-256", "[0-9a-f]{64}"), 0, 32)
