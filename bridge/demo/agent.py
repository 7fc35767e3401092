"""The demo's scripted agent. It stands in for Claude Code on the bridge's PATH, and calls no model."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bridge.basics.untrusted import Json, object_in
from bridge.rules.silence import ERRAND_MARKER

LIST = Path("packing.txt")
SORTING = ("sort", "-o", str(LIST), str(LIST))


def emit(kind: str, **rest: object) -> None:
    print(json.dumps({"type": kind, "session_id": "scripted"} | rest), flush=True)


def response_to(request: Json) -> Json:
    emit("control_request", request_id="1", request=request)
    while (line := json.loads(input()))["type"] != "control_response":
        if line["type"] != "user":  # It is being stopped.
            sys.exit()
    return object_in(line, "response", "response")


def is_allowed(command: str) -> bool:
    request = {"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": command}}
    return response_to(request).get("behavior") == "allow"


def remind(seconds: int, words: str) -> str:
    """Calls a guest's tool `remind`, as Claude Code would."""
    at = datetime.now(UTC) + timedelta(seconds=seconds)
    params = {"name": "remind", "arguments": {"text": f"Reminder: {words}.", "at": at.isoformat()}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    result = object_in(response_to({"subtype": "mcp_message", "message": call}), "mcp_response", "result")
    return "I could not set that reminder." if result.get("isError", True) else "I will remind you."


def write_list(items: list[str]) -> None:
    """Writes the list, and reports that as Claude Code reports an edit."""
    call = {"type": "tool_use", "id": "edit", "name": "Write", "input": {"file_path": str(LIST)}}
    emit("assistant", message={"content": [call]})
    LIST.write_text("".join(f"{item}\n" for item in items))
    emit("user", message={"content": [{"type": "tool_result", "tool_use_id": "edit"}]})


def answer(said: str, has_tools: bool) -> str:
    reminder = re.search(r"(?i)\bremind \w+ in (\d{1,6}) seconds? to (.+?)[.!]?$", said)
    if reminder and not has_tools and "--mcp-config" in sys.argv:
        return remind(int(reminder[1]), reminder[2])
    adding = re.search(r"(?i)\badd (.+?)(?: to the .*)?[.!]?$", said)
    if not (adding or "list" in said.lower()):
        return f'You said: {said}\nI am only a script. Try "add a tent", or "what is on the list?"'
    if not has_tools:
        return f"I cannot open the list from here, so I will pass that on. {ERRAND_MARKER}"
    items = LIST.read_text().splitlines() if LIST.exists() else []
    if not adding:
        return f"The list has: {', '.join(items) or 'nothing'}."
    write_list([*items, adding[1]])
    if not is_allowed(" ".join(SORTING)):
        return f"Added {adding[1]}, and left the list unsorted."
    subprocess.run(SORTING, check=True)
    return f"Added {adding[1]}, and sorted the list."


def serve(line: Json, has_tools: bool) -> None:
    if line["type"] == "control_request":  # It has no commands of its own.
        emit("control_response", response={"request_id": line["request_id"], "response": {}})
    elif line["type"] == "user":
        emit("system", subtype="init", tools=["Bash"] if has_tools else [])
        new = line["message"]["content"][-1]["text"].rpartition("\n# New (")[2].partition("\n# Document")[0]
        said = ["", *re.findall(r"(?m)^> (?:@\w+ )?(.*)", new)][-1]
        emit("result", result=answer(said, has_tools))


if __name__ == "__main__" and "-p" in sys.argv:
    for given in sys.stdin:
        serve(json.loads(given), has_tools="--system-prompt" not in sys.argv)
