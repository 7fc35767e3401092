"""Reading a call of one of Claude Code's tools, as its channel or a terminal's hook gives it."""

import re
from pathlib import Path

from bridge.agents.clis.calls import PATH_KEYS, SERVER, TYPED_TOOLS, as_json, first_text
from bridge.agents.deeds import ToolUse
from bridge.agents.edits import Edit
from bridge.agents.guarding import real_paths
from bridge.agents.permissions import Permission
from bridge.basics.language import phrase, tr
from bridge.basics.untrusted import Json, list_in, object_in, text_in

WRITES = ("Write", "Edit", "MultiEdit", "NotebookEdit")
# These only read, search or talk. Any tool that is not listed is taken to write.
LOOKS = (
    "Read",
    "Glob",
    "Grep",
    "LSP",
    "WebFetch",
    "WebSearch",
    "ToolSearch",
    "AskUserQuestion",
    "EnterPlanMode",
    "ExitPlanMode",
    "TodoWrite",
    "TaskCreate",
    "TaskUpdate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    *(f"mcp__{SERVER}__{tool}" for tool in TYPED_TOOLS),
)


def permission_for(tool: str, arguments: Json, folder: Path) -> Permission:
    """Describes a call of one of its tools, as a channel or a terminal's hook gives it."""
    path = text_in(arguments.get("file_path") or arguments.get("notebook_path"))
    real = real_paths(folder, [path])
    if tool == "Bash" and (command := text_in(arguments, "command")):
        unboxed = phrase("running outside the sandbox") if arguments.get("dangerouslyDisableSandbox") else ""
        return Permission("run", tool, command, note=unboxed)
    if path and tool == "Read":
        return Permission("read", tool, real)
    if path and tool in WRITES:
        note = _cell_note(arguments) if tool == "NotebookEdit" else ""
        return Permission("write", tool, real, note=note, edits=[_edit_in(path, arguments)])
    return Permission("use", tool, as_json(arguments))


def _cell_note(arguments: Json) -> str:
    mode = str(arguments.get("edit_mode", "replace")).lstrip()
    if cell := str(arguments.get("cell_id", "")).rstrip():
        return phrase("{mode} the cell {cell}", mode=mode, cell=cell)
    return phrase("{mode} the cell", mode=mode)


def plan_question(arguments: Json) -> str:
    plan = text_in(arguments, "plan") or tr("I have finished planning, and have no written plan to show.")
    return f"{plan}\n\n{tr('Shall I go ahead?')}"


def tool_use_in(block: Json) -> ToolUse:
    call_id = text_in(block, "id")
    tool = text_in(block, "name")
    arguments = object_in(block, "input")
    if tool in WRITES:
        return ToolUse(call_id, "edits", paths=[first_text(arguments, PATH_KEYS)])
    if tool == "Bash":
        return ToolUse(call_id, "runs", text_in(arguments, "command"))
    return ToolUse(call_id, "looks" if tool in LOOKS else "other")


def _edit_in(path: str, arguments: Json) -> Edit:
    if "new_source" in arguments:  # It is one cell of a notebook.
        is_deleted = arguments.get("edit_mode") == "delete"
        return Edit(path, "" if is_deleted else text_in(arguments["new_source"]), old="")
    if "content" in arguments:
        return Edit(path, text_in(arguments["content"]))
    swaps = [
        (text_in(it, "old_string"), text_in(it, "new_string"), bool(it.get("replace_all")))
        for it in map(object_in, list_in(arguments, "edits") or [arguments])
    ]
    return Edit(path, swaps=swaps)


def looks_further(tool: str, arguments: Json) -> bool:
    """Returns whether a search's pattern of files could lead out of its folder."""
    pattern = text_in(arguments, "pattern" if tool == "Glob" else "glob")
    return bool(re.search(r"(?:^|[{,\s])[/~]|\.\.", pattern))


def is_for_a_person(request: Json) -> bool:
    return bool(request.get("matched_ask_rule")) or request.get("decision_reason_type") == "rule"
