"""What the CLIs' errors mean. They have no codes in common, so this goes by their words."""

import re

from bridge.agents.events import SessionTooLong
from bridge.basics.language import phrase
from bridge.programs.process import Ended, HostFailed

# These are the words in which the CLIs say that a session no longer fits the model.
_TOO_LONG = re.compile(
    r"Prompt is too long|ran out of room|input token count|ContextOverflowError|context window"
)
_PROVIDERS = re.compile(
    r"(?i)overload|rate.?limit|usage.?limit|quota|too many requests|resource.?exhausted|high demand|at capacity"
    r"|unauthori[sz]ed|authentication|(?:status|code|error)\W{1,3}(?:401|429|503|529)\b"
)


def is_too_long(error: str) -> bool:
    return bool(_TOO_LONG.search(error)) and not is_providers(error)


def is_providers(error: str) -> bool:
    """Returns whether an error is an overload, a limit or a refused login, whatever else it mentions."""
    return bool(_PROVIDERS.search(error))


def trouble_from(status: object, words: str = "") -> str:
    """Says why a CLI is trying again, from the provider's HTTP status or its words."""
    if status == 429 or re.search(r"(?i)rate.?limit|quota|too many requests|\b429\b", words):
        return phrase("the provider's rate limit is reached")
    if status in (503, 529) or re.search(r"(?i)overload|capacity|high demand", words):
        return phrase("the provider is overloaded")
    if status in (401, 403):
        return phrase("the provider refuses the login")
    return (
        phrase("the provider fails with {status}", status=status)
        if status
        else phrase("the provider does not answer")
    )


def failure_at_exit(ended: Ended, reported: str) -> HostFailed:
    """Describes a CLI that ended without an answer. `reported` is any error that it printed as an event."""
    plain = ended.failure(reported)
    return SessionTooLong(plain.detail) if is_too_long(reported or ended.stderr[-2000:]) else plain
