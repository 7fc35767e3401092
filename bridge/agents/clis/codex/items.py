"""Reading Codex's items, which its server and `codex exec` spell almost alike."""

import shlex

from bridge.agents.clis.calls import SERVER
from bridge.agents.deeds import Ending, ToolUse
from bridge.agents.edits import Edit
from bridge.agents.events import Listener, ToolEnded
from bridge.basics import untrusted
from bridge.basics.untrusted import Json, object_in, objects_in, text_in

LOOKS = ("webSearch", "web_search", "imageView")
ENDINGS = {"completed": Ending.WORKED, "declined": Ending.REFUSED}


def limit_end(limits: object, used: str, resets: str) -> float | None:
    """Returns when the last of the windows that are used up ends. The events and the transcript spell it apart."""
    windows = (object_in(limits, name) for name in ("primary", "secondary"))
    ends = (it.get(resets) for it in windows if (untrusted.seconds_in(it.get(used)) or 0) >= 100)
    return max(filter(None, map(untrusted.seconds_in, ends)), default=None)


def tool_use_in(item: Json) -> ToolUse:
    """Says what an item may do to the project. The server and `codex exec` spell its type differently."""
    call_id = text_in(item, "id")
    if paths := patched_files(item):
        return ToolUse(call_id, "edits", paths=paths)
    if command := text_in(item, "command"):
        return ToolUse(call_id, "runs", unwrapped_command(command))
    only_looks = item.get("type") in LOOKS or item.get("server") == SERVER
    return ToolUse(call_id, "looks" if only_looks else "other")


def report_end(item: Json, listener: Listener) -> None:
    listener.hear(tool_use_in(item))
    listener.hear(ToolEnded(text_in(item, "id"), ENDINGS.get(text_in(item, "status"), Ending.FAILED)))


def patched_files(item: Json) -> list[str]:
    changes = objects_in(item, "changes")
    moved_to = [text_in(change, "kind", "move_path") for change in changes]
    return list(filter(None, [*(text_in(change, "path") for change in changes), *moved_to]))


def edit_in(change: Json) -> Edit:
    """Reads one file of a patch. Only an update has a real diff, and the others have the bare content."""
    path = text_in(change, "path")
    diff = text_in(change, "diff")
    match object_in(change, "kind").get("type"):
        case "add":
            return Edit(path, diff)
        case "delete":
            return Edit(path, "", old=diff)
    return Edit(path, hunks=diff)


def unwrapped_command(command: str) -> str:
    """Returns the script of a plain `/bin/bash -c SCRIPT`, which is how Codex wraps every command."""
    try:
        words = shlex.split(command) if len(command) < 100_000 else []
    except ValueError:
        return command
    shells = [f"{folder}/{name}" for folder in ("/bin", "/usr/bin") for name in ("bash", "zsh", "sh")]
    return words[2] if len(words) == 3 and words[0] in shells and words[1] in ("-c", "-lc") else command
