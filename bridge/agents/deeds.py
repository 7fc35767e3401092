"""What a run's tools have done to its project, as far as its CLI has said."""

import os
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Literal, NamedTuple

from bridge.rules.tools import Does
from bridge.rules.undoing import Wrote


class ToolUse(NamedTuple):
    """One call of a tool. It only `looks` if it is known to read, search or talk, and `edits` is the CLI's own.

    A later report with the same id replaces an earlier one.
    """

    id: str
    does: Literal["looks", "edits", "runs", "other"]
    command: str = ""
    paths: Sequence[str] = ()


class Ending(Enum):
    WORKED = auto()
    FAILED = auto()
    REFUSED = auto()


class Deeds:
    """Collects one run's calls. Its checkpoint goes by them, to tell the agent's edits from all other changes."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._calls: dict[str, ToolUse] = {}
        self._at_least = Wrote.NOTHING
        self.edited: set[str] = set()  # whole paths, with their links followed

    def note(self, call: ToolUse) -> None:
        self._calls[call.id or f"#{len(self._calls)}"] = call

    def note_end(self, call_id: str, ending: Ending) -> None:
        call = self._calls.get(call_id)
        if call and call.does == "edits" and ending is Ending.WORKED:
            self.edited.update(os.path.realpath(self._project / it) for it in call.paths if "\0" not in it)
        elif call and call.does != "looks" and ending is Ending.REFUSED:
            del self._calls[call_id]
            self.note_unreported(is_certain=False)  # Some CLIs ask again in the middle of a call.

    def note_unreported(self, *, is_certain: bool) -> None:
        self._at_least = max(self._at_least, Wrote.ANYTHING if is_certain else Wrote.PERHAPS)

    def wrote(self) -> Wrote:
        """Returns what the calls could have written. It may load the shell's parser, so it is called on a thread."""
        calls = list(self._calls.values())
        if any(call.does in ("edits", "other") for call in calls):
            return Wrote.ANYTHING
        return max([self._at_least, *(_by_command(call.command) for call in calls if call.does == "runs")])


def _by_command(line: str) -> Wrote:
    from bridge.rules import everyday

    doings = everyday.doings_in(line)
    if doings is None:
        return Wrote.ANYTHING
    return Wrote.NOTHING if doings == {Does.LOOKS} else Wrote.PERHAPS
