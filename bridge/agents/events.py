"""What passes between a conversation and its CLI: a prompt one way, and events the other."""

import asyncio
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bridge.agents.permissions import Owner
from bridge.agents.pictures import Picture
from bridge.agents.usage import Used
from bridge.formats.turn import Trust
from bridge.programs.process import HostFailed

T = TypeVar("T")

ANSWER_LIMIT = 256 << 10


class Prompt(NamedTuple):
    """What a host is asked."""

    text: str = ""
    turn_file: Path = Path()
    trust: Trust = "owner"
    session: str | None = None  # the CLI's id of the session to go on with
    model: str = ""
    earlier_model: str | None = ""  # the one that we last chose for this session, or None if that is unknown
    pictures: Sequence[Picture] = ()
    rules: str = ""  # the fixed part of the text, for a system prompt, which outlasts any compaction

    @property
    def resets_model(self) -> bool:
        """Whether the session may remember a model that is no longer wanted."""
        return bool(self.session) and not self.model and self.earlier_model != ""


class Answer(NamedTuple):
    """One result of a host: its final text, and any prose that came before its last tool calls."""

    text: str
    before_tools: str = ""


class Words:
    """Collects a model's text, and keeps its final words and the last prose before them."""

    def __init__(self) -> None:
        self._earlier = ""
        self._pieces: list[str] = []
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def add(self, piece: str) -> None:
        """Adds the next piece of a streamed text."""
        if piece and self._size <= ANSWER_LIMIT:  # Past that the run fails, so more need not be kept.
            self._pieces.append(piece)
            self._size += len(piece)

    def add_block(self, block: str, separator: str = "\n\n") -> None:
        """Adds a text that is whole in itself."""
        if self._pieces and block and not (self._pieces[-1][-1].isspace() or block[0].isspace()):
            self.add(separator)
        self.add(block)

    def tool_call(self) -> None:
        """Notes that the text so far was not final after all."""
        if (text := "".join(self._pieces)).strip():
            self._earlier = text
        self._pieces, self._size = [], 0

    def take(self) -> Answer:
        answer = Answer("".join(self._pieces), self._earlier)
        self._earlier, self._pieces, self._size = "", [], 0
        return answer


class StaleSession(HostFailed):
    """The CLI no longer knows the session."""

    def __init__(self) -> None:
        super().__init__("it lost the session")


class SessionTooLong(HostFailed):
    """The session no longer fits the model, so it would fail for ever."""

    def __init__(self, detail: str = "") -> None:
        super().__init__("its session has outgrown the model, so the next turn starts a new one", detail)


class Events:
    """Takes what a CLI reports. This one ignores it all and allows nothing, which suits a mere inquiry."""

    @property
    def owner(self) -> Owner:
        return Owner()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts work that goes on beside the CLI's."""
        return asyncio.create_task(work)

    def session(self, session_id: str) -> None:
        """Names the session that a later prompt can go on with."""

    def compacted(self) -> None:
        """Says that the CLI has put a summary in place of the session's earlier messages."""

    def tool(self, step: str) -> None:
        """Says that the model has called a tool. `step` names it with its command or path, if that is known."""

    def answer(self, answer: Answer) -> None:
        """Gives a result for the chat. There may be several."""

    def refused(self, tool: str) -> None:
        """Says that the CLI would not let the model use a tool, and did not ask."""

    def used(self, used: Used) -> None:
        """Adds to the count of tokens and cost."""
