"""The commands by which an agent that is already open joins and leaves. `listening` has the one that it waits in."""

import contextlib
import errno
import os
import time
from argparse import Namespace
from collections.abc import Callable

from bridge.agents import clis
from bridge.agents.clis.cli import HOLDS_THE_TERMINAL
from bridge.basics import ancestry
from bridge.basics.ancestry import Program
from bridge.basics.faults import NeedsPerson
from bridge.basics.ids import new_id
from bridge.basics.untrusted import one_line
from bridge.cli import briefing, whereabouts
from bridge.config import settings
from bridge.config.home import Home
from bridge.config.settings import PRESETS
from bridge.store.hatch import HERE_DOCUMENT, Hatch, OpenSession, sentence_to_attach
from bridge.store.status import is_running, read_status

PATIENCE = 15
LOOK_EVERY = 0.05
# If one of these ran the command, then a person typed it.
TERMINALS = (
    "tmux",
    "screen",
    "zellij",
    "sshd",
    "mosh-server",
    "login",
    "su",
    "systemd",
    "init",
    "launchd",
    "xterm",
    "gnome-terminal",
    "ptyxis",
    "konsole",
    "kitty",
    "alacritty",
    "wezterm",
    "ghostty",
    "foot",
    "iterm",
    "terminal",
)
SANDBOXED = (
    "A sandbox keeps this command from the bridge. Run this one command again outside the sandbox, "
    "and ask your user to allow that."
)
ANY_AGENT = f"Allow claw-bridge for this session. {HOLDS_THE_TERMINAL}"

locate_attach = locate_detach = whereabouts.locate


def attach(home: Home, options: Namespace) -> None:
    program = _require_a_way(home)
    hatch = Hatch(home)
    session, before_leaving = _describe(program)
    current = hatch.session()
    try:
        whereabouts.leave_word(program, home)
        if not (
            current and current._replace(id=session.id, after_n=0) == session
        ):  # If it is, it has only forgotten.
            hatch.put_wish(session)
            if not _comes_true(home, lambda: (it := hatch.last_session()) and it.id == session.id):
                hatch.drop_wish(session)
                raise NeedsPerson("The bridge did not respond. If it is from before an upgrade, restart it.")
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM):  # A full disk is no sandbox.
            raise
        raise NeedsPerson(f"{SANDBOXED} ({error.strerror}: {error.filename})") from None
    in_force = settings.load(home)[0]
    has_desk = session.has_desk(home)
    hears_guests = bool(read_status(home).get("groups")) and not in_force.runs_a_host
    print(
        briefing.on_attaching(home, session, before_leaving, has_desk=has_desk, hears_guests=hears_guests),
        end="",
    )


def _require_a_way(home: Home) -> Program:
    """Returns the program that is to attach, unless something is in the way."""
    if os.environ.get("CLAW_CHAT_ID") or os.environ.get("CLAW_TURN"):
        raise NeedsPerson("The bridge itself started this session, so it has the chat already. Just answer.")
    if not is_running(home):
        if not home.pairing.exists():
            raise NeedsPerson(
                f"{home.root} is not paired. Pass --home, or have your user run: claw-bridge init CODE"
            )
        raise NeedsPerson(
            f"No bridge is running in {home.root}. Have your user start it with: claw-bridge run"
        )
    program = ancestry.who_ran_us()
    bridge = read_status(home).get("pid")
    if not (program and os.access(home.private, os.W_OK)) or (bridge and not ancestry.can_see_bridge(bridge)):
        raise NeedsPerson(SANDBOXED)
    name = program.name.lower()
    if any(name == it or name.startswith((f"{it}:", f"{it}-", f"{it}server")) for it in TERMINALS):
        raise NeedsPerson(f"This is for your agent to run. Say to it: {sentence_to_attach(home)}")
    return program


def _describe(program: Program) -> tuple[OpenSession, str]:
    """Returns the session, and what its owner must know before they leave."""
    name = one_line(program.name, 40)
    session = OpenSession(
        id=new_id(),
        cli=name,
        title=name,
        folder=os.path.realpath(os.getcwd()),
        terminal_id=program.id,
        text_as=HERE_DOCUMENT,
        run_listen="Run it in the foreground, with a timeout of 24 hours or the longest that you can give.",
    )
    for preset in PRESETS:
        if (cli := clis.named(preset)).title and cli.is_this(program):
            return cli.as_session(session._replace(cli=preset, title=cli.title), program), cli.before_leaving
    return session, ANY_AGENT


def _comes_true(home: Home, condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline and is_running(home):
        time.sleep(LOOK_EVERY)
    return bool(condition())


def detach(home: Home, options: Namespace) -> None:
    hatch = Hatch(home)
    if not (session := hatch.session()):
        print("No session is attached.")
        return
    hatch.put_wish(session.id)
    with contextlib.suppress(OSError):
        _comes_true(home, lambda: hatch.wish() != session.id)
    print(f"{session.name} is detached.")
