"""Telling the owner of a failed request that they count on, and whose author is most likely gone."""

import contextlib
import os
from dataclasses import dataclass

from bridge.basics.clock import Clock
from bridge.basics.ids import derived_id
from bridge.basics.language import tr
from bridge.directory.directory import Directory
from bridge.formats.receipt import Failure
from bridge.formats.requests import Send
from bridge.outbound.job import read_request
from bridge.outbound.secrets import Secrets
from bridge.rules.showing import code_block, in_quotes
from bridge.store.claims import Claim
from bridge.store.disk import Disk
from bridge.store.notices import Notices
from bridge.store.questions import Questions

NOTICE_NUMBER = -1  # The other ids that follow from a claim's are counted from 0.


@dataclass(kw_only=True, repr=False, eq=False)
class LateFailures:
    """Reports a request that the owner had approved, or that had waited for its time."""

    directory: Directory
    secrets: Secrets
    clock: Clock
    disk: Disk
    notices: Notices
    questions: Questions

    async def report(self, claim: Claim, failure: Failure, chat_id: str | None) -> None:
        """Stores the notice before the receipt is written. Its id follows from the claim, so a crash adds no second."""
        if what := self._what_failed(claim, chat_id):
            error = code_block(self.secrets.in_words(failure.receipt()["error"]["message"]))
            text = f"{self.secrets.in_words(what)}\n{error}"
            notice_id = derived_id(claim.id, NOTICE_NUMBER)
            await self.disk.commit(lambda: self.notices.add(text, interrupts=True, notice_id=notice_id))

    def _what_failed(self, claim: Claim, chat_id: str | None) -> str:
        asked = self.questions.get(claim.id)
        if asked and asked.answer != "yes":
            return ""
        with contextlib.suppress(Failure, OSError):
            request = read_request(claim.path)
            if isinstance(request, Send):
                has_waited = request.at and os.path.getmtime(claim.path) < request.at <= self.clock.server()
                if not (asked or has_waited or request.approved is not None):
                    return ""
                return self._unsent(request, chat_id)
        if not asked:
            return ""
        return tr("You said yes to this, but it failed: {question}", question=asked.question.brief)

    def _unsent(self, request: Send, chat_id: str | None) -> str:
        words = in_quotes(self.secrets.in_words(request.text)) if request.text else tr("its files")
        if not chat_id:
            if request.at:
                return tr("I could not send the reminder: {words}", words=words)
            return tr("I could not send this: {words}", words=words)
        place = self.directory.place(self.directory.chat(chat_id))
        if request.at:
            return tr("I could not send the reminder to {place}: {words}", place=place, words=words)
        return tr("I could not send this to {place}: {words}", place=place, words=words)
