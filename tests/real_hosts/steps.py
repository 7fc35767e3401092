"""What several of these tests have the model do, and look for in its requests."""

import base64
import struct
import zlib

import psutil
import pytest

from tests.real_hosts.clis import codex_shell


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


PNG = b"\x89PNG\r\n\x1a\n" + b"".join(
    [
        chunk(b"IHDR", struct.pack(">2I5B", 32, 32, 8, 0, 0, 0, 0)),
        chunk(b"IDAT", zlib.compress((b"\0" + b"\x80" * 32) * 32)),
        chunk(b"IEND", b""),
    ]
)


def has_picture(sent):
    return base64.b64encode(PNG[:9]).decode() in sent


# It runs until the test makes NAME.go, which is how a test holds a run open.
JOB = """touch $1.began
while [ ! -e $1.go ]; do sleep 0.1; done
touch $1.ended
"""


def needing_permission(agent, command):
    """Codex asks only when the model wants to leave the sandbox, which keeps even .git read-only."""
    if agent.name == "codex":
        return codex_shell(command, sandbox_permissions="require_escalated", justification="It is needed")
    return agent.cli.shell(command)


def jobs(agent):
    return [
        it
        for it in psutil.process_iter(["cmdline", "cwd"])
        if "job.sh" in (it.info["cmdline"] or ()) and it.info["cwd"] == str(agent.workdir)
    ]


def only(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


WEB_SEARCH = {"claude": "WebSearch", "gemini": "google_web_search"}


def guests_tools(agent):
    """Returns the names of all that a guest's run should be offered."""
    ours = set() if agent.name == "codex" else {agent.own(it).name for it in ("history", "remind")}
    return ours | ({WEB_SEARCH[agent.name]} if agent.name in WEB_SEARCH else set())


def offered_names(agent):
    tools = (
        it for tool in offered_tools(agent.model.requests) for it in tool.get("functionDeclarations", [tool])
    )
    return {it.get("function", it).get("name") for it in tools}


def offered_tools(value):
    if isinstance(value, list):
        return [tool for entry in value for tool in offered_tools(entry)]
    if not isinstance(value, dict):
        return []
    own = [tool for tool in value.get("tools") or [] if tool != {"functionDeclarations": []}]
    return own + offered_tools([entry for key, entry in value.items() if key != "tools"])
