"""Decides whether a batch wakes the host.

Only humans wake it, so that two agents cannot answer each other for ever. The owner can allow one
exception, called the door: another agent's mention wakes the host once, and then not again until a human
has spoken in that group. Whoever wakes it, other than the owner, must have some allowance left.
"""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from bridge.rules.gate import stopped_by
from bridge.rules.values import GroupSettings, Reason, SenderKind, Stored


class Allowance(NamedTuple):
    """The two limits on guests' wakes, where 0 is none, and what has been spent in the last 24 hours."""

    owner: str
    per_guest: int
    for_all: int
    spent: Mapping[str, int]
    spent_by_all: int
    has_reserve: bool = False  # The last fifth of each limit is kept for messages that address us.


class Charge(NamedTuple):
    """The guest who pays for a wake, or the reason why nobody can. With neither, the wake is free."""

    payer: str | None = None
    refused: Reason | None = None


def charge(wakers: Sequence[str], allowance: Allowance, callers: Container[str] = ()) -> Charge:
    """Charges the first of these senders who has some allowance left. `callers` have addressed us.

    The owner's own wake is free.
    """

    def has_left(guest: str, limit: int, spent: int) -> bool:
        reserve = limit // 5 if allowance.has_reserve and guest not in callers else 0
        return not limit or spent < limit - reserve

    if allowance.owner in wakers:
        return Charge()
    able = [guest for guest in wakers if has_left(guest, allowance.per_guest, allowance.spent.get(guest, 0))]
    if payers := [guest for guest in able if has_left(guest, allowance.for_all, allowance.spent_by_all)]:
        return Charge(payer=payers[0])
    is_chatter = not any(guest in callers for guest in wakers)
    if allowance.has_reserve and is_chatter and charge(wakers, allowance, wakers).payer:
        return Charge(refused=Reason.RESERVED)
    return Charge(refused=Reason.GUESTS_OVER_BUDGET if able else Reason.GUEST_OVER_BUDGET)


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
    callers = {stored.message.sender_id for stored in wakers if stored.addressed_by}
    senders = [stored.message.sender_id for stored in wakers]
    cost = charge(senders, allowance, callers) if allowance else Charge()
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
    if stopped or stored.addressed_by != "mention" or not (door and stored.message.sender_id in door.members):
        return Reason.AGENT_SENDER
    return Reason.WOKE if door.open_after is not None and stored.n > door.open_after else Reason.DOOR_SHUT
