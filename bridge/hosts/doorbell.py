"""CLAW_WAKE_CMD: rung once for each turn that is still in `inbox/`, one ring at a time."""

import asyncio
import logging
import os

from bridge.hosts import process
from bridge.outbound.outbox import Outbox
from bridge.runtime import Runtime

log = logging.getLogger(__name__)


async def keep_ringing(runtime: Runtime, outbox: Outbox) -> None:
    home, settings, inbox = runtime.home, runtime.settings, runtime.inbox
    landed: asyncio.Queue[str] = asyncio.Queue()
    inbox.on_landing.append(landed.put_nowait)
    for turn_id in inbox.waiting():
        landed.put_nowait(turn_id)
    while True:
        turn = inbox.path(await landed.get())
        await outbox.scan()  # the last ring may have answered this turn too
        if not os.path.exists(turn):
            continue
        env = os.environ | {"CLAW_TURN": str(turn), "CLAW_HOME": str(home.root)}
        command = process.Command(settings.wake_cmd, home.root, env)
        lock = home.private / "runs" / "doorbell"
        try:
            ended = await process.run(command, lock=lock, seconds=settings.host_timeout, output_limit=None)
            if ended.status:
                raise process.HostFailed(f"it exited with status {ended.status}")
        except process.HostFailed as failure:
            log.warning("CLAW_WAKE_CMD failed for turn %s: %s", turn.stem, failure)
            runtime.status.report("doorbell", f"CLAW_WAKE_CMD failed: {failure}. Run it by hand to see why.")
        else:
            runtime.status.resolve("doorbell")
        outbox.look_closely()
