"""The gate of a group: which messages address us, what stops a message or a batch, and how fast we may send."""

from collections.abc import Callable, Container

from bridge.rules import mentions
from bridge.rules.values import EVERYONE, AddressedBy, Agent, Chat, GroupSettings, Message, Reason

CHATTER_MAX_AGE = 3600  # An older message that does not address us is kept only as context.
SETTINGS_WAIT = 5
WINDOW = 60


def pause_before_sending(oldest_in_allowance: float | None, now: float) -> float:
    """Returns the seconds to wait before the next send.

    With N sends allowed a minute, `oldest_in_allowance` is the time of the Nth latest send, which must be a
    minute old. A time in the future is from before the clock was set back, and holds nothing up.
    """
    if oldest_in_allowance is None or oldest_in_allowance > now:
        return 0
    return max(0, oldest_in_allowance + WINDOW - now)


def addressed_in_group(
    message: Message, agent: Agent, ways: Container[str], we_sent: Callable[[str], bool]
) -> AddressedBy | None:
    """Returns how a group message addresses us, or None if it does not.

    A mention always counts. A reply or a typed name counts only if it is in `ways`.
    """
    if agent.id in message.mentions:
        return "mention"
    if EVERYONE in message.mentions:
        return "all"
    if message.mentions:  # It is for somebody else, whatever it quotes or spells out.
        return None
    # A quote's preview is the sender's own claim. Only our record says who wrote the original.
    if "reply" in ways and message.reply_to and we_sent(message.reply_to):
        return "reply"
    if "name" in ways and any(mentions.find(message.text, mentions.as_typed(agent.name))):
        return "name"
    return None


def too_old(sent_at: float, addressed: bool, *, now: float, paired_at: float) -> Reason | None:
    if sent_at < paired_at:
        return Reason.BEFORE_PAIRING
    if not addressed and now - sent_at > CHATTER_MAX_AGE:
        return Reason.OLD_CHATTER
    return None


def stopped_by(settings: GroupSettings, addressed: bool) -> Reason | None:
    """Returns the reason, if mute or the reply mode stops a message.

    It is asked when the message arrives and again when its batch runs, because the owner may change the
    settings in between.
    """
    if settings.muted:
        return Reason.MUTED
    if settings.reply_mode == "mention" and not addressed:
        return Reason.NOT_ADDRESSED
    return None


def closed_to_us(chat: Chat, settings: GroupSettings, groups_on: bool) -> Reason | None:
    """Returns the reason, if we may neither wake for this chat nor speak in it."""
    if not chat.is_group:
        return None
    if not groups_on:
        return Reason.GROUPS_OFF
    if chat.gone:
        return Reason.LEFT_GROUP
    return Reason.MUTED if settings.muted else None
