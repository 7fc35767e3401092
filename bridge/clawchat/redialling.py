"""How long to wait after a lost connection, by its close code. It does no I/O."""

import random

from bridge.basics.faults import NeedsPerson
from bridge.basics.running import Backoff
from bridge.basics.untrusted import json_object, seconds_in

# These close codes each have a rule of their own. Any other code gets the ordinary backoff.
CONNECTED_ELSEWHERE = 4001
REFUSED = 4002
TAKEN_OVER = 4010
HEALTHY_SECONDS = 60


class Redial:
    """Chooses the pause after each lost connection. The pauses grow while connections keep failing."""

    def __init__(self) -> None:
        self._ordinary = Backoff(0.5, 24)  # The jitter stretches the longest pause to 30 s.
        self._elsewhere = Backoff(60, 600)

    def pause_after(self, code: int | None, reason: str, connected_for: float) -> float:
        # The backoff is reset only by a connection that lasted. Otherwise a server that accepts the
        # handshake and then drops us would be dialled again and again with almost no pause.
        if connected_for > HEALTHY_SECONDS:
            self._ordinary.reset()
        # Two clients with one device id each stay connected for as long as the other waits. So this
        # backoff is reset only by a connection that outlasted its longest pause.
        if connected_for > 15 * HEALTHY_SECONDS:
            self._elsewhere.reset()
        if code == TAKEN_OVER:
            raise NeedsPerson(
                "Another installation took over this agent. The tokens are kept: "
                "stop the other one, then start this bridge again."
            )
        if code == CONNECTED_ELSEWHERE:
            return self._elsewhere.take()
        ordinary = self._ordinary.take() * random.uniform(1, 1.25)
        if code == REFUSED:
            return max(ordinary, seconds_in(json_object(reason).get("retry_after_ms"), 1000) or 60)
        return ordinary
