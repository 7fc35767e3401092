"""When a failed prompt is tried again, and in which session."""

import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial

from bridge.basics.text import one_line
from bridge.hosts.failures import Failures
from bridge.hosts.host import HostFailed, SessionTooLong, StaleSession, TimedOut
from bridge.hosts.report import Report
from bridge.hosts.sessions import RunSession
from bridge.rules.values import Chat
from bridge.store.disk import Disk

log = logging.getLogger(__name__)

_ABOUT_PICTURES = re.compile(r"(?i)image|picture|vision|modal|media")


class Attempts:
    """Prompts a host, and again if the cause was its session or a picture. Work half done is never repeated."""

    def __init__(
        self, chat: Chat, session: RunSession, report: Report, failures: Failures, disk: Disk
    ) -> None:
        self._chat = chat
        self._session = session
        self._report = report
        self._failures = failures
        self._disk = disk

    async def make(self, prompt: Callable[[], Awaitable[None]], drop_pictures: Callable[[], bool]) -> None:
        """`drop_pictures` leaves them out of later prompts, and returns whether the last one had any."""
        had_session = self._session.stored is not None
        try:
            await self._in_a_session_that_works(prompt)
        except HostFailed as failure:
            had_pictures = drop_pictures()
            is_suspect = had_pictures or (
                self._session.has_pictures and _ABOUT_PICTURES.search(failure.detail)
            )
            if not (is_suspect and self._may_repeat(failure)):
                raise
            log.info(
                "A run in %s failed, since %s. Trying without pictures.",
                self._chat.id,
                one_line(str(failure)),
            )
            if had_pictures and had_session and await self._works(prompt):
                return
            await self._in_a_new_session(prompt, had_session)

    async def _in_a_session_that_works(self, prompt: Callable[[], Awaitable[None]]) -> None:
        had_session = self._session.stored is not None
        try:
            await prompt()
        except StaleSession:
            log.info("The CLI no longer knows the session of %s. Starting a new one.", self._chat.id)
            await self._disk.commit(partial(self._session.put, None))
            await prompt()
        except SessionTooLong:
            await self._disk.commit(partial(self._session.put, None))
            if not had_session or self._report.has_acted:
                raise
            await self._tell_of_new_session("had outgrown the model")
            await prompt()

    async def _works(self, prompt: Callable[[], Awaitable[None]]) -> bool:
        try:
            await self._in_a_session_that_works(prompt)
        except HostFailed as failure:
            if not self._may_repeat(failure):
                raise
            return False
        return True

    async def _in_a_new_session(self, prompt: Callable[[], Awaitable[None]], had_session: bool) -> None:
        """Leaves a session that still holds the picture. If a new one fails too, the old was not to blame."""
        old = self._session.stored if had_session else None
        await self._disk.commit(partial(self._session.put, None))
        try:
            await prompt()
        except HostFailed:
            if not self._report.has_acted:
                await self._disk.commit(partial(self._session.put, old))
            raise
        if old:
            await self._tell_of_new_session("held a picture that the model refuses")

    def _may_repeat(self, failure: HostFailed) -> bool:
        return not (self._report.has_acted or isinstance(failure, TimedOut))

    async def _tell_of_new_session(self, cause: str) -> None:
        await self._disk.commit(partial(self._failures.report_new_session, self._chat, cause))
