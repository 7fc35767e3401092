"""Following edits to `.env` while the bridge runs."""

import asyncio
import logging
from collections.abc import Callable

from bridge.basics.faults import BadUsage
from bridge.config import settings
from bridge.runtime import Runtime

log = logging.getLogger(__name__)

LOOK_EVERY = 1.25
SETTLE = 0.2


async def follow_env_file(runtime: Runtime, on_groups_switch: Callable[[], None]) -> None:
    def content() -> bytes:
        try:
            return runtime.home.env_file.read_bytes()
        except OSError:
            return b""

    applied: bytes | None = None  # it may have changed since start-up read it
    while True:
        await asyncio.sleep(LOOK_EVERY)
        if (seen := content()) == applied:
            continue
        # An editor empties the file before it writes. Taking that for "groups off" would lose messages.
        await asyncio.sleep(SETTLE)
        if content() == seen:
            was_on = runtime.settings.groups
            _reload(runtime, announce=applied is not None)
            applied = seen
            if runtime.settings.groups != was_on:
                on_groups_switch()


def _reload(runtime: Runtime, announce: bool) -> None:
    try:
        edited, warnings = settings.load(runtime.home)
    except BadUsage as error:
        log.error("%s The last good settings stay in force.", error)
        runtime.status.report("settings", f"{error} The last good settings are in force.")
        return
    for warning in warnings if announce else ():
        log.warning("%s", warning)
    runtime.status.resolve("settings")
    for name, setting in settings.TABLE.items():
        field = settings.field_of(name)
        if getattr(edited, field) == getattr(runtime.settings, field):
            continue
        if setting.live:
            runtime.settings = runtime.settings._replace(**{field: getattr(edited, field)})
            log.info("%s changed, and is in force.", name)
        else:
            log.warning("%s changed. Restart the bridge for it to take effect.", name)
            runtime.status.report("settings", f"{name} changed in .env. Restart the bridge to apply it.")
    runtime.status.update(groups=runtime.settings.groups)
