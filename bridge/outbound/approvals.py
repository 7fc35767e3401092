"""REST calls that may wait for the owner's approval, and that a restart must not repeat.

A handler starts again from its top after a restart. Each call notes its progress in the claim's journal,
so one that is done returns its old answer and one that is pending goes back to waiting.
"""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

from bridge.basics.loose import Json, id_in, seconds_in, text_in
from bridge.clawchat.http import Call, Outage, Refusal
from bridge.outbound.job import RETRY_PAUSES, Job
from bridge.outbound.request import Failure
from bridge.store.records import StoredVerdict

PENDING = 21001
GRACE = 2
LOOK_EVERY = 0.25

LOST = "The answer was lost, so the server may or may not have done this. Check before you ask again."
CAPPED = "The owner has too many approval cards open. Settle the open cards first, then ask again."


Rebuild = Callable[[int], Awaitable[Call | None]]  # takes the attempt; None if nothing is left to do


async def call(job: Job, step: str, request: Call | Rebuild, *, repeatable: bool) -> Any:
    key = f"call {step}"
    state = job.claim.journal.get(key, {})
    if state.get("stage") == "calling" and not repeatable:
        raise Failure("server_error", LOST)
    while state.get("stage") != "done":
        if state.get("stage") == "pending":
            state = await _await_verdict(job, state)
        elif fresh := request if isinstance(request, Call) else await request(state.get("attempt", 0)):
            state = await _ask(job, key, fresh, repeatable)
        else:
            return None
        await job.note(key, state)
    return state["result"]


async def _ask(job: Job, key: str, request: Call, repeatable: bool) -> Json:
    seen = job.runtime.records.last_verdict()  # the verdict can overtake the answer that announces it
    pauses = list(RETRY_PAUSES)
    while True:
        if not repeatable:
            await job.note(key, {"stage": "calling"})
        try:
            return {"stage": "done", "result": await job.desk.rest.call(request)}
        except Outage as outage:
            if outage.maybe_done and not repeatable:
                raise Failure("server_error", f"{LOST} ({outage})") from None
            if not pauses:
                raise
            if not repeatable:
                await job.note(key, {})
            await asyncio.sleep(pauses.pop(0))
        except Refusal as refusal:
            request_id = id_in(refusal.data.get("request_id"))
            if refusal.data.get("capped"):  # no card was made, and the id is an older call's
                raise Failure("server_error", CAPPED) from None
            if refusal.code != PENDING or not request_id:
                raise
            usual = job.runtime.clock.server() + (3600 if job.action.startswith("orchestrate.") else 300)
            lapses_at = _time(refusal.data.get("expires_at")) or usual
            return {"stage": "pending", "request_id": request_id, "lapses_at": lapses_at, "seen": seen}


async def _await_verdict(job: Job, state: Json) -> Json:
    runtime = job.runtime
    receipt = {"status": "pending_approval", "request_id": state["request_id"]}
    await runtime.disk.insist(lambda: job.claim.write_receipt(receipt))
    job.step_aside()
    while not (verdict := runtime.records.verdict(state["request_id"], state["seen"])):
        # While we are offline or catching up, the verdict may be on its way.
        up_to_date = job.desk.connection.link and runtime.caught_up.is_set()
        if up_to_date and runtime.clock.server() > state["lapses_at"] + GRACE:
            verdict = StoredVerdict(0, "expired", None)
            break
        await asyncio.sleep(LOOK_EVERY)
    match verdict.outcome:
        case "approved" | "auto_allowed":
            return {"stage": "done", "result": verdict.result}
        case "approved_retry":
            return {"attempt": verdict.n}
        case "denied" | "auto_denied":
            raise Failure("denied", "The owner said no. Ask them before you try again.")
        case "expired":
            raise Failure("expired", "The owner did not answer the approval card in time. Ask again.")
    raise Failure(
        "server_error", f"The approval ended as {verdict.outcome!r}, so it was not done. Ask again."
    )


def _time(value: object) -> float | None:
    if isinstance(value, int | float):
        return seconds_in(value, 1000 if value > 1e11 else 1)
    try:
        moment = datetime.fromisoformat(text_in(value))
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else None
