"""Claude Code, started for each prompt."""

import contextlib
import json
from pathlib import Path

from bridge.basics.json_lines import json_object
from bridge.basics.loose import Json, count_in, list_in, object_in, text_in
from bridge.hosts.host import Events, HostFailed, Prompt, StaleSession
from bridge.hosts.presets import recipe
from bridge.hosts.words import Words
from bridge.hosts.workplace import Workplace

# Plain `json` output changes its shape with the owner's `verbose` setting.
BOTH = ("claude", "-p", "--output-format", "stream-json", "--verbose")
# `--tools ""` alone would still bring MCP tools, hooks, CLAUDE.md, memory and the git history.
GUEST = ("--safe-mode", "--tools", "", "--strict-mcp-config", "--disable-slash-commands")
# Its own schedulers would wake it without a human, and end with the process anyway.
OWNER_ENV = {"CLAUDE_CODE_DISABLE_CRON": "1"}
HAS_TOOLS = "Claude Code did not confirm that a guest gets no tools, so the turn was refused"
STALE = "No conversation found"
OUTPUT_LIMIT_HIT = "output token maximum"


class Stream:
    """Reads Claude Code's events. One prompt can bring several results, as when a background job ends."""

    def __init__(self, *, is_guest: bool = False, reports_refusals: bool = True) -> None:
        self._reports_refusals = reports_refusals  # In a live session, it was the owner who refused.
        self.session: str | None = None
        self._is_guest = is_guest
        self._saw_init = False
        self._words = Words()
        self._message_id = ""
        self.results = 0
        self.error: str | None = None  # of the latest result

    def read(self, event: Json, events: Events) -> None:
        if event.get("subtype") == "init":
            if self._is_guest and event.get("tools") != []:
                raise HostFailed(HAS_TOOLS)
            self._saw_init = True
            self._name_session(event, events)
        elif event.get("subtype") == "compact_boundary":
            events.compacted()
        elif event.get("type") == "assistant":
            self._assistant(event, events)
        elif event.get("type") == "result":
            self._result(event, events)

    def _name_session(self, event: Json, events: Events) -> None:
        if session := recipe.session_id(event.get("session_id")):
            self.session = session
            events.session(session)

    def _assistant(self, event: Json, events: Events) -> None:
        message = object_in(event.get("message"))
        # A subagent's words are not for the chat, and neither are the errors that the CLI writes as the model.
        is_ours = not event.get("parent_tool_use_id") and not event.get("error")
        for block in map(object_in, list_in(message.get("content"))):
            if block.get("type") == "tool_use":
                events.tool(recipe.step(text_in(block.get("name")), object_in(block.get("input"))))
                if is_ours:
                    self._words.tool_call()
            elif block.get("type") == "text" and is_ours and message.get("model") != "<synthetic>":
                # A new message with no tool call before it goes on from where the output limit cut the last.
                goes_on = text_in(message.get("id")) != self._message_id
                self._words.add_block(text_in(block.get("text")), " " if goes_on else "\n\n")
                self._message_id = text_in(message.get("id"))

    def _result(self, event: Json, events: Events) -> None:
        text, has_words = text_in(event.get("result")), bool(self._words)
        answer = self._words.take()
        self.results += 1
        _count(event, events)
        if event.get("is_error") and not (has_words and OUTPUT_LIMIT_HIT in text):
            self.error = text or "\n".join(map(text_in, list_in(event.get("errors"))))
            return
        if self._is_guest and not self._saw_init:
            raise HostFailed(HAS_TOOLS)
        self.error = None
        self._name_session(event, events)
        for denial in list_in(event.get("permission_denials")) if self._reports_refusals else ():
            events.refused(text_in(object_in(denial).get("tool_name")))
        events.answer(answer if has_words else answer._replace(text=text))


def _count(result: Json, events: Events) -> None:
    """Reports this result's own use. `total_cost_usd` is the whole session's, so it is of no use here."""
    by_model = [object_in(it) for it in object_in(result.get("model_usage_since_last_result")).values()]
    for model in by_model:
        read = (
            count_in(model.get(key)) or 0
            for key in ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        )
        events.used(recipe.used(sum(read), model.get("outputTokens"), model.get("costUSD")))
    if not by_model:
        usage = object_in(result.get("usage"))
        events.used(recipe.used(usage.get("input_tokens"), usage.get("output_tokens")))


def user_line(prompt: Prompt) -> Json:
    """Returns a prompt in the form that `--input-format stream-json` takes."""
    sources = ({"type": "base64", "media_type": it.mime, "data": it.base64} for it in prompt.pictures)
    content = [
        *({"type": "image", "source": source} for source in sources),
        {"type": "text", "text": prompt.text},
    ]
    return {"type": "user", "message": {"role": "user", "content": content}}


async def answer(place: Workplace, prompt: Prompt, events: Events) -> None:
    argv = [*BOTH, "--permission-mode", "dontAsk", *chosen(place, prompt)]
    if place.has_tools:
        argv, env = [*argv, *owner_flags(place)], OWNER_ENV
    else:
        argv = [*argv, *GUEST, "--system-prompt", recipe.guest_system_prompt(prompt)]
        env = await _guest_env(place)
    stream = Stream(is_guest=not place.has_tools)
    stdin = recipe.inert_prompt(place, prompt)
    if prompt.pictures:
        argv[len(BOTH) : len(BOTH)] = ["--input-format", "stream-json"]
        stdin = json.dumps(user_line(prompt._replace(text=stdin))) + "\n"
    ended = await place.stream(argv, env, stdin, lambda event: stream.read(event, events))
    if ended.status and prompt.session and STALE in ended.stderr:
        raise StaleSession("it lost the session")
    # It exits with 1 after a result that we can use, if that result ran into the output limit.
    if not stream.results or stream.error is not None or ended.status not in (0, 1):
        raise recipe.failure(ended, stream.error or "")


def chosen(place: Workplace, prompt: Prompt) -> list[str]:
    """Returns the flags for the session and the model. A resumed session keeps its last model unless told."""
    model = _default_model(place) if prompt.resets_model else prompt.model
    return [*recipe.option("--resume", prompt.session), *recipe.option("--model", model)]


def config_folder(place: Workplace) -> Path:
    return Path(place.env.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _default_model(place: Workplace) -> str:
    named = [place.env.get("ANTHROPIC_MODEL")]
    project = place.folder / ".claude"
    for path in (
        project / "settings.local.json",
        project / "settings.json",
        config_folder(place) / "settings.json",
    ):
        with contextlib.suppress(OSError):
            named.append(text_in(json_object(path.read_bytes()).get("model")))
    return next(filter(None, named), "default")


def owner_flags(place: Workplace) -> list[str]:
    rules = [f"Bash({command} *)" for command in recipe.OWN_COMMANDS]
    rules.append(f"Read(/{place.home.downloads}/**)")
    if recipe.may_edit(place):
        rules.append("Edit(/**)")  # One slash means the folder that it was started in.
    return ["--allowedTools", *rules, *place.settings.preset_args]


async def _guest_env(place: Workplace) -> dict[str, str]:
    env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
    login = json_object((await place.run(["claude", "auth", "status"])).stdout)
    # A subscription puts the owner's email address in the prompt. This keeps the login and drops the address.
    if login.get("authMethod", "claude.ai") == "claude.ai":
        owners_storage = place.env.get(
            "CLAUDE_SECURESTORAGE_CONFIG_DIR", place.env.get("CLAUDE_CONFIG_DIR", "")
        )
        env |= {"CLAUDE_CONFIG_DIR": str(place.private), "CLAUDE_SECURESTORAGE_CONFIG_DIR": owners_storage}
    return env
