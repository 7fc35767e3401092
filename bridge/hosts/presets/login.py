"""Whether a CLI is logged out, as far as that shows without calling a model."""

import os
import subprocess
from pathlib import Path

from bridge.basics.json_lines import json_object
from bridge.basics.loose import object_in, text_in
from bridge.hosts.host import HostFailed
from bridge.hosts.presets import codex, gemini

PATIENCE = 30
GEMINI_LOGINS = (
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GENAI_USE_",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "CLOUD_SHELL",
)


def output_of(*argv: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a CLI's own quick command. One that hangs counts as having failed without a word."""
    try:
        return subprocess.run(
            argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, 1, "", "")


def how_to_log_in(preset: str, project: Path) -> str | None:
    """Returns what the owner must do, or None unless the CLI is surely logged out. opencode needs no login."""
    if preset == "claude":
        status = output_of("claude", "auth", "status", cwd=project if project.is_dir() else None)
        return "Run `claude auth login`." if json_object(status.stdout).get("loggedIn") is False else None
    if preset == "codex":
        return _how_to_log_codex_in()
    if preset == "gemini":
        return "Run `gemini` once, and choose a way to sign in." if _gemini_is_logged_out(project) else None
    return None


def _how_to_log_codex_in() -> str | None:
    own = codex.owners_folder()
    try:
        config = codex.owners_config()
    except (HostFailed, OSError):
        return None  # Codex explains this itself, in the first run's failure.
    profile = object_in(object_in(config.get("profiles")).get(text_in(config.get("profile"))))
    provider = text_in(profile.get("model_provider") or config.get("model_provider")) or "openai"
    if provider != "openai":  # It needs no login of Codex's own, but it may name a key.
        key = text_in(object_in(object_in(config.get("model_providers")).get(provider)).get("env_key"))
        is_missing = key and not os.environ.get(key) and key not in _text(own / ".env")
        return f"Set {key}, which its provider needs, in {own / '.env'}." if is_missing else None
    if os.environ.get("CODEX_API_KEY"):
        return None
    status = output_of("codex", "login", "status")
    return "Run `codex login`." if "Not logged in" in status.stdout + status.stderr else None


def _gemini_is_logged_out(project: Path) -> bool:
    own = gemini.owners_folder()
    env_files = (own / ".env", Path.home() / ".env", project / ".env", project / ".gemini/.env")
    variables = " ".join([*(name for name, value in os.environ.items() if value), *map(_text, env_files)])
    if any(name in variables for name in GEMINI_LOGINS):
        return False
    # A login or a key can be in the system's keychain, so a chosen way to sign in is trusted.
    return "selectedType" not in _text(own / "settings.json") + _text(project / ".gemini/settings.json")


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
