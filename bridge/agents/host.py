"""One conversation's CLI: started when a prompt needs it, and closed when it is idle or no longer fits."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from typing import Any

from bridge.agents.clis.channel import Channel, Subagent
from bridge.agents.clis.cli import Cli
from bridge.agents.clis.errors import is_too_long
from bridge.agents.events import (
    Answered,
    BackgroundWork,
    Closed,
    Commanded,
    DealtWith,
    Listener,
    Prompt,
    SessionTooLong,
    StaleSession,
)
from bridge.agents.workplace import Workplace
from bridge.basics.language import phrase, tr
from bridge.basics.running import first_of, log
from bridge.programs.process import HostFailed
from bridge.rules.commands import Command

INTERRUPT_SECONDS = 2
ASK_SECONDS = 5
LOOK_SECONDS = 2


class Host:
    """Takes one prompt at a time. A live session keeps its channel open afterwards, and a single run does not."""

    def __init__(self, cli: Cli, listener: Listener) -> None:
        self._cli = cli
        self._listener = listener
        self._channel: Channel | None = None
        self._idle_watch: asyncio.Task[None] | None = None
        self._steering: asyncio.Queue[Prompt] | None = None  # while a live prompt is being worked on
        self._sends: set[asyncio.Future[Any]] = set()

    async def prompt(self, place: Workplace, prompt: Prompt) -> None:
        """Works until the turn is over, or raises HostFailed."""
        if self._idle_watch:
            self._idle_watch.cancel()
        place.prepare()
        place = place if place.is_live else place.during(prompt.turn_file, prompt.trust)
        if not self._cli.uses_channel(place):
            if prompt.command and prompt.command.is_compact:
                self._answer_command(
                    tr("This CLI has no /compact outside a live session. /new starts a fresh session.")
                )
            else:
                await self._cli.run_once(place, prompt, self._listener)
            return
        steering: asyncio.Queue[Prompt] = asyncio.Queue()
        self._steering = steering if place.is_live else None
        try:
            channel = await self._channel_for(place, prompt)
            await self._work(channel, self._send(channel, prompt), steering)
        except HostFailed as failure:
            self._steering = None
            # A fresh start cures most failures, such as a lost login, but would end a job in the background.
            is_session_lost = isinstance(failure, StaleSession | SessionTooLong)
            if is_session_lost or not (place.is_live and await self._must_stay()):
                await self.close()
            raise
        finally:
            self._steering = None
            if self._channel and place.is_live:
                self._idle_watch = self._listener.spawn(self._close_when_idle(self._channel))
        if not place.is_live:
            await self.close()

    def steer(self, prompt: Prompt) -> bool:
        """Adds to the prompt that is being worked on. Returns False if it cannot, or if that has ended."""
        if self._steering is None:
            return False
        self._steering.put_nowait(prompt)
        return True

    def may_have(self, command: Command) -> bool:
        """Returns False only if the CLI is known to have no such command."""
        known = self._channel.listed_commands if self._channel else None
        return known is None or command.is_compact or command.name[1:].lower() in map(str.lower, known)

    async def cancel(self) -> None:
        """Interrupts the turn and then closes the CLI, since an interrupt alone can leave its command running."""
        if (channel := self._channel) and channel.is_ready and channel.remembers_interrupted_turn:
            channel.drop_requests()
            with contextlib.suppress(TimeoutError, HostFailed):
                async with asyncio.timeout(INTERRUPT_SECONDS):
                    await channel.interrupt()
                    if self._sends:
                        await asyncio.wait(self._sends)
        await self.close()

    async def close(self) -> None:
        """Ends every process that the host still has. A later prompt starts afresh."""
        if self._idle_watch and self._idle_watch is not asyncio.current_task():
            self._idle_watch.cancel()
        is_idle = not self._sends
        for send in self._sends:
            send.cancel()
        if channel := self._channel:
            await channel.close(gently=is_idle)
            if self._channel is channel:
                self._channel = None
                self._listener.hear(Closed())

    @property
    def subagents(self) -> list[Subagent]:
        return list(self._channel.subagents.values()) if self._channel else []

    async def is_busy(self) -> bool:
        """Returns whether the CLI has background work, or waits for the owner."""
        if (channel := self._channel) and channel.is_ready:
            with contextlib.suppress(TimeoutError, HostFailed):
                async with asyncio.timeout(ASK_SECONDS):
                    return channel.is_asking or await channel.has_background_work()
        return False

    async def _must_stay(self) -> bool:
        """Returns whether closing the CLI would lose work, or a session that it cannot open again."""
        channel = self._channel
        return bool(channel and channel.is_ready and not channel.can_resume) or await self.has_work_to_lose()

    async def has_work_to_lose(self) -> bool:
        channel = self._channel
        return await self.is_busy() or bool(channel and channel.is_ready and channel.has_left_commands())

    async def _channel_for(self, place: Workplace, prompt: Prompt) -> Channel:
        """Returns a channel with the prompt's session open. One that died while idle is replaced without a word."""
        channel = self._channel
        is_open = channel and channel.is_ready and channel.fits(prompt)
        if channel and is_open and (not channel.is_outdated or await self.is_busy()):
            return channel
        await self.close()
        async with self._cli.starting:
            channel = self._channel = self._cli.channel(place, self._listener)
            await channel.start(prompt)
            await self._work(channel, channel.open(prompt), asyncio.Queue())
        return channel

    async def _work(
        self, channel: Channel, first: Coroutine[Any, Any, None], steering: asyncio.Queue[Prompt]
    ) -> None:
        """Waits for a piece of work and for all the steering that joins it, unless the CLI ends first."""
        pending = {self._start(first)}
        while pending or not steering.empty():
            next_steering = asyncio.ensure_future(steering.get())
            try:
                await first_of(*pending, next_steering, channel.holder)
            finally:
                has_steering = not next_steering.cancel()
            for ended in [send for send in pending if send.done()]:
                pending.remove(ended)
                if isinstance(failure := ended.exception(), HostFailed) and is_too_long(failure.detail):
                    raise SessionTooLong(failure.detail)
                ended.result()
            if has_steering:
                pending.add(self._start(self._send(channel, next_steering.result())))
            if pending and channel.holder.done():
                raise (
                    HostFailed(phrase("it was closed"))
                    if channel.holder.cancelled()
                    else channel.holder.result()
                )

    async def _send(self, channel: Channel, prompt: Prompt) -> None:
        listed = {it.lower(): it for it in await channel.commands()} if prompt.command else {}
        if prompt.command and (name := listed.get(prompt.command.name[1:].lower())):
            self._listener.hear(Commanded())
            await channel.obey(prompt.command._replace(name=f"/{name}"))
        elif prompt.command and prompt.command.is_compact:
            self._answer_command(tr("This CLI has no /compact. /new starts a fresh session."))
        else:
            await channel.send(prompt)
        self._listener.hear(DealtWith(prompt))

    def _answer_command(self, text: str) -> None:
        self._listener.hear(Commanded())
        self._listener.hear(Answered(text))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Future[Any]:
        """Starts work that outlives a cancelled prompt, so that `cancel` can wait for the CLI to wind it up."""

        def forget(send: asyncio.Future[Any]) -> None:
            self._sends.discard(send)
            if not send.cancelled():
                send.exception()  # Reading the error stops asyncio from logging it as forgotten.

        send = asyncio.ensure_future(work)
        self._sends.add(send)
        send.add_done_callback(forget)
        return send

    async def _close_when_idle(self, channel: Channel) -> None:
        """Closes it after the idle time. Meanwhile it reports on background work, which a restart would end."""
        quiet_since = time.monotonic()
        looked_at = 0.0
        is_busy = False
        while not channel.holder.done():
            if is_busy or channel.last_heard > looked_at:
                is_busy = await self.is_busy()
                looked_at = time.monotonic()
                if channel.is_ready and not self._sends:  # A turn being cut short is no background work.
                    self._listener.hear(BackgroundWork(is_busy))
            idle_for = time.monotonic() - max(quiet_since, channel.last_heard)
            left = channel.place.settings.preset_idle - idle_for
            if left > 0:
                await asyncio.wait([channel.holder], timeout=min(left, LOOK_SECONDS))
            elif await self._must_stay():
                quiet_since = time.monotonic()
                await asyncio.sleep(1)
            else:
                log.info("Closing the idle CLI.")
                self._listener.hear(BackgroundWork(False))
                break
        await self.close()
