"""`desk on` and `desk off`: adding our hooks to Claude Code's user settings, and keeping all else in that file."""

import json
import os
import stat
from pathlib import Path

from bridge.basics.faults import Fault
from bridge.basics.untrusted import Json, object_in, text_in
from bridge.config import settings
from bridge.config.claude_files import OUR_HOOK, hook_command, settings_file
from bridge.config.home import Home
from bridge.desk.hook import EVENTS
from bridge.store import files
from bridge.store import pairing as pairings

WAITING_SECONDS = 86_400
QUICK_SECONDS = 10


def turn_on(home: Home) -> str:
    current, _ = settings.load(home)
    pairings.require(home, current.base_url)
    command = hook_command(home)
    path, document = _read()
    hooks = _without_ours(document.get("hooks", {}))
    for event in EVENTS:
        seconds = WAITING_SECONDS if event == "PermissionRequest" else QUICK_SECONDS
        hook = {"type": "command", "command": command, "timeout": seconds}
        hooks.setdefault(event, []).append({"hooks": [hook]})
    _write(path, document, document | {"hooks": hooks})
    is_disabled = document.get("disableAllHooks")
    warning = '\nThat file has "disableAllHooks", so they will not run.' if is_disabled else ""
    return (
        f"The hooks are in {path}. From now on, a prompt that has waited "
        f"{current.desk_seconds} s comes to your phone, as do the last words of longer work.{warning}"
    )


def turn_off() -> str:
    path, document = _read()
    if (hooks := _without_ours(document.get("hooks", {}))) == document.get("hooks", {}):
        return f"{path} has none of the bridge's hooks."
    edited = document | {"hooks": hooks}
    _write(path, document, {key: value for key, value in edited.items() if key != "hooks" or hooks})
    return f"Removed the bridge's hooks from {path}."


def _read() -> tuple[Path, Json]:
    path = settings_file()
    content = path.read_bytes() if path.exists() else b""
    try:
        document = json.loads(content) if content.strip() else {}
    except (ValueError, RecursionError) as error:
        raise Fault(f"{path} is not valid JSON ({error}), so it was left as it is. Mend it first.") from None
    hooks = document.get("hooks", {}) if isinstance(document, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in EVENTS):
        raise Fault(f'{path} must be an object, with a list for each event in "hooks". It was left as it is.')
    return path, document


def _without_ours(hooks: Json) -> Json:
    """Removes our hooks, of any home, and any entry or event that held nothing else."""
    kept = {}
    for event, entries in hooks.items():
        others = entries
        if event in EVENTS:
            others = [rest for entry in entries for rest in _rest_of(entry)]
        if others or others == entries:
            kept[event] = others
    return kept


def _rest_of(entry: object) -> list[object]:
    listed = object_in(entry).get("hooks")
    if not isinstance(listed, list):
        return [entry]
    others = [it for it in listed if OUR_HOOK not in text_in(it, "command")]
    return [object_in(entry) | {"hooks": others}] if others or not listed else []


def _write(path: Path, before: Json, after: Json) -> None:
    if after == before:
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise Fault(f"{path} is read-only, so it was left as it is.")
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    path.parent.mkdir(parents=True, exist_ok=True)
    content = json.dumps(after, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    files.publish(path, content, path.parent, mode)
    path.chmod(mode)
