"""CLAW_WAKE_CMD."""

import asyncio
import os

from bridge.basics.language import phrase
from bridge.basics.running import log
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.outbound.outbox import Outbox
from bridge.programs import process
from bridge.programs.process import HostFailed
from bridge.rules.takers import Taker
from bridge.store.status import Status
from bridge.turns.taking import Taking
from bridge.turns.turns import Turns


async def keep_ringing(
    home: Home, settings: Settings, turns: Turns, taking: Taking, outbox: Outbox, status: Status
) -> None:
    """Runs the command once for each turn that is still in `inbox/` and is not a session's, one ring at a time."""
    landings: asyncio.Queue[str] = asyncio.Queue()
    turns.on_landing.append(landings.put_nowait)
    for turn_id in turns.in_inbox():
        landings.put_nowait(turn_id)
    while True:
        turn = turns.path(await landings.get())
        await outbox.scan()  # The last ring may have answered this turn too.
        record = turns.get(turn.stem)
        if not os.path.exists(turn) or (record and taking.taker_of(record) in (Taker.SESSION, Taker.NOBODY)):
            continue
        env = os.environ | {"CLAW_TURN": str(turn), "CLAW_HOME": str(home.root)}
        command = process.Startup(settings.wake_cmd, home.root, env, lock=home.private / "runs" / "doorbell")
        try:
            ended = await process.run(command, "", None, settings.host_timeout)
            if ended.status:
                raise HostFailed(phrase("it exited with status {status}", status=ended.status))
        except HostFailed as failure:
            log.warning("CLAW_WAKE_CMD failed for turn %s: %s", turn.stem, failure)
            problem = phrase("CLAW_WAKE_CMD failed: {cause}. Run it by hand to see why.", cause=failure.cause)
            status.report("doorbell", problem)
        else:
            status.resolve("doorbell")
        outbox.expect_request()
