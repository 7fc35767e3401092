"""The file of each turn, and the folders that it moves between."""

import contextlib
import os
from pathlib import Path

from bridge.config.home import Home, json_names
from bridge.formats.turn import Turn
from bridge.store import files


class TurnFiles:
    """Writes, moves and deletes turn files. Every method is safe to repeat after a crash."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def path(self, turn_id: str) -> Path:
        return self._home.inbox / f"{turn_id}.json"

    def failed_path(self, turn_id: str) -> Path:
        return self._home.failed_turns / f"{turn_id}.json"

    def in_inbox(self) -> list[str]:
        return [name[:-5] for name in json_names(self._home.inbox)]

    def in_failed(self) -> list[str]:
        return [name[:-5] for name in json_names(self._home.failed_turns)]

    def staged(self) -> list[Path]:
        return sorted(self._home.staged.iterdir())

    def stage(self, turn: Turn) -> Path:
        """Writes the file where no host looks. Its suffix says which folder it is bound for."""
        path = self._home.staged / f"{turn['id']}.{'wake' if turn['wake'] else 'quiet'}"
        try:
            files.write_synced(path, files.encode(turn))
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return path

    def deliver(self, staged: Path) -> bool:
        """Renames a staged file into place, and returns whether it wakes the host."""
        wakes = staged.suffix == ".wake"
        if staged.exists():
            os.rename(staged, f"{self._home.inbox if wakes else self._home.quiet}/{staged.stem}.json")
        return wakes

    def sync_deliveries(self) -> None:
        files.sync_folder(self._home.staged)

    def delete(self, turn_id: str, asked_at: float) -> None:
        """Deletes the file, wherever it is.

        A file that went to `failed/` after `asked_at` stays. The request that asks was then a part of the
        failed run, and `/retry` still needs the turn.
        """
        for folder in (self._home.inbox, self._home.quiet, self._home.failed_turns):
            path = f"{folder}/{turn_id}.json"
            with contextlib.suppress(FileNotFoundError):
                if folder is not self._home.failed_turns or os.stat(path).st_ctime < asked_at:
                    os.unlink(path)
                return

    def move_to_failed(self, turn_id: str) -> None:
        if self.path(turn_id).exists():
            files.move(self.path(turn_id), self.failed_path(turn_id))

    def move_to_inbox(self, turn_id: str) -> None:
        if self.failed_path(turn_id).exists():
            files.move(self.failed_path(turn_id), self.path(turn_id))
