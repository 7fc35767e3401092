"""Reads the answer that a text spells.

A wrong "yes" can run a command on the owner's computer, so this is a security rule. In any doubt a text is no answer.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from bridge.rules.commands import COURTESIES, LONGEST, has_question_mark, is_filler

# fmt: off
PHRASES = {
    "yes": ("yes", "yep", "yup", "yeah", "ok", "okay", "sure", "allow", "approve", "go ahead", "go on", "go for it",
            "do it", "run it", "proceed", "continue", "👍", "✅",
            "是", "是的", "好", "好的", "可以", "可以的", "行", "同意", "允许", "允許", "确认", "確認",
            "没问题", "沒問題", "继续", "繼續", "执行", "執行",
            "はい", "うん", "どうぞ", "お願いします", "許可",
            "네", "예", "응", "좋아요", "허용",
            "sí", "si", "vale", "dale", "de acuerdo", "adelante", "hazlo"),
    "no": ("no", "n", "nope", "nah", "deny", "don't", "dont", "👎", "❌",
           "不", "否", "不行", "不要", "不用", "不可以", "不同意", "拒绝", "拒絕", "别", "別",
           "いいえ", "だめ", "ダメ",
           "아니", "아니요", "안 돼", "안돼"),
    "always": ("always", "总是", "總是"),
    "all": ("all", "全部"),
}
# fmt: on
WIDER = ("always", "all")  # Only a tool's permission takes these, alone or after a yes.
LONE_YES = "y"  # Beside another word it is Spanish for "and".

# After most words 吧 makes a guess or a question, as in 没问题吧. An ellipsis trails off.
_ELLIPSIS = "[.。・·]{3}|⋯"
_HESITATION = re.compile(f"(?<![好行续續吧])吧|{_ELLIPSIS}")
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
    descriptions: tuple[str, ...] = ()  # what is said of each choice
    terminal: str = ""  # the name of the project whose terminal asks
    terminal_id: str = ""
    is_apart: bool = False  # The CLI that asks is an errand's, which has seen nothing else of this chat.

    @property
    def is_context(self) -> bool:
        """Whether later prompts may show it, and its answer."""
        return not (self.holds_up_agent or self.is_aside)

    @property
    def holds_up_agent(self) -> bool:
        """Whether the agent can hear nothing until this is settled. Other words then refuse it."""
        return self.is_permission or self.is_plan

    @property
    def is_errands(self) -> bool:
        """Whether the CLI that waits is that of a guest's errand, which must hear none of the owner's words."""
        return self.is_clis and self.is_aside

    @property
    def is_plain(self) -> bool:
        return not (self.choices or self.free_text)


def answer_in(text: str, form: Form) -> str | None:
    """Returns the answer that the whole of this text spells, or None. Someone who asks has not decided."""
    if form.is_plain:
        return verdict_in(text, takes_wider=form.is_permission)
    is_decided = _is_decided(text)
    choice = _choice(text, form.choices) if is_decided else None
    if form.several and is_decided and not choice:
        choice = _several(text, form.choices)
    return choice or ((text.strip() or None) if form.free_text else None)


def _is_decided(text: str) -> bool:
    return len(text) <= LONGEST and not has_question_mark(text)


def _any_of(phrases: Sequence[str]) -> str:
    """Returns a pattern for one phrase. Chinese puts no space between words, and an emoji needs none."""
    longest_first = sorted(phrases, key=len, reverse=True)
    return "|".join(rf"(?<![a-z0-9']){it}(?![a-z0-9'])" if it[0].isascii() else it for it in longest_first)


# These are compiled at the first answer, as that would add a fiftieth to every start.
_COURTESY = _any_of(COURTESIES)
_PHRASE = _any_of([phrase for row in PHRASES.values() for phrase in row])
_ROW_OF = {phrase: answer for answer, row in PHRASES.items() for phrase in row}


def verdict_in(text: str, *, takes_wider: bool) -> str | None:
    """Returns the row that all the phrases are from, if there is nothing else in the text."""
    if not _is_decided(text):
        return None
    folded = _folded(text)
    pieces = _APOSTROPHE.split(folded)
    spaced = "'".join("".join(" " if is_filler(it) else it for it in piece) for piece in pieces)
    left = "yes" if spaced.strip() == LONE_YES else " ".join(re.sub(_COURTESY, " ", spaced).split())
    if re.sub(_PHRASE, "", left).strip():
        return None
    rows = [_ROW_OF[phrase] for phrase in re.findall(_PHRASE, left)]
    if set(rows) == {"no"}:
        return "no"
    if not rows or _HESITATION.search(folded):
        return None
    if takes_wider and rows[-1] in WIDER:
        return rows[-1] if set(dropwhile("yes".__eq__, rows)) == {rows[-1]} else None
    return "yes" if set(rows) == {"yes"} else None


def _choice(text: str, choices: Sequence[str]) -> str | None:
    """A choice's own text comes before a number, since a choice can be a number. "C#" must not pass for "C"."""
    typed = _folded(text)
    if re.search(_ELLIPSIS, typed):  # It has trailed off, unless that is the choice's own text.
        return next((choice for choice in choices if _folded(choice) == typed), None)
    polite = _trimmed(re.sub(_COURTESY, "", typed))
    for tidy, wanted in ((str, typed), (_trimmed, _trimmed(typed)), (_trimmed, polite)):
        matches = [choice for choice in choices if tidy(_folded(choice)) == wanted != ""]
        if len(matches) == 1:
            return matches[0]
    return {str(number): choice for number, choice in enumerate(choices, 1)}.get(polite)


def _several(text: str, choices: Sequence[str]) -> str | None:
    """Returns the labels of a list such as "1, 3" or "1 and 3", if every part of it is a choice."""
    if re.search(_ELLIPSIS, _folded(text)):
        return None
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
