import argparse
import json

from bridge.basics.faults import BadUsage
from bridge.cli.send import add_wait_option, read_stdin, submit
from bridge.config.home import Home


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", metavar="ACTION", help="one of those below")
    parser.add_argument(
        "keys", metavar="JSON", nargs="?", default="{}", help="its keys, or - for standard input"
    )
    add_wait_option(parser)
    # The table of actions takes time to import, so only --help pays for it.
    plain_help = parser.format_help
    parser.format_help = lambda: f"{plain_help()}\n{_listing()}"  # type: ignore[method-assign]


def run(home: Home, options: argparse.Namespace) -> None:
    try:
        keys = json.loads(read_stdin() if options.keys == "-" else options.keys)
    except (ValueError, RecursionError) as error:
        raise BadUsage(f"The keys are not valid JSON: {error}. Put the object in single quotes.") from None
    if not isinstance(keys, dict) or keys.get("action", options.action) != options.action:
        raise BadUsage(
            """The keys must be one JSON object for that action, such as '{"chat_id": "owner"}'."""
        )
    submit(home, keys | {"action": options.action}, options.wait)


def _listing() -> str:
    from bridge.formats.requests import ACTIONS, signature

    lines = ["actions ([optional]; DESTINATION is turn, chat_id or user_id):"]
    for name, action in ACTIONS.items():
        lines.append(f"  {name:33}{action.summary()}")
        if keys := signature(action):
            lines.append(f"      {keys}")
    closing = (
        'With "ask_first": true, the owner is asked. `claw-bridge schema request` gives each key\'s type.'
    )
    return "\n".join([*lines, "", closing, ""])
