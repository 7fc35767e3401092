"""What the bridge itself says to the owner: its notices, and questions one at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from bridge.basics.clock import Clock
from bridge.basics.language import local, phrase, tr
from bridge.basics.running import Changes, Tasks, log
from bridge.clawchat.catching_up import CatchUp
from bridge.directory.work_rooms import WorkRooms
from bridge.formats.receipt import Failure
from bridge.outbound.delivery import Delivery, Saying
from bridge.rules.answers import Form
from bridge.rules.values import Terminal
from bridge.store.disk import Disk
from bridge.store.notices import Notices
from bridge.store.projects import Projects
from bridge.store.questions import PAUSE_AFTER_DROP, UNSETTLED, Asked, Question, Questions, Stage
from bridge.store.status import Status
from bridge.turns.hosting import Hosting

GRACE = 0.5  # for an answer that was sent in time and is still on its way

RUN_IS_WAITING = phrase("The agent has a question too, which waits until you answer this one.")
STILL_OPEN = phrase("This is still open.")


@dataclass(kw_only=True, repr=False, eq=False)
class Asker:
    """Shows each own chat its oldest question, lets that lapse, and hands each result to whoever asked.

    All that it goes by is in the table of questions, so after a restart it simply carries on.
    """

    delivery: Delivery
    catchup: CatchUp
    tasks: Tasks
    rooms: WorkRooms
    clock: Clock
    disk: Disk
    projects: Projects
    notices: Notices
    questions: Questions
    status: Status
    hosting: Hosting

    def __post_init__(self) -> None:
        self._in_view: dict[str, str] = {}  # how each chat's open question begins

    # For those who ask

    async def add(self, question: Question) -> None:
        def record() -> None:
            if is_new := self.questions.get(question.id) is None:
                self.questions.make_way(question.chat_id, self.clock.server())
            ahead = self.questions.first(question.chat_id)
            self.questions.add(question, self.clock.server())
            if is_new and ahead and question.from_run:
                self.questions.show_again(ahead.question.id, local(RUN_IS_WAITING))

        await self.disk.commit(record)

    async def result(self, question_id: str, on_shown: Callable[[], Awaitable[None]] | None = None) -> Asked:
        """Waits until the question is settled. `on_shown` is called once the owner can see it."""
        asked = partial(self._asked, question_id)
        changes = self.questions.changes_to[question_id]
        await changes.until(lambda: asked().shown or asked().stage not in UNSETTLED)
        if on_shown and asked().stage in UNSETTLED:
            await on_shown()
        # An answer from a replay is final only at its end, since its recall may follow.
        while asked().stage in UNSETTLED or not self.catchup.done:
            await changes.until(lambda: asked().stage not in UNSETTLED)
            await self.catchup.wait()
        await self.disk.commit(self.questions.collect, question_id)
        return asked()

    async def ask(self, question: Question) -> Asked:
        """Asks for a caller that will not outlast a restart. If the caller is cancelled, the question is withdrawn."""
        await self.add(question)
        try:
            return await self.result(question.id)
        except asyncio.CancelledError:
            self.tasks.spawn(self.disk.commit(self.questions.abandon, question.id, self.clock.server()))
            raise

    async def withdraw(self, question_id: str) -> None:
        await self.disk.commit(self.questions.drop, question_id, Stage.WITHDRAWN, self.clock.server())

    async def bring_forward(self, chat_id: str) -> None:
        """Shows the open question again if something else has been said since."""
        first = partial(self.questions.first, chat_id)
        await self.questions.changes.until(lambda: not (it := first()) or it.stage is not Stage.SHOWING)
        if (asked := first()) and asked.shown and asked.shown.interrupted_at is not None:
            await self.disk.commit(self.questions.show_again, asked.question.id, local(STILL_OPEN))

    def _asked(self, question_id: str) -> Asked:
        asked = self.questions.get(question_id)
        assert asked is not None  # A row expires only after it has been collected.
        return asked

    # Showing them

    def start_notices(self) -> None:
        self.tasks.spawn(self._serve_each(self.notices.chats, self.notices.changes, self._send_notices))

    def start_questions(self) -> None:
        self.tasks.spawn(self._serve_each(self.questions.chats, self.questions.changes, self._ask_in))

    async def _serve_each(
        self, chats: Callable[[], list[str]], changes: Changes, serve: Callable[[str], Awaitable[None]]
    ) -> None:
        """Keeps a task going for each chat that has something waiting, so that no chat waits for another."""
        served: set[str] = set()

        async def serve_until_done(chat_id: str) -> None:
            await serve(chat_id)
            served.remove(chat_id)

        while True:
            for chat_id in set(chats()) - served:
                served.add(chat_id)
                self.tasks.spawn(serve_until_done(chat_id))
            await changes.wait()

    async def _send_notices(self, chat_id: str) -> None:
        """Sends each notice in order, and only then removes it from the queue."""
        while notice := self.notices.oldest(chat_id):
            settle = partial(self.notices.remove, notice.id)
            try:
                saying = Saying(notice.is_context, interrupts=notice.is_context or notice.interrupts)
                await self.delivery.tell_owner(chat_id, notice.id, notice.text, saying)
            except Failure as failure:
                log.warning("A notice to the owner was refused in %s: %s", chat_id, failure.code)
                if chat_id != self.projects.owner_chat:
                    settle = partial(self.rooms.redirect_notices, chat_id)
            await self.disk.commit(settle)

    async def _ask_in(self, chat_id: str) -> None:
        while asked := self._first_in(chat_id):
            if asked.stage not in UNSETTLED:
                await self.questions.changes.wait()
            elif asked.stage is Stage.SHOWING:
                await self._show_unless_settled(asked)
            elif asked.shown and not asked.again_because:
                await self._let_lapse(asked, asked.shown.lapses_at)
            else:
                await self._begin_showing(asked)

    def _first_in(self, chat_id: str) -> Asked | None:
        """Returns the chat's first question, and keeps `status` naming one that the owner can see."""
        asked = self.questions.first(chat_id)
        named = next(iter(self._in_view.values()), None)
        if asked and asked.shown and asked.stage in UNSETTLED:
            self._in_view[chat_id] = asked.question.brief
        else:
            self._in_view.pop(chat_id, None)
        if (name := next(iter(self._in_view.values()), None)) != named:
            self.status.update(question=name)
        return asked

    async def _begin_showing(self, asked: Asked) -> None:
        chat_id = asked.question.chat_id
        pause = self.questions.quiet_until(chat_id) - self.clock.server()
        if not self.catchup.up_to_date:
            await self.catchup.changes.wait()
        elif 0 < pause <= PAUSE_AFTER_DROP:
            await self.questions.changes.wait(pause)
        elif asked.question.form.gives_way and self.questions.waiting(chat_id) > 1:
            await self.disk.commit(self.questions.make_way, chat_id, self.clock.server())
        else:
            if asked.question.from_run and not asked.shown:
                await self.hosting.agents.before_question(chat_id)
            await self.notices.sent(chat_id)  # One of them may say why it is asked.
            await self.disk.commit(self.questions.begin_showing, asked.question.id)

    async def _show_unless_settled(self, asked: Asked) -> None:
        sending = self.tasks.spawn(self._show(asked))
        await self.questions.changes.until(lambda: self._asked(asked.question.id).stage is not Stage.SHOWING)
        sending.cancel()
        await asyncio.wait([sending])

    async def _show(self, asked: Asked) -> None:
        question = asked.question
        text = "\n\n".join(filter(None, [asked.again_because, question.text, _how_to_answer(question.form)]))
        form = question.form
        saying = Saying(
            is_context=asked.showings == 1 and form.is_context,
            interrupts=False,
            project=question.project,
            terminal=Terminal(form.terminal, form.terminal_id) if form.terminal else None,
        )
        try:
            message_ids, at = await self.delivery.tell_owner(question.chat_id, asked.seed, text, saying)
        except Failure as failure:
            unsent = (question.id, Stage.UNSENT, failure.code, None, self.clock.server())
            await self.disk.commit(self.questions.settle, *unsent)
            return
        await self.disk.commit(self.questions.end_showing, question.id, message_ids, at)

    async def _let_lapse(self, asked: Asked, lapses_at: float) -> None:
        questions = self.questions
        question_id = asked.question.id
        until = partial(self.catchup.until_or_lapse, questions.changes)
        if not await until(lambda: questions.get(question_id) != asked, lapses_at + GRACE):
            await self.disk.commit(questions.drop, question_id, Stage.EXPIRED, self.clock.server())


def _how_to_answer(form: Form) -> str:
    covers = form.covers or tr("exactly this")
    if form.is_permission and form.is_brief:
        return tr("Reply yes, always ({covers}), all or no.", covers=covers)
    if form.is_permission:
        return tr(
            "Reply yes (this once), always (in this project, {covers}), all (everything until "
            "this run ends) or no. Anything else refuses it and goes to the agent.",
            covers=covers,
        )
    if form.is_plan:
        return tr("Reply yes or no, or say what to do instead.")
    if form.is_plain:
        return tr("Reply yes or no.")
    if not form.choices:
        return tr("Quote this message in your answer.") if form.terminal else tr("Reply with your answer.")
    options = zip_longest(form.choices, form.descriptions[: len(form.choices)])
    listing = "\n".join(f"{n}. {': '.join(filter(None, option))}" for n, option in enumerate(options, 1))
    return f"{listing}\n\n{_how_to_choose(form)}"


def _how_to_choose(form: Form) -> str:
    if form.several:
        if not form.free_text:
            return tr("Reply with a number, or several as in 1, 2.")
        if form.terminal:
            return tr(
                "Reply with a number, or several as in 1, 2, or quote this message and use your own words."
            )
        return tr("Reply with a number, or several as in 1, 2, or in your own words.")
    if not form.free_text:
        return tr("Reply with a number.")
    if form.terminal:
        return tr("Reply with a number, or quote this message and use your own words.")
    return tr("Reply with a number, or in your own words.")
