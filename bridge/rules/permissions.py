"""Words a tool's request for permission."""

import json
from typing import Literal, NamedTuple

from bridge.rules.showing import code_block, visible

_HEADINGS = {
    "run": "May I run this command?",
    "write": "May I change this file?",
    "read": "May I read this?",
    "use": "May I use this tool?",
}


class Permission(NamedTuple):
    """What a tool wants to do."""

    does: Literal["run", "write", "read", "use"]
    tool: str
    subject: str  # the whole command, the paths, or the tool's arguments
    folder: str = ""  # where a command runs, if that is not the project
    note: str = ""  # anything more that the CLI says it would be granting

    @property
    def key(self) -> str:
        """What `always` remembers. A request is the same one only if all of it is the same."""
        return json.dumps(self)

    @property
    def step(self) -> str:
        return f"{self.tool}: {self.subject}"


def question_for(permission: Permission) -> str:
    # The name stands outside any block, so it must not be able to open one.
    tool = visible(" ".join(permission.tool[:100].replace("`", "'").split()))
    lines = [f"{_HEADINGS[permission.does]} ({tool})", code_block(permission.subject)]
    if permission.folder:
        lines += ["In this folder:", code_block(permission.folder)]
    if permission.note:
        lines += ["It also asks for:", code_block(permission.note)]
    return "\n".join(lines)
