"""Asking the person at the terminal. Off a terminal, every question takes its default."""

import sys
from collections.abc import Sequence

from bridge.basics.faults import BadUsage


def is_possible() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())


def text(question: str, default: str) -> str:
    if not is_possible():
        return default
    try:
        return input(f"{question} [{default}] " if default else f"{question}: ").strip() or default
    except EOFError:
        raise BadUsage("The input ended before the last question. Run it again to go on.") from None


def choice(question: str, choices: Sequence[str], default: str) -> str:
    """Returns one of the choices. Its first letters are enough, if they fit no other."""
    while True:
        typed = text(f"{question} ({', '.join(choices)})", default).lower()
        fitting = [choice for choice in choices if choice.startswith(typed)]
        if len(fitting) == 1:
            return fitting[0]
        print(f"Type one of {', '.join(choices)}.")


def yes(question: str, default: bool) -> bool:
    return choice(question, ("yes", "no"), "yes" if default else "no") == "yes"
