"""A home's service with systemd or launchd: the text of its file, and installing and removing it."""

import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path

from bridge.basics.faults import BadUsage, Fault, NeedsPerson
from bridge.basics.ids import folder_name
from bridge.basics.untrusted import one_line
from bridge.config.home import OWN_PROGRAM, Home, xdg_folder
from bridge.config.settings import Settings
from bridge.service import variables
from bridge.store import pairing as pairings
from bridge.store.status import is_running

# macOS keeps these from a service until the owner allows it.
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

PATIENCE = 60
STOP_SECONDS = 10
UNLOAD_SECONDS = 2


def warn_of_gaps(current: Settings) -> None:
    """Says what this shell has, or lacks, that would keep the service's host from working."""
    hosts = (current.acp_cmd or [current.preset], current.answer_cmd, current.wake_cmd)
    for program in (command[0] for command in hosts if command):
        if program and not shutil.which(program):
            warning = f"{program} is not on this PATH, so the service will not find it."
            print(f"claw-bridge: {warning}", file=sys.stderr)


class Service(ABC):
    """One home's service, for the user who runs this."""

    program: str

    def __init__(self, home: Home) -> None:
        self.home = home
        plain = re.sub("[^a-z0-9]", "", home.root.name.lower())
        self.name = f"claw-bridge-{plain[:20]}{folder_name(str(home.root))[:4]}"
        self.path = self._path()

    @abstractmethod
    def _path(self) -> Path: ...

    def _command(self) -> list[str]:
        if not str(self.home.root).isprintable():
            raise BadUsage("The home's path has a control character, which no service file holds. Rename it.")
        return [*OWN_PROGRAM, "run", "--service", "--home", str(self.home.root)]

    @abstractmethod
    def text(self) -> str: ...

    @abstractmethod
    def _start(self, is_update: bool, settings: Settings) -> str:
        """Starts it, and returns what the user should know."""

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _remove(self) -> None: ...

    def install(self, settings: Settings) -> str:
        """Writes the file and starts the service. Run again, it replaces both, which is how to upgrade."""
        pairings.require(self.home, settings.base_url)
        is_update = self.path.exists()
        if is_update and is_running(self.home):
            self._stop()
        if is_running(self.home):  # It was started by hand, and the service would fail beside it.
            raise NeedsPerson(f"A bridge is already running in {self.home.root}. First run: claw-bridge stop")
        warn_of_gaps(settings)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(self.text())
        earlier = variables.saved(self.home)
        kept = variables.of_this_shell()
        variables.save(self.home, kept)
        try:
            advice = self._start(is_update, settings)
        except Fault:
            if not is_update:
                self.path.unlink()
                self.home.service_variables.unlink()
            raise
        lines = [
            f"Installed {self.path}, and started it.",
            f"It keeps these from this shell, in {self.home.service_variables}: {', '.join(kept)}",
        ]
        if lost := sorted(earlier.keys() - kept.keys()):
            lines.append(f"It no longer has these, which this shell lacks: {', '.join(lost)}")
        return "\n".join([*lines, advice])

    def uninstall(self) -> str:
        if is_installed := self.path.exists():
            self._remove()
        self.home.service_variables.unlink(missing_ok=True)
        if not is_installed:
            return f"No service is installed for {self.home.root}."
        return f"Stopped the service, and removed {self.path} and the variables that it kept."

    def _call(self, *words: str, may_fail: bool = False) -> None:
        try:
            ended = subprocess.run([self.program, *words], input=b"", capture_output=True, timeout=PATIENCE)
            said = ended.stderr.decode(errors="replace") or f"status {ended.returncode}"
            problem = said if ended.returncode else ""
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
        if problem and not may_fail:
            raise Fault(
                f"`{self.program} {' '.join(words)}` failed: {one_line(problem)}. "
                "Try it from a login session, or start the bridge yourself with: claw-bridge run"
            )


class Systemd(Service):
    """A user unit."""

    program = "systemctl"

    def _path(self) -> Path:
        return xdg_folder("XDG_CONFIG_HOME", ".config") / f"systemd/user/{self.name}.service"

    def text(self) -> str:
        def quoted(word: str) -> str:
            escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("\n", "\\n")
            return f'"{escaped}"'

        program, *arguments = self._command()  # systemd expands $ in arguments only
        command = " ".join([quoted(program), *(quoted(word).replace("$", "$$") for word in arguments)])
        pairs = variables.for_anyone_to_read().items()
        environment = "\n".join(f"Environment={quoted(f'{key}={value}')}" for key, value in pairs)
        home = shlex.quote(str(self.home.root))
        return UNIT.format(name=self.name, quoted_home=home, command=command, environment=environment)

    def _start(self, is_update: bool, settings: Settings) -> str:
        self._call("--user", "daemon-reload")
        if is_update:
            self._call("--user", "restart", self.path.name)
        self._call("--user", "enable", "--now", self.path.name)
        return f"Its log: journalctl --user -u {self.name} -f\nTo keep it up after you log out: loginctl enable-linger"

    def _stop(self) -> None:
        self._call("--user", "stop", self.path.name)

    def _remove(self) -> None:
        self._call("--user", "disable", "--now", self.path.name)
        self.path.unlink()
        self._call("--user", "daemon-reload")


class Launchd(Service):
    """A launch agent."""

    program = "launchctl"

    def _path(self) -> Path:
        return Path.home() / f"Library/LaunchAgents/{self.name}.plist"

    def text(self) -> str:
        job = {
            "Label": self.name,
            "ProgramArguments": ["/bin/sh", "-c", LAUNCHD_WRAPPER, "claw-bridge", *self._command()],
            "EnvironmentVariables": variables.for_anyone_to_read(),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "StandardErrorPath": str(self.home.service_log),
        }
        note = PLIST_NOTE.format(name=self.name)
        return plistlib.dumps(job).decode().replace("<plist ", f"{note}<plist ", 1)

    def _start(self, is_update: bool, settings: Settings) -> str:
        if is_update:
            self._boot_out()
        bootstrap = ("bootstrap", f"gui/{os.getuid()}", str(self.path))
        try:
            self._call(*bootstrap)
        except Fault:  # It can fail while the last one is still being unloaded.
            time.sleep(UNLOAD_SECONDS)
            self._call(*bootstrap)
        advice = f"It runs while you are logged in. Its log is {self.home.service_log}."
        used = (self.home.root, settings.workdir, *settings.projects)
        user = Path.home().resolve()
        protected = (it for it in PROTECTED_ON_MACOS if any(path.is_relative_to(user / it) for path in used))
        if named := " and ".join(f"~/{it}" for it in protected):
            advice += (
                f"\nmacOS keeps a service out of {named}. Move the folder that is there, or give "
                "/bin/sh Full Disk Access under Privacy & Security in System Settings."
            )
        return advice

    def _stop(self) -> None:
        self._boot_out()
        deadline = time.monotonic() + STOP_SECONDS  # launchctl does not wait for the process to end.
        while is_running(self.home) and time.monotonic() < deadline:
            time.sleep(0.1)

    def _remove(self) -> None:
        self._boot_out()
        self.path.unlink()

    def _boot_out(self) -> None:
        # This fails if the service is not loaded.
        self._call("bootout", f"gui/{os.getuid()}/{self.name}", may_fail=True)


def for_this_machine(home: Home) -> Service:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)
