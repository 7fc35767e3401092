"""The bytes of a request, checked against the table of actions."""

import json

from bridge.basics.untrusted import Json, one_line, suggestion
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure, invalid
from bridge.formats.requests import ACTIONS, Request

REQUEST_LIMIT = 2 << 20

TOO_LARGE = 'A request is at most 2 MiB. Put long content in a file and name it in "files".'
TOO_DEEP = "The JSON is nested too deeply. A request needs no more than a list in an object."
CARD_WORDS = {"card", "cards", "send_card", "button", "buttons", "actions", "blocks", "keyboard", "fragments"}
NO_CARDS = (
    "ClawChat has no cards or buttons for clients: only its server makes them. Ask in plain text instead."
)


class NotJson(Failure):
    """The bytes are not JSON. The file may only be half written, so it is worth reading again."""


def parse(content: bytes) -> Request:
    """Returns the request, or raises a Failure that says what to fix."""
    if len(content) > REQUEST_LIMIT:
        raise Failure("too_large", TOO_LARGE)
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError:
        raise NotJson("invalid_request", "The file is not UTF-8 or UTF-16. Save it as UTF-8.") from None
    except ValueError as error:
        raise NotJson("invalid_request", f"The file is not valid JSON: {one_line(str(error))}.") from None
    except RecursionError:
        raise invalid(TOO_DEEP) from None
    if not isinstance(document, dict):
        example = '{"turn": "…", "text": "hi"}'
        raise invalid(f"The file holds {shown(document)}, but a request is one object, as in {example}.")

    given = {key: value for key, value in document.items() if value is not None}
    name = _action_name(given.pop("action", "send"))
    action = ACTIONS[name]
    keys = action.keys
    for key in given:
        if key.lower() in CARD_WORDS:
            raise invalid(f"{shown(key)} cannot be sent. {NO_CARDS}")
        if key not in keys:
            known = [*action.own_keys(), "ask_first"]
            nearest = suggestion(key[:60].strip().lower(), [*known, "action"])
            advice = f'Did you mean "{nearest}"?' if nearest else f"Its keys are {', '.join(known)}."
            raise invalid(f"{name} has no key {shown(key)}. {advice}")

    values = {key: keys[key].check(key, value) for key, value in given.items()}
    if action.destination_keys and not values.keys() & action.destination_keys:
        raise invalid(f'{name} needs a destination: "turn", "chat_id" or "user_id".')
    for key in action.required:
        if key not in values:
            raise invalid(f'{name} needs "{key}", which is {keys[key].wanted}.')
    if action.at_least_one and not values.keys() & action.at_least_one:
        raise invalid(f"{name} needs " + " or ".join(f'"{key}"' for key in action.at_least_one) + ".")
    return action(**values)


def _action_name(given: object) -> str:
    name = given.strip().lower() if isinstance(given, str) else ""
    if name in CARD_WORDS:
        raise invalid(NO_CARDS)
    if name not in ACTIONS:
        typed, known = name[:60], list(ACTIONS)
        nearest = suggestion(typed, known) or suggestion(f"orchestrate.{typed}", known, 0.9)
        advice = f'Did you mean "{nearest}"?' if nearest else "`claw-bridge do --help` lists them."
        raise invalid(f"There is no action {shown(given)}. {advice}")
    return name


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    """Builds an object, refusing a repeated key. The first value would otherwise be lost in silence."""
    found: Json = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value:
            raise invalid(f"The key {shown(key)} is there twice. Keep one.")
    return found
