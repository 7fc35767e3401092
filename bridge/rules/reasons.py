"""What has become of a message. The values are stored with it, so they never change.

A message first waits in a queue (`Waiting`), and then gets a decision (`Reason`). If that is `WOKE`, the rest
of its story is its turn's, in `turns/states.py`.
"""

from enum import StrEnum
from typing import NamedTuple


class Waiting(StrEnum):
    """The queue that a message waits in."""

    HELD = "held"  # for a read of the group settings
    BATCHED = "batched"  # for its batch to become a turn
    COMMAND_DUE = "command_due"  # for the bridge to carry it out


class Reason(StrEnum):
    """Why a message did or did not wake the host."""

    WOKE = "woke"
    OWN = "own"
    COMMAND = "command"
    ANSWER = "answer"
    GROUPS_OFF = "groups_off"
    MUTED = "muted"
    NOT_ADDRESSED = "not_addressed"
    AGENT_SENDER = "agent_sender"
    DOOR_SHUT = "door_shut"
    UNKNOWN_SENDER = "unknown_sender"
    GUEST_OVER_BUDGET = "guest_over_budget"
    GUESTS_OVER_BUDGET = "guests_over_budget"
    RESERVED = "reserved"
    ROOM_CLOSED = "room_closed"
    BEFORE_PAIRING = "before_pairing"
    OLD_CHATTER = "old_chatter"
    PAST_KEEPING = "past_keeping"
    RECALLED = "recalled"
    LEFT_GROUP = "left_group"
    STOPPED = "stopped"
    SCHEDULE_SKIPPED = "schedule_skipped"


Standing = Waiting | Reason

_STANDINGS: dict[str, Standing] = {standing.value: standing for standing in (*Waiting, *Reason)}


def standing_of(stored: str) -> Standing:
    return _STANDINGS[stored]


class Explanation(NamedTuple):
    """What `why` says: one of the public outcomes, and a sentence that names any fix."""

    outcome: str
    sentence: str


EXPLANATIONS: dict[Standing, Explanation] = {
    Waiting.HELD: Explanation("waiting", "It waits, at most 5 s, for the group's settings to be read."),
    Waiting.BATCHED: Explanation(
        "waiting", "It waits for the room to go quiet, or for the server to say who sent it."
    ),
    Reason.GROUPS_OFF: Explanation("groups_off", "Groups were off. Set CLAW_GROUPS=on in .env to take part."),
    Reason.MUTED: Explanation(
        "muted", "The agent is muted in this group. Its owner can unmute it in the app."
    ),
    Reason.NOT_ADDRESSED: Explanation(
        "not_addressed",
        "This group is in mention mode. Pick the agent from the @ list, or set its reply mode to all.",
    ),
    Reason.AGENT_SENDER: Explanation(
        "agent_sender",
        "An agent sent it, and only humans are answered. CLAW_AGENT_DOOR=on admits a mention in a group.",
    ),
    Reason.DOOR_SHUT: Explanation(
        "agent_sender", "The door for agents was used. It opens when a human speaks here."
    ),
    Reason.UNKNOWN_SENDER: Explanation(
        "unknown_sender",
        "The server did not say that the sender is human. It is kept in inbox/quiet/.",
    ),
    Reason.GUEST_OVER_BUDGET: Explanation(
        "over_budget",
        "Its sender had used up CLAW_WAKES_PER_GUEST for 24 hours. It is kept in inbox/quiet/.",
    ),
    Reason.GUESTS_OVER_BUDGET: Explanation(
        "over_budget", "Guests had used up CLAW_GUEST_WAKES_PER_DAY. It is kept in inbox/quiet/."
    ),
    Reason.RESERVED: Explanation(
        "over_budget", "The rest of the allowance is kept for mentions. It is kept in inbox/quiet/."
    ),
    Reason.ROOM_CLOSED: Explanation("silent", "The work room closed first. Send it again if you want it."),
    Reason.BEFORE_PAIRING: Explanation(
        "too_old", "It is from before the pairing. Send it again for an answer."
    ),
    Reason.OLD_CHATTER: Explanation(
        "too_old", "It arrived over an hour late, with no mention, so it is only context."
    ),
    Reason.PAST_KEEPING: Explanation(
        "too_old", "It was older than CLAW_KEEP_DAYS. Send it again for an answer."
    ),
    Reason.RECALLED: Explanation("recalled", "Its sender took it back."),
    Reason.LEFT_GROUP: Explanation(
        "left_group", "The agent is no longer in this group. Add it again to resume."
    ),
    Waiting.COMMAND_DUE: Explanation(
        "command", "It is the owner's command to the bridge, and is about to run."
    ),
    Reason.COMMAND: Explanation(
        "command", "It was the owner's command to the bridge. The reply is in their own chat."
    ),
    Reason.ANSWER: Explanation(
        "command", "It was the owner's answer to a question, and went to whoever asked."
    ),
    Reason.WOKE: Explanation("woke", "It went to inbox/. The answer is up to the agent."),
    Reason.SCHEDULE_SKIPPED: Explanation(
        "silent", "This time was skipped, because the schedule's last time was still in inbox/."
    ),
    Reason.STOPPED: Explanation("silent", "The owner discarded it with /stop or /new."),
}
