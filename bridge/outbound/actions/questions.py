"""Asking the owner on behalf of a request: the actions `ask` and `withdraw`, and any action's `ask_first`.

With that, the owner is shown all that a request would do, and it goes only on their yes.
"""

import contextlib
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.directory import STALE_WAIT, Directory
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure, Receipt, done, invalid
from bridge.formats.requests import Ask, Request, Withdraw
from bridge.outbound.asker import Asker
from bridge.outbound.job import Destinations, Handler, Job, read_request
from bridge.rules.answers import Form
from bridge.rules.showing import MOST_CHARACTERS, code_block, in_quotes, time_in_words, visible
from bridge.store.chats import Chats, Projects
from bridge.store.claims import Claim, Claims
from bridge.store.disk import Disk
from bridge.store.questions import MOST_WAITING, UNSETTLED, Question, Questions, Stage
from bridge.turns.states import Move
from bridge.turns.turns import Turns

CONFIRM_SECONDS = 3600
WITHDRAWN = "The question was withdrawn, by its asker, the owner's /stop or the end of its work room."
EXPIRED = "The owner did not answer in time. Ask again if you still need to know."
UNSENT = "The server refused the question. Try again later."

# The first line names the chat, and a purpose is only the model's claim.
NOT_SHOWN = ("turn", "chat_id", "purpose")

TOO_LONG = f"The owner would have to read over {MOST_CHARACTERS:,} characters. Shorten it, or send a file."


@dataclass(kw_only=True, repr=False, eq=False)
class Asking:
    """Carries out `ask` and `withdraw`. A question has its claim's id, so a restart finds it again."""

    asker: Asker
    disk: Disk
    projects: Projects
    questions: Questions
    claims: Claims
    home: Home

    async def ask(self, request: Ask, job: Job) -> Receipt:
        chat_id = job.chat_id
        is_elsewhere = request.chat_id and chat_id != self.projects.own_chat(chat_id)
        if is_elsewhere and not self.questions.get(job.claim.id):
            advice = "Leave it out to ask in the direct chat."
            raise invalid(f'ask takes only the "chat_id" of a work room. {advice}')
        form = Form(tuple(request.choices), request.free_text)
        return done({"answer": await self.answer(job, request.text, form, request.timeout)})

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


@dataclass(kw_only=True, repr=False, eq=False)
class Consent:
    """Words a request as a plain question, and records the owner's yes in its claim.

    Every key that the request was given is shown, so a new action hides nothing even if it has no preview.
    """

    settings: LiveSettings
    directory: Directory
    destinations: Destinations
    asking: Asking
    turns: Turns
    disk: Disk
    chats: Chats

    async def obtain(self, request: Request, job: Job, handler: Handler) -> None:
        """Returns once the owner has said yes, and otherwise fails the job."""
        await self.asking.confirm(job, partial(self._question, request, job, handler))
        if job.turn and request.is_reply:
            written_at = await self.disk.write(os.path.getmtime, job.claim.path)
            await self.turns.move_each({job.turn.id: Move.REPLY_SEEN}, asked_at=written_at)
        await self.disk.write(job.claim.note, "approved", True)

    async def _question(self, request: Request, job: Job, handler: Handler) -> str:
        said = await handler.preview(request, job) if handler.preview else {}
        proposal = request.proposal or request.summary()[0].lower() + request.summary()[1:]
        lines = [f"Shall I {proposal.format(chat=await self._destination(request, job))}?"]
        given = vars(request)
        hidden = (*NOT_SHOWN, *request.destination_keys)
        for key in request.own_keys():
            if key in given and key not in hidden:
                lines.append(said[key] if key in said else await self._line(request, key, given[key]))
        if len(question := "\n".join(filter(None, lines))) > MOST_CHARACTERS:
            raise Failure("too_large", TOO_LONG)
        return question

    async def _line(self, request: Request, key: str, value: Any) -> str:
        label = key.removesuffix("_id").replace("_ids", "s").replace("_", " ").capitalize()
        if request.keys[key].is_words:
            return f"{label}:\n{code_block(value)}"
        if key == "at":
            return f"When: {time_in_words(value, self.settings.now.timezone)}"
        named = [await self._name(it) for it in (value if isinstance(value, list) else [value])]
        return f"{label}: {', '.join(named)}" if named else ""

    async def _name(self, value: object) -> str:
        """Says who or what an id stands for, as far as we know."""
        if isinstance(value, bool):
            return "yes" if value else "no"
        text = str(value)
        if text.startswith("usr_"):
            await self.directory.person(text).ready(STALE_WAIT)
            return in_quotes(self.directory.who(text).name)
        chat = self.chats.get(text)
        return in_quotes(chat.title) if chat and chat.title else visible(text.replace("`", "'"))

    async def _destination(self, request: Request, job: Job) -> str:
        """Names the chat. A friend's is not opened for that, since they could notice it."""
        if not request.destination_keys or not any(request.target):
            return "any chat"
        if not job.chat_id and job.user_id:
            return await self._name(job.user_id)
        chat = await self.destinations.identify(job.chat_id or "")
        directory = self.directory
        if chat.id == directory.owner_chat:
            return "you"
        if not chat.is_group:
            return await self._name(chat.peer_id or chat.id)
        members = directory.members(chat.id)
        members.outdate()
        await directory.room(chat.id).ready(STALE_WAIT)
        is_known = await members.ready(STALE_WAIT)
        size = f"{len(directory.chats.members(chat.id))} members" if is_known else "size unknown"
        chat = directory.chats.get(chat.id) or chat
        whose = f"owned by {await self._name(chat.owner_id)}" if chat.owner_id else "owner unknown"
        return f"the group {in_quotes(chat.title or chat.id)} ({whose}, {size})"
