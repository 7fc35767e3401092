"""The text of a systemd unit or a launchd plist that runs one home's bridge."""

import plistlib
import re
import shlex
import shutil
import sys
from pathlib import Path

from bridge.basics.faults import BadUsage
from bridge.basics.ids import folder_name
from bridge.basics.machine import OWN_PROGRAM
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.service import variables

PROTECTED_ON_MACOS = ("Desktop", "Documents", "Downloads", "Library/Mobile Documents")

UNIT = """\
# To install it: claw-bridge service --install --home {quoted_home}
# That saves it as ~/.config/systemd/user/{name}.service, and runs: systemctl --user enable --now {name}
# It also saves this shell's logins in the home, as this file must hold none.
# To keep it up after you log out: loginctl enable-linger
# Its log: journalctl --user -u {name} -f

[Unit]
Description=claw-bridge for ClawChat
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{environment}
Restart=on-failure
RestartSec=5
# 2 is a bad setting and 3 needs a person. Starting again would cure neither.
RestartPreventExitStatus=2 3
# A command that runs out of memory must not take the bridge with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""

PLIST_NOTE = """\
<!-- To install it, save this as ~/Library/LaunchAgents/{name}.plist, then run:
       launchctl bootstrap gui/$(id -u) ~/Library/LaunchAgents/{name}.plist
     It runs while you are logged in. To keep it up after you log out, add a UserName key and
     install it in /Library/LaunchDaemons instead. Its log is .claw/service.log in the home. -->
"""
# launchd can only tell 0 from the rest, so the two statuses that must not restart become 0.
LAUNCHD_WRAPPER = (
    "\"$@\" & child=$!; trap 'kill $child; wait $child; exit 0' TERM INT; "
    "wait $child; status=$?; case $status in 2|3) exit 0;; esac; exit $status"
)


def name_of(home: Home) -> str:
    return (
        f"claw-bridge-{re.sub('[^a-z0-9]', '', home.root.name.lower())[:20]}{folder_name(str(home.root))[:4]}"
    )


def warn_of_gaps(current: Settings) -> None:
    """Says what this shell has, or lacks, that would keep the service's host from working."""
    for program in (
        *(current.acp_cmd[:1] or [current.preset]),
        *current.answer_cmd[:1],
        *current.wake_cmd[:1],
    ):
        if program and not shutil.which(program):
            print(
                f"claw-bridge: {program} is not on this PATH, so the service will not find it.",
                file=sys.stderr,
            )


def protected_folders(home: Home, current: Settings) -> list[str]:
    """Returns the folders in use that macOS keeps from a service until the owner allows it."""
    used = (home.root, current.workdir, *current.projects)
    return [
        f"~/{it}"
        for it in PROTECTED_ON_MACOS
        if any(path.is_relative_to(Path.home().resolve() / it) for path in used)
    ]


def _command(home: Home) -> list[str]:
    if not str(home.root).isprintable():
        raise BadUsage(
            "The home's path has a control character, which a service file cannot hold. Rename it."
        )
    return [*OWN_PROGRAM, "run", "--service", "--home", str(home.root)]


def unit(home: Home) -> str:
    def quoted(word: str) -> str:
        escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("\n", "\\n")
        return f'"{escaped}"'

    program, *arguments = _command(home)  # systemd expands $ in arguments only
    return UNIT.format(
        name=name_of(home),
        quoted_home=shlex.quote(str(home.root)),
        command=" ".join([quoted(program), *(quoted(word).replace("$", "$$") for word in arguments)]),
        environment="\n".join(
            f"Environment={quoted(f'{key}={value}')}" for key, value in variables.for_anyone_to_read().items()
        ),
    )


def plist(home: Home) -> str:
    name = name_of(home)
    job = {
        "Label": name,
        "ProgramArguments": ["/bin/sh", "-c", LAUNCHD_WRAPPER, "claw-bridge", *_command(home)],
        "EnvironmentVariables": variables.for_anyone_to_read(),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "StandardErrorPath": str(home.service_log),
    }
    return plistlib.dumps(job).decode().replace("<plist ", PLIST_NOTE.format(name=name) + "<plist ", 1)
