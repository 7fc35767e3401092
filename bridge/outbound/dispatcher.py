"""Carrying out claimed requests, and writing their receipts."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from bridge.basics.running import Tasks, log
from bridge.clawchat.connection import Connection
from bridge.clawchat.http import Outage, Refusal
from bridge.formats.receipt import Failure
from bridge.formats.requests import Request, Send
from bridge.outbound.consent import Consent
from bridge.outbound.destinations import Destinations
from bridge.outbound.job import Handler, Job, Parsed, as_failure, read_request
from bridge.outbound.late_failures import LateFailures
from bridge.outbound.queues import Queues
from bridge.outbound.secrets import Secrets
from bridge.outbound.twins import Twins
from bridge.outbound.uploads import Uploader
from bridge.rules.guest_tools import is_guests_reminder
from bridge.store.claims import Claim, Claims
from bridge.store.disk import Disk

KEPT_REQUESTS = 256
KEPT_BYTES = 64 << 10


@dataclass(kw_only=True, repr=False, eq=False)
class Dispatcher:
    """Serves each queue in order, and ends every claim with a receipt.

    A request is parsed once, and kept while it waits. Only in a deep backlog, or if it is large, is it dropped
    from memory and read again when its time comes.
    """

    handlers: Mapping[str, Handler]
    consent: Consent
    late_failures: LateFailures
    secrets: Secrets
    uploader: Uploader
    destinations: Destinations
    connection: Connection
    tasks: Tasks
    queues: Queues
    disk: Disk
    claims: Claims

    def __post_init__(self) -> None:
        self.resolve = self.destinations.resolve
        self._kept: dict[str, Parsed | Failure] = {}
        self._twins = Twins()
        self.claim_waiting: Callable[[], Awaitable[None]] | None = None  # The outbox sets this.

    def read(self, claim: Claim) -> Parsed | Failure:
        try:
            return self.resolve(read_request(claim.path))
        except Failure as failure:
            return failure

    def enqueue(self, claim: Claim, parsed: Parsed | Failure, size: int = KEPT_BYTES) -> None:
        name = "invalid"
        if isinstance(parsed, Parsed):
            request = parsed.request
            if self._twins.join(claim, request):
                log.info("Request %s repeats one that waits, and will share its receipt.", claim.id)
                return
            names = (parsed.chat_id, parsed.user_id) if any(request.target) else (request.action,)
            name = request.queue or self.queues.name_among(*names)
            if (claim.is_approved or not parsed.asks_first) and not is_guests_reminder(claim.name):
                self.queues.note_reply(claim, request, parsed.chat_id)
        if size < KEPT_BYTES and len(self._kept) < KEPT_REQUESTS:
            self._kept[claim.id] = parsed
        if self.queues.append(name, claim):
            self.tasks.spawn(self._take_head(name, claim))

    async def _take_head(self, name: str, claim: Claim) -> None:
        def start_next() -> None:
            if following := self.queues.advance(name):
                self.tasks.spawn(self._take_head(name, following))

        parsed = self._kept.pop(claim.id, None) or self.read(claim)
        if isinstance(parsed, Failure):
            await self._fail(claim, parsed)
            start_next()
        else:
            await self._carry_out(parsed, Job(claim, parsed, start_next))

    async def _carry_out(self, parsed: Parsed, job: Job) -> None:
        claim = job.claim
        request = await self._masked(parsed.request)
        try:
            must_ask = await self._must_ask(parsed, claim)
            if must_ask or (request.needs_connection and not request.is_silent):
                await self.connection.connected()
                if claim.seed:  # The sync then runs while the server's answer is awaited.
                    self.tasks.spawn(self.disk.write(claim.sync))
                else:
                    await self.disk.write(claim.sync)
            if must_ask:
                self.queues.forget_reply(claim)
                await self.consent.obtain(request, job, self.handlers[request.action])
                self.enqueue(claim, parsed)  # It has left its queue, and takes a new place at the end.
            elif claim.is_approved and parsed.send_at:
                self.queues.forget_reply(claim)
                # It waits for its time in `outbox/` again, with the checksums of what was shown.
                more = {"approved": claim.shown_files or []}
                for it in (*await self._copies_of(claim), claim):
                    await self.disk.write(self.claims.hand_back, it, more)
            else:
                receipt = await self.handlers[request.action].carry_out(request, job)
                await self.disk.write(self.claims.end, claim, receipt, await self._copies_of(claim))
                log.info("Request %s (%s): %s", claim.id, request.action, receipt["status"])
        except (Failure, Outage, Refusal) as error:
            await self._fail(claim, as_failure(error), job.chat_id)
        job.leave_queue()

    async def _copies_of(self, claim: Claim) -> list[Claim]:
        """Returns the identical requests that have waited with it, including those not yet seen in `outbox/`."""
        if not self._twins.is_first(claim):
            return []
        if self.claim_waiting:
            await self.claim_waiting()
        return self._twins.release(claim)

    async def _masked(self, request: Request) -> Request:
        """Masks a run's words, by what its project's `.env` files hold now."""
        if not self.secrets.is_from_a_run(request):
            return request
        await self.secrets.look_in(request.project)
        return self.secrets.in_request(request)

    async def _must_ask(self, parsed: Parsed, claim: Claim) -> bool:
        """Returns whether the owner's yes is still needed. Once asked, they stay asked, whatever a file holds now."""
        request = parsed.request
        if claim.is_approved or request.approved is not None:
            return False
        if parsed.asks_first or claim.shown_files is not None:
            return True
        return isinstance(request, Send) and bool(await self.uploader.reasons_to_ask(request, parsed.chat_id))

    async def _fail(self, claim: Claim, failure: Failure, chat_id: str | None = None) -> None:
        self.queues.forget_reply(claim)
        if is_guests_reminder(
            claim.name
        ):  # A notice, or a file in `failed/`, would let a guest call on the owner.
            await self.disk.write(self.claims.finish, claim, failure.receipt())
            log.info("Request %s, a guest's reminder, is dropped: %s.", claim.id, failure.code)
            return
        await self.late_failures.report(claim, failure, chat_id)
        await self.disk.write(self.claims.end, claim, failure.receipt(), await self._copies_of(claim))
        log.warning("Request %s failed: %s. It is in outbox/failed/.", claim.id, failure.code)
