"""What a CLI's tool wants to do, how that reads as a question, and what `always` remembers of it."""

import json
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from bridge.agents import edits
from bridge.agents.edits import Edit, Extent
from bridge.basics.language import local, tr, trn
from bridge.basics.untrusted import one_line
from bridge.rules.arguments import as_lines
from bridge.rules.showing import MOST_CHARACTERS, code_block, in_quotes, visible
from bridge.rules.tools import SAME_KINDS


class Permission(NamedTuple):
    """What a tool wants to do."""

    does: Literal["run", "write", "read", "use"]
    tool: str
    subject: str  # the whole command, the paths, or the tool's arguments
    folder: str = ""  # where a command runs, if that is not the project
    note: str = ""  # anything more that the CLI says it would be granting
    reason: str = ""  # why the CLI asks, if that is more than that it must
    needs_a_person: bool = False  # No earlier answer may settle it.
    leaves_sandbox: bool = False  # So a line that only looks is not free.
    meets_owners_rule: bool = False  # Their own rules for the CLI ask about it, so no looking in it is free.
    edits: Sequence[Edit] = ()
    extent: Extent = Extent.START  # how much of those the owner must see
    searches: Sequence[str] | None = None  # If it reads all of a folder, the patterns that it keeps to.

    @property
    def key(self) -> str:
        """What `always` remembers. A request is the same one only if all of it is the same."""
        return json.dumps([self.does, self.tool, self.subject, self.folder, self.note])

    @property
    def size(self) -> int:
        return len(self.tool) + len(self.subject) + len(self.folder) + len(self.note)

    @property
    def shows_code(self) -> bool:
        """Whether its question shows something that will run, of which no mask may hide any part."""
        return self.does == "run" or self.extent is Extent.WHOLE_FILE


def kind_key(kind: str) -> str:
    return json.dumps(["kind", kind])


def as_spelled_now(key: str) -> str:
    """Returns a stored answer under today's name for its kind. Release 1.2.0 had a kind for each spelling."""
    does, name, *_ = json.loads(key)
    return kind_key(SAME_KINDS.get(name, name)) if does == "kind" else key


def grant_in_words(key: str, masked: Callable[[str], str]) -> str:
    does, *rest = json.loads(key)
    if does == "kind":
        return tr("any {kind}", kind=rest[0])
    subject = visible(one_line(masked(rest[1]).replace("`", "'"), 100))
    match does:
        case "run":
            return tr("exactly `{command}`", command=subject)
        case "write":
            return tr("changing `{path}`", path=subject)
        case "read":
            return tr("reading `{path}`", path=subject)
    return tr("using {tool} with `{arguments}`", tool=in_quotes(rest[0]), arguments=subject)


def diff_to_show(
    permission: Permission, diff: str, masked: Callable[[str], str], room: int = MOST_CHARACTERS
) -> tuple[str, int]:
    """Returns what to show of a request's diff, and how many lines that leaves out."""
    shown, left_out = edits.shown(diff, masked, permission.extent)
    if permission.extent is Extent.EVERY_CHANGE and permission.size + len(shown) > room:
        return edits.shown(diff, masked, Extent.START)
    return shown, left_out


def question_for(permission: Permission, diff: str = "", lines_left_out: int = 0) -> str:
    lines = [_heading(permission)]
    lines += (
        _call_in_words(permission.subject) if permission.does == "use" else [code_block(permission.subject)]
    )
    if diff:
        lines.append(code_block(diff))
    if lines_left_out:
        lines.append(
            trn("{count:,} more line is left out.", "{count:,} more lines are left out.", lines_left_out)
        )
    if permission.folder:
        lines += [tr("In this folder:"), code_block(permission.folder)]
    if permission.note:
        lines += [tr("It also asks for:"), code_block(local(permission.note))]
    if permission.reason:
        lines.append(tr("Why it is asked: {reason}", reason=in_quotes(local(permission.reason), 300)))
    return "\n".join(lines)


def _heading(permission: Permission) -> str:
    # The name stands outside any block, so it must not be able to open one.
    tool = visible(" ".join(local(permission.tool)[:100].replace("`", "'").split()))
    match permission.does:
        case "run":
            return tr("May I run this command? ({tool})", tool=tool)
        case "write":
            return tr("May I change this file? ({tool})", tool=tool)
        case "read":
            return tr("May I read this? ({tool})", tool=tool)
        case "use":
            return tr("May I use this tool? ({tool})", tool=tool)


def _call_in_words(subject: str) -> list[str]:
    """Shows a call whose arguments are JSON, which ends its subject or is its first line.

    Whatever else the CLI says of the call has a block of its own, so that it cannot pass for an argument.
    """
    before, _, last = subject.rpartition("\n{")
    first, _, after = subject.partition("\n")
    for given, rest in ((subject, ""), ("{" + last, before), (first, after)):
        words = as_lines(given)
        # A text of many short lines grows by its margins, and must still fit in a question.
        if words and len(words) <= max(len(given), MOST_CHARACTERS // 2):
            return (
                [code_block(rest), tr("With these arguments:"), code_block(words)]
                if rest
                else [code_block(words)]
            )
    return [code_block(subject)]
