"""Setting the scene for `rules/routing.py`, and storing what its route means for the open question."""

from dataclasses import dataclass

from bridge.basics.language import local, phrase, sentences, tr
from bridge.clawchat.frames import Said
from bridge.directory.directory import Directory
from bridge.rules import commands, routing
from bridge.rules.routing import OpenQuestion, Quoting, Remark, Route, Scene, To
from bridge.rules.values import Message
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.store.projects import Projects
from bridge.store.questions import UNSETTLED, Asked, Questions, Stage
from bridge.turns.hosting import Hosting
from bridge.turns.taking import Taking

WHICH_IS_NEXT = phrase("Your next answer is for this question. To answer another message, quote it.")
REMARKS = {
    Remark.DOES_NOT_FIT: phrase("That does not answer my question, so nothing was done."),
    Remark.TOO_SOON: phrase("That came just as I asked, so I did not take it as your answer."),
    Remark.UNCLEAR: phrase("I cannot tell which message that was for, so I did not take it as your answer."),
    Remark.ONLY_ONCE: phrase("I do not offer always for that, so I took it as one yes."),
    Remark.NOT_ALLOWED: phrase(
        "That was no plain yes, so I did not allow it. The agent gets your words, and may ask again."
    ),
    Remark.NOT_ANSWERED: phrase(
        "That does not answer the question, so I dropped the question. The agent gets your message."
    ),
    Remark.ERRAND_REFUSED: phrase(
        "That was no plain yes, so I did not allow it. A guest's errand never hears your words, so no agent got "
        "them. If they were for your agent, send them again."
    ),
    Remark.NOTHING_TO_ANSWER: phrase("The message that you quoted waits for no answer, so nothing was done."),
    Remark.TERMINAL_IS_DEAF: phrase(
        "That terminal cannot hear this chat, so nothing was done. Type it there, or tell its agent to run "
        "claw-bridge attach. For the agent of this chat, send it without the quote."
    ),
}


@dataclass(kw_only=True, repr=False, eq=False)
class Router:
    """Works inside the commit that stores the message, so no crash parts an answer from its question."""

    directory: Directory
    taking: Taking
    hosting: Hosting
    history: History
    projects: Projects
    notices: Notices
    questions: Questions

    def route(self, said: Said, *, is_obeyed: bool = False) -> Route:
        message = said.message
        owner = self.directory.owner
        # A streamed copy lacks its quote, so it can answer nothing.
        if message.sender_id != owner or (said.provisional and not is_obeyed):
            return Route(To.AGENT)
        agent = self.directory.agent
        words = said.words if set(message.mentions) <= {agent.id} else message.text
        words = commands.without_name(words[: commands.LONGEST + 1], agent)
        asked = self._in_view(message.chat_id)
        question = asked and OpenQuestion(asked.question.chat_id, asked.question.form, asked.shown)
        scene = Scene(owner, question, self.quoting(message), is_obeyed, self._errand_before(message))
        if (quoted := message.reply_to) and scene.quoting is Quoting.NO_TERMINAL:
            is_ours = self.history.we_sent(quoted) or self.questions.was_sent_as(quoted)
            scene = scene._replace(quotes_unseen=is_ours and not self.history.whole(quoted))
        return routing.route(message, words, scene)

    def _errand_before(self, message: Message) -> int | None:
        if message.chat_id != self.directory.owner_chat:
            return None
        ours = (
            [message.reply_to] if message.reply_to else self.history.said_since_last_context(message.chat_id)
        )
        return self.hosting.agents.errand_offered_by(ours) if ours else None

    def quoting(self, message: Message) -> Quoting:
        quoted = self.history.terminal_of(message.reply_to) if message.reply_to else None
        if quoted is None:
            return Quoting.NO_TERMINAL
        session = self.taking.session
        return (
            Quoting.THE_ATTACHED_TERMINAL
            if session and session.terminal_id == quoted.id
            else Quoting.A_TERMINAL
        )

    def is_context(self, message: Message, route: Route) -> bool:
        """Returns whether later prompts may show it. A yes that reached nobody would read as consent there."""
        asked = self._in_view(message.chat_id) if route.to is To.QUESTION else None
        return asked.question.form.is_context if asked else route.to is not To.NOBODY

    def follow(self, message: Message, route: Route, now: float) -> None:
        """Settles the question or has it shown again, and tells the owner what the route has to remark."""
        remark = route.remark
        if message.sender_id != self.directory.owner:
            return
        if asked := self._in_view(message.chat_id):
            question = asked.question
            settles = route.to is To.QUESTION or route.refuses
            if settles:
                stage = Stage.REFUSED if route.refuses else Stage.ANSWERED
                self.questions.settle(question.id, stage, route.answer, message.id, now)
            if settles or (asked.shown and message.reply_to in asked.shown.message_ids):
                self.projects.assign(message.id, message.chat_id, question.project)
            if remark and remark.repeats_the_question:
                because = sentences(self._in_words(remark, message), WHICH_IS_NEXT)
                self.questions.doubt(question.id, because, message.sent_at, now)
                return
        if remark:
            text = self._in_words(remark, message)
            self.notices.add(text, message.chat_id, interrupts=remark is Remark.TERMINAL_IS_DEAF)

    def _in_words(self, remark: Remark, message: Message) -> str:
        if remark is not Remark.ERRAND_NEEDS_DO:
            return local(REMARKS[remark])
        return tr(
            "Nothing was run. To run that errand, send /do {errand}. To answer your agent, quote it.",
            errand=self._errand_before(message),
        )

    def _in_view(self, chat_id: str) -> Asked | None:
        """Returns the question that the owner may have seen there."""
        asked = self.questions.first(chat_id)
        return asked if asked and asked.stage in UNSETTLED and asked.showings else None
