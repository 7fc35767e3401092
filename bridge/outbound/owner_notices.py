"""Sending the bridge's own notices."""

import logging
from functools import partial

from bridge.formats.receipt import Failure
from bridge.outbound.delivery import Delivery
from bridge.store.disk import Disk
from bridge.store.notices import Notices

log = logging.getLogger(__name__)


async def keep_sending_notices(notices: Notices, delivery: Delivery, disk: Disk) -> None:
    """Sends each notice to the owner, in order, and only then removes it from the queue."""
    while True:
        notice = await notices.oldest()
        try:
            await delivery.tell_owner(notice.id, notice.text, is_context=notice.is_context)
        except Failure as failure:
            log.warning("A notice to the owner was refused: %s", failure.code)
        await disk.commit(partial(notices.remove, notice.id))
