"""What each hook does. They leave marks in `.claw/desk/`, by which one tells another what has happened since."""

import contextlib
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from bridge.basics import language
from bridge.basics.ids import folder_name
from bridge.basics.untrusted import Json, text_in
from bridge.config.claude_files import terminal_state
from bridge.config.home import Home
from bridge.desk.event import HookEvent
from bridge.store.hatch import Hatch
from bridge.store.status import is_running, read_status

if TYPE_CHECKING:
    from bridge.desk.relaying import Relay

EVENTS = (
    *("PermissionRequest", "PostToolUse", "PostToolUseFailure"),
    *("UserPromptSubmit", "Stop", "StopFailure", "SessionEnd"),
)
LOOK_SECONDS = 0.1
LISTEN_SECONDS = 4  # A `listen` in the background can start after the agent has stopped.
DIALOG_SECONDS = 5  # If no dialog has appeared by then, it may be waiting for this hook to end.


def run(home: Home) -> None:
    """Handles one event. A failure prints nothing, and so decides nothing."""
    event = HookEvent.read(sys.stdin.buffer.read())
    is_unattended = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
    if os.environ.get("CLAW_CHAT_ID") or is_unattended or not event.session:
        return
    with contextlib.suppress(Exception):
        if decision := _handle(home, event):
            print(json.dumps({"hookSpecificOutput": {"hookEventName": event.name, "decision": decision}}))


def _handle(home: Home, event: HookEvent) -> Json | None:
    home.desk.mkdir(exist_ok=True)
    session = folder_name(event.session)
    whose = "subagent" if event.is_subagents else "main"
    hatch = Hatch(home)
    is_attached = _is_attached(hatch)
    if is_attached:
        hatch.resting.unlink(missing_ok=True)
    if event.name == "PermissionRequest":
        mark = home.desk / f"{session}.{whose}.{event.call}.{os.getpid()}"
        # If the work came from the phone, that is where the owner is.
        return _relay_prompt(home, event, mark, 0 if is_attached and hatch.handed() else _desk_seconds(home))

    began = home.desk / f"{session}.began"
    took = -1.0
    with contextlib.suppress(FileNotFoundError):
        took = time.time() - began.stat().st_mtime
    over = "*" if event.name == "SessionEnd" else "main.*"
    if event.name.startswith("PostToolUse"):
        over = f"{whose}.{event.call}.*"
    for mark in home.desk.glob(f"{session}.{over}"):
        mark.unlink(missing_ok=True)

    if event.name == "UserPromptSubmit":
        began.touch()
    elif event.name.startswith("Stop") and not (is_attached and _has_answered(hatch)) and is_running(home):
        is_unanswered = is_attached and hatch.handed()
        if is_unanswered or took > _desk_seconds(home):
            _relay(home, event).tell_last_words()
    return None


def _relay(home: Home, event: HookEvent) -> "Relay":
    """Loads what speaks to the owner, in the language that the running bridge has for them."""
    from bridge.desk.relaying import Relay

    language.use(language.language_for(text_in(read_status(home), "language")) or language.ENGLISH)
    return Relay(home, event)


def _is_attached(hatch: Hatch) -> bool:
    if not (session := hatch.session()):
        return False
    from bridge.basics import ancestry

    program = ancestry.who_ran_us()
    return bool(program and program.id == session.terminal_id)


def _has_answered(hatch: Hatch) -> bool:
    """Returns whether the agent has stopped after an answer, so that its last words are only about listening again."""
    deadline = time.monotonic() + LISTEN_SECONDS
    while hatch.handed() and not hatch.answered.exists() and time.monotonic() < deadline:
        time.sleep(LOOK_SECONDS)
    has_answered = hatch.answered.exists()
    hatch.answered.unlink(missing_ok=True)
    hatch.resting.touch()
    return has_answered


def _desk_seconds(home: Home) -> int:
    from bridge.config import settings  # The hook that runs after each tool must not pay for reading `.env`.

    return settings.load(home)[0].desk_seconds


def _relay_prompt(home: Home, event: HookEvent, mark: Path, delay: float) -> Json | None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # Esc sends one. Each leaves by `finally`.
        signal.signal(number, lambda *_: sys.exit(0))
    mark.touch()
    try:
        prompt = Dialog(event.session, mark)
        due = time.monotonic() + delay
        while prompt.is_open() and (time.monotonic() < due or not prompt.has_appeared):
            time.sleep(LOOK_SECONDS)
        if not (prompt.is_open() and is_running(home)):
            return None

        return _relay(home, event).decision(prompt.is_open)
    finally:
        mark.unlink(missing_ok=True)


class Dialog:
    """Watches one prompt in the terminal. An answer there tells the hook nothing, so it goes by every other sign."""

    def __init__(self, session: str, mark: Path) -> None:
        self._session = session
        self._mark = mark
        self._parent = os.getppid()
        self._began = time.monotonic()
        self._was_waiting = False
        self.has_appeared = False

    def is_open(self) -> bool:
        status = terminal_state(self._session).get("status")
        if status is None and self._was_waiting:  # The terminal has gone.
            return False
        self._was_waiting |= status == "waiting"
        self.has_appeared = self._was_waiting or status is None
        is_on_its_way = not self._was_waiting and time.monotonic() < self._began + DIALOG_SECONDS
        is_there = status in (None, "waiting") or is_on_its_way
        return is_there and self._mark.exists() and os.getppid() == self._parent
