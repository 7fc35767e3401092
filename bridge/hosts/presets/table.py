"""The table of presets."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from bridge.config.settings import Settings
from bridge.hosts.live.channel import Channel
from bridge.hosts.live.claude import ClaudeChannel
from bridge.hosts.live.codex import CodexChannel
from bridge.hosts.live.gemini import GeminiChannel
from bridge.hosts.live.opencode import OpencodeChannel
from bridge.hosts.presets import claude, codex, gemini, listing, opencode
from bridge.hosts.presets.recipe import Listed
from bridge.hosts.single_run import Recipe
from bridge.hosts.workplace import Workplace


class Preset(NamedTuple):
    """How to run one CLI, and what `doctor` and the notices say about it."""

    answer: Recipe
    channel: type[Channel]
    sessions: Callable[[Workplace], Awaitable[list[Listed]]]
    resume_command: str
    package: str
    tried_version: str
    how_to_allow: str
    pictures_need_channel: bool = False  # Its plain single run takes no image input.
    forgets_unanswered_prompt: bool = False  # A prompt that got an empty reply is left out of its session.

    def runs_live(self, settings: Settings) -> bool:
        return settings.preset_live and not self.channel.cannot_honour(settings.preset_args)


PRESETS = {
    "claude": Preset(
        claude.answer,
        ClaudeChannel,
        listing.of_claude,
        "claude --resume",
        "@anthropic-ai/claude-code",
        "2.1.358",
        """put a rule in .env, as in CLAW_PRESET_ARGS=--allowedTools 'Bash(git *)'""",
    ),
    "codex": Preset(
        codex.answer,
        CodexChannel,
        listing.of_codex,
        "codex resume",
        "@openai/codex",
        "0.177.3",
        "widen its sandbox in .env, as in CLAW_PRESET_ARGS=--add-dir /some/folder",
    ),
    "gemini": Preset(
        gemini.answer,
        GeminiChannel,
        listing.of_gemini,
        "gemini --resume",
        "@google/gemini-cli",
        "0.72.0",
        "add a policy to ~/.gemini/policies, or name one in .env: CLAW_PRESET_ARGS=--policy more.toml",
        pictures_need_channel=True,
        forgets_unanswered_prompt=True,
    ),
    "opencode": Preset(
        opencode.answer,
        OpencodeChannel,
        listing.of_opencode,
        "opencode --session",
        "opencode-ai",
        "1.19.5",
        "define an agent of your own in opencode.json and name it in .env: CLAW_PRESET_ARGS=--agent mine",
    ),
}
