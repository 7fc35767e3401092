"""A host's ways of saying nothing. None of them may reach the server."""

import re

MARKER = "<clawchat:no-reply/>"

_ANYWHERE = re.compile(r"(?i:clawchat\s*:\s*(?:no[-_ ]?reply|silent))(?![A-Za-z0-9_])")
# "Silent" and "no reply" can be real answers, so those two count only in capitals.
_WHOLE_TEXT = re.compile(r"(?i:NO_REPLY|\[SILENT\])|NO REPLY|SILENT")


def spoken_part(text: str) -> str:
    """What is left to send: nothing, or the text without a marker on its last line."""
    if _ANYWHERE.search(text):
        return ""
    prose, _, last_line = text.rstrip().rpartition("\n")
    if _WHOLE_TEXT.fullmatch(last_line.strip()):
        text = prose.rstrip()
    return "" if _WHOLE_TEXT.fullmatch(text.strip()) or not text.strip() else text


def without_markers(text: str) -> str:
    """For the bridge's own notices, which must go out whatever they quote."""
    return _ANYWHERE.sub("(silence marker)", text)
