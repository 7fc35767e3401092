"""The one place where secrets are taken out of a run's words."""

import contextlib
import copy
import os
from collections.abc import Callable
from pathlib import Path

from dotenv import dotenv_values

from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.formats.requests import Request
from bridge.rules import masking
from bridge.store.pairing import Pairing

LARGEST_FILE = 1 << 20


class Secrets:
    """Gathers the secrets that a run could have read, and masks them by `rules/masking.py`.

    A secret is never forgotten while the bridge runs, since a model can quote one that has just been replaced.
    """

    def __init__(self, home: Home, settings: Settings, pairing: Callable[[], Pairing | None]) -> None:
        self._pairing = pairing
        self._runs_a_host = settings.runs_a_host
        self._projects = (settings.workdir, *settings.projects)
        self._names = masking.secrets_in(os.environ)  # by value
        self._read_as: dict[Path, object] = {}
        self.env_files = [home.env_file]
        self.env_files += (it / name for it in self._projects for name in (".env", ".env.local"))

    def in_words(self, text: str, *, in_question: bool = False) -> str:
        """Masks the secrets in a text. One that is also a path stays, or a mask could hide what is touched."""
        found = {value: name for value, name in self.refresh().items() if value in text}
        secrets = {value: name for value, name in found.items() if not self._is_path(value)}
        return masking.masked(text, secrets, in_question=in_question)

    def in_diff(self, diff: str) -> str:
        """Masks a diff. That puts a sign before each line, so a secret of several lines is masked line by line."""
        long = ((value, name) for value, name in self.refresh().items() if "\n" in value)
        lines = {line.strip(): name for value, name in long for line in value.split("\n")}
        return masking.masked(self.in_words(diff), lines)

    def in_failure(self, text: str) -> str:
        return masking.masked_failure(text, self.refresh())

    def in_request(self, request: Request) -> Request:
        """Returns a run's request with all its words masked. A script's is left as it is."""
        if not (request.run_in or (request.target.turn and self._runs_a_host)):
            return request
        request = copy.copy(request)
        for key, value in vars(request).items():
            if request.keys[key].is_words:
                texts = [value] if isinstance(value, str) else value
                texts = [self.in_words(text, in_question=request.asks_owner) for text in texts]
                setattr(request, key, texts[0] if isinstance(value, str) else texts)
        return request

    def refresh(self) -> dict[str, str]:
        """Reads the files that have changed, and returns the name of every secret by its value."""
        for path in self.env_files:
            with contextlib.suppress(OSError):
                found = path.stat()
                version = (found.st_ino, found.st_size, found.st_ctime_ns)
                if path.is_file() and found.st_size <= LARGEST_FILE and self._read_as.get(path) != version:
                    with path.open(encoding="utf-8-sig", errors="replace") as file:
                        self._names |= masking.secrets_in(dotenv_values(stream=file, interpolate=False))
                    self._read_as[path] = version
        if pairing := self._pairing():
            self._names |= dict.fromkeys(filter(None, (pairing.access_token, pairing.refresh_token)), "TOKEN")
        return self._names

    def _is_path(self, value: str) -> bool:
        paths = (os.path.join(it, os.path.expanduser(value)) for it in self._projects)
        return "\0" not in value and any(map(os.path.lexists, paths))
