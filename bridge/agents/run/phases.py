"""The phases of a run, and the one table that says what each cue does in each of them.

    PREPARING -> WORKING -> CONCLUDING -> CLEARING_UP -> OVER

A time-out puts TIMED_OUT before CONCLUDING. A stop or a recall leads to CLEARING_UP by way of STOPPING, if the CLI has
the run's prompt, or else of CALLED_OFF.
"""

from enum import Enum, auto
from typing import NamedTuple


class Phase(Enum):
    PREPARING = auto()  # The project is being recorded. The CLI may have background work, but not our prompt.
    WORKING = auto()  # The CLI has our prompt.
    TIMED_OUT = auto()  # The CLI is being interrupted, and the run will fail.
    CONCLUDING = auto()  # The CLI is done with us, and its last words are being written.
    STOPPING = auto()  # The CLI is being interrupted, and the turns are discarded.
    CALLED_OFF = auto()  # The turns are discarded, and the CLI does not have our prompt.
    CLEARING_UP = auto()  # The turns have their fate. What the run has changed is being looked at.
    OVER = auto()


class Cue(Enum):
    """What can happen to a run."""

    STOP = auto()  # by the owner's `/stop`, or the end of its work room
    RECALL = auto()  # of all its messages
    TIME_OUT = auto()
    STEERING = auto()  # A new turn is meant for it.
    ANSWER = auto()  # The CLI gives words, or reports anything else of its work.
    FAILURE = auto()
    # The run gives itself these, as it goes on.
    PROMPT = auto()
    SUCCESS = auto()
    SETTLE = auto()
    END = auto()


class Duty(Enum):
    """What the run, or whoever gave the cue, must then do."""

    NOTHING = auto()
    GO_ON = auto()
    DISCARD = auto()  # Cancel the work, send none of its words, and discard the turns.
    INTERRUPT = auto()  # Interrupt the CLI, and then fail.
    FAIL = auto()  # Send any result that has come, and move the other turns to `failed/`.
    WAIT = auto()  # Offer the turn again in the next phase.
    PASS_ON = auto()  # Give the turn to the CLI.
    NEXT_RUN = auto()  # Leave the turn for the next run.
    SEND = auto()
    DROP = auto()  # The words are from a CLI that is winding up.
    NOT_OURS = auto()  # The words are from background work.


class Rule(NamedTuple):
    then: Phase | None  # None keeps the phase.
    duty: Duty


_WITHOUT_THE_CLI = {Cue.STEERING: Rule(None, Duty.NEXT_RUN), Cue.ANSWER: Rule(None, Duty.NOT_OURS)}
_WINDING_UP = {Cue.STEERING: Rule(None, Duty.NEXT_RUN), Cue.ANSWER: Rule(None, Duty.DROP)}

# A cue that a phase does not list does nothing there.
TABLE: dict[Phase, dict[Cue, Rule]] = {
    Phase.PREPARING: {
        Cue.STOP: Rule(Phase.CALLED_OFF, Duty.DISCARD),
        Cue.RECALL: Rule(Phase.CALLED_OFF, Duty.DISCARD),
        Cue.STEERING: Rule(None, Duty.WAIT),
        Cue.ANSWER: Rule(None, Duty.NOT_OURS),
        Cue.FAILURE: Rule(Phase.CONCLUDING, Duty.FAIL),
        Cue.PROMPT: Rule(Phase.WORKING, Duty.GO_ON),
        Cue.SUCCESS: Rule(Phase.CONCLUDING, Duty.GO_ON),  # There was nothing to ask the CLI.
    },
    Phase.WORKING: {
        Cue.STOP: Rule(Phase.STOPPING, Duty.DISCARD),
        Cue.RECALL: Rule(Phase.STOPPING, Duty.DISCARD),
        Cue.TIME_OUT: Rule(Phase.TIMED_OUT, Duty.INTERRUPT),
        Cue.STEERING: Rule(None, Duty.PASS_ON),
        Cue.ANSWER: Rule(None, Duty.SEND),
        Cue.FAILURE: Rule(Phase.CONCLUDING, Duty.FAIL),
        Cue.PROMPT: Rule(None, Duty.GO_ON),  # It is a second attempt.
        Cue.SUCCESS: Rule(Phase.CONCLUDING, Duty.GO_ON),
    },
    Phase.TIMED_OUT: {
        Cue.STOP: Rule(Phase.STOPPING, Duty.DISCARD),
        Cue.RECALL: Rule(Phase.STOPPING, Duty.DISCARD),
        **_WINDING_UP,
        Cue.FAILURE: Rule(Phase.CONCLUDING, Duty.FAIL),
    },
    Phase.CONCLUDING: {
        Cue.STOP: Rule(Phase.CALLED_OFF, Duty.DISCARD),
        Cue.RECALL: Rule(Phase.CALLED_OFF, Duty.DISCARD),
        **_WITHOUT_THE_CLI,
        Cue.SETTLE: Rule(Phase.CLEARING_UP, Duty.GO_ON),
    },
    Phase.STOPPING: {**_WINDING_UP, Cue.SETTLE: Rule(Phase.CLEARING_UP, Duty.GO_ON)},
    Phase.CALLED_OFF: {**_WITHOUT_THE_CLI, Cue.SETTLE: Rule(Phase.CLEARING_UP, Duty.GO_ON)},
    Phase.CLEARING_UP: {**_WITHOUT_THE_CLI, Cue.END: Rule(Phase.OVER, Duty.GO_ON)},
    Phase.OVER: _WITHOUT_THE_CLI,
}


def on(phase: Phase, cue: Cue) -> tuple[Phase, Duty]:
    """Returns the phase that follows, and what must be done."""
    rule = TABLE[phase].get(cue, Rule(None, Duty.NOTHING))
    return rule.then or phase, rule.duty
