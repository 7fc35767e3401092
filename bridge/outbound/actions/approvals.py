"""REST calls that may wait for the owner's approval, and that a restart must not repeat."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from bridge.basics.clock import Clock, parse_timestamp
from bridge.basics.untrusted import count_in, id_in, object_in, one_line, seconds_in, text_in
from bridge.clawchat.catching_up import CatchUp
from bridge.clawchat.http import Call, Outage, Refusal
from bridge.clawchat.rest import Rest, with_retries
from bridge.formats.receipt import Failure, Receipt
from bridge.formats.requests import Orchestrate
from bridge.outbound.job import Job
from bridge.store.claims import CallNote
from bridge.store.disk import Disk
from bridge.store.verdicts import StoredVerdict, Verdicts

OWNER_WAS_ASKED = 21001  # The call must not be repeated. Its verdict comes as a frame.
CARD_SECONDS = 300
ORCHESTRATION_CARD_SECONDS = 3600  # These hold if the server gives no expiry.
GRACE = 2

LOST = "The answer was lost, so the server may or may not have done this. Check before you ask again."
CAPPED = "The owner has too many approval cards open. Settle the open cards first, then ask again."

# Builds the call anew for each attempt, or returns None if nothing is left to do.
Rebuild = Callable[[int], Awaitable[Call | None]]


class RefusedAfterCard(Failure):
    """The owner did not say no, but the server would not carry out the call that their card was for."""


@dataclass(kw_only=True, repr=False, eq=False)
class Approvals:
    """Makes a call and follows its approval card, noting each stage in the claim's journal.

    After a restart, a call that is done returns its old answer, and one that is pending goes back to waiting.
    """

    rest: Rest
    catchup: CatchUp
    clock: Clock
    disk: Disk
    verdicts: Verdicts

    async def call(self, job: Job, step: str, call: Call | Rebuild, *, repeatable: bool = True) -> object:
        """Returns the server's data. `step` names this call among the job's others."""
        note = CallNote(**job.claim.journal.get(f"call {step}", {}))
        if note.stage == "calling" and not repeatable:
            raise Failure("server_error", LOST)
        while note.stage != "done":
            if note.stage == "pending":
                note = await self._await_verdict(job, note)
            elif fresh := call if isinstance(call, Call) else await call(note.attempt):
                note = await with_retries(self._attempt, job, step, fresh, repeatable)
            else:
                return None
            await self.note(job, step, note)
        return note.result

    async def note(self, job: Job, step: str, note: CallNote) -> None:
        await self.disk.write(job.claim.note, f"call {step}", note._asdict())

    async def _attempt(self, job: Job, step: str, call: Call, repeatable: bool) -> CallNote:
        # Read first, as the verdict can overtake the answer that announces it.
        seen = self.verdicts.last_n()
        if not repeatable:
            await self.note(job, step, CallNote("calling"))
        try:
            return CallNote("done", await self.rest.call(call))
        except Outage as outage:
            if not repeatable:
                if outage.maybe_done:
                    raise Failure("server_error", f"{LOST} ({outage})") from None
                await self.note(job, step, CallNote())
            raise
        except Refusal as refusal:
            request_id = id_in(refusal.data, "request_id")
            if refusal.data.get("capped"):  # No card was made, and the id is an older call's.
                raise Failure("server_error", CAPPED) from None
            if refusal.code != OWNER_WAS_ASKED or not request_id:
                raise
            seconds = ORCHESTRATION_CARD_SECONDS if isinstance(job.request, Orchestrate) else CARD_SECONDS
            lapses_at = _expiry(refusal.data.get("expires_at")) or self.clock.server() + seconds
            return CallNote("pending", request_id=request_id, lapses_at=lapses_at, seen=seen)

    async def _await_verdict(self, job: Job, note: CallNote) -> CallNote:
        receipt = Receipt(status="pending_approval", request_id=note.request_id)
        await self.disk.write(job.claim.write_receipt, receipt)
        job.leave_queue()
        find = partial(self.verdicts.first, note.request_id, note.seen)
        await self.catchup.until_or_lapse(self.verdicts.changes, find, note.lapses_at + GRACE)
        verdict = find() or StoredVerdict(0, "expired", None)
        match verdict.outcome:
            case "approved" | "auto_allowed":
                return CallNote("done", verdict.result)
            case "approved_retry":
                return CallNote(attempt=verdict.n)
            case "denied" | "auto_denied":
                raise Failure("denied", "The owner said no. Ask them before you try again.")
            case "expired":
                raise Failure("expired", "The owner did not answer the approval card in time. Ask again.")
        ending = f"The approval ended as {verdict.outcome!r}."
        raise RefusedAfterCard("server_error", f"{ending} {_how_far(verdict.result)}")


def _how_far(result: object) -> str:
    """Says what a failed verdict tells of the work, which may be partly done."""
    details = object_in(result)
    applied = count_in(details, "applied")
    total = count_in(details, "total")
    sentences = []
    if applied is not None:
        sentences.append(f"The server applied {applied} of {'the' if total is None else total} changes.")
    if problems := details.get("problems"):
        sentences.append(f"Its problems: {one_line(json.dumps(problems, ensure_ascii=False), 600)}.")
    return " ".join([*sentences, "Check what was done before you ask again." if applied else "Ask again."])


def _expiry(value: object) -> float | None:
    """Reads `expires_at`, whose form is unpublished: seconds, milliseconds or an ISO 8601 time."""
    if isinstance(value, int | float):
        return seconds_in(value, 1000 if value > 1e11 else 1)
    return parse_timestamp(text_in(value))
