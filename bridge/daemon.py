"""Starts the parts of a running bridge, and stops them."""

import asyncio
import contextlib
import logging
import shutil
import signal
import sqlite3
from functools import partial

from bridge.basics.faults import Fault
from bridge.clawchat.connection import Connection
from bridge.clawchat.rest import Rest
from bridge.clawchat.tokens import Tokens
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.directory.directory import Directory
from bridge.inbound.attachments import Attachments
from bridge.inbound.batches import Batches
from bridge.inbound.composer import Composer
from bridge.inbound.gatekeeper import Gatekeeper
from bridge.inbound.intake import Intake
from bridge.inbound.turnmaker import TurnMaker
from bridge.outbound import notices
from bridge.outbound.courier import Courier
from bridge.outbound.dispatcher import Dispatcher
from bridge.outbound.job import Desk
from bridge.outbound.outbox import Outbox
from bridge.outbound.typing_signal import TypingSignal
from bridge.rules.values import Chat
from bridge.runtime import Runtime
from bridge.store import pairing as pairings
from bridge.store.claims import Claims
from bridge.store.database import damaged
from bridge.store.pairing import Pairing
from bridge.store.status import Status
from bridge.upkeep import reloading, retention

log = logging.getLogger(__name__)


class _Stopped(Exception):
    """Raised inside the task group to cancel every part."""


def run(home: Home, settings: Settings, pairing: Pairing, status: Status) -> None:
    """Returns after SIGINT or SIGTERM. The caller holds the home's lock."""
    runtime = Runtime(home, settings, pairing, status)
    try:
        asyncio.run(_serve(runtime, pairing))
    except ExceptionGroup as group:
        cause: Exception = group
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        if type(cause) is sqlite3.DatabaseError:
            raise damaged(home.database, cause) from None
        if isinstance(cause, Fault):
            raise cause from None
        if not isinstance(cause, _Stopped):
            raise  # a bug; what is stored makes it safe to end here
    runtime.database.close()
    log.info("Stopped.")


async def _serve(runtime: Runtime, pairing: Pairing) -> None:
    async with runtime.tasks:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # respect nohup
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        bridge = Bridge(runtime, pairing)
        runtime.spawn(bridge.start())
        await stop.wait()
        await bridge.wind_down()
        raise _Stopped


class Bridge:
    def __init__(self, runtime: Runtime, pairing: Pairing) -> None:
        self._runtime = runtime
        self._pairing = pairing
        settings = runtime.settings

        self._tokens = Tokens(pairing, pairings.device(runtime.home), runtime.clock, self._save_pairing)
        self._connection = Connection(settings.ws_url, self._tokens, runtime.clock, settings.reliable)
        rest = Rest(self._tokens)
        self._directory = directory = Directory(runtime, rest, pairing)

        files = Attachments(runtime)
        self._composer = Composer(runtime, directory, files)
        self._batches = Batches(runtime, directory, TurnMaker(runtime, directory, self._composer, files))
        self._gatekeeper = Gatekeeper(runtime, directory, self._batches)
        self._intake = Intake(runtime, directory, self._gatekeeper, self._batches, files)

        courier, typing = (
            Courier(runtime, directory, self._connection),
            TypingSignal(runtime, directory, self._connection),
        )
        self._desk = Desk(runtime, directory, rest, self._connection, courier, typing, set())
        self._claims = Claims(runtime.home)
        self._dispatcher = Dispatcher(self._desk, self._claims)
        self._outbox = Outbox(runtime, self._claims, self._dispatcher)

    async def start(self) -> None:
        runtime = self._runtime
        shutil.rmtree(runtime.home.scratch, ignore_errors=True)
        await runtime.disk.insist(runtime.home.repair)
        await runtime.save(self._take_up_the_pairing)
        await runtime.disk.insist(partial(runtime.inbox.recover, runtime.turns))
        unfinished = await runtime.disk.insist(self._claims.recover)

        runtime.spawn(notices.keep_telling(runtime, self._desk.courier))  # first, so that the greeting is
        self._dispatcher.resume(unfinished)
        await self._start_hosts()
        self._batches.replay_began()
        self._batches.stir_all()
        runtime.spawn(self._outbox.run())
        runtime.spawn(self._tokens.keep_fresh())
        runtime.spawn(self._connection.run(self._intake, self._on_connection))
        runtime.spawn(reloading.follow_env_file(runtime, self._on_groups_switch))
        runtime.spawn(retention.expire_daily(runtime))
        runtime.spawn(runtime.guard_the_home())

    async def _start_hosts(self) -> None:
        """Imported only when wanted, since most of the day a bridge just sits in memory."""
        runtime = self._runtime
        if runtime.settings.runs_a_host:
            from bridge.hosts.answering import Workshop
            from bridge.hosts.commands import keep_obeying
            from bridge.hosts.runner import Runner

            runner = Runner(Workshop(self._desk, self._composer, self._dispatcher, self._outbox))
            await runner.start(self._claims)
            runtime.spawn(keep_obeying(runtime, runner))
        else:
            runtime.inbox.on_landing.append(lambda turn_id: self._outbox.look_closely())
        if runtime.settings.wake_cmd:
            from bridge.hosts.doorbell import keep_ringing

            runtime.spawn(keep_ringing(runtime, self._outbox))

    async def wind_down(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(4):
                await self._desk.typing.end_all()
                await self._connection.close()
        await self._tokens.finish()

    def _take_up_the_pairing(self) -> None:
        runtime = self._runtime
        runtime.chats.put(Chat(runtime.owner_chat, False, runtime.owner))
        runtime.history.pull_arrivals_back(runtime.clock.steady())
        if runtime.records.fact("greeted") != self._pairing.id:
            runtime.records.put_fact("greeted", self._pairing.id)
            runtime.tell_owner(notices.GREETING)

    async def _save_pairing(self, pairing: Pairing) -> None:
        await self._runtime.disk.insist(partial(pairings.save, self._runtime.home, pairing))

    def _on_connection(self, connected: bool) -> None:
        self._runtime.connected = connected
        self._runtime.status.update(connected=connected)
        if connected:
            self._batches.replay_began()
            self._directory.renew_all()
            self._gatekeeper.resume()

    def _on_groups_switch(self) -> None:
        self._directory.renew_all()
        self._batches.stir_all()
