"""Claude Code."""

from bridge.basics.loose import list_in, object_in, text_in
from bridge.hosts.host import Events, HostFailed, Prompt, StaleSession
from bridge.hosts.presets import recipe
from bridge.hosts.workplace import Workplace, failed

# Plain `json` output changes its shape with the owner's `verbose` setting.
BOTH = ("claude", "-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "dontAsk")
# `--tools ""` alone would still bring MCP tools, hooks, CLAUDE.md, memory and the git history.
GUEST = ("--safe-mode", "--tools", "", "--strict-mcp-config", "--disable-slash-commands")
HAS_TOOLS = "Claude Code did not confirm that a guest gets no tools, so the turn was refused"


async def answer(place: Workplace, prompt: Prompt, report: Events) -> None:
    argv = [
        *BOTH,
        *recipe.option("--resume", prompt.session),
        *recipe.option("--model", place.settings.preset_model),
    ]
    if place.has_tools:
        ended = await place.run([*argv, *_owner_flags(place)], stdin=prompt.text)
    else:
        argv += [*GUEST, "--system-prompt", recipe.GUEST_SYSTEM_PROMPT]
        ended = await place.run(
            argv, await _guest_env(place), recipe.inert_prompt(place, prompt), objection=_offers_tools
        )
    if ended.status and prompt.session and "No conversation found" in ended.stderr:
        raise StaleSession("it lost the session")
    events = recipe.json_lines(ended.stdout)
    result = next((event for event in reversed(events) if event.get("type") == "result"), {})
    if ended.status or not result or result.get("is_error"):
        raise failed(ended, text_in(result.get("result")))
    if not place.has_tools and not any(event.get("subtype") == "init" for event in events):
        raise HostFailed(HAS_TOOLS)
    refused = tuple(
        text_in(object_in(denial).get("tool_name")) for denial in list_in(result.get("permission_denials"))
    )
    recipe.conclude(
        report, text_in(result.get("result")), recipe.session_id(result.get("session_id")), refused
    )


def _owner_flags(place: Workplace) -> list[str]:
    rules = [f"Bash({command} *)" for command in recipe.OWN_COMMANDS]
    rules.append(f"Read(/{place.home.downloads}/**)")
    rules += ["Edit(/**)"] * recipe.may_edit(place)  # one slash: from where it was started
    return ["--allowedTools", *rules, *place.settings.preset_args]


async def _guest_env(place: Workplace) -> dict[str, str]:
    env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
    login = recipe.json_object((await place.run(["claude", "auth", "status"])).stdout)
    # A subscription puts the owner's email address in the prompt. This keeps the login and drops the address.
    if login.get("authMethod", "claude.ai") == "claude.ai":
        owners_storage = place.env.get(
            "CLAUDE_SECURESTORAGE_CONFIG_DIR", place.env.get("CLAUDE_CONFIG_DIR", "")
        )
        env |= {"CLAUDE_CONFIG_DIR": str(place.private), "CLAUDE_SECURESTORAGE_CONFIG_DIR": owners_storage}
    return env


def _offers_tools(line: bytes) -> str:
    event = recipe.json_object(line)
    return HAS_TOOLS if event.get("subtype") == "init" and event.get("tools") != [] else ""
