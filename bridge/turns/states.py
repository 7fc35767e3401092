"""Every state of a turn, and every move between them.

A turn is born when `inbound/turnmaker.py`, `inbound/scheduler.py` or `agents/errands.py` stages and delivers it.
It is then OPEN, with its file in `inbox/`, or in `inbox/quiet/` if it must not wake the host. From then on it
changes only by a move in `MOVES`.

A move from a state that its row does not list is ignored: for example, a reply that a run sends
halfway does not finish the turn, because only the end of the run does.

A host that works the folders may also delete the file itself. The turn then simply stays OPEN. After
CLAW_KEEP_DAYS, `Turns.expire` deletes the row of any turn that has no file left.
"""

from enum import Enum, StrEnum, auto
from typing import NamedTuple


class State(StrEnum):
    """Where a turn is in its life. The values are stored, so they never change."""

    OPEN = "woke"  # Nothing is settled: it waits for the host, is quiet, or has a reply on the way.
    RUNNING = "running"  # The bridge has started the host on it.
    FAILED = "host_failed"  # The run failed. The file is in `inbox/failed/` until `/retry`.
    ABANDONED = "abandoned"  # It is no longer wanted. The file is there too, and `/retry` skips it.
    ANSWERED = "answered"
    SILENT = "silent"  # The host chose to say nothing.
    STOPPED = "stopped"  # The owner discarded it with `/stop`.
    UNSENT = "unsent"  # The host's reply could not be sent.
    # In the last three, we may no longer speak in the turn's group.
    MUTED = "muted"
    GROUPS_OFF = "groups_off"
    LEFT_GROUP = "left_group"


class Mover(Enum):
    """The modules that move turns."""

    RUNNER = "agents/runner.py"
    RUN = "agents/run.py"
    FAILURES = "agents/failures.py"
    COMMAND = "agents/commands.py"
    OUTBOX = "outbound/outbox.py"
    ACTION = "outbound/actions/messages.py"
    CONSENT = "outbound/consent.py"
    SCHEDULER = "inbound/scheduler.py"
    RECOVERY = "turns/turns.py"
    START_UP = "daemon/parts.py"


class File(Enum):
    """What a move does with the turn's file."""

    STAYS = auto()
    DELETED = auto()
    TO_FAILED = auto()
    TO_INBOX = auto()


class Move(Enum):
    """Something that can happen to a turn."""

    RUN_STARTS = auto()  # A run begins with the turn, or the turn steers a run that is under way.
    RUN_LEAVES_REPLY = auto()  # The answer is in `outbox/`, and a REPLY move will follow.
    RUN_ANSWERED = auto()  # The run answered by other means, or in its reply to a later turn.
    RUN_SILENT = auto()
    RUN_FAILS = auto()
    RUN_HANDS_BACK = auto()  # It was meant to steer a run, which ended just then.
    SKIPPED_MUTED = auto()
    SKIPPED_GROUPS_OFF = auto()
    SKIPPED_LEFT_GROUP = auto()
    ROOM_CHANGES = auto()  # Its group has become a work room, or has ceased to be one.
    STOP = auto()
    RETRY = auto()
    ABANDON = auto()
    REPLY_SEEN = auto()  # A valid `send` or `react` in `outbox/` names the turn.
    REPLY_SENT = auto()
    REPLY_SILENT = auto()
    REPLY_FAILS = auto()
    REPLY_MUTED = auto()
    REPLY_GROUPS_OFF = auto()
    REPLY_LEFT_GROUP = auto()


class Rule(NamedTuple):
    """Who makes a move, from which states, to which state (None keeps it), and what becomes of the file."""

    by: tuple[Mover, ...]
    sources: frozenset[State]
    target: State | None
    file: File


ANY = frozenset(State)
IN_A_RUN = frozenset({State.RUNNING})
NOT_IN_A_RUN = ANY - IN_A_RUN  # This is wide, because a person may move any turn's file back into `inbox/`.
# A host may still reply after silence, a failure or `/stop`.
AWAITS_REPLY = NOT_IN_A_RUN - {State.ANSWERED, State.ABANDONED}

# A run that a crash cut off is ended at start-up: by the runner, or without one if there is no host to run.
RUN_OR_RECOVERY = (Mover.RUN, Mover.RECOVERY)
FAILURE_OR_START = (Mover.FAILURES, Mover.START_UP)
COMMAND_OR_TIME = (Mover.COMMAND, Mover.SCHEDULER)
COMMAND_OR_FAILURE = (Mover.COMMAND, Mover.FAILURES)

OUTBOX_OR_CONSENT = (Mover.OUTBOX, Mover.CONSENT)  # With `ask_first`, a reply counts only on a yes.

# fmt: off
MOVES = {
    # With CLAW_ANSWER_CMD or a preset, the bridge runs the host.
    Move.RUN_STARTS:         Rule((Mover.RUN,),        NOT_IN_A_RUN, State.RUNNING,    File.STAYS),
    Move.RUN_LEAVES_REPLY:   Rule((Mover.RUN,),        IN_A_RUN,     State.OPEN,       File.DELETED),
    Move.RUN_ANSWERED:       Rule(RUN_OR_RECOVERY,     IN_A_RUN,     State.ANSWERED,   File.DELETED),
    Move.RUN_SILENT:         Rule(RUN_OR_RECOVERY,     IN_A_RUN,     State.SILENT,     File.DELETED),
    Move.RUN_FAILS:          Rule(FAILURE_OR_START,    IN_A_RUN,     State.FAILED,     File.TO_FAILED),
    Move.RUN_HANDS_BACK:     Rule((Mover.RUN,),        IN_A_RUN,     State.OPEN,       File.STAYS),
    Move.SKIPPED_MUTED:      Rule((Mover.RUNNER,),     NOT_IN_A_RUN, State.MUTED,      File.DELETED),
    Move.SKIPPED_GROUPS_OFF: Rule((Mover.RUNNER,),     NOT_IN_A_RUN, State.GROUPS_OFF, File.DELETED),
    Move.SKIPPED_LEFT_GROUP: Rule((Mover.RUNNER,),     NOT_IN_A_RUN, State.LEFT_GROUP, File.DELETED),
    Move.ROOM_CHANGES:       Rule((Mover.RUNNER,),     ANY,          State.ABANDONED,  File.TO_FAILED),

    # The owner's commands.
    Move.STOP:               Rule((Mover.RUNNER,),     ANY,          State.STOPPED,    File.DELETED),
    Move.RETRY:              Rule(COMMAND_OR_TIME,     NOT_IN_A_RUN, State.OPEN,       File.TO_INBOX),
    Move.ABANDON:            Rule(COMMAND_OR_FAILURE,  NOT_IN_A_RUN, State.ABANDONED,  File.STAYS),

    # Any host's reply: first it is seen in `outbox/`, and later it is sent or it fails.
    Move.REPLY_SEEN:         Rule(OUTBOX_OR_CONSENT,   NOT_IN_A_RUN, None,             File.DELETED),
    Move.REPLY_SENT:         Rule((Mover.ACTION,),     AWAITS_REPLY, State.ANSWERED,   File.STAYS),
    Move.REPLY_SILENT:       Rule((Mover.ACTION,),     AWAITS_REPLY, State.SILENT,     File.STAYS),
    Move.REPLY_FAILS:        Rule((Mover.ACTION,),     AWAITS_REPLY, State.UNSENT,     File.STAYS),
    Move.REPLY_MUTED:        Rule((Mover.ACTION,),     AWAITS_REPLY, State.MUTED,      File.STAYS),
    Move.REPLY_GROUPS_OFF:   Rule((Mover.ACTION,),     AWAITS_REPLY, State.GROUPS_OFF, File.STAYS),
    Move.REPLY_LEFT_GROUP:   Rule((Mover.ACTION,),     AWAITS_REPLY, State.LEFT_GROUP, File.STAYS),
}
# fmt: on
