"""The actions that ask the owner something, and that take a question back."""

import contextlib
import os
from collections.abc import Awaitable, Callable
from functools import partial

from bridge.basics.part import Part
from bridge.config.home import Home
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure, Receipt, done, invalid
from bridge.formats.request import Request
from bridge.formats.requests import Ask, Withdraw
from bridge.outbound.asker import Asker
from bridge.outbound.job import Handler, Job, read_request
from bridge.rules.answers import Form
from bridge.store.claims import Claim, Claims
from bridge.store.disk import Disk
from bridge.store.projects import Projects
from bridge.store.questions import MOST_WAITING, UNSETTLED, Question, Stage

CONFIRM_SECONDS = 3600


class Asking(Part):
    """Carries out `ask` and `withdraw`. A question has its claim's id, so a restart finds it again."""

    _home: Home
    _projects: Projects
    _asker: Asker
    _claims: Claims
    _disk: Disk

    def __post_init__(self) -> None:
        self._questions = self._asker.questions
        self.handlers: dict[type[Request], Handler] = {Ask: self.ask, Withdraw: self.withdraw}

    async def ask(self, request: Ask, job: Job) -> Receipt:
        chat_id = job.destination.chat_id
        is_elsewhere = request.chat_id and chat_id != self._projects.own_chat(chat_id)
        if is_elsewhere and not self._questions.get(job.claim.id):
            raise invalid(
                'ask takes only the "chat_id" of a work room. Leave it out to ask in the direct chat.'
            )
        form = Form(tuple(request.choices), request.free_text)
        return done({"answer": await self.answer(job, request.text, form, request.timeout)})

    async def confirm(self, job: Job, wording: Callable[[], Awaitable[str]]) -> None:
        """Fails the job unless the owner says yes. The question is worded once, and a restart keeps those words."""
        self._require_room(job)
        asked = self._questions.get(job.claim.id)
        text = asked.question.text if asked else await wording()
        if await self.answer(job, text, Form(), CONFIRM_SECONDS) != "yes":
            raise Failure("denied", "The owner said no. Do not ask again unless they bring it up.")

    def _require_room(self, job: Job) -> None:
        if not self._questions.get(job.claim.id) and self._questions.waiting() >= MOST_WAITING:
            raise Failure(
                "too_large",
                f"{MOST_WAITING:,} questions already wait for the owner, which is the limit. Withdraw some.",
            )

    def chat_of(self, job: Job) -> str:
        """Returns where a request's question is shown: the work room that it names or comes from, if any."""
        return self._projects.own_chat(
            job.destination.chat_id if job.request.asks_owner else job.request.run_in
        )

    async def answer(self, job: Job, text: str, form: Form, timeout: float) -> str:
        """Returns the owner's answer, or fails the job. Its receipt is `pending_answer` meanwhile."""
        claim, request = job.claim, job.request
        self._require_room(job)
        await self._disk.write(claim.sync)
        chat_id, form = self.chat_of(job), form._replace(is_aside=request.aside)
        await self._asker.add(
            Question(claim.id, chat_id, text, form, timeout, request.run_in == chat_id, request.project)
        )
        job.leave_queue()
        pending = partial(claim.write_receipt, Receipt(status="pending_answer"))
        asked = await self._asker.result(claim.id, on_shown=partial(self._disk.write, pending))
        match asked.stage:
            case Stage.ANSWERED:
                return asked.answer or ""
            case Stage.EXPIRED:
                raise Failure(
                    "expired", "The owner did not answer in time. Ask again if you still need to know."
                )
            case Stage.UNSENT:
                raise Failure(
                    asked.answer or "server_error", "The server refused the question. Try again later."
                )
        raise Failure(
            "withdrawn",
            "The question was withdrawn, by its asker, the owner's /stop or the end of its work room.",
        )

    async def withdraw(self, request: Withdraw, job: Job) -> Receipt:
        claim = self._claims.named(request.name)
        if claim and self._questions.get(claim.id) is None and _asks(claim):
            # It still waits in the chat's queue, and will find itself withdrawn.
            await self._asker.add(Question(claim.id, self._projects.own_chat(None), "", Form(), timeout=0))
        asked = self._questions.get(claim.id) if claim else None
        if asked:
            await self._asker.withdraw(asked.question.id)
            if not asked.question.text:
                await self._disk.commit(self._questions.collect, asked.question.id)
            return done({"withdrawn": asked.stage in (*UNSETTLED, Stage.WITHDRAWN)})
        if not claim and request.name in os.listdir(self._home.receipts):  # It has ended by itself.
            return done({"withdrawn": False})
        raise invalid(
            f"No question has the file name {shown(request.name)}. Give the name that it had in outbox/."
        )


def _asks(claim: Claim) -> bool:
    with contextlib.suppress(Failure):
        request = read_request(claim.path)
        return request.asks_owner or (request.ask_first and request.asks_first(None))
    return False
