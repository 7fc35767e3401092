"""Every state of a turn, and every move between them.

A turn is born when `inbound/turn_maker.py`, `inbound/scheduler.py` or `agents/errands.py` stages and delivers it.
It is then OPEN, with its file in `inbox/`, or in `inbox/quiet/` if it must not wake the host. From then on it
changes only by a `Move`.

A move from a state that its row does not list is ignored: for example, a reply that a run sends
halfway does not finish the turn, because only the end of the run does.

The attached session takes an OPEN turn by moving its file to `.claw/attached/handed/`.
A host that works the folders may also delete the file itself. The turn then simply stays OPEN. After
CLAW_KEEP_DAYS, `Turns.expire` deletes the row of any turn that has no file left.
"""

from enum import Enum, auto, unique

from bridge.basics.language import phrase
from bridge.rules.values import Explained, Reason


class State(Explained):
    """Where a turn is in its life. The values are stored, so they never change."""

    # Nothing is settled: it waits for the host, is quiet, or has a reply on the way.
    OPEN = "woke", Reason.WOKE.sentence
    RUNNING = "running", phrase("The agent was started on it and has not finished."), "woke"
    # The files of the next two are in `inbox/failed/`.
    FAILED = (
        "host_failed",
        phrase(
            "The agent failed, or left it unanswered. Send it again, or /retry if the bridge runs the agent."
        ),
    )
    ABANDONED = (
        "abandoned",
        phrase(
            "The work has moved on, or its work room has closed, so /retry skips it. Send it again if you want it."
        ),
        "host_failed",
    )
    ANSWERED = "answered", phrase("The agent answered.")
    SILENT = "silent", phrase("The agent chose to stay silent.")
    STOPPED = "stopped", Reason.STOPPED.sentence, "silent"
    UNSENT = "unsent", phrase("The agent's answer could not be sent. outbox/receipts/ says why."), "woke"
    # In the last three, we may no longer speak in the turn's group.
    MUTED = "muted", Reason.MUTED.sentence
    GROUPS_OFF = "groups_off", Reason.GROUPS_OFF.sentence
    LEFT_GROUP = "left_group", Reason.LEFT_GROUP.sentence


class ItsFile(Enum):
    """What a move does with the turn's file."""

    STAYS = auto()
    DELETED = auto()
    TO_FAILED = auto()
    TO_INBOX = auto()


ANY = frozenset(State)
IN_A_RUN = frozenset({State.RUNNING})
NOT_IN_A_RUN = ANY - IN_A_RUN  # This is wide, because a person may move any turn's file back into `inbox/`.
# A host may still reply after silence, a failure or `/stop`.
AWAITS_REPLY = NOT_IN_A_RUN - {State.ANSWERED, State.ABANDONED}


@unique
class Move(Enum):
    """Something that can happen to a turn. A row's columns are the arguments of `__init__`."""

    def __init__(self, sources: frozenset[State], target: State | None, file: ItsFile, by: str) -> None:
        self.sources = sources
        self.target = target  # None keeps the state.
        self.file = file
        self.by = by.split()  # the modules that make the move

    @property
    def is_fate_of_reply(self) -> bool:
        return self.sources is AWAITS_REPLY

    # fmt: off
    # With CLAW_ANSWER_CMD or a preset, the bridge runs the host. A turn starts a run, or steers one that is under
    # way, and is handed back if that ends just then. A reply that is left in `outbox/` brings a REPLY move later.
    # RUN_ANSWERED is for an answer by other means, or in the reply to a later turn. Start-up ends a cut-off run.
    RUN_STARTS =         NOT_IN_A_RUN, State.RUNNING,    ItsFile.STAYS,     "agents/run/run"
    RUN_HANDS_BACK =     IN_A_RUN,     State.OPEN,       ItsFile.STAYS,     "agents/run/run"
    RUN_LEAVES_REPLY =   IN_A_RUN,     State.OPEN,       ItsFile.DELETED,   "agents/run/conclusion"
    RUN_ANSWERED =       IN_A_RUN,     State.ANSWERED,   ItsFile.DELETED,   "agents/run/conclusion turns/turns"
    RUN_SILENT =         IN_A_RUN,     State.SILENT,     ItsFile.DELETED,   "agents/run/conclusion turns/turns"
    RUN_FAILS =          IN_A_RUN,     State.FAILED,     ItsFile.TO_FAILED, "agents/failures daemon/lifetime"
    SKIPPED_MUTED =      NOT_IN_A_RUN, State.MUTED,      ItsFile.DELETED,   "turns/states"
    SKIPPED_GROUPS_OFF = NOT_IN_A_RUN, State.GROUPS_OFF, ItsFile.DELETED,   "turns/states"
    SKIPPED_LEFT_GROUP = NOT_IN_A_RUN, State.LEFT_GROUP, ItsFile.DELETED,   "turns/states"
    # Its group has become a work room, or has ceased to be one.
    ROOM_CHANGES =       ANY,          State.ABANDONED,  ItsFile.TO_FAILED, "agents/runner"

    # Its senders have taken all its messages back.
    RECALL =             ANY,          State.STOPPED,    ItsFile.DELETED,   "agents/runner inbound/recalls"
    # The attached session has gone, or has failed, with a turn that no other may take.
    LEFT_UNANSWERED =    NOT_IN_A_RUN, State.FAILED,     ItsFile.TO_FAILED, "attached/keeper"

    # The owner's commands.
    STOP =               ANY,          State.STOPPED,    ItsFile.DELETED,   "agents/runner attached/commands"
    RETRY =              NOT_IN_A_RUN, State.OPEN,       ItsFile.TO_INBOX,  "agents/commands inbound/scheduler"
    ABANDON =            NOT_IN_A_RUN, State.ABANDONED,  ItsFile.STAYS,     "agents/commands agents/failures"

    # Any host's reply, which is a valid `send` or `react` that names the turn. First it is seen in `outbox/`, which
    # with `ask_first` counts only on a yes. Later it is sent, or it fails.
    REPLY_SEEN =         NOT_IN_A_RUN, None,             ItsFile.DELETED,   "outbound/outbox outbound/consent"
    REPLY_SENT =         AWAITS_REPLY, State.ANSWERED,   ItsFile.STAYS,     "outbound/actions/messages"
    REPLY_SILENT =       AWAITS_REPLY, State.SILENT,     ItsFile.STAYS,     "outbound/actions/messages"
    REPLY_FAILS =        AWAITS_REPLY, State.UNSENT,     ItsFile.STAYS,     "outbound/actions/messages"
    REPLY_MUTED =        AWAITS_REPLY, State.MUTED,      ItsFile.STAYS,     "outbound/actions/messages"
    REPLY_GROUPS_OFF =   AWAITS_REPLY, State.GROUPS_OFF, ItsFile.STAYS,     "outbound/actions/messages"
    REPLY_LEFT_GROUP =   AWAITS_REPLY, State.LEFT_GROUP, ItsFile.STAYS,     "outbound/actions/messages"
    # fmt: on


# An answer that cannot be sent is not worth paying for.
SKIPPED = {
    Reason.MUTED: Move.SKIPPED_MUTED,
    Reason.GROUPS_OFF: Move.SKIPPED_GROUPS_OFF,
    Reason.LEFT_GROUP: Move.SKIPPED_LEFT_GROUP,
}
