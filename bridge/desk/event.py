"""What Claude Code gives a hook on its standard input."""

import json
from typing import NamedTuple

from bridge.basics.ids import folder_name
from bridge.basics.untrusted import Json, json_object, object_in, text_in


class HookEvent(NamedTuple):
    """What Claude Code has told a hook."""

    name: str
    session: str
    is_subagents: bool
    folder: str
    tool: str
    arguments: Json
    last_words: str

    @classmethod
    def read(cls, content: bytes) -> "HookEvent":
        given = json_object(content)
        keys = ("hook_event_name", "session_id", "cwd", "tool_name")
        name, session, folder, tool = (text_in(given, key) for key in keys)
        words = text_in(given, "last_assistant_message") or text_in(given, "error")
        is_subagents = bool(given.get("agent_id"))
        arguments = object_in(given, "tool_input")
        return cls(name, session, is_subagents, folder, tool, arguments, words)

    @property
    def call(self) -> str:
        """A name for its tool call. A request has no id, and the terminal can add to its other arguments."""
        subjects = [self.arguments[key] for key in ("command", "file_path", "url") if key in self.arguments]
        rest = None if subjects or self.tool in ("AskUserQuestion", "ExitPlanMode") else self.arguments
        return folder_name(json.dumps([self.tool, subjects, rest], sort_keys=True))
