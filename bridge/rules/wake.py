"""Decides whether a batch wakes the host.

Only humans wake it, so that two agents cannot answer each other for ever. The owner can allow one
exception, called the door: another agent's mention wakes the host once, and then not again until a human
has spoken in that group. Whoever wakes it, other than the owner, must have some allowance left.
"""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from bridge.rules.allowance import Allowance, Charge, charge
from bridge.rules.gate import stopped_by
from bridge.rules.reasons import Reason
from bridge.rules.values import GroupSettings, SenderKind, Stored


class Door(NamedTuple):
    """Says which agents may wake the host in one group, and from which message on."""

    members: Container[str]
    open_after: int | None  # This numbers the human message that opened it, or is None while it is shut.


class Decision(NamedTuple):
    """Says whether a batch wakes the host, why, which agent's message used the door, and who pays."""

    wake: bool
    reasons: list[Reason]  # There is one reason for each message in the batch.
    door_used_at: int | None
    charge: Charge = Charge()


def decide(
    batch: Sequence[Stored],
    kinds: Mapping[str, SenderKind],
    settings: GroupSettings,
    door: Door | None,
    allowance: Allowance | None = None,
) -> Decision:
    reasons = [_reason(stored, kinds[stored.message.sender_id], settings, door) for stored in batch]
    wakers = [stored for stored, reason in zip(batch, reasons, strict=True) if reason is Reason.WOKE]
    if not wakers:
        return Decision(False, reasons, None)
    cost = charge([stored.message.sender_id for stored in wakers], allowance) if allowance else Charge()
    if cost.refused:
        return Decision(False, [cost.refused if it is Reason.WOKE else it for it in reasons], None, cost)
    # An agent that gets its answer alongside a human has used the door too.
    agents = [stored.n for stored in wakers if kinds[stored.message.sender_id] == "agent"]
    return Decision(True, [Reason.WOKE] * len(batch), max(agents, default=None), cost)


def door_opens_after(used_at: int | None, human_lines_since: Sequence[int]) -> int | None:
    """Returns the number of the message after which the door is open, or None while it is shut.

    Once used, it stays shut until a human speaks in that group, which prevents a loop between agents.
    """
    return 0 if used_at is None else min(human_lines_since, default=None)


def _reason(stored: Stored, kind: SenderKind, settings: GroupSettings, door: Door | None) -> Reason:
    if kind not in ("human", "agent"):
        return Reason.UNKNOWN_SENDER
    stopped = stopped_by(settings, stored.addressed_by is not None)
    if kind == "human":
        return stopped or Reason.WOKE
    # An agent must be a listed member and must mention us by id. `all` and a typed name do not count.
    if (
        stopped
        or not door
        or stored.addressed_by != "mention"
        or stored.message.sender_id not in door.members
    ):
        return Reason.AGENT_SENDER
    return Reason.WOKE if door.open_after is not None and stored.n > door.open_after else Reason.DOOR_SHUT
