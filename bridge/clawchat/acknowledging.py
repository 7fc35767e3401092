"""Which frames may be acknowledged, in each of the server's three modes of delivery. It does no I/O."""

from typing import Any

from bridge.clawchat.frames import (
    Frame,
    Uplink,
)


class Acknowledgements:
    """Holds the highest frame number that was received, and the highest that was committed.

    The server gives an epoch only in dseq mode. Without one, frames are counted by `seq`, if they have it.
    """

    def __init__(self, epoch: Any) -> None:
        self._epoch = epoch
        self.received = 0
        self.committed = 0  # Only this number is acknowledged, so a crash loses no frame.

    def is_gap(self, frame: Frame) -> bool:
        """Says whether a frame is missing before this one.

        Only `dseq` can show that, because `seq` skips numbers even when nothing is lost.
        """
        return self._epoch is not None and frame.dseq is not None and frame.dseq > self.received + 1

    def count(self, frame: Frame) -> None:
        number = frame.seq if self._epoch is None else frame.dseq
        if number is not None and number > self.received:
            self.received = number

    def acknowledgement(self) -> Uplink | None:
        """Returns the frame that acknowledges all that is committed, if anything is.

        In legacy mode it is always None, because frames carry no number.
        """
        if not self.committed:
            return None
        if self._epoch is None:
            return Uplink("message.cursor_ack", {"seq": self.committed})
        return Uplink("message.sync_ack", {"dseq": self.committed, "epoch": self._epoch})
