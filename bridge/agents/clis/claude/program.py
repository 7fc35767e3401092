"""What Claude Code says about itself, and a single run."""

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from bridge.agents.clis.claude.channel import ClaudeChannel, user_line
from bridge.agents.clis.claude.launching import NOT_LIVE
from bridge.agents.clis.claude.transcripts import folders_of, session_in
from bridge.agents.clis.cli import Cli, output_of
from bridge.agents.clis.flags import first_flag_among
from bridge.agents.clis.guests import inert_prompt
from bridge.agents.clis.sessions import MOST_SESSIONS
from bridge.agents.events import (
    Listener,
    Prompt,
)
from bridge.agents.memory import Listed
from bridge.agents.workplace import Workplace
from bridge.basics.ancestry import Program
from bridge.basics.language import phrase
from bridge.basics.running import in_own_thread
from bridge.basics.untrusted import json_object
from bridge.config.claude_files import config_folder, settings_file, terminal_state
from bridge.config.home import xdg_folder
from bridge.rules.guest_tools import HISTORY, REMIND, WEB_SEARCH
from bridge.store.hatch import HERE_DOCUMENT, OpenSession

# A service must not keep these.
_OF_ONE_SESSION = "CODE_(?:ENTRYPOINT|SESSION|SSE_PORT|CHILD)|PROJECT_DIR|PID"


class ClaudeCode(Cli):
    """Keeps its sessions as files, in a folder that is named after the project."""

    program = "claude"
    package = "@anthropic-ai/claude-code"
    tried_version = "2.1.358"
    resume_command = "claude --resume {}"
    how_to_allow = phrase("put a rule in .env, as in CLAW_PRESET_ARGS=--allowedTools 'Bash(git *)'")
    gives_guests_rules = True
    channel = ClaudeChannel
    variables = ("ANTHROPIC_.*", f"CLAUDE_(?!{_OF_ONE_SESSION}).*", "API_TIMEOUT_MS")
    keeps_errands_apart = True
    guest_tools = (HISTORY, REMIND, WEB_SEARCH)
    title = "Claude Code"
    before_leaving = "When I ask about claw-bridge listen, choose not to be asked again for that command."

    def is_this(self, program: Program) -> bool:
        return os.environ.get("CLAUDE_PID") == str(program.pid) or super().is_this(program)

    def as_session(self, session: OpenSession, program: Program) -> OpenSession:
        # It asks at the desk about an argument with a line that starts with #, and about any odd space.
        run_listen = (
            "Run it with run_in_background, and then end your turn. In the text, use only plain spaces."
        )
        return session._replace(text_as=HERE_DOCUMENT, run_listen=run_listen, hooks_file=str(settings_file()))

    def cannot_honour(self, arguments: Sequence[str]) -> str | None:
        return first_flag_among(arguments, NOT_LIVE)

    def uses_channel(self, place: Workplace) -> bool:
        return place.is_live or bool(self.tools_for_guest(place))

    async def run_once(self, place: Workplace, prompt: Prompt, listener: Listener) -> None:
        """Uses the channel with its input closed after one message, so that the CLI exits when all its work is done."""
        channel = ClaudeChannel(place, listener)
        line = json.dumps(user_line(prompt._replace(text=inert_prompt(place, prompt))))
        ended = await place.stream(*await channel.launch(prompt), f"{line}\n", channel.read)
        # It exits with 1 after a result that we can use, if that result ran into the output limit.
        if not channel.results or channel.error is not None or ended.status not in (0, 1):
            raise channel.failure(ended)

    async def sessions(self, place: Workplace) -> list[Listed]:
        def read() -> list[Listed]:
            written = {}
            for path in (it for folder in folders_of(place.folder) for it in folder.glob("*.jsonl")):
                with contextlib.suppress(OSError):
                    written[path] = path.stat().st_mtime
            newest = sorted(written, key=written.__getitem__, reverse=True)[:MOST_SESSIONS]
            return [it for path in newest if (it := session_in(path))]

        return await in_own_thread(read)

    def sessions_kept_elsewhere(self, folder: Path) -> list[Path]:
        return folders_of(folder, exactly=True)

    def is_open_in_terminal(self, session: str) -> bool:
        return bool(terminal_state(session))

    def env_files(self) -> list[Path]:
        return [config_folder() / ".env"]

    def own_files(self) -> list[Path]:
        caches = (xdg_folder("XDG_CACHE_HOME", ".cache"), Path.home() / "Library/Caches")
        installed = (
            xdg_folder("XDG_DATA_HOME", ".local/share"),
            xdg_folder("XDG_STATE_HOME", ".local/state"),
        )
        return [
            config_folder(),
            Path.home() / ".claude.json",
            *(it / "claude-cli-nodejs" for it in caches),
            *(it / "claude" for it in (*caches, *installed)),
        ]

    def how_to_log_in(self, project: Path) -> str | None:
        status = output_of("claude", "auth", "status", cwd=project if project.is_dir() else None)
        return "Run `claude auth login`." if json_object(status.stdout).get("loggedIn") is False else None


CLI = ClaudeCode()
