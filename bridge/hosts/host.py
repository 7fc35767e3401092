"""The interface between a run and whatever answers it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from bridge.formats.turn import Trust
from bridge.hosts.pictures import Picture
from bridge.rules.permissions import Permission
from bridge.store.usage import Used

ANSWER_LIMIT = 256 << 10


class Prompt(NamedTuple):
    """What a host is asked."""

    text: str
    turn_file: Path
    trust: Trust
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


class HostFailed(Exception):
    """The host gave no answer. The message completes "The host did not answer: …", and may be logged.

    `detail` is what the host itself printed. It can quote a chat, so only the owner is shown it.
    """

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause)
        self.detail = detail


class TimedOut(HostFailed):
    """The host ran out of time."""

    def __init__(self, seconds: float, detail: str = "") -> None:
        super().__init__(f"it timed out after {seconds:.0f} s (CLAW_HOST_TIMEOUT)", detail)


class StaleSession(HostFailed):
    """The CLI no longer knows the session."""


class SessionTooLong(HostFailed):
    """The session no longer fits the model, so it would fail for ever."""

    def __init__(self, detail: str = "") -> None:
        super().__init__("its session has outgrown the model, so the next turn starts a new one", detail)


class Owner(Protocol):
    """What a live host can ask of the owner. Cancelling any of these withdraws the question."""

    async def permits(self, permission: Permission) -> bool: ...

    async def approves(self, text: str) -> bool: ...

    async def answers(self, text: str, choices: Sequence[str]) -> str | None:
        """Returns a choice or the owner's own words, or None if they gave no answer."""


class Events(Protocol):
    """What a host reports while it works."""

    @property
    def owner(self) -> Owner: ...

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


class Host(Protocol):
    """One chat's conversation with an agent. It takes one prompt at a time."""

    @property
    def is_live(self) -> bool:
        """Whether it takes steering and can wait for the owner. If so, the run keeps the time limit for it."""

    async def prompt(self, prompt: Prompt, events: Events) -> None:
        """Works until the turn is over, or raises HostFailed."""

    def steer(self, prompt: Prompt) -> bool:
        """Adds to the prompt that is being worked on. Returns False if the host cannot, or has finished."""

    async def cancel(self) -> None:
        """Ends the work on a prompt whose caller has stopped waiting, and any command that it is running."""

    async def close(self) -> None:
        """Ends every process that the host still has. A later prompt starts afresh."""
