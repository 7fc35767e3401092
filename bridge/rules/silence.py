"""Recognises the markers by which a host says nothing, so that none of them reaches the server."""

import re
from typing import NamedTuple

from bridge.basics.language import tr
from bridge.basics.untrusted import storable

MARKER = "<clawchat:no-reply/>"
ERRAND_MARKER = "<clawchat:errand/>"
_ERRAND = re.compile(
    r"(?i)`?(?:</? ?)?clawchat ?: ?errand(?![A-Za-z0-9_])"
    r"""(?:\s+lines\s*=\s*\\?["'“”]?(?P<lines>\w{0,4})\\?["'“”]?)?(?: ?/? ?>)?`?"""
)

_LOOSE = r"clawchat\s*:\s*(?:no[-_ ]?reply|silent)(?![A-Za-z0-9_])"
# Inside a longer text, spaces and no brackets make it ordinary prose, as in "ClawChat: no reply yet".
_BRACKETED = rf"[<\[({{]\s*/?\s*{_LOOSE}\s*/?\s*[>\])}}]"
_IN_TEXT = rf"{_BRACKETED}|(?:</?)?clawchat:(?:no[-_]?reply|silent)(?![A-Za-z0-9_])(?:/?>)?"
_ANYWHERE = re.compile(_IN_TEXT, re.IGNORECASE)
_ALONE = re.compile(f"{_IN_TEXT}|{_LOOSE}", re.IGNORECASE)
# "Silent" and "no reply" can be real answers, so those two count only in capitals.
_WHOLE_TEXT = re.compile(r"(?i:NO_REPLY|\[SILENT\])|NO REPLY|SILENT")
_DRESSING = "*_`.。 \t\r\n"  # Markdown emphasis, backticks and a full stop
_SENTENCE_ENDS = tuple(".!?\n\u3002\uff01\uff1f")


class ErrandMark(NamedTuple):
    lines: int | None = None  # how many earlier lines the errand is about, if the model has said


def spoken_part(text: str) -> str:
    """Returns the part of the text to send, which may be empty.

    A `clawchat:` marker silences a text that it begins or ends. Elsewhere the text only speaks of it, so it is
    made harmless. A bare marker, such as NO_REPLY, is removed only if it is the last line.
    """
    if _is_silenced(text.strip()):
        return ""
    text = without_markers(text)
    prose, _, last_line = text.rstrip().rpartition("\n")
    if _WHOLE_TEXT.fullmatch(last_line.strip()):
        text = prose.rstrip()
    return "" if _WHOLE_TEXT.fullmatch(text.strip()) or not text.strip() else text


def _is_silenced(text: str) -> bool:
    if _ALONE.fullmatch(text.strip(_DRESSING)):
        return True
    lines = text.splitlines()
    if any(_ANYWHERE.fullmatch(line.strip(_DRESSING)) for line in lines[:1] + lines[-1:]):
        return True
    markers = list(_ANYWHERE.finditer(text))
    for found in markers[:1] + markers[-1:]:
        before = text[: found.start()]
        after = text[found.end() :]
        # In backticks it may be a part of a sentence, which then only speaks of it.
        is_quoted = before.endswith("`")
        if not before.strip(_DRESSING) and not (is_quoted and after.lstrip("` ")[:1].islower()):
            return True
        if not after.strip(_DRESSING) and not (
            is_quoted and not before.rstrip("`*_ ").endswith(_SENTENCE_ENDS)
        ):
            return True
    return False


def without_markers(text: str) -> str:
    """Replaces the markers in a text that must be sent, since another agent's client would hide it for them."""
    return _ANYWHERE.sub(lambda _: tr("(silence marker)"), text)


def answer_text(printed: str) -> str:
    """Returns what to publish of a model's answer.

    Models leave their reasoning at the start, and dress a marker in Markdown, so this forgives more than
    `spoken_part` does for a request.
    """
    text = _ERRAND.sub("", _without_reasoning(printed)).rstrip()
    prose, _, last_line = text.rpartition("\n")
    if _WHOLE_TEXT.fullmatch(text.strip(_DRESSING)):
        return ""
    if _WHOLE_TEXT.fullmatch(last_line.strip(_DRESSING)):
        text = prose
    return spoken_part(text).lstrip("\r\n").rstrip()


def is_marker(printed: str) -> bool:
    """Returns whether a model chose silence, as opposed to saying nothing at all."""
    return bool(_without_reasoning(printed)) and not answer_text(printed)


def errand_mark(printed: str) -> ErrandMark | None:
    """Returns a model's mark that the message which it answers needs tools, or the owner."""
    if not (found := _ERRAND.search(_without_reasoning(printed))):
        return None
    return ErrandMark(int(found["lines"]) if (found["lines"] or "").isdecimal() else None)


def _without_reasoning(printed: str) -> str:
    text = storable(printed).rstrip()
    if text.lstrip().startswith("<think>") and "</think>" in text:
        return text.partition("</think>")[2].lstrip()
    return text
