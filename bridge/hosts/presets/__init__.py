"""The four CLI agents that the bridge can drive by itself.

Only the owner's direct chat gets tools. Every other chat gets a recipe with no tools and nothing of the
owner's. A CLI that rejects a recipe fails the turn: there is never a second try with fewer flags.
"""

from typing import NamedTuple

from bridge.hosts.presets import claude, codex, gemini, opencode
from bridge.hosts.single_run import Recipe


class Preset(NamedTuple):
    """How to run one CLI, and what `doctor` and the notices say about it."""

    answer: Recipe
    package: str
    tried_version: str
    how_to_allow: str


PRESETS = {
    "claude": Preset(
        claude.answer,
        "@anthropic-ai/claude-code",
        "2.1.358",
        """put a rule in .env, as in CLAW_PRESET_ARGS=--allowedTools 'Bash(git *)'""",
    ),
    "codex": Preset(
        codex.answer,
        "@openai/codex",
        "0.177.3",
        "widen its sandbox in .env, as in CLAW_PRESET_ARGS=--add-dir /some/folder",
    ),
    "gemini": Preset(
        gemini.answer,
        "@google/gemini-cli",
        "0.72.0",
        "add a policy to ~/.gemini/policies, or name one in .env: CLAW_PRESET_ARGS=--policy more.toml",
    ),
    "opencode": Preset(
        opencode.answer,
        "opencode-ai",
        "1.19.5",
        "define an agent of your own in opencode.json and name it in .env: CLAW_PRESET_ARGS=--agent mine",
    ),
}
