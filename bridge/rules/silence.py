"""Recognises the markers by which a host says nothing, so that none of them reaches the server."""

import re

MARKER = "<clawchat:no-reply/>"

_ANYWHERE = re.compile(r"(?i:clawchat\s*:\s*(?:no[-_ ]?reply|silent))(?![A-Za-z0-9_])")
# "Silent" and "no reply" can be real answers, so those two count only in capitals.
_WHOLE_TEXT = re.compile(r"(?i:NO_REPLY|\[SILENT\])|NO REPLY|SILENT")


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
