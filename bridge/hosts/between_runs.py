"""What a live CLI does when no run is under way, as when a background job ends."""

from collections.abc import Callable
from functools import partial

from bridge.basics.tasks import Tasks
from bridge.hosts.answers import Answers
from bridge.hosts.host import ANSWER_LIMIT, Answer, Owner
from bridge.hosts.meter import Meter
from bridge.hosts.sessions import Sessions
from bridge.rules.values import Chat
from bridge.store.disk import Disk
from bridge.store.usage import Used


class BetweenRuns:
    """Takes a live host's events while it has no prompt. Its words go to the owner as they come."""

    def __init__(
        self,
        chat: Chat,
        new_owner: Callable[[], Owner],
        answers: Answers,
        sessions: Sessions,
        meter: Meter,
        disk: Disk,
        tasks: Tasks,
    ) -> None:
        self._chat = chat
        self._new_owner = new_owner
        self._answers = answers
        self._sessions = sessions
        self._meter = meter
        self._disk = disk
        self._tasks = tasks

    @property
    def owner(self) -> Owner:
        """Someone new each time, since `all` lasts for a run and there is none."""
        return self._new_owner()

    def answer(self, answer: Answer) -> None:
        self._tasks.spawn(
            self._answers.send_late(self._chat, answer._replace(text=answer.text[:ANSWER_LIMIT]))
        )

    def used(self, used: Used) -> None:
        self._meter.add(self._chat.id, used)

    def session(self, session_id: str) -> None:
        """Ignores it. The run that began the session has stored it."""

    def compacted(self) -> None:
        self._tasks.spawn(self._disk.commit_unsynced(partial(self._sessions.forget_seen, self._chat.id)))

    def tool(self, step: str) -> None:
        """Ignores it. Only a run reports progress."""

    def refused(self, tool: str) -> None:
        """Ignores it. In a live session, the owner has been asked."""
