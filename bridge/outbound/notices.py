"""What the bridge itself says to the owner: the greeting, a failure, the reply to a command."""

import logging
from functools import partial

from bridge.basics.ids import message_id
from bridge.outbound.courier import Courier
from bridge.outbound.request import Failure
from bridge.rules.silence import without_markers
from bridge.rules.splitting import split
from bridge.runtime import Runtime

log = logging.getLogger(__name__)


GREETING = "Hello! I am connected. Write to me here."


async def tell(runtime: Runtime, courier: Courier, seed: str, text: str, is_context: bool = True) -> None:
    chat = runtime.chats.known(runtime.owner_chat)
    for n, part in enumerate(split(without_markers(text))):
        if not runtime.history.we_sent(part_id := message_id(seed, n)):
            await courier.say(chat, part_id, [part], is_context=is_context)


async def keep_telling(runtime: Runtime, courier: Courier) -> None:
    while True:
        runtime.notice_due.clear()
        while notice := runtime.records.next_notice():
            try:
                await tell(runtime, courier, *notice)
            except Failure as failure:
                log.warning("A notice to the owner was refused: %s", failure.code)
            await runtime.save(partial(runtime.records.drop_notice, notice.id))
        await runtime.notice_due.wait()
