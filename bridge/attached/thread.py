"""What the bridge needs of a CLI whose own server can start a turn in the open terminal."""

from enum import Enum, auto
from typing import NamedTuple, Protocol


class ThreadState(Enum):
    IDLE = auto()
    BUSY = auto()
    ASKING = auto()  # A prompt waits in the terminal.
    GONE = auto()


class Went(Enum):
    """How far the thread has got with a turn of ours."""

    NOT_BEGUN = auto()
    UNDER_WAY = auto()
    DONE = auto()
    INTERRUPTED = auto()
    FAILED = auto()


class ThreadReport(NamedTuple):
    went: Went
    words: str = ""  # its last words, or what went wrong
    was_typed_into: bool = False  # The owner added words of their own at the desk.


class OpenThread(Protocol):
    """The conversation that a terminal shows."""

    async def state(self) -> ThreadState: ...

    async def begin(self, prompt: str) -> None:
        """Starts a turn. Whether that has worked shows in `report`."""

    async def report(self, mark: str) -> ThreadReport:
        """Finds the turn whose prompt ends with that mark."""
