"""Asking the owner on behalf of a request: the actions `ask` and `withdraw`, and the question of any other."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from bridge.basics.running import Tasks
from bridge.config.home import Home
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure, Receipt, done, invalid
from bridge.formats.requests import Ask, Withdraw
from bridge.outbound.asker import Asker
from bridge.outbound.job import Job, read_request
from bridge.rules.answers import Form
from bridge.store import locks
from bridge.store.claims import Claim, Claims
from bridge.store.disk import Disk
from bridge.store.projects import Projects
from bridge.store.questions import MOST_WAITING, UNSETTLED, Question, Questions, Stage

CONFIRM_SECONDS = 3600
LOCK_LOOK_SECONDS = 0.25
WITHDRAWN = "The question was withdrawn, by its asker, the owner's /stop or the end of its work room."
EXPIRED = "The owner did not answer in time. Ask again if you still need to know."
UNSENT = "The server refused the question. Try again later."


@dataclass(kw_only=True, repr=False, eq=False)
class Asking:
    """Carries out `ask` and `withdraw`. A question has its claim's id, so a restart finds it again."""

    asker: Asker
    disk: Disk
    projects: Projects
    questions: Questions
    claims: Claims
    home: Home
    tasks: Tasks

    async def ask(self, request: Ask, job: Job) -> Receipt:
        chat_id = job.chat_id
        is_elsewhere = request.chat_id and chat_id != self.projects.own_chat(chat_id)
        if is_elsewhere and not self.questions.get(job.claim.id):
            advice = "Leave it out to ask in the direct chat."
            raise invalid(f'ask takes only the "chat_id" of a work room. {advice}')
        if len(request.descriptions) not in (0, len(request.choices)):
            raise invalid('"descriptions" must have one text for each of "choices". A text may be empty.')
        form = Form(
            choices=tuple(request.choices),
            descriptions=tuple(request.descriptions),
            several=request.several,
            free_text=request.free_text,
            terminal=request.terminal,
            terminal_id=request.terminal_id,
        )
        watch = (
            self.tasks.spawn(self._withdraw_when_free(request.lock, job.claim.id)) if request.lock else None
        )
        try:
            return done({"answer": await self.answer(job, request.text, form, request.timeout)})
        finally:
            if watch:
                watch.cancel()

    async def _withdraw_when_free(self, lock: str, question_id: str) -> None:
        """Withdraws a question once its asker has died. One that is killed outright cannot say so itself."""
        path = self.home.asking_lock(lock)
        while locks.is_held(path) or not self.questions.get(question_id):
            await asyncio.sleep(LOCK_LOOK_SECONDS)
        await self.asker.withdraw(question_id)
        with contextlib.suppress(OSError):
            path.unlink()

    async def confirm(self, job: Job, wording: Callable[[], Awaitable[str]]) -> None:
        """Fails the job unless the owner says yes. The question is worded once, and a restart keeps those words."""
        self._require_room(job)
        asked = self.questions.get(job.claim.id)
        text = asked.question.text if asked else await wording()
        if await self.answer(job, text, Form(), CONFIRM_SECONDS) != "yes":
            raise Failure("denied", "The owner said no. Do not ask again unless they bring it up.")

    def _require_room(self, job: Job) -> None:
        if not self.questions.get(job.claim.id) and self.questions.waiting() >= MOST_WAITING:
            waiting = f"{MOST_WAITING:,} questions already wait for the owner"
            raise Failure("too_large", f"{waiting}, which is the limit. Withdraw some.")

    def chat_of(self, job: Job) -> str:
        """Returns where a request's question is shown: the work room that it names or comes from, if any."""
        named = job.chat_id if job.request.asks_owner else job.request.run_in
        return self.projects.own_chat(named)

    async def answer(self, job: Job, text: str, form: Form, timeout: float) -> str:
        """Returns the owner's answer, or fails the job. Its receipt is `pending_answer` meanwhile."""
        claim = job.claim
        request = job.request
        self._require_room(job)
        await self.disk.write(claim.sync)
        chat_id = self.chat_of(job)
        form = form._replace(is_aside=request.aside)
        from_run = request.run_in == chat_id
        await self.asker.add(Question(claim.id, chat_id, text, form, timeout, from_run, request.project))
        job.leave_queue()
        pending = partial(claim.write_receipt, Receipt(status="pending_answer"))
        asked = await self.asker.result(claim.id, on_shown=partial(self.disk.write, pending))
        match asked.stage:
            case Stage.ANSWERED:
                return asked.answer or ""
            case Stage.EXPIRED:
                raise Failure("expired", EXPIRED)
            case Stage.UNSENT:
                raise Failure(asked.answer or "server_error", UNSENT)
        raise Failure("withdrawn", WITHDRAWN)

    async def withdraw(self, request: Withdraw, job: Job) -> Receipt:
        claim = self.claims.named(request.name)
        if claim and self.questions.get(claim.id) is None and _asks(claim):
            # It still waits in the chat's queue, and will find itself withdrawn.
            await self.asker.add(Question(claim.id, self.projects.owner_chat, "", Form(), timeout=0))
        asked = self.questions.get(claim.id) if claim else None
        if asked:
            await self.asker.withdraw(asked.question.id)
            if not asked.question.text:
                await self.disk.commit(self.questions.collect, asked.question.id)
            return done({"withdrawn": asked.stage in (*UNSETTLED, Stage.WITHDRAWN)})
        if not claim and request.name in os.listdir(self.home.receipts):  # It has ended by itself.
            return done({"withdrawn": False})
        advice = "Give the name that it had in outbox/."
        raise invalid(f"No question has the file name {shown(request.name)}. {advice}")


def _asks(claim: Claim) -> bool:
    with contextlib.suppress(Failure):
        request = read_request(claim.path)
        return request.asks_owner or (request.ask_first and request.asks_first(None))
    return False
