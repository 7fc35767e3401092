"""The server has no rate limit, so a runaway host is held back here."""

WINDOW = 60


def pause_before_sending(oldest_in_allowance: float | None, now: float) -> float:
    """With N sends a minute allowed, the Nth latest must be a minute old."""
    if oldest_in_allowance is None:
        return 0
    return min(WINDOW, max(0, oldest_in_allowance + WINDOW - now))
