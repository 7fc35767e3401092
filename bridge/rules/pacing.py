"""Limits how fast we send to a group, because the server may not stop a host that sends too much."""

WINDOW = 60


def pause_before_sending(oldest_in_allowance: float | None, now: float) -> float:
    """Returns the seconds to wait before the next send.

    With N sends allowed a minute, `oldest_in_allowance` is the time of the Nth latest send, which must be a
    minute old. A time in the future is from before the clock was set back, and holds nothing up.
    """
    if oldest_in_allowance is None or oldest_in_allowance > now:
        return 0
    return max(0, oldest_in_allowance + WINDOW - now)
