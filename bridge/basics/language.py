"""The language in which the bridge speaks in a chat. The terminal, the log, receipts and prompts stay English.

Each message is one whole sentence or more, with named values. It is a literal, so that `make catalogs` finds it.

- `tr` and `trn` translate at once. They are for text that only a chat will see.
- `phrase` gives English that `local` can translate later. It is for text that is made at import, or that also serves
  the terminal or the log. Masking, joining and storing all give a plain string, so `local` must come first.
"""

import gettext
import io
from collections.abc import Mapping
from functools import cache
from pathlib import Path

ENGLISH = "en"
CATALOGS = Path(__file__).parents[1] / "locale"
WIDE_ENDINGS = tuple("\u3002\uff01\uff1f\uff1a\uff09")  # the full-width forms of . ! ? : and )
TRADITIONAL = ("hant", "tw", "hk", "mo")

_in_force = ENGLISH


class Phrase(str):
    """English text that remembers the template and the values that it was made from."""

    template: str
    values: Mapping[str, object]


def phrase(template: str, /, **values: object) -> Phrase:
    made = Phrase(template.format_map(values))
    made.template = template
    made.values = values
    return made


def local(text: str) -> str:
    """Returns a phrase in the owner's language. Any other text stays as it is."""
    return (
        _filled(_catalog(_in_force).gettext(text.template), text.values) if isinstance(text, Phrase) else text
    )


def tr(template: str, /, **values: object) -> str:
    """Returns a message in the owner's language. A value that is a phrase is translated too."""
    return _filled(_catalog(_in_force).gettext(template), values)


def trn(singular: str, plural: str, count: int, /, **values: object) -> str:
    """Returns the form of a message that fits `{count}`."""
    return _filled(_catalog(_in_force).ngettext(singular, plural, count), {"count": count, **values})


def listed(items: list[str]) -> str:
    """Returns the items with the language's own comma between them."""
    # Translators: what stands between the items of a list.
    return tr(", ").join(map(local, items))


def sentences(*parts: str) -> str:
    """Returns whole sentences one after another, without the empty ones. Chinese puts no space after its full stop."""
    text = ""
    for part in filter(None, map(local, parts)):
        text += part if not text or text.endswith(WIDE_ENDINGS) else f" {part}"
    return text


def use(language: str) -> None:
    global _in_force
    _in_force = language


def in_force() -> str:
    return _in_force


def english_name() -> str:
    """Returns what the language in force is called in English, for a prompt, or nothing if it is English."""
    return _catalog(_in_force).info().get("x-english-name", "")


def language_for(tag: str) -> str | None:
    """Returns the name of the catalog for a locale's tag, or None if there is none."""
    name, *details = tag.strip().lower().replace("_", "-").split("-")
    if name == "zh" and details and details[0] in TRADITIONAL:
        return "zh_Hant"
    return name if name == ENGLISH or name in available() else None


def available() -> list[str]:
    return sorted(path.stem for path in CATALOGS.glob("*.po"))


def _filled(template: str, values: Mapping[str, object]) -> str:
    return template.format_map(
        {name: local(it) if isinstance(it, Phrase) else it for name, it in values.items()}
    )


@cache
def _catalog(language: str) -> gettext.NullTranslations:
    """Reads the `.po` file itself, so that no compiled copy can go stale."""
    if language == ENGLISH:
        return gettext.NullTranslations()
    import polib  # An English owner does not pay for this.

    compiled = polib.pofile(str(CATALOGS / f"{language}.po"), encoding="utf-8").to_binary()
    return gettext.GNUTranslations(io.BytesIO(compiled))
