"""Decides whether a message answers the open question.

A wrong "yes" can run a command on the owner's computer, so this is a security rule. In any doubt a message is
not an answer: it is then an ordinary message, and the question stays open.
"""

import re
import unicodedata
from collections.abc import Sequence
from enum import Enum, auto
from itertools import dropwhile
from typing import NamedTuple

from bridge.rules.commands import COMMANDS, COURTESIES, LONGEST, is_filler, parse
from bridge.rules.values import Message

READING_TIME = 1  # A message sent sooner than this after a question was meant for something else.

# fmt: off
PHRASES = {
    "yes": ("yes", "y", "yep", "yeah", "ok", "okay", "sure", "allow", "approve", "go ahead", "do it", "👍", "✅",
            "是", "是的", "好", "好的", "可以", "行", "同意", "允许", "确认"),
    "no": ("no", "n", "nope", "deny", "don't", "dont", "👎", "❌",
           "不", "否", "不行", "不要", "不可以", "不同意", "拒绝"),
    "always": ("always", "总是"),
    "all": ("all", "全部"),
}
# fmt: on
WIDER = ("always", "all")  # Only a tool's permission takes these, alone or after a yes.

_QUESTION_MARK = re.compile("[?\uff1f\ufe56\ufe16¿؟‽⸮⁇⁈⁉❓❔\u037e\u055e]")
_EMOJI_MODIFIERS = dict.fromkeys((0xFE0F, 0x20E3, *range(0x1F3FB, 0x1F400)))  # 1️⃣ is 1, and 👍🏽 is 👍.
_APOSTROPHE = re.compile("(?<=[a-z])['\u2018\u2019\u02bc](?=[a-z])")


class Form(NamedTuple):
    """Which answers a question takes. With no choices and no free text, it takes yes or no."""

    choices: tuple[str, ...] = ()
    free_text: bool = False
    is_permission: bool = False  # It also takes `always` and `all`.
    is_plan: bool = False  # It holds up the agent as a permission does, but takes only yes or no.
    is_clis: bool = False  # A CLI waits for the answer, so a reply that is none must end the wait.
    several: bool = False  # More than one choice may be named.
    gives_way: bool = False  # Any other question withdraws it.
    covers: str = ""  # what `always` would allow, if that is more than this very request
    is_brief: bool = False  # Its run has already spelled out how to answer.
    is_aside: bool = False  # It is no part of the chat's own work.

    @property
    def is_context(self) -> bool:
        """Whether later prompts may show it, and its answer."""
        return not (self.holds_up_agent or self.is_aside)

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
    REFUSES = auto()  # It is no answer, and a CLI is waiting. It ends the question, and goes to the agent.


class Judgement(NamedTuple):
    """A message's effect, and the answer if it gives one."""

    effect: Effect
    answer: str = ""


NO_EFFECT = Judgement(Effect.NONE)


def judge(message: Message, words: str, form: Form, shown: Shown, *, owner: str, asked_in: str) -> Judgement:
    """Judges a message. `words` is its text without any mention of us."""
    if message.sender_id != owner or message.chat_id != asked_in:
        return NO_EFFECT
    if not shown.at <= message.sent_at <= shown.lapses_at or parse(words, COMMANDS):
        return NO_EFFECT
    quotes_another = message.reply_to is not None and message.reply_to not in shown.message_ids
    answer = None if message.attachments or quotes_another else answer_in(words, form)
    if answer is None:
        return Judgement(Effect.REFUSES) if form.holds_up_agent or form.is_clis else NO_EFFECT
    if form.free_text and answer == words.strip() and answer not in form.choices:
        answer = message.text.strip()
    if message.sent_at < (shown.at if message.reply_to else shown.bare_from) + READING_TIME:
        return NO_EFFECT
    if not message.reply_to and shown.interrupted_at is not None and message.sent_at >= shown.interrupted_at:
        return Judgement(Effect.IS_AMBIGUOUS)
    return Judgement(Effect.ANSWERS, answer)


def answer_in(text: str, form: Form) -> str | None:
    """Returns the answer that the whole of this text spells, or None. Someone who asks has not decided."""
    is_decided = len(text) <= LONGEST and not has_question_mark(text)
    if form.is_plain:
        return _verdict(text, form.is_permission) if is_decided else None
    choice = _choice(text, form.choices) if is_decided else None
    if form.several and is_decided and not choice:
        choice = _several(text, form.choices)
    return choice or ((text.strip() or None) if form.free_text else None)


def has_question_mark(text: str) -> bool:
    return bool(_QUESTION_MARK.search(text))


def _any_of(phrases: Sequence[str]) -> str:
    """Returns a pattern for one phrase. Chinese puts no space between words, and an emoji needs none."""
    longest_first = sorted(phrases, key=len, reverse=True)
    return "|".join(rf"(?<![a-z0-9']){it}(?![a-z0-9'])" if it.isascii() else it for it in longest_first)


# These are compiled at the first answer, as that would add a fiftieth to every start.
_COURTESY = _any_of(COURTESIES)
_PHRASE = _any_of([phrase for row in PHRASES.values() for phrase in row])
_ROW_OF = {phrase: answer for answer, row in PHRASES.items() for phrase in row}


def _verdict(text: str, is_permission: bool) -> str | None:
    """Returns the row that all the phrases are from, if there is nothing else in the text."""
    pieces = _APOSTROPHE.split(_folded(text))
    spaced = "'".join("".join(" " if is_filler(it) else it for it in piece) for piece in pieces)
    left = " ".join(re.sub(_COURTESY, " ", spaced).split())
    if re.sub(_PHRASE, "", left).strip():
        return None
    rows = [_ROW_OF[phrase] for phrase in re.findall(_PHRASE, left)]
    if is_permission and rows and rows[-1] in WIDER:
        return rows[-1] if set(dropwhile("yes".__eq__, rows)) == {rows[-1]} else None
    return rows[0] if set(rows) in ({"yes"}, {"no"}) else None


def _choice(text: str, choices: Sequence[str]) -> str | None:
    """A choice's own text comes before a number, since a choice can be a number. "C#" must not pass for "C"."""
    typed = _folded(text)
    polite = _trimmed(re.sub(_COURTESY, "", typed))
    for tidy, wanted in ((str, typed), (_trimmed, _trimmed(typed)), (_trimmed, polite)):
        matches = [choice for choice in choices if tidy(_folded(choice)) == wanted != ""]
        if len(matches) == 1:
            return matches[0]
    return {str(number): choice for number, choice in enumerate(choices, 1)}.get(polite)


def _several(text: str, choices: Sequence[str]) -> str | None:
    """Returns the labels of a list such as "1, 3" or "1 and 3", if every part of it is a choice."""
    parts = re.split(r"[,;&+、和]| and |(?<=\d) (?=\d)", _trimmed(re.sub(_COURTESY, "", _folded(text))))
    named = [_choice(part, choices) for part in parts if part.strip()]
    return ", ".join(dict.fromkeys(filter(None, named))) if named and all(named) else None


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text.translate(_EMOJI_MODIFIERS)).casefold().split())


def _trimmed(text: str) -> str:
    """Returns the text without its closing punctuation. An opening sign can matter, as in "-1" or ".env"."""
    while text and is_filler(text[-1]) and text[-1] != "*":
        text = text[:-1]
    return text.lstrip(" ,")
