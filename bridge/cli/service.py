import argparse
import os
import plistlib
import re
import shlex
import shutil
import sys

from bridge.basics.faults import BadUsage
from bridge.basics.ids import folder_name
from bridge.config import settings
from bridge.config.home import Home

# A service starts with an empty environment. API keys are left out, since a unit is not a secret.
NETWORK = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
CARRIED = (*settings.TABLE, *NETWORK, "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME")

UNIT = """\
# To install it, and keep it up after you log out:
#   mkdir -p ~/.config/systemd/user
#   claw-bridge service --home {quoted_home} > ~/.config/systemd/user/{name}.service
#   systemctl --user enable --now {name}
#   loginctl enable-linger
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


def configure(parser: argparse.ArgumentParser) -> None:
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--systemd", action="store_false", dest="launchd", help="a user unit (the default on Linux)"
    )
    kind.add_argument("--launchd", action="store_true", help="a plist (the default on macOS)")
    parser.set_defaults(launchd=sys.platform == "darwin")


def run(home: Home, options: argparse.Namespace) -> None:
    current, _ = settings.load(home)
    if not str(home.root).isprintable():
        raise BadUsage(
            "The home's path has a control character, which a service file cannot hold. Rename it."
        )
    for program in (current.preset, *current.answer_cmd[:1], *current.wake_cmd[:1]):
        if program and not shutil.which(program):
            print(
                f"claw-bridge: {program} is not on this PATH, so the service will not find it.",
                file=sys.stderr,
            )
    folders = [os.path.abspath(folder) for folder in os.get_exec_path() if folder]
    environment = {"PATH": os.pathsep.join(dict.fromkeys([*folders, "/usr/bin", "/bin"]))}
    environment |= {name: os.environ[name] for name in CARRIED if name in os.environ}
    command = [sys.executable, "-P", "-m", "bridge", "run", "--home", str(home.root)]
    name = (
        f"claw-bridge-{re.sub('[^a-z0-9]', '', home.root.name.lower())[:20]}{folder_name(str(home.root))[:4]}"
    )
    print((_plist if options.launchd else _unit)(home, name, command, environment), end="")


def _unit(home: Home, name: str, command: list[str], environment: dict[str, str]) -> str:
    def quoted(word: str) -> str:
        escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("\n", "\\n")
        return f'"{escaped}"'

    program, *arguments = command  # systemd expands $ in arguments only
    return UNIT.format(
        name=name,
        quoted_home=shlex.quote(str(home.root)),
        command=" ".join([quoted(program), *(quoted(word).replace("$", "$$") for word in arguments)]),
        environment="\n".join(
            f"Environment={quoted(f'{key}={value}')}" for key, value in environment.items()
        ),
    )


def _plist(home: Home, name: str, command: list[str], environment: dict[str, str]) -> str:
    job = {
        "Label": name,
        "ProgramArguments": ["/bin/sh", "-c", LAUNCHD_WRAPPER, "claw-bridge", *command],
        "EnvironmentVariables": environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "StandardErrorPath": str(home.private / "service.log"),
    }
    return plistlib.dumps(job).decode().replace("<plist ", PLIST_NOTE.format(name=name) + "<plist ", 1)
