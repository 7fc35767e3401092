"""What an arriving message does to the owner's open question."""

from typing import NamedTuple

from bridge.clawchat.events import Said
from bridge.rules import answers, commands
from bridge.rules.answers import Effect, Judgement
from bridge.rules.values import Agent
from bridge.store.pairing import Identity
from bridge.store.questions import UNSETTLED, Question, Questions, Stage

AMBIGUOUS = (
    "I have said something else since, so I cannot tell whether that was for this question. "
    "Quoting it in your reply always works."
)


class Bearing(NamedTuple):
    """A message's judgement, and the question that it is about."""

    question: Question
    judgement: Judgement

    @property
    def is_answer(self) -> bool:
        return self.judgement.effect is Effect.ANSWERS


class Answering:
    """Applies `rules/answers.py`. The result is stored in the same commit as the message, so no crash parts them."""

    def __init__(self, identity: Identity, questions: Questions) -> None:
        self._identity = identity
        self._questions = questions

    def bearing_of(self, said: Said, agent: Agent) -> Bearing | None:
        """Judges a message without changing anything. A streamed copy is never an answer, as it lacks its quote."""
        owner, owner_chat = self._identity.owner, self._identity.owner_chat
        if said.message.chat_id != owner_chat or said.provisional:
            return None
        asked = self._questions.first()
        if not (asked and asked.shown and asked.stage in UNSETTLED):
            return None
        message, form = said.message, asked.question.form
        words = said.words if set(message.mentions) <= {agent.id} else message.text
        words = commands.without_name(words[: commands.LONGEST + 1], agent)
        judgement = answers.judge(message, words, form, asked.shown, owner=owner, owner_chat=owner_chat)
        return Bearing(asked.question, judgement)

    def apply(self, bearing: Bearing, message_id: str, now: float) -> None:
        question_id, (effect, answer) = bearing.question.id, bearing.judgement
        if effect is Effect.ANSWERS:
            self._questions.settle(question_id, Stage.ANSWERED, answer, message_id, now)
        elif effect is Effect.REFUSES:
            self._questions.settle(question_id, Stage.REFUSED, "", message_id, now)
        elif effect is Effect.IS_AMBIGUOUS:
            self._questions.show_again(question_id, AMBIGUOUS)

    def stopped(self, chat_id: str, now: float) -> None:
        """Withdraws every question at the owner's `/stop`, whatever the host, and before any later "yes"."""
        if chat_id == self._identity.owner_chat:
            self._questions.withdraw_all(now)

    def recalled(self, message_id: str) -> None:
        self._questions.take_back_answer(message_id)
