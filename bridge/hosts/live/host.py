"""A host whose CLI keeps running between prompts."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any

from bridge.basics.json_lines import JsonLines
from bridge.basics.loose import Json
from bridge.basics.tasks import Tasks
from bridge.hosts import process
from bridge.hosts.host import Answer, Events, HostFailed, Prompt, SessionTooLong, StaleSession
from bridge.hosts.live.channel import Channel, Launch
from bridge.hosts.live.unasked import Unasked
from bridge.hosts.presets import recipe
from bridge.hosts.workplace import Workplace

log = logging.getLogger(__name__)

INTERRUPT_SECONDS = 2
ASK_SECONDS = 5


class _Cli:
    """One process and its channel. `holder` is the task that keeps it, and its result is how the CLI ended."""

    def __init__(self, channel: Channel, launch: Launch, model: str, tasks: Tasks) -> None:
        self.channel = channel
        self.model = model
        self.last_heard = time.monotonic()
        self.is_open = False
        self._program: process.Program | None = None
        self.started = asyncio.Event()
        self.holder = tasks.spawn(self._hold(channel.place.command(*launch)))

    @property
    def is_ready(self) -> bool:
        """Whether it can take a prompt. `holder` outlasts the process, while that is being cleared up."""
        is_over = (
            self.holder.done() or self.holder.cancelling() or (self._program and self._program.over.is_set())
        )
        return self.is_open and not is_over

    async def close(self, *, gently: bool) -> None:
        if self._program:
            self._program.leaves_when_input_closes = gently
        if not self.holder.cancelling():
            self.holder.cancel()
        await asyncio.wait([self.holder])

    async def _hold(self, command: process.Command) -> HostFailed:
        try:
            async with process.started(command, JsonLines(self._read).feed) as program:
                self._program, self.channel.write_line = program, program.write
                self.started.set()
                try:
                    await program.over.wait()
                finally:
                    self.channel.drop_requests()
        except HostFailed as failure:
            return failure
        if self.channel.is_stale(program.ended.stderr):
            return StaleSession("it lost the session")
        return program.objection or recipe.failure(program.ended, "")

    def _read(self, message: Json) -> None:
        self.last_heard = time.monotonic()
        self.channel.read(message)


class LiveHost:
    """Starts the CLI when a prompt needs it, and closes it when it is idle or the session changes."""

    is_live = True

    def __init__(
        self, kind: type[Channel], place: Callable[[], Workplace], between_runs: Events, tasks: Tasks
    ) -> None:
        self._kind = kind
        self._place = place
        self._between_runs = between_runs
        self._tasks = tasks
        self._cli: _Cli | None = None
        self._idle_watch: asyncio.Task[None] | None = None
        self._steering: asyncio.Queue[Prompt] | None = None  # while a prompt is being worked on
        self._sends: set[asyncio.Future[Any]] = set()

    async def prompt(self, prompt: Prompt, events: Events) -> None:
        if self._idle_watch:
            self._idle_watch.cancel()
        steering = self._steering = asyncio.Queue()
        try:
            cli = await self._ready_for(prompt, events)
            await self._work(cli, cli.channel.send(prompt), steering)
        except HostFailed as failure:
            self._steering = None
            # A fresh start cures most failures, such as a lost login, but would end a job in the background.
            if isinstance(failure, StaleSession | SessionTooLong) or not await self.is_busy():
                await self.close()
            raise
        finally:
            self._steering = None
            if self._cli:
                self._cli.channel.events = self._between_runs
                self._idle_watch = self._tasks.spawn(self._close_when_idle(self._cli))

    def steer(self, prompt: Prompt) -> bool:
        if self._steering is None:
            return False
        self._steering.put_nowait(prompt)
        return True

    async def cancel(self) -> None:
        """Interrupts the turn and then closes the CLI, since an interrupt alone can leave its command running."""
        if cli := self._cli:
            cli.channel.events = _Unheard(self._between_runs)
        if cli and cli.is_open and not cli.holder.done() and cli.channel.remembers_interrupted_turn:
            cli.channel.drop_requests()
            with contextlib.suppress(TimeoutError, HostFailed):
                async with asyncio.timeout(INTERRUPT_SECONDS):
                    await cli.channel.interrupt()
                    if self._sends:
                        await asyncio.wait(self._sends)
        await self.close()

    async def close(self) -> None:
        if self._idle_watch and self._idle_watch is not asyncio.current_task():
            self._idle_watch.cancel()
        is_idle = not self._sends
        for send in self._sends:
            send.cancel()
        if cli := self._cli:
            await cli.close(gently=is_idle)
            if self._cli is cli:
                self._cli = None

    async def is_busy(self) -> bool:
        """Returns whether the CLI has background work, or waits for the owner."""
        if (cli := self._cli) and cli.is_ready:
            with contextlib.suppress(TimeoutError, HostFailed):
                async with asyncio.timeout(ASK_SECONDS):
                    return cli.channel.is_asking or await cli.channel.has_background_work()
        return False

    async def _ready_for(self, prompt: Prompt, events: Events) -> _Cli:
        """Returns a CLI with the prompt's session open. One that died while idle is replaced without a word."""
        place, cli = self._place(), self._cli
        if cli and cli.is_ready:
            wanted = (place.folder, prompt.session, prompt.model)
            if prompt.session and wanted == (cli.channel.place.folder, cli.channel.session, cli.model):
                cli.channel.events = events
                return cli
        await self.close()
        place.prepare()
        channel = self._kind(place, events, self._tasks.spawn)
        cli = self._cli = _Cli(channel, await channel.launch(prompt), prompt.model, self._tasks)

        async def open_session() -> None:
            await cli.started.wait()
            await channel.open(prompt)
            cli.is_open = True

        await self._work(cli, open_session(), asyncio.Queue())
        return cli

    async def _work(
        self, cli: _Cli, first: Coroutine[Any, Any, None], steering: asyncio.Queue[Prompt]
    ) -> None:
        """Waits for a piece of work and for all the steering that joins it, unless the CLI ends first."""
        pending = {self._start(first)}
        while pending or not steering.empty():
            next_steering = asyncio.ensure_future(steering.get())
            try:
                await asyncio.wait([*pending, next_steering, cli.holder], return_when=asyncio.FIRST_COMPLETED)
            finally:
                has_steering = not next_steering.cancel()
            for ended in [send for send in pending if send.done()]:
                pending.remove(ended)
                await self._raise_any_failure(cli, ended)
            if has_steering:
                pending.add(self._start(cli.channel.send(next_steering.result())))
            if pending and cli.holder.done():
                raise HostFailed("it was closed") if cli.holder.cancelled() else cli.holder.result()

    async def _raise_any_failure(self, cli: _Cli, ended: asyncio.Future[Any]) -> None:
        failure = ended.exception()
        if (
            type(failure) is not StaleSession
            and isinstance(failure, HostFailed)
            and recipe.is_too_long(failure.detail)
        ):
            raise SessionTooLong(failure.detail)
        ended.result()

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

    async def _close_when_idle(self, cli: _Cli) -> None:
        idle_seconds = cli.channel.place.settings.preset_idle
        quiet_since = time.monotonic()
        while not cli.holder.done():
            left = max(quiet_since, cli.last_heard) + idle_seconds - time.monotonic()
            if left > 0:
                await asyncio.wait([cli.holder], timeout=left)
            elif await self.is_busy():
                quiet_since = time.monotonic()
                await asyncio.sleep(1)
            else:
                log.info("Closing the idle CLI.")
                break
        await self.close()


class _Unheard(Unasked):
    """Takes the events of a turn that has been stopped. Its words are dropped, and what it used still counts."""

    def answer(self, answer: Answer) -> None: ...
