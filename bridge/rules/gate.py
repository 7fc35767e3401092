"""What stops a message before it can join a batch, and a batch before it can become a turn."""

from bridge.rules.reasons import Reason
from bridge.rules.values import Chat, GroupSettings

CHATTER_SHELF_LIFE = 3600
SETTINGS_WAIT = 5


def too_old(sent_at: float, addressed: bool, *, now: float, paired_at: float) -> Reason | None:
    if sent_at < paired_at:
        return Reason.BEFORE_PAIRING
    if not addressed and now - sent_at > CHATTER_SHELF_LIFE:
        return Reason.OLD_CHATTER
    return None


def stopped_by(settings: GroupSettings, addressed: bool) -> Reason | None:
    """Mute, then reply mode. Asked when a message arrives, and again when its batch runs."""
    if settings.muted:
        return Reason.MUTED
    if settings.reply_mode == "mention" and not addressed:
        return Reason.NOT_ADDRESSED
    return None


def closed_to_us(chat: Chat, settings: GroupSettings, groups_on: bool) -> Reason | None:
    """Why we may neither wake for this chat nor speak in it."""
    if not chat.is_group:
        return None
    if not groups_on:
        return Reason.GROUPS_OFF
    if chat.gone:
        return Reason.LEFT_GROUP
    return Reason.MUTED if settings.muted else None
