"""Decides what `/undo` takes back. Its one rule is that it acts at once only when nothing is in doubt."""

import posixpath
import unicodedata
from collections.abc import Collection, Sequence
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from bridge.rules.commands import COURTESIES, is_filler


class Wrote(IntEnum):
    """What a run's tools could have written. Each includes those before it."""

    NOTHING = auto()  # It is known only to have read, searched and talked.
    PERHAPS = auto()  # It ran only everyday tools, or its CLI may have left a call unreported.
    ANYTHING = auto()


class Scope(Enum):
    """The forms of `/undo`."""

    IF_SURE = auto()
    ALL = auto()
    EDITS = auto()
    PATH = auto()


class Wish(NamedTuple):
    """What the owner has asked for."""

    scope: Scope = Scope.IF_SURE
    path: str = ""


class Situation(NamedTuple):
    """All that decides whether a run may be taken back unasked."""

    files: Sequence[str]  # those of its recorded files that have not been put back
    edited: Collection[str]  # those that its edits are known to have written
    changed_since: Collection[str]
    beyond_reach: Sequence[str]  # what it changed or removed, and no record holds
    began_on: str | None  # the branch, if there was a repository
    is_now_on: str | None
    skips_a_run: bool  # A later run of its chat could write, and has no recorded file.


class Doubts(NamedTuple):
    """What is in doubt."""

    not_edited: list[str]
    changed_since: list[str]
    beyond_reach: list[str]
    is_other_branch: bool
    skips_a_run: bool

    def __bool__(self) -> bool:
        return any(tuple(self))


def doubts_in(situation: Situation) -> Doubts:
    return Doubts(
        not_edited=[name for name in situation.files if name not in situation.edited],
        changed_since=[name for name in situation.files if name in situation.changed_since],
        beyond_reach=list(situation.beyond_reach),
        is_other_branch=situation.began_on not in (None, situation.is_now_on),
        skips_a_run=situation.skips_a_run,
    )


def files_for(wish: Wish, files: Sequence[str], edited: Collection[str]) -> list[str]:
    """Returns those of a run's files that a form of `/undo` or `/diff` is about."""
    if wish.scope is Scope.EDITS:
        return [name for name in files if name in edited]
    if wish.scope is not Scope.PATH:
        return list(files)
    # A phone puts a full stop after a sentence, and people copy the quotes round a name.
    for typed in (wish.path, wish.path.rstrip(".。!！,，").strip("`'\"“”‘’")):
        folder = f"{composed(posixpath.normpath(typed))}/"
        if found := [name for name in files if f"{composed(name)}/".startswith(folder)]:
            return found
    return []


def wish_in(argument: str) -> Wish:
    """Reads what follows `/undo`. A file that is called `all` or `edits` is named as `./all`."""
    typed = argument.casefold().replace("全部", " all ")  # Chinese puts no space before a courtesy.
    words = "".join(" " if is_filler(it) and it not in "/_-*" else it for it in typed).split()
    said = " ".join(word for word in words if word not in COURTESIES)
    scopes = {"": Scope.IF_SURE, "all": Scope.ALL, "edits": Scope.EDITS}
    is_hidden_file = argument.startswith(".") and bool(words)
    return Wish(scopes[said]) if said in scopes and not is_hidden_file else Wish(Scope.PATH, argument)


def composed(name: str) -> str:
    """Returns the one spelling of a name that a phone, a model and a Mac's disk may each compose differently."""
    return unicodedata.normalize("NFC", name)
