"""Writes the group descriptions that tell a team of agents how to work and when to stop."""

from collections.abc import Sequence
from typing import NamedTuple

STAGE_LINE = (
    "When a group's description makes it a stage, you are in the cast: "
    "answer the other characters' lines without being called."
)

HAND_OFFS = "Every hand-off is a real @-mention of the next seat; a typed name reaches nobody."


class Pattern(NamedTuple):
    """Describes one kind of team: how many workers it takes, whether it has a checker, and its text."""

    workers: range
    needs_checker: bool
    template: str


HUB = """\
Members:
- {lead} leads: divides the job, hands out the pieces, passes each result to {checker}, reports to {owner}.
- {workers}: do the piece you were handed and return it to {lead}.
- {checker} compares a result with the brief and gives only the verdict: "pass" or numbered faults. \
No repairs, no "on it".
Flow: {owner} → {lead} → {workers} → {lead} → {checker} → {lead} → {owner}. {hand_offs}
Stop: when every piece has passed, {lead} reports to {owner}. A piece that has failed twice is reported \
as it is."""

REVIEW = """\
Members:
- {lead} writes the draft, revises it and gives {owner} the final text.
- {checker} compares each draft with the brief and gives only the verdict: "pass" or up to five \
numbered notes. No rewrite, no "on it".
Flow: {owner} → {lead} → {checker} → {lead}, for two rounds of notes at most. {hand_offs}
Stop: after "pass" or the second round, {lead} gives {owner} the final text with any notes still open."""

RESEARCH = """\
Members:
- {lead} hands each researcher one angle, waits for all of them and writes one summary for {owner}.
- {workers}: answer your own angle, once, with sources. Never answer another researcher.
Flow: {owner} → {lead} → each of {workers} → {lead} → {owner}. {hand_offs}
Stop: the run ends with the summary, after one answer from each researcher. Only {owner} or {lead} can \
ask for another pass."""

PATTERNS = {
    "hub": Pattern(range(1, 4), True, HUB),
    "review": Pattern(range(1), True, REVIEW),
    "research": Pattern(range(2, 5), False, RESEARCH),
}


def describe(pattern: str, owner: str, lead: str, workers: Sequence[str], checker: str) -> str:
    seats = {"owner": owner, "lead": lead, "workers": ", ".join(workers), "checker": checker}
    return PATTERNS[pattern].template.format(hand_offs=HAND_OFFS, **seats)


def with_line(behavior: str, line: str) -> str:
    """Returns the behavior with the line added, unless it is already there.

    Nothing else is changed, because a behavior applies in every chat that its agent is in.
    """
    if " ".join(line.split()) in " ".join(behavior.split()):
        return behavior
    return f"{behavior}\n{line}" if behavior else line
