"""The one place where secrets are taken out of a run's words, and looked for in its files."""

import contextlib
import copy
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from dotenv import dotenv_values

from bridge.basics.language import phrase
from bridge.basics.running import in_own_thread
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.formats.requests import Request
from bridge.outbound.env_files import EnvFiles
from bridge.rules import masking
from bridge.rules.masking import Secret
from bridge.store.pairing import Pairing

LARGEST_FILE = 1 << 20
CHUNK = 1 << 20
OVERLAP = 16 << 10  # A secret or the start of a key may lie across two chunks.


class Secrets:
    """Gathers the secrets that a run could have read, and masks them by `rules/masking.py`.

    A secret is never forgotten while the bridge runs, since a model can quote one that has just been replaced.
    """

    def __init__(self, home: Home, settings: LiveSettings, pairing: Callable[[], Pairing | None]) -> None:
        self._home = home
        self._pairing = pairing
        self._settings = settings
        # A project stays here when it leaves the list, as a run may go on in it.
        self._visited: set[Path] = set()
        self._finder = EnvFiles()
        self._known = masking.secrets_in(os.environ)
        self._versions: dict[Path, object] = {home.env_file: None}  # of each file, when it was last read

    # Gathering

    def watch(self, env_files: Iterable[Path]) -> None:
        """Has these files read from now on, whenever they change."""
        for path in env_files:
            self._versions.setdefault(path, None)

    def watch_every_project(self) -> None:
        """Finds all the projects' `.env` files at once, for a program that has no event loop."""
        self.watch(self._files_of(self._settings.worked_in()))

    async def look_in(self, project: str | None) -> None:
        """Reads a project's `.env` files, new ones too. It also covers an attached folder and any new project."""
        settings = self._settings
        named = self._home.root / project if project else settings.now.workdir
        in_use = {named, settings.attached_folder or named}
        await self._visit(self._unvisited() | (in_use & self._visited))

    async def look_in_new_projects(self) -> None:
        """Reads the projects that have not been read yet, so that no message has to wait for that."""
        if unvisited := self._unvisited():
            await self._visit(unvisited)

    def _unvisited(self) -> set[Path]:
        return set(self._settings.worked_in()) - self._visited

    async def _visit(self, folders: set[Path]) -> None:
        self.watch(await in_own_thread(self._files_of, folders))
        self._visited |= folders
        self._refresh()

    def _files_of(self, projects: Iterable[Path]) -> list[Path]:
        return [path for project in projects for path in self._finder.of(project)]

    def _refresh(self) -> dict[str, Secret]:
        """Reads the files that have changed, and returns every secret by its value."""
        for path, last_read in self._versions.items():
            with contextlib.suppress(OSError):
                found = path.stat()
                version = (found.st_ino, found.st_size, found.st_ctime_ns)
                if version != last_read and path.is_file() and found.st_size <= LARGEST_FILE:
                    with path.open(encoding="utf-8-sig", errors="replace") as file:
                        variables = dotenv_values(stream=file, interpolate=False)
                    masking.add(self._known, masking.secrets_in(variables))
                    self._versions[path] = version
        if pairing := self._pairing():
            tokens = filter(None, (pairing.access_token, pairing.refresh_token))
            self._known |= dict.fromkeys(tokens, Secret("TOKEN"))
        return self._known

    def _found_in(self, text: str) -> dict[str, Secret]:
        found = ((value, secret) for value, secret in self._refresh().items() if value in text)
        return {value: secret for value, secret in found if not self._is_path_or_program(value)}

    def _is_path_or_program(self, value: str) -> bool:
        """Returns whether a value is no secret after all. A mask on it could hide what is touched or run."""
        if "\0" in value:
            return False
        paths = (os.path.join(project, os.path.expanduser(value)) for project in self._settings.worked_in())
        return any(map(os.path.lexists, paths)) or bool(shutil.which(value))

    # Masking

    def in_words(self, text: str) -> str:
        return masking.without_keys(masking.masked(text, self._found_in(text)))

    def in_question(self, text: str) -> str:
        return masking.without_keys(self.in_command(text))

    def in_command(self, text: str) -> str:
        """Masks a question about something that will run. A private key stays, as no mask may hide a command."""
        return masking.masked(text, self._found_in(text), in_question=True)

    def in_diff(self, diff: str) -> str:
        """Masks a diff. That puts a sign before each line, so a secret of several lines is masked line by line."""
        long = ((value, secret) for value, secret in self._refresh().items() if "\n" in value)
        lines = {line.strip(): secret for value, secret in long for line in value.split("\n")}
        wanted = {line: secret for line, secret in lines.items() if len(line) >= masking.LONG}
        return masking.masked(self.in_words(diff), wanted)

    def in_failure(self, text: str) -> str:
        """Masks a failure. Only a secret whose end is in the text is looked up in every project."""
        present = (value for value in self._refresh() if value[-masking.SHORTEST :] in text)
        values = [value for value in present if not self._is_path_or_program(value)]
        return masking.without_keys(masking.masked_failure(text, values))

    def is_from_a_run(self, request: Request) -> bool:
        """Returns whether a request is a model's. A script's is neither masked nor looked through.

        While a session is attached, any request may be its own, and nothing marks it as such.
        """
        settings = self._settings
        return bool(
            settings.attached_folder or request.run_in or (request.target.turn and settings.now.runs_a_host)
        )

    def in_request(self, request: Request) -> Request:
        """Returns the request with all its words masked. A terminal's question may be about a command."""
        mask = self.in_words
        if request.asks_owner:
            mask = self.in_command if request.terminal else self.in_question
        request = copy.copy(request)
        for key, value in vars(request).items():
            if request.keys[key].is_words:
                setattr(request, key, mask(value) if isinstance(value, str) else [*map(mask, value)])
        return request

    # Files

    def file_checker(self) -> Callable[[BinaryIO], str]:
        """Returns a function that names a secret or a private key in a file, and is safe to call on a thread."""
        secrets = {value: secret for value, secret in self._refresh().items() if secret.is_distinctive}

        def secret_in(file: BinaryIO) -> str:
            window = b""
            while chunk := file.read(CHUNK):
                window = window[-OVERLAP:] + chunk.replace(b"\0", b"")  # That finds them in UTF-16 too.
                for value, secret in secrets.items():
                    if value.encode(errors="replace") in window and not self._is_path_or_program(value):
                        return phrase("the secret ${name}", name=secret.name)
                if masking.has_key(window.decode("latin-1")):
                    return phrase("a private key")
            return ""

        return secret_in
