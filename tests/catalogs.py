"""python -m tests.catalogs [LANGUAGE] brings each catalog up to date with the source, and starts any new one."""

import ast
import sys
from pathlib import Path
from typing import NamedTuple

import polib

from bridge.basics.language import CATALOGS, available

SOURCE = Path(__file__).parents[1] / "bridge"
LITERALS = {"tr": 1, "phrase": 1, "trn": 2}


class Marked(NamedTuple):
    """A call that marks a message. `texts` has None for an argument that is no literal."""

    place: str
    texts: tuple
    values: frozenset


def marked():
    """Yields every such call. Unlike gettext's own tools on Python 3.11, this sees one inside an f-string."""
    for path in sorted(SOURCE.rglob("*.py")):
        calls = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call))
        for call in sorted(calls, key=lambda it: (it.lineno, it.col_offset)):
            if count := LITERALS.get(getattr(call.func, "id", None) or getattr(call.func, "attr", None)):
                texts = tuple(it.value if isinstance(it, ast.Constant) else None for it in call.args[:count])
                values = frozenset([it.arg for it in call.keywords] + ["count"] * (count - 1))
                yield Marked(f"{path.relative_to(SOURCE)}:{call.lineno}", texts, values)


def template():
    found = polib.POFile(wrapwidth=0)
    for texts, place in {it.texts: it.place.partition(":")[0] for it in marked()}.items():
        plural = {"msgid_plural": texts[1], "msgstr_plural": {0: ""}} if texts[1:] else {}
        found.append(polib.POEntry(msgid=texts[0], occurrences=[(place, "")], **plural))
    return found


def update(language):
    path = CATALOGS / f"{language}.po"
    old = polib.pofile(str(path)) if path.exists() else polib.POFile()
    new = template()
    new.header = old.header
    new.metadata = {"Content-Type": "text/plain; charset=UTF-8", "Language": language} | old.metadata
    known = {entry.msgid: entry for entry in old}
    for entry in new:
        if (before := known.get(entry.msgid)) and before.msgid_plural == entry.msgid_plural:
            entry.msgstr = before.msgstr
            entry.msgstr_plural = before.msgstr_plural
    new.save(str(path))
    print(f"{path.name}: {len(new)} messages, {len(new.untranslated_entries())} to translate")


if __name__ == "__main__":
    for name in sys.argv[1:] or available():
        update(name)
