"""All that the core may ask of `agents/`, which plays the host if there is a preset or an answer command."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol


class Agents(Protocol):
    """The core's one way to the agents. `port/` is their one way back."""

    def awaited_questions(self) -> set[str]:
        """Returns the ids of the stored questions whose answers they will still collect after a restart."""

    async def start(self) -> None:
        """Ends what the last bridge left running, and begins to answer."""

    def is_live(self, chat_id: str) -> bool:
        """Returns whether the chat has a run in a live session, where a bare "stop" is a command."""

    def errand_offered_by(self, message_ids: Sequence[str]) -> int | None:
        """Returns the number of a guest's errand that waits, if one of these messages of ours is its notice."""

    def halt(self, chat_id: str) -> None:
        """Ends all that is running in a chat, without waiting for the disk."""

    async def recalled(self, message_ids: Collection[str]) -> None:
        """Ends each run whose messages have all been recalled, now that these have."""

    async def before_question(self, chat_id: str) -> None:
        """Sends what the chat's run has written so far, since that explains its question."""

    async def expire(self, before: float) -> None:
        """Deletes their own files from before that time."""


class NoAgents:
    """Takes their place when another program works the folders."""

    def awaited_questions(self) -> set[str]:
        return set()

    async def start(self) -> None:
        pass

    def is_live(self, chat_id: str) -> bool:
        return False

    def errand_offered_by(self, message_ids: Sequence[str]) -> int | None:
        return None

    def halt(self, chat_id: str) -> None:
        pass

    async def recalled(self, message_ids: Collection[str]) -> None:
        pass

    async def before_question(self, chat_id: str) -> None:
        pass

    async def expire(self, before: float) -> None:
        pass


@dataclass
class Hosting:
    """Holds the agents. They are built on the core's parts, so those parts are handed this before it is filled."""

    agents: Agents = field(default_factory=NoAgents)
