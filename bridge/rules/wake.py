"""Only humans wake the host, and the one narrow door for agents."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from bridge.rules.gate import stopped_by
from bridge.rules.reasons import Reason
from bridge.rules.values import GroupSettings, SenderKind, Stored


class Door(NamedTuple):
    members: Container[str]
    open_after: int | None  # the human message that opened it; None while it is shut


class Decision(NamedTuple):
    wake: bool
    reasons: list[Reason]  # one for each message
    door_used_at: int | None


def decide(
    batch: Sequence[Stored], kinds: Mapping[str, SenderKind], settings: GroupSettings, door: Door | None
) -> Decision:
    reasons = [_reason(stored, kinds[stored.message.sender_id], settings, door) for stored in batch]
    wakers = [stored for stored, reason in zip(batch, reasons, strict=True) if reason is Reason.WOKE]
    if not wakers:
        return Decision(False, reasons, None)
    # An agent that gets its answer alongside a human has used the door too.
    agents = [stored.n for stored in wakers if kinds[stored.message.sender_id] == "agent"]
    return Decision(True, [Reason.WOKE] * len(batch), max(agents, default=None))


def door_opens_after(used_at: int | None, human_lines_since: Sequence[int]) -> int | None:
    """The loop guard: once used, the door stays shut until a human speaks in that group."""
    return 0 if used_at is None else min(human_lines_since, default=None)


def _reason(stored: Stored, kind: SenderKind, settings: GroupSettings, door: Door | None) -> Reason:
    if kind not in ("human", "agent"):
        return Reason.UNKNOWN_SENDER
    stopped = stopped_by(settings, stored.addressed_by is not None)
    if kind == "human":
        return stopped or Reason.WOKE
    # Neither `all` nor a typed name is a knock, and only a listed member may knock.
    if (
        stopped
        or not door
        or stored.addressed_by != "mention"
        or stored.message.sender_id not in door.members
    ):
        return Reason.AGENT_SENDER
    return Reason.WOKE if door.open_after is not None and stored.n > door.open_after else Reason.DOOR_SHUT
