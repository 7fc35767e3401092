"""Keeps keys and passwords out of a run's words, which pass through ClawChat."""

import re
from collections.abc import Iterable, Mapping

SHORTEST = 16
SHORTEST_IN_FAILURE = 8
FAILURE_MASK = "***"

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_ADDRESS_WITH_PASSWORD = re.compile(r"[\w+.:-]+://[^\s:/@]*:([^\s/]+)@")
_ONE_WORD = re.compile(r"[A-Za-z0-9_+/=.-]+")


def secrets_in(variables: Mapping[str, str | None]) -> dict[str, str]:
    """Returns the name of each secret, by its value. The agent can write a `.env`, so an odd name is not shown."""
    secrets = {}
    for name, given in variables.items():
        value = (given or "").strip()
        if not _SECRET_NAME.search(name):
            value = found[1] if (found := _ADDRESS_WITH_PASSWORD.match(value)) else ""
        if len(value) >= SHORTEST_IN_FAILURE:
            secrets[value] = name if re.fullmatch(r"\w{1,64}", name, re.ASCII) else "SECRET"
    return secrets


def masked(text: str, secrets: Mapping[str, str], *, in_question: bool = False) -> str:
    """Puts `<$NAME>` in place of each long secret.

    In a question only a secret that is one plain word is masked, so that no mask can hide a command.
    """
    wanted = [it for it in secrets if len(it) >= SHORTEST and (not in_question or _ONE_WORD.fullmatch(it))]
    if not wanted:
        return text
    pattern = "|".join(map(re.escape, sorted(wanted, key=len, reverse=True)))
    return re.sub(pattern, lambda found: f"<${secrets[found[0]]}>", text)


def masked_failure(text: str, secrets: Iterable[str]) -> str:
    """Masks every secret. The text may be the end of a longer one, so a secret's tail at its start is masked too."""
    longest_first = sorted(secrets, key=len, reverse=True)
    for secret in longest_first:
        text = text.replace(secret, FAILURE_MASK)
    for secret in longest_first:
        tails = (secret[start:] for start in range(1, len(secret) - SHORTEST_IN_FAILURE + 1))
        if tail := next(filter(text.startswith, tails), None):
            return FAILURE_MASK + text[len(tail) :]
    return text
