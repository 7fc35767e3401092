"""The line in the log for each decision about a message."""

import logging
from collections.abc import Iterable

from bridge.rules.reasons import EXPLANATIONS, Standing

log = logging.getLogger(__name__)

Decided = tuple[str, str, Standing]  # a message id, its chat, and what became of it

_LABELS = {
    standing: outcome if outcome == standing.value else f"{outcome} ({standing.value})"
    for standing, (outcome, _) in EXPLANATIONS.items()
}


def log_decisions(decisions: Iterable[Decided], suffix: str = "") -> None:
    """Logs a line for each decision. They go in one write, because a backlog can hold 100,000."""
    lines = [f"{message} in {chat}: {_LABELS[standing]}{suffix}" for message, chat, standing in decisions]
    if lines:
        log.info("%s", "\n".join(lines))
