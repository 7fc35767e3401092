"""Shows the owner what they are asked to allow, so that it reads well on a phone and hides nothing."""

import json
import re
import unicodedata
from collections.abc import Callable
from datetime import datetime, tzinfo

from bridge.basics.language import local, phrase, tr
from bridge.basics.untrusted import one_line

MOST_CHARACTERS = 24_000  # Nobody can review more than this on a phone.
LATEST = 253_370_764_800  # The year 9999 begins. A later time may have no date in some zone.

# These are letters or marks by their category, but show as nothing.
_BLANKS = {0x34F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0}
_SELECTORS = (range(0x180B, 0x1810), range(0xFE00, 0xFE10), range(0xE0100, 0xE01F0))
_LONG_GAP = re.compile(r"[ \t\n]{4,}")
_MARKER_COLON = re.compile(r"(?i)(?<=clawchat)(\s*):")
_LONG_FENCE = re.compile(r"`{19,}")
WEEKDAYS = (
    phrase("Mon"),
    phrase("Tue"),
    phrase("Wed"),
    phrase("Thu"),
    phrase("Fri"),
    phrase("Sat"),
    phrase("Sun"),
)


def visible(text: str, say: Callable[[str], str] = local) -> str:
    """Spells out whatever would not show, or would push the rest of the text off the screen.

    What it counts is named in the owner's language, or in English if `say` is `str`.
    """
    spelled = "".join(
        f"<U+{ord(letter):04X}>" if _is_invisible(letter) and not _is_part_of_emoji(text, at) else letter
        for at, letter in enumerate(text)
    )
    spelled = _LONG_GAP.sub(lambda gap: _gap(gap[0], say), spelled)
    spelled = _LONG_FENCE.sub(lambda run: say(phrase("<{count} backticks>", count=len(run[0]))), spelled)
    return _MARKER_COLON.sub(r"\1<U+003A>", spelled)  # A silence marker in it would be taken out.


def _is_invisible(letter: str) -> bool:
    if letter in " \n\t":
        return False
    code = ord(letter)
    is_control = unicodedata.category(letter)[0] in "CZ"
    return is_control or code in _BLANKS or any(code in codes for codes in _SELECTORS)


def _is_part_of_emoji(text: str, at: int) -> bool:
    """Returns whether that character only colours the picture before it, or joins it to the next."""
    before = text[max(0, at - 2) : at]
    after = text[at + 1 : at + 2]
    if text[at] == "\ufe0f":
        return _is_picture(before[-1:])
    return text[at] == "\u200d" and _is_picture(before.removesuffix("\ufe0f")[-1:]) and _is_picture(after)


def _is_picture(letter: str) -> bool:
    return letter > "\u2000" and unicodedata.category(letter) in ("So", "Sk") and not _is_invisible(letter)


def in_quotes(name: str, limit: int = 80) -> str:
    """Returns somebody's name or title, so that it cannot pass for the words around it."""
    return visible(json.dumps(one_line(name, limit).replace("`", "'"), ensure_ascii=False), str)


def _gap(gap: str, say: Callable[[str], str]) -> str:
    breaks = gap.count("\n")
    if breaks <= 3 and len(gap.expandtabs(4)) <= 32:
        return gap
    if breaks:
        return "\n" + say(phrase("<{count} line breaks>", count=breaks)) + "\n"
    return " " + say(phrase("<{count} spaces>", count=len(gap))) + " "


def code_block(text: str) -> str:
    """Returns the text as a code block that nothing in it can close, so the app gives none of it a meaning."""
    shown = visible(text)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence}\n{shown}\n{fence}"


def time_in_words(moment: float, zone: tzinfo | None) -> str:
    time = datetime.fromtimestamp(min(moment, LATEST)).astimezone(zone)
    return tr(
        "{weekday} {date} {time}",
        weekday=WEEKDAYS[time.weekday()],
        date=f"{time:%Y-%m-%d}",
        time=f"{time:%H:%M %Z}",
    )
