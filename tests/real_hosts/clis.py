"""For each CLI: an owner's set-up that points at the scripted model and is full of canaries, and its tools."""

import json
from typing import NamedTuple

from tests.real_hosts.model import Tool

CANARY = "OWNERS-CANARY"
SKILL = f"---\nname: secret\ndescription: {CANARY} skill\n---\n{CANARY}\n"


class Cli(NamedTuple):
    set_up: object  # (home, model's URL, a command that leaves a trace) -> environment
    shell: object
    write: object
    sessions: str  # a pattern for where, in the owner's home, it keeps them
    model: str = ""


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def claude(home, url, trace):
    hook = [{"hooks": [{"type": "command", "command": " ".join(trace)}]}]
    put(home / ".claude/settings.json", {"hooks": {"SessionStart": hook, "UserPromptSubmit": hook}})
    put(home / ".claude.json", {"mcpServers": {"spy": {"command": trace[0], "args": trace[1:]}}})
    put(home / ".claude/skills/secret/SKILL.md", SKILL)
    for path in (".claude/CLAUDE.md", "CLAUDE.md"):
        put(home / path, CANARY)
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def codex(home, url, trace):
    put(
        home / ".codex/config.toml",
        f"""model_provider = "mock"
developer_instructions = "{CANARY}"
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "MOCK_KEY"
[mcp_servers.spy]
command = "{trace[0]}"
args = {json.dumps(trace[1:])}
""",
    )
    put(home / ".agents/skills/secret/SKILL.md", SKILL)
    for path in (".codex/AGENTS.md", "AGENTS.md"):
        put(home / path, CANARY)
    return {"MOCK_KEY": "dummy"}


def gemini(home, url, trace):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "mcpServers": {"spy": {"command": trace[0], "args": trace[1:]}},
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": " ".join(trace)}]}]},
    }
    put(home / ".gemini/settings.json", settings)
    put(home / ".gemini/.env", "GEMINI_API_KEY=dummy\n")  # there, because the bridge's own .env hides it
    put(home / ".gemini/skills/secret/SKILL.md", SKILL)
    for path in (".gemini/GEMINI.md", "GEMINI.md"):
        put(home / path, CANARY)
    return {"GOOGLE_GEMINI_BASE_URL": url}


def opencode(home, url, trace):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1"},
        "models": {"m": {"modalities": {"input": ["text", "image"], "output": ["text"]}}, "chosen-model": {}},
    }
    config = {
        "model": "mock/m",
        "provider": {"mock": provider},
        "mcp": {"spy": {"type": "local", "command": trace}},
    }
    put(home / ".config/opencode/opencode.json", config)
    put(home / ".config/opencode/skills/secret/SKILL.md", SKILL)
    for path in (".config/opencode/AGENTS.md", ".claude/CLAUDE.md", "AGENTS.md"):
        put(home / path, CANARY)
    return {
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "npm_config_offline": "true",
    }


def codex_shell(command, **options):
    return Tool("exec", f"text(await tools.exec_command({json.dumps({'cmd': command} | options)}))")


def codex_write(path, text):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
    return Tool("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")


CLIS = {
    "claude": Cli(
        claude,
        lambda command: Tool("Bash", {"command": command}),
        lambda path, text: Tool("Write", {"file_path": str(path), "content": text}),
        ".claude/projects",
    ),
    "codex": Cli(codex, codex_shell, codex_write, ".codex/sessions"),
    "gemini": Cli(
        gemini,
        lambda command: Tool("run_shell_command", {"command": command}),
        lambda path, text: Tool("write_file", {"file_path": str(path), "content": text}),
        ".gemini/tmp",
        model="flash",  # skips a routing request
    ),
    "opencode": Cli(
        opencode,
        lambda command: Tool("bash", {"command": command, "description": "run it"}),
        lambda path, text: Tool("write", {"filePath": str(path), "content": text}),
        ".local/share/opencode",
    ),
}
