"""Recognises the markers by which a host says nothing, so that none of them reaches the server."""

import re

from bridge.basics.untrusted import storable

MARKER = "<clawchat:no-reply/>"
ERRAND_MARKER = "<clawchat:errand/>"
_ERRAND = re.compile(r"(?i)`?(?:</? ?)?clawchat ?: ?errand(?![A-Za-z0-9_])(?: ?/? ?>)?`?")

_ANYWHERE = re.compile(r"(?i:clawchat\s*:\s*(?:no[-_ ]?reply|silent))(?![A-Za-z0-9_])")
# "Silent" and "no reply" can be real answers, so those two count only in capitals.
_WHOLE_TEXT = re.compile(r"(?i:NO_REPLY|\[SILENT\])|NO REPLY|SILENT")
_DRESSING = "*_`.。 \t\r\n"  # Markdown emphasis, backticks and a full stop


def spoken_part(text: str) -> str:
    """Returns the part of the text to send, which may be empty.

    A `clawchat:` marker anywhere silences the whole text. A bare marker, such as NO_REPLY, is removed only
    if it is the last line.
    """
    if _ANYWHERE.search(text):
        return ""
    prose, _, last_line = text.rstrip().rpartition("\n")
    if _WHOLE_TEXT.fullmatch(last_line.strip()):
        text = prose.rstrip()
    return "" if _WHOLE_TEXT.fullmatch(text.strip()) or not text.strip() else text


def without_markers(text: str) -> str:
    """Replaces the markers in a notice from the bridge, which must be sent whatever it quotes."""
    return _ANYWHERE.sub("(silence marker)", text)


def answer_text(printed: str) -> str:
    """Returns what to publish of a model's answer.

    Models leave their reasoning at the start, and dress a marker in Markdown, so this forgives more than
    `spoken_part` does for a request.
    """
    text = _ERRAND.sub("", _without_reasoning(printed)).rstrip()
    prose, _, last_line = text.rpartition("\n")
    if _WHOLE_TEXT.fullmatch(text.strip(_DRESSING)):
        return ""
    if _WHOLE_TEXT.fullmatch(last_line.strip(_DRESSING)) and not _ANYWHERE.search(text):
        text = prose
    return spoken_part(text).lstrip("\r\n").rstrip()


def is_marker(printed: str) -> bool:
    """Returns whether a model chose silence, as opposed to saying nothing at all."""
    return bool(_without_reasoning(printed)) and not answer_text(printed)


def marks_errand(printed: str) -> bool:
    """Returns whether a model says that the message which it answers needs tools, or the owner."""
    return bool(_ERRAND.search(_without_reasoning(printed)))


def _without_reasoning(printed: str) -> str:
    text = storable(printed).rstrip()
    if text.lstrip().startswith("<think>") and "</think>" in text:
        return text.partition("</think>")[2].lstrip()
    return text
