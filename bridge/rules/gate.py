"""Decides what stops a message before it joins a batch, and a batch before it becomes a turn."""

from bridge.rules.reasons import Reason
from bridge.rules.values import Chat, GroupSettings

CHATTER_MAX_AGE = 3600  # An older message that does not address us is kept only as context.
SETTINGS_WAIT = 5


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
