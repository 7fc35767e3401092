"""What must hold for any line from a CLI or an MCP client, and for any answer. The seeded tests share this."""

import asyncio
import contextlib
import io
import json
import os
import re
import tempfile
from pathlib import Path
from unittest import mock

from bridge import client
from bridge.agents import clis, owner, permissions
from bridge.agents.clis import opencode
from bridge.agents.clis.codex.program import ExecOutput
from bridge.agents.events import Listener
from bridge.agents.usage import Used
from bridge.agents.workplace import Workplace
from bridge.basics.untrusted import JsonLines
from bridge.config import settings
from bridge.config.home import Home
from bridge.desk import relaying
from bridge.desk.event import HookEvent
from bridge.mcp import server, tools
from bridge.programs.process import HostFailed
from bridge.rules import answers, commands, everyday, shell, undoing
from bridge.rules.commands import COURTESIES
from bridge.rules.trust import Access

_folder = tempfile.TemporaryDirectory()
HOME = Home(Path(_folder.name))
HOME.create()
PLACE = Workplace(HOME, settings.load(HOME, {})[0], "cnv_1", Access.OWNER, HOME.root, is_live=True)

TOOL = {"type": "tool_use", "name": "Bash", "input": {"command": "ls"}}
COUNTS = {"inputTokens": 1, "outputTokens": 2, "costUSD": 0.1}
QUESTIONS = [
    {"id": "q", "question": "Which?", "title": "Which?", "options": [{"label": "a", "description": "b"}]}
]
CALL = {"toolCallId": "c", "title": "ls", "kind": "execute", "status": "in_progress"}
CALL |= {"locations": [{"path": "a"}], "rawInput": {"command": "ls", "workdir": "b", "filePath": "a"}}
CALL |= {"content": [{"content": {"text": "[in b] in the background, PID: 1"}}]}


def rpc(method, request_id=None, **params):
    return {"method": method, "params": {"threadId": "s", "sessionId": "s"} | params} | (
        {"id": request_id} if request_id else {}
    )


def control(tool, **arguments):
    request = {"subtype": "can_use_tool", "tool_name": tool, "input": arguments}
    return {"type": "control_request", "request_id": "r", "request": request}


EVENTS = [
    {"type": "system", "subtype": "init", "session_id": "s", "tools": []},
    {"type": "assistant", "message": {"id": "m", "content": [{"type": "text", "text": "hi"}, TOOL]}},
    {"type": "result", "result": "hi", "is_error": False, "errors": ["e"], "user_message_uuids": ["u"]}
    | {"permission_denials": [{"tool_name": "Bash"}], "model_usage_since_last_result": {"m": COUNTS}}
    | {"status": "success", "stats": {"input_tokens": 1}},
    control("Write", file_path="a", command="ls"),
    control("AskUserQuestion", questions=QUESTIONS),
    {"type": "item.completed", "item": {"type": "agent_message", "text": "hi"}},
    {"type": "tool_result", "tool_id": "t", "error": {"type": "policy_violation"}},
    {"type": "tool_use", "part": {"tool": "invalid", "state": {"input": {"tool": "bash"}, "error": "e"}}},
    {
        "type": "step_finish",
        "part": {"reason": "stop", "cost": 0.1, "tokens": {"input": 1, "cache": {"read": 1}}},
    },
    {"id": 1, "result": {}, "error": {"message": "m", "data": {"details": "d"}}},
    rpc(
        "item/started",
        item={"id": "i", "type": "fileChange", "command": "/bin/sh -c ls", "changes": [{"path": "a"}]},
    ),
    rpc(
        "item/completed",
        item={"type": "agentMessage", "text": "hi", "delivery": "async", "questions": QUESTIONS},
    ),
    rpc("turn/completed", turn={"id": "t", "status": "completed"}),
    rpc("serverRequest/resolved", requestId=1),
    rpc(
        "item/commandExecution/requestApproval", 1, command="/bin/sh -c ls", cwd="b", additionalPermissions={}
    ),
    rpc("item/tool/requestUserInput", 1, questions=QUESTIONS),
    rpc("session/update", update={"sessionUpdate": "tool_call", "cost": {"amount": 1}} | CALL),
    rpc("session/update", update=CALL | {"sessionUpdate": "tool_call_update", "status": "completed"}),
    rpc("session/request_permission", 1, toolCall=CALL, options=[{"kind": "reject_once", "optionId": "no"}]),
    rpc("session/request_permission", 1, toolCall=CALL | {"kind": "edit"}, options=[]),
]
MCP_LINES = [
    {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}},
    {"method": "notifications/cancelled", "params": {"requestId": 1}},
    *(
        {"id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        for name, arguments in (
            ("wait", {"timeout": tools.MOST_SECONDS}),
            ("send", {"text": "hi", "at": "2030-01-01T09:00+01:00"}),
            ("history", {"chat_id": "owner", "query": "a"}),
            ("receipt", {"name": "a.json"}),
            ("do", {"action": "history", "keys": {"chat_id": "owner"}}),
        )
    ),
]
ANSWERS = [{"text": text, "choices": ["staging", "2"]} for text in ("Yes!", "always", "2.", "👍🏽", "可以。")]


class Checked(Listener, owner.Owner):
    """Refuses every request, after checking that it could have been put to the owner and stored."""

    owner = property(lambda self: self)

    def __init__(self):
        self.tasks = []

    def spawn(self, work):
        self.tasks.append(asyncio.ensure_future(work))
        return self.tasks[-1]

    def hear(self, event):
        if isinstance(event, Used):
            assert json.dumps(event, allow_nan=False)

    async def permits(self, permission):
        assert permissions.question_for(permission).encode() and permission.key.encode()
        return False


def check_event(line):
    """Every reader either takes it or fails the run. Any other error would end the bridge."""
    events = Checked()

    async def read_with_all():
        readers = [kind(events).read for kind in (ExecOutput, opencode.RunOutput)]
        for preset in settings.PRESETS:
            channel = clis.named(preset).channel(PLACE, events)
            channel.session, channel.prompts_open, channel._session_cost = "s", 1, 0.5
            readers.append(channel.read)

        for read in readers:
            with contextlib.suppress(HostFailed):
                JsonLines(read).feed(line + b"\n")
        for outcome in await asyncio.gather(*events.tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    with mock.patch.object(opencode, "DETAILS_SECONDS", 0):
        asyncio.run(read_with_all())


def check_mcp_line(line):
    """Each request gets one reply, and no search leaves the owner's chat."""
    mcp, printed, requests = server.Server(HOME, server.Audience(sees_guests=False)), io.StringIO(), []
    mcp._input_ended.set()
    # No thread is started, so that a call's error reaches the fuzzer.
    with (
        contextlib.redirect_stdout(printed),
        mock.patch.object(mcp._calls, "submit", lambda call, *arguments: call(*arguments) or mock.Mock()),
        mock.patch.object(client, "GRACE", 0),
    ):
        JsonLines(lambda message: (requests.append(message), mcp._take(message))).feed(line + b"\n")
    asked = [
        it["id"]
        for it in requests
        if isinstance(it.get("id"), str | int) and not it.keys() & {"result", "error"}
    ]
    replies = [json.loads(reply)["id"] for reply in printed.getvalue().splitlines()]
    assert all(request_id in replies for request_id in asked) and len(replies) <= len(requests)

    for path in HOME.outbox.glob("*.json"):
        request = json.loads(path.read_bytes())
        os.unlink(path)
        assert request["action"] != "history" or request["chat_id"] == "owner"


def check_answer(content):
    """A text gives only an answer that its question offers, and a sentence never passes for a yes."""
    text, choices = content.decode(errors="replace"), ("staging", "2")
    with contextlib.suppress(ValueError, RecursionError, TypeError, KeyError):
        sample = json.loads(content)
        text, choices = str(sample["text"]), tuple(map(str, sample["choices"]))
    plain = answers.answer_in(text, answers.Form())
    permission = answers.answer_in(text, answers.Form(is_permission=True))
    assert plain in (None, "yes", "no") and permission in (plain, *answers.WIDER)
    known = " ".join(
        [answers.LONE_YES, *COURTESIES, *(phrase for row in answers.PHRASES.values() for phrase in row)]
    )
    assert permission is None or all(word in known for word in re.findall("[a-z0-9]+", text.lower()))
    assert answers.answer_in(text, answers.Form(("one", *choices))) in (None, "one", *choices)


COMMAND_LINES = [
    {"line": line}
    for line in (
        "cd src && git status --short | head -5; cat 'a b' 2>/dev/null",
        """git add -A && git commit -m "$(cat <<'EOF'\nFix it\nEOF\n)" """,
        'python -m pytest -k "a or b" 2>&1 || echo $?',
        "/project shop",
        "/undo 全部吧",
        "make -j 4 test; git checkout -b fix",
    )
]


def check_command_line(content):
    """A line is read or refused. One that only looks has only programs that look, and none of the shell's powers."""
    text = content.decode(errors="replace")
    with contextlib.suppress(ValueError, RecursionError, TypeError, KeyError):
        text = str(json.loads(content)["line"])
    project = everyday.Project("/project", ["/project/.env"], os.path.normpath, lambda path: False, bool)
    if (kinds := everyday.kinds_in(text, "/project", project)) and not kinds.to_learn:
        lookers = {"ls", "pwd", "cat", "head", "tail", "wc", "grep", "echo", "cd", "git"}
        line = shell.read(text)
        assert {command.words[0] for command in line.commands} <= lookers
        assert all(os.path.normpath(f"/project/{path}/x").startswith("/project/") for path in line.inputs)
        assert re.search(r"""['"\\]""", text) or not re.search(r"[`(]|<(?! ?\w)|\$(?!\?)", text)
    if command := commands.parse(text, commands.WITH_PRESET):
        assert commands.parse(str(command), commands.WITH_PRESET).name == command.name
        # A path never reaches more than the files that it names.
        if (wish := undoing.wish_in(command.argument)).scope is undoing.Scope.PATH:
            assert "cart.py" in text or not undoing.files_for(wish, ["cart.py"], ())


HOOK = {"hook_event_name": "PermissionRequest", "session_id": "s", "cwd": "/nowhere/shop", "agent_id": "a"}
HOOK_INPUTS = [
    HOOK | {"tool_name": "Bash", "tool_input": {"command": "make deploy", "dangerouslyDisableSandbox": True}},
    HOOK
    | {"tool_name": "Edit", "tool_input": {"file_path": "/nowhere/a", "old_string": "a", "new_string": "b"}},
    HOOK | {"tool_name": "AskUserQuestion", "tool_input": {"questions": QUESTIONS}},
    HOOK | {"tool_name": "ExitPlanMode", "tool_input": {"plan": "Paint it."}},
    HOOK | {"hook_event_name": "Stop", "last_assistant_message": "Done."},
]


def check_hook_input(content):
    """Whatever a hook is given, it sends only well-formed requests to the owner, and a no never allows a tool."""
    event, dropped = HookEvent.read(content), []
    with (
        mock.patch.object(client, "drop", lambda home, request, name="": dropped.append(request)),
        mock.patch.object(client, "read_receipt", lambda *_: {"status": "done", "result": {"answer": "no"}}),
        mock.patch.object(client, "LOOK_EVERY", 0),
        contextlib.suppress(
            ValueError, OSError
        ),  # A path that cannot exist ends the hook, with nothing decided.
    ):
        relay = relaying.Relay(HOME, event)
        decision = relay.tell_last_words() if event.name == "Stop" else relay.decision(lambda: True)
        assert event.tool == "AskUserQuestion" or not decision or decision["behavior"] == "deny"
    for request in dropped:
        assert (
            request["terminal"]
            and request.get("chat_id", "owner") == "owner"
            and len(request["text"]) <= 20_000
        )
