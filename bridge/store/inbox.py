"""Turn files: staged, committed, then renamed into place, so that each appears whole and once."""

import contextlib
import math
import os
from collections.abc import Callable
from pathlib import Path

from bridge.config.home import Home, json_names
from bridge.formats.turn import Turn
from bridge.store import files
from bridge.store.turns import Turns


class Inbox:
    def __init__(self, home: Home) -> None:
        self._home = home
        self.on_landing: list[Callable[[str], None]] = []
        self.in_a_run: set[str] = set()

    def path(self, turn_id: str) -> Path:
        return self._home.inbox / f"{turn_id}.json"

    def failed_path(self, turn_id: str) -> Path:
        return self._home.failed_turns / f"{turn_id}.json"

    def waiting(self) -> list[str]:
        return [name[:-5] for name in json_names(self._home.inbox)]

    def failed(self) -> list[str]:
        return [name[:-5] for name in json_names(self._home.failed_turns)]

    def stage(self, turn: Turn) -> Path:
        path = self._home.staged / f"{turn['id']}.{'wake' if turn['wake'] else 'quiet'}"
        try:
            files.write_synced(path, files.encode(turn))
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return path

    def deliver(self, staged: Path) -> None:
        """Only after the commit that gives the turn its messages."""
        wakes = staged.suffix == ".wake"
        if staged.exists():
            os.rename(staged, (self._home.inbox if wakes else self._home.quiet) / f"{staged.stem}.json")
        if wakes:
            self._landed(staged.stem)

    def sync(self) -> None:
        """Soon after `deliver`, or a power cut could bring a turn back. The host need not wait for it."""
        files.sync_folder(self._home.staged)

    def recover(self, turns: Turns) -> None:
        """Finishes what a crash left staged. Without its commit, a turn's messages are still waiting."""
        for name in sorted(os.listdir(self._home.staged)):
            staged = self._home.staged / name
            if turns.get(staged.stem):
                self.deliver(staged)
            else:
                staged.unlink()

    def finish(self, turn_id: str, asked_at: float = math.inf) -> None:
        """A request from before a turn failed was part of that failed run, and must not rob /retry."""
        for folder in (self._home.inbox, self._home.quiet, self._home.failed_turns):
            path = f"{folder}/{turn_id}.json"
            with contextlib.suppress(FileNotFoundError):
                if folder is not self._home.failed_turns or os.stat(path).st_ctime < asked_at:
                    os.unlink(path)
                return

    def fail(self, turn_id: str) -> None:
        if self.path(turn_id).exists():
            files.move(self.path(turn_id), self.failed_path(turn_id))

    def retry(self, turn_id: str) -> None:
        if self.failed_path(turn_id).exists():
            files.move(self.failed_path(turn_id), self.path(turn_id))
            self._landed(turn_id)

    def _landed(self, turn_id: str) -> None:
        for listener in self.on_landing:
            listener(turn_id)
