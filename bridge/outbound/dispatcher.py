"""Claimed requests run in one queue for each chat: in order there, and never waiting for another chat."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from bridge.basics.loose import Json
from bridge.clawchat.http import Outage, Refusal
from bridge.outbound import messages
from bridge.outbound.actions import ACTIONS
from bridge.outbound.job import Desk, Job, destination_of
from bridge.outbound.parsing import read_request
from bridge.outbound.refusals import as_failure
from bridge.outbound.request import Failure, Request
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat
from bridge.store.claims import Claim, Claims

log = logging.getLogger(__name__)

UNSENT = {"muted": Reason.MUTED, "groups_off": Reason.GROUPS_OFF, "not_member": Reason.LEFT_GROUP}


class Dispatcher:
    def __init__(self, desk: Desk, claims: Claims) -> None:
        self._desk = desk
        self._runtime = desk.runtime
        self._claims = claims
        self._queues: dict[str, deque[Claim]] = {}  # claims only: 10,000 texts would fill the memory
        self._overheard: dict[str, dict[str, str]] = {}

    def resume(self, claims: list[Claim]) -> None:
        for claim in claims:
            request = None
            with suppress(Failure):
                request = read_request(claim.path)
            self.enqueue(claim, request)

    def enqueue(self, claim: Claim, request: Request | None) -> None:
        key = "invalid"
        with suppress(Failure):
            key = self._queue_for(claim, request) if request else key
        if key not in self._queues:
            self._queues[key] = deque()
            self._runtime.spawn(self._serve(key))
        self._queues[key].append(claim)

    @contextmanager
    def overhearing(self, chat_id: str) -> Iterator[dict[str, str]]:
        """The texts that are sent to a chat, or are on their way there, while this lasts."""
        try:
            yield self._overheard.setdefault(chat_id, {})
        finally:
            del self._overheard[chat_id]

    async def drain(self, chat: Chat, seconds: float, before: str = "~") -> None:
        """Waits for the chat's requests, under either of its names, that were claimed before that id."""
        deadline = self._runtime.clock.steady() + seconds
        while self._runtime.clock.steady() < deadline:
            queues = (self._queues.get(name or "") for name in (chat.id, chat.peer_id))
            if not any(queue and queue[0].id < before for queue in queues):
                return
            await asyncio.sleep(0.02)

    def _queue_for(self, claim: Claim, request: Request) -> str:
        if not ACTIONS[request.action].has_destination:
            return request.action.partition(".")[0]
        _, chat_id, user_id = destination_of(request, self._runtime)
        speaks = request.action == "react" or (
            request.action == "send" and not messages.is_silent(request.values)
        )
        if chat_id in self._overheard and speaks:
            said: str = request.values.get("text") or request.values.get("emoji", "")
            self._overheard[chat_id][claim.id] = said.strip()
        # A direct chat has two names, and we may learn that they are one while its queue is busy.
        names = [name for name in (chat_id, user_id) if name]
        return next((name for name in names if name in self._queues), names[0])

    async def _serve(self, key: str) -> None:
        queue = self._queues[key]
        while queue:
            out_of_the_way = asyncio.Event()
            self._runtime.spawn(self._run(queue[0], out_of_the_way.set))
            await out_of_the_way.wait()
            queue.popleft()
        del self._queues[key]

    async def _run(self, claim: Claim, step_aside: Callable[[], object]) -> None:
        runtime, job = self._runtime, None
        try:
            job = Job(
                self._desk,
                claim,
                read_request(claim.path),
                step_aside,
                partial(self.drain, seconds=math.inf, before=claim.id),
            )
            if not (job.action == "send" and messages.is_silent(job.values)):
                await self._desk.connection.connected()
                await runtime.disk.insist(claim.sync)
            receipt: Json = await ACTIONS[job.action].handler(job)
        except (Failure, Outage, Refusal) as error:
            await self._fail(claim, job, as_failure(error))
        else:
            await runtime.disk.insist(partial(self._claims.finish, claim, receipt))
            log.info("Request %s (%s): %s", claim.id, job.action, receipt["status"])
        step_aside()

    async def _fail(self, claim: Claim, job: Job | None, failure: Failure) -> None:
        runtime = self._runtime
        for texts in self._overheard.values():
            texts.pop(claim.id, None)
        if job and job.turn and job.action in ("send", "react") and failure.code != "invalid_request":
            reason = UNSENT.get(failure.code, Reason.UNSENT)
            await runtime.save(partial(runtime.turns.mark_reply, job.turn.id, reason))
        await runtime.disk.insist(partial(self._claims.fail, claim, failure.receipt()))
        log.warning("Request %s failed: %s. It is in outbox/failed/.", claim.id, failure.code)
