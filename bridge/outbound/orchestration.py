"""Managing the owner's other agents: only at the owner's word, and saying truthfully who asked."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from bridge.basics.loose import Json
from bridge.basics.text import one_line
from bridge.clawchat.http import Call, route
from bridge.outbound import approvals
from bridge.outbound.conversations import done
from bridge.outbound.job import Job
from bridge.outbound.request import Failure
from bridge.store.turns import TurnRecord

WORD_LASTS = 3600


def owners_turn(job: Job, *, from_any_chat: bool = False) -> TurnRecord:
    """A group's prompt has other people's lines too, so from there the owner can only ask for a plan."""
    turn, runtime = job.turn, job.runtime
    assert turn is not None  # every orchestration request must name one
    if turn.trust != "owner" or not (from_any_chat or turn.chat_id == runtime.owner_chat):
        where = "" if from_any_chat else ", in their direct chat"
        raise Failure("owner_turn_only", f"{job.action} needs a turn in which only the owner spoke{where}.")
    if runtime.clock.server() - turn.made_at > WORD_LASTS and not job.claim.has_called:
        raise Failure(
            "owner_turn_only", "That turn is over an hour old. Ask the owner again, and name the new turn."
        )
    return turn


def build(job: Job, method: str, *segments: str, body: Json | None = None) -> Call:
    """Only after `owners_turn`, which is what makes the first header true."""
    assert job.turn is not None
    headers = {
        "X-Clawchat-Origin-Initiator": job.runtime.owner,  # without it, the server skips its own check
        "X-Clawchat-Origin-Conversation": job.turn.chat_id,
        "X-Clawchat-Purpose": quote(one_line(job.values["purpose"]), safe=""),
    }
    return Call(method, route("agents", "me", "orchestration", *segments), body, headers)


async def call(job: Job, method: str, *segments: str, body: Json | None = None) -> Any:
    request = build(job, method, *segments, body=body)
    return await approvals.call(
        job, f"{method} {request.path}", request, repeatable=method in ("GET", "PATCH")
    )


def relay(method: str, path: str) -> Callable[[Job], Awaitable[Json]]:
    """An action that is one route. Keys in braces fill the path, and the others are the body."""

    async def handler(job: Job) -> Json:
        owners_turn(job)
        segments = [segment.format_map(job.values) for segment in path.split("/")]
        spoken_for = [key for key in job.values if f"{{{key}}}" in path] + ["turn", "purpose"]
        body = {key: value for key, value in job.values.items() if key not in spoken_for}
        return done(await call(job, method, *segments, body=body if method in ("POST", "PATCH") else None))

    return handler
