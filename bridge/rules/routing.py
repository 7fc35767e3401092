"""Decides who gets a message: a command, the open question, a terminal, the agent, or nobody.

A message is acted on only by someone who has seen what it answers. Wherever that is not what the owner evidently
meant, the route has a remark, which the bridge says to them.
"""

from enum import Enum, auto
from typing import NamedTuple

from bridge.rules.answers import Form, answer_in, verdict_in
from bridge.rules.commands import COMMANDS, parse
from bridge.rules.values import Message

READING_TIME = 1  # A message sent sooner than this after a question was meant for something else.


class To(Enum):
    COMMAND = auto()
    QUESTION = auto()
    TERMINAL = auto()  # the attached session, whose message it quotes
    AGENT = auto()  # whoever takes the chat's turns
    NOBODY = auto()


class Remark(Enum):
    """What the owner must be told. The first three come with the question, which is shown again."""

    DOES_NOT_FIT = auto()
    TOO_SOON = auto()
    UNCLEAR = auto()  # We have said something else since the question.
    ONLY_ONCE = auto()
    NOT_ALLOWED = auto()
    NOT_ANSWERED = auto()
    ERRAND_REFUSED = auto()
    TERMINAL_IS_DEAF = auto()
    ERRAND_NEEDS_DO = auto()
    NOTHING_TO_ANSWER = auto()

    @property
    def repeats_the_question(self) -> bool:
        return self in (Remark.DOES_NOT_FIT, Remark.TOO_SOON, Remark.UNCLEAR)


class Shown(NamedTuple):
    """When and as what the owner was shown a question. The times are the server's."""

    message_ids: frozenset[str]
    at: float
    lapses_at: float
    bare_from: float  # when it last became the latest thing that we said
    interrupted_at: float | None  # when a bare answer next became unclear


class OpenQuestion(NamedTuple):
    chat_id: str
    form: Form
    shown: Shown | None  # None while its first showing is on its way


class Quoting(Enum):
    """Which terminal's message a message quotes."""

    NO_TERMINAL = auto()
    A_TERMINAL = auto()
    THE_ATTACHED_TERMINAL = auto()


class Scene(NamedTuple):
    """All that decides a message's route, besides the message."""

    owner: str
    question: OpenQuestion | None = None
    quoting: Quoting = Quoting.NO_TERMINAL
    is_obeyed: bool = False  # It is a command, and this bridge obeys that one.
    errand: int | None = None  # that of a guest, if the message quotes its notice or comes straight after it
    quotes_unseen: bool = (
        False  # It quotes a message of ours that no agent is ever shown, such as an old permission.
    )


class Route(NamedTuple):
    """Who gets a message, the answer if that is the question, and what the owner must be told."""

    to: To
    answer: str = ""
    remark: Remark | None = None

    @property
    def refuses(self) -> bool:
        """Whether it ends the question without answering it, as a CLI hears nothing while it waits."""
        return self.remark in (Remark.NOT_ALLOWED, Remark.NOT_ANSWERED, Remark.ERRAND_REFUSED)


def route(message: Message, words: str, scene: Scene) -> Route:
    """Returns who gets the message. `words` is its text without any mention of us."""
    if message.sender_id != scene.owner:
        return Route(To.AGENT)
    if scene.is_obeyed:
        return Route(To.COMMAND)
    question = scene.question
    verdict = None if message.attachments else verdict_in(words, takes_wider=True)
    quotes_question = question and question.shown and message.reply_to in question.shown.message_ids
    if verdict and scene.quotes_unseen and not quotes_question:
        if question and not (
            question.shown or scene.errand
        ):  # It may well quote the showing that is on its way.
            return Route(To.NOBODY, remark=Remark.TOO_SOON)
        is_for_errand = scene.errand and verdict != "no"
        return Route(To.NOBODY, remark=Remark.ERRAND_NEEDS_DO if is_for_errand else Remark.NOTHING_TO_ANSWER)
    may_answer = question and question.chat_id == message.chat_id and not parse(words, COMMANDS)
    if question and may_answer and (found := _while_open(message, words, question, scene.quoting)):
        return found
    if scene.errand and verdict not in (None, "no"):
        return Route(To.NOBODY, remark=Remark.ERRAND_NEEDS_DO)
    return _by_its_quote(scene.quoting)


def _by_its_quote(quoting: Quoting) -> Route:
    if quoting is Quoting.A_TERMINAL:
        return Route(To.NOBODY, remark=Remark.TERMINAL_IS_DEAF)
    return Route(To.TERMINAL if quoting is Quoting.THE_ATTACHED_TERMINAL else To.AGENT)


def _while_open(message: Message, words: str, question: OpenQuestion, quoting: Quoting) -> Route | None:
    """Returns None if the question has no bearing on the message."""
    form = question.form
    shown = question.shown
    if shown is None:
        is_bare = not (message.reply_to or message.attachments) and _is_short_answer(words, form)
        return Route(To.NOBODY, remark=Remark.TOO_SOON) if is_bare else None
    if not shown.at <= message.sent_at <= shown.lapses_at:
        return None
    if message.reply_to and message.reply_to not in shown.message_ids:
        # That message's author must get it, and neither a terminal nor an errand is the agent that waits.
        return (
            None
            if quoting is not Quoting.NO_TERMINAL or form.is_errands or form.is_apart
            else _other_words(form)
        )

    is_short = not message.attachments and _is_short_answer(words, form)
    answered = None if message.attachments else _answered(message, words, form)
    if answered is None:
        if is_short or (form.terminal and message.reply_to):
            return Route(To.NOBODY, remark=Remark.DOES_NOT_FIT)
        return _other_words(form)
    if doubt := _doubt(message, shown):
        # Free text that follows the agent's words may well be an order to it.
        return Route(To.NOBODY if is_short or message.reply_to else To.AGENT, remark=doubt)
    return answered


def _is_short_answer(words: str, form: Form) -> bool:
    """Returns whether it is only a yes, a no, `always`, `all` or a listed choice. That is no order to anyone."""
    is_choice = form.choices and answer_in(words, form._replace(free_text=False))
    return bool(is_choice or verdict_in(words, takes_wider=True))


def _answered(message: Message, words: str, form: Form) -> Route | None:
    if form.terminal and form.free_text and not message.reply_to:
        # The chat's own agent is listening too, so a terminal takes free text only in a quote.
        answer = answer_in(words, form._replace(free_text=False)) if form.choices else None
    else:
        answer = answer_in(words, form)
    if answer is None:
        is_always = form.is_plain and verdict_in(words, takes_wider=True) == "always"
        return Route(To.QUESTION, "yes", Remark.ONLY_ONCE) if is_always else None
    is_free_text = form.free_text and answer == words.strip() and answer not in form.choices
    return Route(To.QUESTION, message.text.strip() if is_free_text else answer)


def _doubt(message: Message, shown: Shown) -> Remark | None:
    if message.reply_to:
        return Remark.TOO_SOON if message.sent_at < shown.at + READING_TIME else None
    if message.sent_at < shown.bare_from + READING_TIME:
        return Remark.TOO_SOON
    is_interrupted = shown.interrupted_at is not None and message.sent_at >= shown.interrupted_at
    return Remark.UNCLEAR if is_interrupted else None


def _other_words(form: Form) -> Route | None:
    if form.is_errands:
        return Route(To.NOBODY, remark=Remark.ERRAND_REFUSED)
    if form.holds_up_agent:
        return Route(To.AGENT, remark=Remark.NOT_ALLOWED)
    return Route(To.AGENT, remark=Remark.NOT_ANSWERED) if form.is_clis else None
