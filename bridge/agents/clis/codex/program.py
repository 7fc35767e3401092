"""What Codex says about itself, and a single run over `codex exec`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from bridge.agents.clis.calls import step_for
from bridge.agents.clis.cli import Cli, output_of, text_of
from bridge.agents.clis.codex.config import (
    guest_env,
    guest_flags,
    owner_flags,
    owners_config,
    owners_folder,
    parse_arguments,
)
from bridge.agents.clis.codex.items import (
    limit_end,
    report_end,
    tool_use_in,
)
from bridge.agents.clis.codex.server import STALE, CodexChannel
from bridge.agents.clis.codex.terminal import CONTROL_SOCKET, CodexThread
from bridge.agents.clis.errors import failure_at_exit, trouble_from
from bridge.agents.clis.flags import flag_with
from bridge.agents.clis.guests import pictures_as_files
from bridge.agents.clis.sessions import plain_id
from bridge.agents.events import (
    Accepted,
    Answered,
    Compacted,
    Listener,
    Prompt,
    Retrying,
    SessionNamed,
    StaleSession,
    StepBegun,
    ToolRefused,
    Unreported,
)
from bridge.agents.usage import Used
from bridge.agents.words import Words
from bridge.agents.workplace import Workplace
from bridge.basics.ancestry import Program
from bridge.basics.faults import NeedsPerson
from bridge.basics.language import phrase
from bridge.basics.untrusted import Json, json_object, object_in, text_in
from bridge.port import OpenThread
from bridge.programs.process import HostFailed, UsageLimit
from bridge.store.hatch import OpenSession

EXEC_NOT_TOOLS = ("agent_message", "reasoning", "error", "todo_list")
EXEC = ("codex", "exec", "--json", "--skip-git-repo-check", "-c", 'approval_policy="never"')
TRANSCRIPT_TAIL = 4 << 20

_SANDBOXED = re.compile(b"Read-only file system|Operation not permitted|patch rejected")


class ExecOutput(Words):
    """Reads the events of `codex exec`."""

    session: str | None = None
    has_events = False
    reported_calls = 0
    error: str | None = None

    def read(self, event: Json) -> None:
        item = object_in(event, "item")
        self.has_events = True
        match event.get("type"):
            case "thread.started" if session := plain_id(event.get("thread_id")):
                self.session = session
                self._listener.hear(SessionNamed(session))
            case "item.completed" if item.get("type") == "agent_message":
                self.tool_call()  # Codex prints no event for some calls, so any earlier message was not final.
                self.add(text_in(item, "text"))
            case "item.started" | "item.completed" if item.get("type") not in EXEC_NOT_TOOLS:
                self.tool_call()
                self._listener.hear(StepBegun(step_for(text_in(item, "type"), item)))
                self._listener.hear(tool_use_in(item))
                if event["type"] == "item.completed":
                    self.reported_calls += 1
                    report_end(item, self._listener)
            case "turn.started":
                self._listener.hear(Accepted())
            case "error":  # This alone may be only a retry.
                self._listener.hear(Retrying(trouble_from(None, text_in(event, "message"))))
            case "turn.failed":
                self.error = text_in(event, "error", "message")


class Codex(Cli):
    """Its own sandbox guards files and commands, under a profile of ours."""

    program = "codex"
    variables = ("OPENAI_.*", "CODEX_(?!SANDBOX|THREAD_ID).*")
    package = "@openai/codex"
    tried_version = "0.177.3"
    # The session remembers our sandbox profile, which a terminal does not have.
    resume_command = "codex resume {} -c sandbox_mode=workspace-write"
    how_to_allow = phrase("widen its sandbox in .env, as in CLAW_PRESET_ARGS=--add-dir /some/folder")
    gives_guests_rules = True
    keeps_first_rules = True
    channel = CodexChannel
    reports_every_call = False
    guards_missing_files = False  # A command would see each that its sandbox guards as an empty file.
    title = "Codex"
    before_leaving = (
        "After /quit, Codex keeps this session for about a minute, and may still take a message then."
    )

    def as_session(self, session: OpenSession, program: Program) -> OpenSession:
        socket = os.path.realpath(owners_folder() / CONTROL_SOCKET)
        thread = os.environ.get("CODEX_THREAD_ID", "")
        if not ("app-server" in program.words and thread and os.path.exists(socket)):
            raise NeedsPerson(
                "This Codex does not use its background server, which is how messages would reach it. "
                "Tell your user to quit, start plain `codex resume` without --no-daemon, and ask again."
            )
        return session._replace(socket=socket, thread=thread)

    def open_thread(self, session: OpenSession) -> OpenThread:
        return CodexThread(session.socket, session.thread)

    def cannot_honour(self, arguments: Sequence[str]) -> str | None:
        options, others = parse_arguments(arguments)
        approvals = (entry for entry in options.config if entry.startswith("approval"))
        return next(iter([*others, *approvals]), None)

    async def run_once(self, place: Workplace, prompt: Prompt, listener: Listener) -> None:
        env = {} if place.has_tools else guest_env(place)
        flags = owner_flags(place) if place.has_tools else await guest_flags(place, prompt, env)
        model = flag_with("-m", prompt.model)
        resume = flag_with("resume", prompt.session)
        stream = ExecOutput(listener)
        with pictures_as_files(place, prompt) as paths:
            # Without the equals sign, the flag would swallow `resume` too.
            images = (f"--image={it if place.has_tools else it.relative_to(place.folder)}" for it in paths)
            argv = [*EXEC, *model, *flags, *resume, *images, "-"]
            ended = await place.stream(argv, env, prompt.text, stream.read)
        if ended.status and prompt.session and STALE in ended.stderr:
            raise StaleSession
        home = owners_folder() if place.has_tools else Path(env["CODEX_HOME"])
        transcript = _this_turn(home, stream.session) if stream.session else []
        counts = [object_in(json_object(it), "payload") for it in transcript if b'"token_count"' in it[:200]]
        _count(counts, listener)
        if any(b'"type":"compacted"' in line[:200] for line in transcript):
            listener.hear(Compacted())
        outputs = [line for line in transcript if place.has_tools and b"call_output" in line]
        if outputs:
            listener.hear(StepBegun(""))
        if outputs or not transcript:
            listener.hear(Unreported(is_certain=len(outputs) > stream.reported_calls))
        ends_at = counts and limit_end(counts[-1].get("rate_limits"), "used_percent", "resets_at")
        if stream.error and "usage limit" in stream.error and ends_at:
            raise UsageLimit(ends_at, stream.error)
        if ended.status or stream.error is not None or not stream.has_events:
            raise failure_at_exit(ended, stream.error or "")
        if any(map(_SANDBOXED.search, outputs)):
            listener.hear(ToolRefused(phrase("a write outside the Codex sandbox")))
        listener.hear(Answered(stream.take()))

    def variables_it_names(self) -> list[str]:
        config = text_of(owners_folder() / "config.toml")
        return re.findall(r"""(?:env_key|bearer_token_env_var)\s*=\s*["'](\w+)""", config)

    def env_files(self) -> list[Path]:
        return [owners_folder() / ".env"]

    def own_files(self) -> list[Path]:
        return [owners_folder()]

    def how_to_log_in(self, project: Path) -> str | None:
        own = owners_folder()
        try:
            config = owners_config()
        except (HostFailed, OSError):
            return None  # Codex explains this itself, in the first run's failure.
        profile = object_in(config, "profiles", text_in(config, "profile"))
        provider = text_in(profile.get("model_provider") or config.get("model_provider")) or "openai"
        if provider != "openai":  # It needs no login of Codex's own, but it may name a key.
            key = text_in(config, "model_providers", provider, "env_key")
            is_missing = key and not os.environ.get(key) and key not in text_of(own / ".env")
            return f"Set {key}, which its provider needs, in {own / '.env'}." if is_missing else None
        if os.environ.get("CODEX_API_KEY"):
            return None
        status = output_of("codex", "login", "status")
        return "Run `codex login`." if "Not logged in" in status.stdout + status.stderr else None


CLI = Codex()


def _this_turn(home: Path, session: str) -> list[bytes]:
    """Returns this turn's lines of Codex's own transcript.

    Its events show no refused tool call, and give only the whole session's tokens.
    """
    for transcript in home.glob(f"sessions/*/*/*/rollout-*-{session}.jsonl"):
        with transcript.open("rb") as file:
            file.seek(max(0, transcript.stat().st_size - TRANSCRIPT_TAIL))
            return file.read().rpartition(b'"task_started"')[2].splitlines()
    return []


def _count(counts: list[Json], listener: Listener) -> None:
    infos = (object_in(count, "info") for count in counts)
    # A count can be repeated, and only its total shows that.
    by_total = {str(info.get("total_token_usage")): object_in(info, "last_token_usage") for info in infos}
    for last in by_total.values():
        listener.hear(Used.reported(last.get("input_tokens"), last.get("output_tokens")))
