"""The files that a `send` takes with it: which may go, which need the owner's word, and uploading them."""

import hashlib
import io
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from bridge.basics.language import tr
from bridge.basics.running import in_own_thread
from bridge.clawchat import media
from bridge.clawchat.media import SIZE_LIMIT
from bridge.clawchat.rest import Rest, with_retries
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure
from bridge.formats.requests import Send
from bridge.outbound.secrets import Secrets
from bridge.rules.private import is_never_sent, is_private
from bridge.rules.showing import in_quotes
from bridge.rules.values import Attachment


class Inspected(NamedTuple):
    """A file as it is now: where it really is, its size and its SHA-256."""

    path: str
    size: int
    checksum: str


@dataclass(kw_only=True, repr=False, eq=False)
class Uploader:
    """Uploads a request's files. It checks them all first, so that a refused one leaves nothing half sent."""

    home: Home
    settings: LiveSettings
    rest: Rest
    secrets: Secrets

    async def reasons_to_ask(self, request: Send, chat_id: str | None) -> list[str]:
        """Says of each of a run's files that is private, or holds a secret, that it is so."""
        if not (request.files and self.secrets.is_from_a_run(request)):
            return []
        secret_in = self.secrets.file_checker()

        def reason_for(name: str) -> str:
            path = self.home.root / os.path.expanduser(name)
            with self._open(name, request, chat_id) as file:
                if is_private(str(path)) or is_private(os.path.realpath(path)):
                    return tr(
                        "{file} is a private file, of a kind that holds keys or passwords.",
                        file=in_quotes(path.name),
                    )
                secret = secret_in(file)
            return tr("{file} holds {secret}.", file=in_quotes(path.name), secret=secret) if secret else ""

        return await in_own_thread(lambda: list(filter(None, map(reason_for, request.files))))

    async def inspect(self, request: Send, chat_id: str | None) -> list[Inspected]:
        def of(name: str) -> Inspected:
            with self._open(name, request, chat_id) as file:
                path = os.path.realpath(self.home.root / os.path.expanduser(name))
                return Inspected(path, os.fstat(file.fileno()).st_size, _checksum(file))

        return await in_own_thread(lambda: list(map(of, request.files))) if request.files else []

    async def upload(self, request: Send, chat_id: str, approved: Sequence[str] | None) -> list[Attachment]:
        """Uploads the files. If the owner has approved them, each must have the checksum that it had then."""
        for name in request.files:
            self._open(name, request, chat_id).close()
        if approved is not None:
            for number, found in enumerate(await self.inspect(request, chat_id)):
                _require_same(request.files[number], [found.checksum], approved[number : number + 1])
        uploaded = []
        for number, name in enumerate(request.files):  # One is open at a time, to spare file descriptors.
            file = self._open(name, request, chat_id)
            if approved is not None:
                file = await in_own_thread(self._frozen, name, file, approved[number])
            with file:
                place = (self.rest, self.settings.now.media_url)
                uploaded.append(await with_retries(media.upload, *place, file, Path(name).name))
        return uploaded

    def _open(self, name: str, request: Send, chat_id: str | None) -> BinaryIO:
        """Opens a file. A model often leaves its work in the temporary folder, and may show that to its own chat.

        The pictures that it has answered with may go there too, even if the roots leave out the home.
        """
        roots = self.settings.file_roots(self.home)
        if request.run_in and request.run_in == chat_id:
            # The folder itself is not resolved, so a link in its place opens up nothing.
            roots += (self.home.downloads.resolve() / self.home.drawings.name,)
        if request.by_model and request.run_in == chat_id:
            roots += tuple(Path(folder).resolve() for folder in (tempfile.gettempdir(), "/tmp"))
        return open_sendable(name, self.home, roots)

    def _frozen(self, name: str, file: BinaryIO, checksum: str) -> BinaryIO:
        """Returns a checked copy of the file, since the agent could still write to it during the upload."""
        try:
            with file:
                copy = tempfile.TemporaryFile(dir=self.home.scratch)  # noqa: SIM115
                shutil.copyfileobj(file, copy)
            copy.seek(0)
            _require_same(name, [_checksum(copy)], [checksum])
        except OSError as error:
            raise _refused(name, f"cannot be copied: {error.strerror}.") from None
        return copy


def _checksum(file: BinaryIO) -> str:
    return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()


def _require_same(name: str, now: Sequence[str], approved: Sequence[str]) -> None:
    if now != approved:
        raise _refused(name, "has changed since the owner was asked. Ask again.")


def _refused(name: str, why: str) -> Failure:
    return Failure("file_refused", f"The file {shown(name)} {why}")


def open_sendable(name: str, home: Home, roots: Sequence[Path]) -> BinaryIO:
    """Checks a file by where it really is, whatever links lead there, and opens it.

    The upload reads this descriptor, so a later swap of the path does nothing.
    """

    refused = partial(_refused, name)

    try:
        # Without `strict`, a loop of links would end the resolving, and hide the links after it.
        path = Path(os.path.realpath(home.root / os.path.expanduser(name), strict=True))
        within = [path.relative_to(root) for root in roots if path.is_relative_to(root)]
        if not within:
            raise refused(
                f"is outside CLAW_FILE_ROOTS. Copy it into {roots[0]}, or set that to every folder that may be sent."
            )
        found = path.lstat()
        if not stat.S_ISREG(found.st_mode):
            raise refused("is not a plain file. Send a folder as an archive.")
        if all(is_never_sent(str(it)) for it in within) or _is_the_bridges_own(path, found, home):
            raise refused("is private: .env files, .claw/ and turn files are never sent.")
        if found.st_size > SIZE_LIMIT:
            raise Failure("too_large", f"The file {shown(name)} is over 100 MiB. Split or compress it.")
        if not found.st_size:
            raise refused("is empty, and the server refuses an empty file.")
        file = open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")  # noqa: SIM115
    except UnicodeError:
        raise refused("has a name that this locale cannot spell. Run the bridge in a UTF-8 locale.") from None
    except OSError as error:
        raise refused(f"cannot be read: {error.strerror}. A relative path starts at the home.") from None
    if not os.path.samestat(found, os.fstat(file.fileno())):
        file.close()
        raise refused("changed while it was being checked. Send it again.")
    return file


def _is_the_bridges_own(path: Path, found: os.stat_result, home: Home) -> bool:
    turn_folders = (home.inbox, home.quiet, home.failed_turns)
    if _is_one_of(found, [home.env_file]) or _is_one_of(path.parent.stat(), turn_folders):
        return True
    if any(_is_one_of(folder.stat(), [home.private]) for folder in path.parents):
        return True
    ours = chain(home.private.rglob("*"), *(folder.glob("*.json") for folder in turn_folders))
    return found.st_nlink > 1 and _is_one_of(found, ours)


def _is_one_of(found: os.stat_result, paths: Iterable[Path]) -> bool:
    return any(path.exists() and os.path.samestat(found, path.stat()) for path in paths)
