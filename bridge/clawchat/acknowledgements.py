"""Which frames of one connection have come, and how to acknowledge them, in each of the three modes."""

from typing import Any

from bridge.clawchat.events import Frame
from bridge.clawchat.uplink import Uplink


class Acknowledgements:
    def __init__(self, epoch: Any) -> None:
        self._epoch = epoch
        self.received = 0
        self.committed = 0  # the only number that is ever acknowledged

    def is_gap(self, frame: Frame) -> bool:
        """`dseq` counts 1, 2, 3. `seq` is sparse, so it has no gaps to speak of."""
        return self._epoch is not None and frame.dseq is not None and frame.dseq > self.received + 1

    def count(self, frame: Frame) -> None:
        number = frame.seq if self._epoch is None else frame.dseq
        if number is not None and number > self.received:
            self.received = number

    def acknowledgement(self) -> Uplink | None:
        """Legacy frames carry no number, so there is never anything to say about them."""
        if not self.committed:
            return None
        if self._epoch is None:
            return Uplink("message.cursor_ack", {"seq": self.committed})
        return Uplink("message.sync_ack", {"dseq": self.committed, "epoch": self._epoch})
