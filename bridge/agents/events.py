"""What passes between a conversation and its CLI: a prompt one way, and events the other."""

import asyncio
from collections.abc import Collection, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bridge.agents.deeds import Ending, ToolUse
from bridge.agents.drawings import Drawing
from bridge.agents.guest_tools import GuestTools
from bridge.agents.media import Picture
from bridge.agents.owner import NOBODY, Owner
from bridge.agents.usage import Used
from bridge.basics.language import phrase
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
    rules: str = ""  # the fixed rules, for a guest's system prompt, which outlasts any compaction
    command: Command | None = None  # It goes in place of the text, if the CLI has one of that name.
    session: str | None = None  # the CLI's id of the session to go on with
    model: str = ""
    earlier_model: str | None = ""  # the one that we last chose for this session, or None if that is unknown
    guest_tools: GuestTools | None = None

    @property
    def resets_model(self) -> bool:
        """Whether the session may remember a model that is no longer wanted."""
        return bool(self.session) and not self.model and self.earlier_model != ""


class StaleSession(HostFailed):
    """The CLI no longer knows the session."""

    def __init__(self) -> None:
        super().__init__(phrase("it lost the session"))


class SessionTooLong(HostFailed):
    """The session no longer fits the model, so it would fail for ever."""

    def __init__(self, detail: str = "") -> None:
        super().__init__(
            phrase("its session has outgrown the model, so the next message starts a new one"), detail
        )


@dataclass(frozen=True)
class SessionNamed:
    """Names the session that a later prompt can go on with."""

    session_id: str


@dataclass(frozen=True)
class Compacted:
    """The CLI has put a summary in place of the session's earlier messages."""


@dataclass(frozen=True)
class Commanded:
    """The CLI is given the prompt's command, and not its text."""


@dataclass(frozen=True)
class Accepted:
    """The prompt is in the session, even if the turn goes no further."""


@dataclass(frozen=True)
class Active:
    """The model has written something, or a tool has given its result."""


@dataclass(frozen=True)
class Retrying:
    """The provider has failed, and the CLI will try again."""

    cause: str


@dataclass(frozen=True)
class StepBegun:
    """The model has called a tool. `step` names it with its command or path, if that is known."""

    step: str


@dataclass(frozen=True)
class ToolEnded:
    """Says what came of a `ToolUse`."""

    call_id: str
    ending: Ending


@dataclass(frozen=True)
class ToolRefused:
    """The CLI would not let the model use a tool, and did not ask."""

    tool: str


@dataclass(frozen=True)
class Unreported:
    """The model has, or may have, called a tool that the CLI has not reported."""

    is_certain: bool


@dataclass(frozen=True)
class ProseWritten:
    """Gives words that the model wrote before a tool call."""

    text: str
    message_ids: Collection[str]


@dataclass(frozen=True)
class ProseWithdrawn:
    """Takes back the prose of those messages."""

    message_ids: Collection[str]


@dataclass(frozen=True)
class Answered:
    """Gives a result for the chat. There may be several."""

    text: str
    drawings: Sequence[Drawing] = ()


@dataclass(frozen=True)
class DealtWith:
    """The work on a prompt has ended well, though steering may go on."""

    prompt: Prompt


@dataclass(frozen=True)
class FollowUpFailed:
    """A turn that no prompt waits for has failed, such as the follow-up to a background job."""

    failure: HostFailed


@dataclass(frozen=True)
class BackgroundWork:
    """Says whether the CLI has background work now."""

    is_at_work: bool


@dataclass(frozen=True)
class Closed:
    """The CLI has ended."""


Event = (
    SessionNamed
    | Compacted
    | Commanded
    | Accepted
    | Active
    | Retrying
    | StepBegun
    | ToolEnded
    | ToolRefused
    | Unreported
    | ProseWritten
    | ProseWithdrawn
    | Answered
    | DealtWith
    | FollowUpFailed
    | BackgroundWork
    | Closed
    | ToolUse
    | Used
)


class Listener:
    """Takes what a CLI reports. This one ignores it all and allows nothing, which suits a mere inquiry."""

    def hear(self, event: Event) -> None:
        """Takes one event. It may raise HostFailed, which ends the CLI."""

    @property
    def owner(self) -> Owner:
        """Whom the CLI's requests go to now."""
        return NOBODY

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts work that goes on beside the CLI's."""
        return asyncio.create_task(work)
