"""Using a CLI's live channel for a single run, where only that channel takes pictures."""

import asyncio

from bridge.basics.tasks import Tasks
from bridge.hosts.host import Events, Prompt, TimedOut
from bridge.hosts.live.channel import Channel
from bridge.hosts.live.host import LiveHost
from bridge.hosts.live.unasked import Unasked
from bridge.hosts.presets import recipe
from bridge.hosts.workplace import Workplace


async def answer(kind: type[Channel], tasks: Tasks, place: Workplace, prompt: Prompt, events: Events) -> None:
    """Starts the CLI, prompts it once and closes it. As in any single run, a tool that needs permission is refused."""
    unasked = Unasked(events)
    host = LiveHost(kind, lambda: place, unasked, tasks)
    try:
        async with asyncio.timeout(place.settings.host_timeout):
            await host.prompt(prompt._replace(text=recipe.inert_prompt(place, prompt)), unasked)
    except TimeoutError:
        raise TimedOut(place.settings.host_timeout) from None
    finally:
        await host.close()
