"""Carrying out claimed requests, and writing their receipts."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from bridge.basics.tasks import Tasks
from bridge.clawchat.connection import Connection
from bridge.clawchat.http import Outage, Refusal
from bridge.formats.receipt import Failure, Receipt
from bridge.formats.request import Request
from bridge.outbound.destinations import Destinations
from bridge.outbound.job import Destination, Job
from bridge.outbound.queues import Queues
from bridge.outbound.recent_sends import RecentSends
from bridge.outbound.refusals import as_failure
from bridge.outbound.request_file import read_request
from bridge.store.claims import Claim, Claims
from bridge.store.disk import Disk
from bridge.turns.states import Move
from bridge.turns.turns import Turns

log = logging.getLogger(__name__)

Handler = Callable[[Any, Job], Awaitable[Receipt]]  # Each takes the class of request that it is listed under.

KEPT_REQUESTS = 256
KEPT_BYTES = 64 << 10
FAILED_REPLY = {
    "muted": Move.REPLY_MUTED,
    "groups_off": Move.REPLY_GROUPS_OFF,
    "not_member": Move.REPLY_LEFT_GROUP,
}


class Parsed(NamedTuple):
    """A valid request, with its destination."""

    request: Request
    destination: Destination


class Dispatcher:
    """Serves each queue in order, and ends every claim with a receipt.

    A request is parsed once, and kept while it waits. Only in a deep backlog, or if it is large, is it dropped
    from memory and read again when its time comes.
    """

    def __init__(
        self,
        handlers: Mapping[type[Request], Handler],
        queues: Queues,
        destinations: Destinations,
        claims: Claims,
        recent_sends: RecentSends,
        turns: Turns,
        connection: Connection,
        disk: Disk,
        tasks: Tasks,
    ) -> None:
        self._handlers = handlers
        self._queues = queues
        self._destinations = destinations
        self._claims = claims
        self._recent_sends = recent_sends
        self._turns = turns
        self._connection = connection
        self._disk = disk
        self._tasks = tasks
        self._kept: dict[str, Parsed | Failure] = {}

    def with_destination(self, request: Request) -> Parsed:
        return Parsed(request, self._destinations.resolve(request.target))

    def resume(self, claims: list[Claim]) -> None:
        """Queues the claims that the last run left unfinished."""
        for claim in claims:
            self.enqueue(claim, self.read(claim))

    def read(self, claim: Claim) -> Parsed | Failure:
        try:
            return self.with_destination(read_request(claim.path))
        except Failure as failure:
            return failure

    def enqueue(self, claim: Claim, parsed: Parsed | Failure, size: int = KEPT_BYTES) -> None:
        name = "invalid"
        if isinstance(parsed, Parsed):
            request, destination = parsed
            name = request.queue or self._queues.name_among(destination.chat_id, destination.user_id)
            self._recent_sends.queued(claim, request, destination)
        if size < KEPT_BYTES and len(self._kept) < KEPT_REQUESTS:
            self._kept[claim.id] = parsed
        if self._queues.append(name, claim):
            self._tasks.spawn(self._serve(name))

    async def _serve(self, name: str) -> None:
        while claim := self._queues.head(name):
            parsed = self._kept.pop(claim.id, None) or self.read(claim)
            if isinstance(parsed, Failure):
                await self._fail(claim, parsed)
            else:
                job = Job(claim, parsed.destination)
                self._tasks.spawn(self._carry_out(parsed.request, job))
                await job.left_queue()
            self._queues.advance(name)

    async def _carry_out(self, request: Request, job: Job) -> None:
        claim = job.claim
        try:
            if request.needs_connection:
                await self._connection.connected()
                await self._disk.write(claim.sync)
            receipt = await self._handlers[type(request)](request, job)
        except (Failure, Outage, Refusal) as error:
            failure = as_failure(error)
            if job.turn and request.speech is not None and failure.code != "invalid_request":
                await self._turns.move([job.turn.id], FAILED_REPLY.get(failure.code, Move.REPLY_FAILS))
            await self._fail(claim, failure)
        else:
            await self._disk.write(partial(self._claims.finish, claim, receipt))
            log.info("Request %s (%s): %s", claim.id, request.action, receipt["status"])
        job.leave_queue()

    async def _fail(self, claim: Claim, failure: Failure) -> None:
        self._recent_sends.failed(claim.id)
        await self._disk.write(partial(self._claims.fail, claim, failure.receipt()))
        log.warning("Request %s failed: %s. It is in outbox/failed/.", claim.id, failure.code)
