"""Which private files a read or a search would reach. `rules/private.py` has the list, and this looks at the disk."""

import fnmatch
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from bridge.rules.private import is_private

MOST_ENTRIES = 500_000


class Reached(NamedTuple):
    """The private files that were found."""

    paths: list[str]
    is_complete: bool = True  # If not, the folder was too large to look through.


def leads_to_private(path: str) -> bool:
    """Returns whether a path is a private file, as it is named or once its links are followed."""
    is_named_so = is_private(os.path.normpath(path)) or is_private(os.path.realpath(path))
    return is_named_so and not os.path.isdir(path)


def reached_by_reading(path: str, includes: Sequence[str] | None) -> Reached:
    """Returns what reading a path would open.

    Unless `includes` is None it is a search, of the files that one of those patterns may match, or else of all.
    """
    if includes is None or not os.path.isdir(path):
        return Reached([path] if leads_to_private(path) else [])
    found: list[str] = []
    count = 0
    for folder, folders, names in os.walk(os.path.realpath(path)):
        folders.sort(key=".git".__eq__)  # The owner is shown the first, and knows their own files best.
        if (count := count + len(names) + 1) > MOST_ENTRIES:
            return Reached(found, is_complete=False)
        for file in (os.path.join(folder, name) for name in sorted(names)):
            is_included = not includes or any(_may_match(file, pattern) for pattern in includes)
            if is_included and (is_private(file) or (os.path.islink(file) and leads_to_private(file))):
                found.append(file)
    return Reached(found)


def _may_match(path: str, pattern: str) -> bool:
    """Errs towards yes, since grep, its BSD namesake and ripgrep each read a pattern in their own way."""
    if choice := re.fullmatch(r"([^{}]*)\{([^{}]*)\}([^{}]*)", pattern):
        return any(_may_match(path, choice[1] + word + choice[3]) for word in choice[2].split(","))
    last_part = pattern.rpartition("/")[2]
    if not last_part or re.search(r"[][{}\\!]", pattern):
        return True
    # BSD's grep matches the whole path, so a star may stand for folders too.
    name = os.path.basename(path).casefold()
    return fnmatch.fnmatchcase(name, last_part.casefold()) or fnmatch.fnmatchcase(path, pattern)
