"""Decides whether a message answers the open question.

A wrong "yes" can run a command on the owner's computer, so this is a security rule. In any doubt a message is
not an answer: it is then an ordinary message, and the question stays open.
"""

import unicodedata
from enum import Enum, auto
from typing import NamedTuple

from bridge.rules.commands import COMMANDS, parse
from bridge.rules.values import Message

READING_TIME = 1  # A message sent sooner than this after a question was meant for something else.

YES = ("yes", "y", "ok", "allow", "/approve", "👍", "是", "好", "可以")
NO = ("no", "n", "deny", "/deny", "👎", "不", "否", "不行")
WIDER = ("always", "all")  # Only a tool's permission takes these.

_SIGNS = "#%&*@"  # Unicode counts these as punctuation, but they change what a word means.
_EMOJI_MODIFIERS = dict.fromkeys((0xFE0F, 0x20E3, *range(0x1F3FB, 0x1F400)))  # 1️⃣ is 1, and 👍🏽 is 👍.


class Form(NamedTuple):
    """Which answers a question takes. With no choices and no free text, it takes yes or no."""

    choices: tuple[str, ...] = ()
    free_text: bool = False
    is_permission: bool = False  # It also takes `always` and `all`.
    is_plan: bool = False

    @property
    def holds_up_agent(self) -> bool:
        """Whether the agent can hear nothing until this is settled. Other words then refuse it."""
        return self.is_permission or self.is_plan

    @property
    def is_plain(self) -> bool:
        return not (self.choices or self.free_text)


class Shown(NamedTuple):
    """When and as what the owner was shown a question. The times are the server's."""

    message_ids: frozenset[str]
    at: float
    lapses_at: float
    bare_from: float  # when it last became the latest thing that we said
    interrupted_at: float | None  # when we next said something that is context


class Effect(Enum):
    """What a message does to the open question."""

    NONE = auto()
    ANSWERS = auto()
    IS_AMBIGUOUS = auto()  # It may answer something else that we said, so the question is shown again.
    REFUSES = auto()  # It is other words in reply to a tool's permission. They go to the agent.


class Judgement(NamedTuple):
    """A message's effect, and the answer if it gives one."""

    effect: Effect
    answer: str = ""


NO_EFFECT = Judgement(Effect.NONE)


def judge(message: Message, form: Form, shown: Shown, *, owner: str, owner_chat: str) -> Judgement:
    if message.sender_id != owner or message.chat_id != owner_chat:
        return NO_EFFECT
    if not shown.at <= message.sent_at <= shown.lapses_at or parse(message.text, COMMANDS):
        return NO_EFFECT
    quotes_another = message.reply_to is not None and message.reply_to not in shown.message_ids
    answer = None if message.attachments or quotes_another else answer_in(message.text, form)
    if answer is None:
        return Judgement(Effect.REFUSES) if form.holds_up_agent else NO_EFFECT
    if message.sent_at < (shown.at if message.reply_to else shown.bare_from) + READING_TIME:
        return NO_EFFECT
    if not message.reply_to and shown.interrupted_at is not None and message.sent_at >= shown.interrupted_at:
        return Judgement(Effect.IS_AMBIGUOUS)
    return Judgement(Effect.ANSWERS, answer)


def answer_in(text: str, form: Form) -> str | None:
    """Returns the answer that the whole of this text spells, or None."""
    if form.is_plain:
        word = _bare(text)
        if form.is_permission and word in WIDER:
            return word
        return "yes" if word in YES else "no" if word in NO else None
    # A choice's own text comes before a number, since a choice can be a number. "C#" must not pass for "C".
    for tidy in (_folded, _bare):
        matches = [choice for choice in form.choices if tidy(choice) == tidy(text) != ""]
        if len(matches) == 1:
            return matches[0]
    numbered = {str(number): choice for number, choice in enumerate(form.choices, 1)}
    return numbered.get(_bare(text)) or ((text.strip() or None) if form.free_text else None)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()) if len(text) <= 1000 else ""


def _bare(text: str) -> str:
    """Returns the text in lower case, without its closing punctuation or an emoji's skin tone."""
    word = _folded(text).translate(_EMOJI_MODIFIERS)
    while word and _is_closing(word[-1]):
        word = word[:-1]
    return word


def _is_closing(letter: str) -> bool:
    return letter in " ~" or (unicodedata.category(letter).startswith("P") and letter not in _SIGNS)
