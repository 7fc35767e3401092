"""Keeps keys and passwords out of what the bridge quotes to the owner, which passes through ClawChat."""

import re
from collections.abc import Iterable, Mapping

MASK = "***"
SHORTEST = 8

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


def secrets_in(variables: Mapping[str, str | None]) -> set[str]:
    values = (value.strip() for name, value in variables.items() if value and _SECRET_NAME.search(name))
    return {value for value in values if len(value) >= SHORTEST}


def masked(text: str, secrets: Iterable[str]) -> str:
    """Masks each secret. The text may be the end of a longer one, so a secret's tail at its start is masked too."""
    longest_first = sorted(secrets, key=len, reverse=True)
    for secret in longest_first:
        text = text.replace(secret, MASK)
    for secret in longest_first:
        tails = (secret[start:] for start in range(1, len(secret) - SHORTEST + 1))
        if tail := next(filter(text.startswith, tails), None):
            return MASK + text[len(tail) :]
    return text
