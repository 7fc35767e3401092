"""Events for a live channel whose requests must not reach the owner."""

from collections.abc import Sequence

from bridge.hosts.host import Answer, Events
from bridge.rules.permissions import Permission
from bridge.store.usage import Used


class Unasked:
    """Passes a host's events on, and refuses all that it would ask the owner."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self.owner = self

    def session(self, session_id: str) -> None:
        self._events.session(session_id)

    def compacted(self) -> None:
        self._events.compacted()

    def tool(self, step: str) -> None:
        self._events.tool(step)

    def answer(self, answer: Answer) -> None:
        self._events.answer(answer)

    def refused(self, tool: str) -> None:
        self._events.refused(tool)

    def used(self, used: Used) -> None:
        self._events.used(used)

    async def permits(self, permission: Permission) -> bool:
        self.refused(permission.tool)
        return False

    async def approves(self, text: str) -> bool:
        return False

    async def answers(self, text: str, choices: Sequence[str]) -> str | None:
        return None
