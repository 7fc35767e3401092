"""Why a message did or did not wake the host. One value feeds the store, the log and `why`."""

from enum import StrEnum


class Reason(StrEnum):
    """The values are stored, so they never change. Several can share one public outcome."""

    OWN = "own"
    HELD = "held"
    BATCHED = "batched"
    GROUPS_OFF = "groups_off"
    MUTED = "muted"
    NOT_ADDRESSED = "not_addressed"
    AGENT_SENDER = "agent_sender"
    DOOR_SHUT = "door_shut"
    UNKNOWN_SENDER = "unknown_sender"
    BEFORE_PAIRING = "before_pairing"
    OLD_CHATTER = "old_chatter"
    PAST_KEEPING = "past_keeping"
    RECALLED = "recalled"
    LEFT_GROUP = "left_group"
    COMMAND_DUE = "command_due"
    COMMAND = "command"
    WOKE = "woke"
    RUNNING = "running"
    ANSWERED = "answered"
    SILENT = "silent"
    STOPPED = "stopped"
    UNSENT = "unsent"
    HOST_FAILED = "host_failed"

    @property
    def outcome(self) -> str:
        return _EXPLANATIONS[self][0]

    @property
    def sentence(self) -> str:
        return _EXPLANATIONS[self][1]


_EXPLANATIONS = {
    Reason.HELD: ("waiting", "It waits, at most 5 s, for the group's settings to be read."),
    Reason.BATCHED: ("waiting", "It waits for the room to go quiet, or for the server to say who sent it."),
    Reason.GROUPS_OFF: ("groups_off", "Groups were off. Set CLAW_GROUPS=on in .env to take part."),
    Reason.MUTED: ("muted", "The agent is muted in this group. Its owner can unmute it in the app."),
    Reason.NOT_ADDRESSED: (
        "not_addressed",
        "This group is in mention mode. Pick the agent from the @ list, or set its reply mode to all.",
    ),
    Reason.AGENT_SENDER: (
        "agent_sender",
        "An agent sent it, and only humans wake the host. CLAW_AGENT_DOOR=on admits a mention in a group.",
    ),
    Reason.DOOR_SHUT: ("agent_sender", "The door for agents was used. It opens when a human speaks here."),
    Reason.UNKNOWN_SENDER: (
        "unknown_sender",
        "The server did not say that the sender is human. The turn is in inbox/quiet/.",
    ),
    Reason.BEFORE_PAIRING: ("too_old", "It is from before the pairing. Send it again for an answer."),
    Reason.OLD_CHATTER: ("too_old", "It arrived over an hour late, with no mention, so it is only context."),
    Reason.PAST_KEEPING: ("too_old", "It was older than CLAW_KEEP_DAYS. Send it again for an answer."),
    Reason.RECALLED: ("recalled", "Its sender took it back."),
    Reason.LEFT_GROUP: ("left_group", "The agent is no longer in this group. Add it again to resume."),
    Reason.COMMAND_DUE: ("command", "It is the owner's command to the bridge, and is about to run."),
    Reason.COMMAND: ("command", "It was the owner's command to the bridge. The reply is in the direct chat."),
    Reason.WOKE: ("woke", "It went to inbox/ as a turn. The answer is up to the host."),
    Reason.RUNNING: ("woke", "The host was started on it and has not finished."),
    Reason.ANSWERED: ("answered", "The host answered."),
    Reason.SILENT: ("silent", "The host chose to stay silent."),
    Reason.STOPPED: ("silent", "The owner discarded it with /stop."),
    Reason.UNSENT: ("woke", "The host's answer could not be sent. outbox/receipts/ says why."),
    Reason.HOST_FAILED: ("host_failed", "The host failed. Fix that, then send /retry from the owner's chat."),
}
