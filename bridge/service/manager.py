"""Installing and removing a home's service, with systemd or launchd."""

import os
import shutil
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path

from bridge.basics.faults import Fault, NeedsPerson
from bridge.basics.machine import xdg_folder
from bridge.basics.text import one_line
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.service import files, variables
from bridge.store import lock
from bridge.store import pairing as pairings

PATIENCE = 60
STOP_SECONDS = 10
UNLOAD_SECONDS = 2


class Service(ABC):
    """One home's service, for the user who runs this."""

    program: str

    def __init__(self, home: Home) -> None:
        self.home = home
        self.name = files.name_of(home)

    @property
    def is_available(self) -> bool:
        return shutil.which(self.program) is not None

    @property
    @abstractmethod
    def path(self) -> Path: ...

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
        if is_update and lock.is_running(self.home):
            self._stop()
        if lock.is_running(self.home):  # It was started by hand, and the service would fail beside it.
            raise NeedsPerson(f"A bridge is already running in {self.home.root}. First run: claw-bridge stop")
        files.warn_of_gaps(settings)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(self.text())
        earlier, kept = variables.saved(self.home), variables.of_this_shell()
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
            ended = subprocess.run(
                [self.program, *words], stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE
            )
            problem = ended.returncode and (
                ended.stderr.decode(errors="replace") or f"status {ended.returncode}"
            )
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

    @property
    def path(self) -> Path:
        return xdg_folder("XDG_CONFIG_HOME", ".config") / f"systemd/user/{self.name}.service"

    def text(self) -> str:
        return files.unit(self.home)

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

    @property
    def path(self) -> Path:
        return Path.home() / f"Library/LaunchAgents/{self.name}.plist"

    def text(self) -> str:
        return files.plist(self.home)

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
        if protected := files.protected_folders(self.home, settings):
            advice += (
                f"\nmacOS keeps a service out of {' and '.join(protected)}. Move the folder that is there, or give "
                "/bin/sh Full Disk Access under Privacy & Security in System Settings."
            )
        return advice

    def _stop(self) -> None:
        self._boot_out()
        deadline = time.monotonic() + STOP_SECONDS  # launchctl does not wait for the process to end.
        while lock.is_running(self.home) and time.monotonic() < deadline:
            time.sleep(0.1)

    def _remove(self) -> None:
        self._boot_out()
        self.path.unlink()

    def _boot_out(self) -> None:
        # This fails if the service is not loaded.
        self._call("bootout", f"gui/{os.getuid()}/{self.name}", may_fail=True)


def for_this_machine(home: Home) -> Service:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)
