"""How long to wait before dialling again."""

import json
import random

from bridge.basics.faults import NeedsPerson
from bridge.basics.loose import object_in, seconds_in
from bridge.basics.waiting import Backoff

CONNECTED_ELSEWHERE = 4001
REFUSED = 4002
TAKEN_OVER = 4010

HEALTHY_SECONDS = 60


class Redial:
    def __init__(self) -> None:
        self._ordinary = Backoff(0.5, 24)  # 30 s with the jitter
        self._rival = Backoff(60, 600)

    def pause_after(self, code: int | None, reason: str, connected_for: float) -> float:
        # A handshake alone proves nothing: a server that accepts and then drops must not be hammered.
        if connected_for > HEALTHY_SECONDS:
            self._ordinary.reset()
        # Two rivals each stay connected for as long as the other waits, so that spell must be longer.
        if connected_for > 15 * HEALTHY_SECONDS:
            self._rival.reset()
        if code == TAKEN_OVER:
            raise NeedsPerson(
                "Another installation took over this agent. The tokens are kept: "
                "stop the other one, then start this bridge again."
            )
        if code == CONNECTED_ELSEWHERE:
            return self._rival.take()
        ordinary = self._ordinary.take() * random.uniform(1, 1.25)
        return max(ordinary, _asked_for(reason)) if code == REFUSED else ordinary


def _asked_for(reason: str) -> float:
    try:
        return seconds_in(object_in(json.loads(reason)).get("retry_after_ms"), 1000) or 60
    except ValueError:
        return 60
