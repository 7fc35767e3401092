"""Turns the log of a channel into a transcript that is short, and the same on any machine."""

import json
import re

from tests.transcripts.player import ANY, HARMLESS, method_of, replaced

LONGEST_TEXT = 300
# Of the bridge's calls, only these keys are kept, and so only these are checked in a replay.
CHECKED = """
    id method params type uuid request_id request subtype cancel_queued message role content prompt input text
    protocolVersion capabilities experimentalApi cwd mcpServers name sessionId configId value modelId
    threadId turnId expectedTurnId approvalPolicy approvalsReviewer
"""
# The CLI's messages are all kept, but without these keys, which are bulky or differ in each recording.
DROPPED = """
    uuid timestamp written_at hook_id slash_commands terminal_slash_commands agents skills plugins capabilities tools
    memory_paths messaging_socket_path subagent_stats modelUsage server_tool_use cache_creation tool_calls
    userAgent platformFamily platformOs serverName installationId environments runtimeWorkspaceRoots preview
    instructionSources readState authMethods availableCommands availableModes availableModels configOptions
"""
_TIME = re.compile(r"(At|Ms|_ms)$")
_ID = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<=_)\d{6,}_\d+|(?<=ses_)\w{20,}|(?<=msg_)\w{20,}"
)


def tidied(log, rig, prompts):
    """Returns the transcript's lines. `prompts` are the owner's words, in the order in which they were said."""
    ids, lines, unsaid = {}, [], list(prompts)

    def portable(text):
        text = text.replace(str(rig.home.work), "$PROJECT").replace(str(rig.folder), "$HOME")
        text = re.sub(r"http://127\.0\.0\.1:\d+", "http://model.invalid", text)
        text = re.sub(r"/sessions/[\d/]+rollout-[\d-]+T\d\d-\d\d-\d\d", "/sessions/rollout", text)
        return _ID.sub(lambda it: ids.setdefault(it[0], f"id-{len(ids) + 1}"), text)

    def short(text):
        if repeated := [words for words in prompts if f"> {words}" in text]:
            return f"{ANY}{repeated[-1]}{ANY}"
        return portable(text) if len(text) <= LONGEST_TEXT else portable(text)[:60] + ANY

    for entry in _without_harmless_calls(log):
        [(kind, value)] = entry.items()
        if kind == "start":  # Of the arguments, only the session to resume is checked.
            value = ANY.join(["", *(portable(word) for word in value.split() if word in ids), ""])
        elif kind == "cli":
            value = _with_keys(value, lambda key: key not in DROPPED.split() and not _TIME.search(key))
            value = replaced(value, short)
        elif kind == "bridge" and method_of(value):
            value = _with_keys(value, CHECKED.split().__contains__)
            if unsaid and unsaid[0] in json.dumps(value):
                value = _with_text(value, "text", f"{ANY}{unsaid.pop(0)}{ANY}")
            value = replaced(value, portable)
        elif kind == "bridge":  # A refusal's wording is free.
            value = replaced(_with_text(value, "message", ANY), portable)
        lines.append({kind: value})
    return lines


def _without_harmless_calls(log):
    """Leaves out the calls that the player answers by itself, and their results."""
    waiting = set()
    for entry in log:
        call, said = entry.get("bridge", {}), entry.get("cli", {})
        answered = said.get("id", said.get("response", {}).get("request_id"))
        if method_of(call) in HARMLESS:
            waiting.add(call.get("id", call.get("request_id")))
        elif answered in waiting and not method_of(said):
            waiting.remove(answered)
        else:
            yield entry


def _with_keys(value, is_kept):
    if isinstance(value, dict):
        return {key: _with_keys(entry, is_kept) for key, entry in value.items() if is_kept(key)}
    return [_with_keys(entry, is_kept) for entry in value] if isinstance(value, list) else value


def _with_text(value, name, text):
    if isinstance(value, dict):
        return {key: text if key == name else _with_text(entry, name, text) for key, entry in value.items()}
    return [_with_text(entry, name, text) for entry in value] if isinstance(value, list) else value
