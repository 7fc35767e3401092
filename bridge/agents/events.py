"""What passes between a conversation and its CLI: a prompt one way, and events the other."""

import asyncio
from collections.abc import Collection, Coroutine, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bridge.agents.deeds import Ending, ToolUse
from bridge.agents.media import Picture
from bridge.agents.owner import NOBODY, Owner
from bridge.agents.usage import Used
from bridge.basics.running import T
from bridge.formats.turn import Trust
from bridge.programs.process import HostFailed
from bridge.rules.commands import Command

ANSWER_LIMIT = 256 << 10


class Prompt(NamedTuple):
    """What a host is asked."""

    text: str = ""
    turn_file: Path = Path()
    trust: Trust = "owner"
    pictures: Sequence[Picture] = ()
    rules: str = ""  # the fixed part of the text, for a system prompt, which outlasts any compaction
    command: Command | None = None  # It goes in place of the text, if the CLI has one of that name.
    session: str | None = None  # the CLI's id of the session to go on with
    model: str = ""
    earlier_model: str | None = ""  # the one that we last chose for this session, or None if that is unknown

    @property
    def resets_model(self) -> bool:
        """Whether the session may remember a model that is no longer wanted."""
        return bool(self.session) and not self.model and self.earlier_model != ""


class Words:
    """Collects a model's text as it is streamed, and reports it once it is known to be prose or an answer."""

    def __init__(self, events: "Events") -> None:
        self._events = events
        self._pieces: list[tuple[str, str]] = []  # each with the id of its message, if it has one
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def add(self, piece: str, message_id: str = "") -> None:
        """Adds the next piece of a streamed text."""
        self._events.active()
        if piece and self._size <= ANSWER_LIMIT:  # Past that the run fails, so more need not be kept.
            self._pieces.append((piece, message_id))
            self._size += len(piece)

    def add_block(self, block: str, separator: str = "\n\n", message_id: str = "") -> None:
        """Adds a text that is whole in itself."""
        is_joined = self._pieces and block and not (self._pieces[-1][0][-1].isspace() or block[0].isspace())
        self.add(separator + block if is_joined else block, message_id)

    def withdraw(self, message_ids: Collection[str]) -> None:
        """Drops the words of messages that the CLI has taken back."""
        self._pieces = [it for it in self._pieces if it[1] not in message_ids]
        self._events.withdrawn(message_ids)

    def tool_call(self) -> None:
        """Notes that the text so far was not final after all."""
        message_ids = {message_id for _, message_id in self._pieces}
        if (text := self.take()).strip():
            self._events.prose(text, message_ids)

    def take(self) -> str:
        pieces = self._pieces
        self._pieces = []
        self._size = 0
        return "".join(piece for piece, _ in pieces)


class StaleSession(HostFailed):
    """The CLI no longer knows the session."""

    def __init__(self) -> None:
        super().__init__("it lost the session")


class SessionTooLong(HostFailed):
    """The session no longer fits the model, so it would fail for ever."""

    def __init__(self, detail: str = "") -> None:
        super().__init__("its session has outgrown the model, so the next message starts a new one", detail)


class Events:
    """Takes what a CLI reports. This one ignores it all and allows nothing, which suits a mere inquiry."""

    @property
    def owner(self) -> Owner:
        return NOBODY

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts work that goes on beside the CLI's."""
        return asyncio.create_task(work)

    def session_named(self, session_id: str) -> None:
        """Names the session that a later prompt can go on with."""

    def compacted(self) -> None:
        """Says that the CLI has put a summary in place of the session's earlier messages."""

    def tool(self, step: str) -> None:
        """Says that the model has called a tool. `step` names it with its command or path, if that is known."""

    def tool_used(self, call: ToolUse) -> None:
        """Says what a call may do to the project. A later report with the same id replaces this one."""

    def tool_ended(self, call_id: str, ending: Ending) -> None:
        """Says what came of that call."""

    def unreported(self, *, is_certain: bool) -> None:
        """Says that the model has, or may have, called a tool that the CLI has not reported."""

    def commanded(self) -> None:
        """Says that the CLI is given the prompt's command, and not its text."""

    def accepted(self) -> None:
        """Says that the prompt is in the session, even if the turn goes no further."""

    def active(self) -> None:
        """Says that the model has written something, or that a tool has given its result."""

    def retrying(self, cause: str) -> None:
        """Says that the provider has failed, and that the CLI will try again."""

    def prose(self, text: str, message_ids: Collection[str]) -> None:
        """Gives words that the model wrote before a tool call."""

    def withdrawn(self, message_ids: Collection[str]) -> None:
        """Takes back the prose of those messages."""

    def answer(self, text: str) -> None:
        """Gives a result for the chat. There may be several."""

    def dealt_with(self, prompt: Prompt) -> None:
        """Says that the work on a prompt has ended well, though steering may go on."""

    def failed(self, failure: HostFailed) -> None:
        """Says that a turn which no prompt waits for has failed, such as the follow-up to a background job."""

    def background(self, is_at_work: bool) -> None:
        """Says whether the CLI has background work now."""

    def closed(self) -> None:
        """Says that the CLI has ended."""

    def refused(self, tool: str) -> None:
        """Says that the CLI would not let the model use a tool, and did not ask."""

    def used(self, used: Used) -> None:
        """Adds to the count of tokens and cost."""
