"""Claude Code."""

from bridge.basics.loose import list_in, object_in, text_in
from bridge.hosts.presets import recipe
from bridge.hosts.process import HostFailed
from bridge.hosts.visit import Answer, StaleSession, Visit, failed

# Plain `json` output changes its shape with the owner's `verbose` setting.
BOTH = ("claude", "-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "dontAsk")
# `--tools ""` alone would still bring MCP tools, hooks, CLAUDE.md, memory and the git history.
GUEST = ("--safe-mode", "--tools", "", "--strict-mcp-config", "--disable-slash-commands")
HAS_TOOLS = "Claude Code did not confirm that a guest gets no tools, so the turn was refused"


async def answer(visit: Visit) -> Answer:
    argv = [
        *BOTH,
        *recipe.option("--resume", visit.session),
        *recipe.option("--model", visit.settings.preset_model),
    ]
    if visit.has_tools:
        ended = await visit.run([*argv, *_owner_flags(visit)], stdin=visit.prompt)
    else:
        argv += [*GUEST, "--system-prompt", recipe.GUEST_SYSTEM_PROMPT]
        ended = await visit.run(
            argv, await _guest_env(visit), recipe.inert_prompt(visit), objection=_offers_tools
        )
    if ended.status and visit.session and "No conversation found" in ended.stderr:
        raise StaleSession("it lost the session")
    events = recipe.json_lines(ended.stdout)
    result = next((event for event in reversed(events) if event.get("type") == "result"), {})
    if ended.status or not result or result.get("is_error"):
        raise failed(ended, text_in(result.get("result")))
    if not visit.has_tools and not any(event.get("subtype") == "init" for event in events):
        raise HostFailed(HAS_TOOLS)
    refused = tuple(
        text_in(object_in(denial).get("tool_name")) for denial in list_in(result.get("permission_denials"))
    )
    return Answer(text_in(result.get("result")), recipe.session_id(result.get("session_id")), refused)


def _owner_flags(visit: Visit) -> list[str]:
    rules = [f"Bash({command} *)" for command in recipe.OWN_COMMANDS]
    rules.append(f"Read(/{visit.home.downloads}/**)")
    rules += ["Edit(/**)"] * recipe.may_edit(visit)  # one slash: from where it was started
    return ["--allowedTools", *rules, *visit.settings.preset_args]


async def _guest_env(visit: Visit) -> dict[str, str]:
    env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
    login = recipe.json_object((await visit.run(["claude", "auth", "status"])).stdout)
    # A subscription puts the owner's email address in the prompt. This keeps the login and drops the address.
    if login.get("authMethod", "claude.ai") == "claude.ai":
        owners_storage = visit.env.get(
            "CLAUDE_SECURESTORAGE_CONFIG_DIR", visit.env.get("CLAUDE_CONFIG_DIR", "")
        )
        env |= {"CLAUDE_CONFIG_DIR": str(visit.private), "CLAUDE_SECURESTORAGE_CONFIG_DIR": owners_storage}
    return env


def _offers_tools(line: bytes) -> str:
    event = recipe.json_object(line)
    return HAS_TOOLS if event.get("subtype") == "init" and event.get("tools") != [] else ""
