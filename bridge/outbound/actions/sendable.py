"""Which files a request may send. They are judged by where they really are, whatever links lead there."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from bridge.clawchat.media import SIZE_LIMIT
from bridge.config.home import Home
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure


def open_sendable(name: str, home: Home, roots: Sequence[Path]) -> BinaryIO:
    """Checks a file and opens it. The upload reads this descriptor, so a later swap of the path does nothing."""

    def refused(why: str) -> Failure:
        return Failure("file_refused", f"The file {shown(name)} {why}")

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
        if all(map(_is_named_private, within)) or _is_private(path, found, home):
            raise refused("is private: .env, .claw/ and turn files are never sent.")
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


def _is_named_private(path: Path) -> bool:
    """Judges by name alone, which covers another agent's home too."""
    return path.name.lower() == ".env" or ".claw" in (part.lower() for part in path.parts)


def _is_private(path: Path, found: os.stat_result, home: Home) -> bool:
    turn_folders = (home.inbox, home.quiet, home.failed_turns)
    if _is_one_of(found, [home.env_file]) or _is_one_of(path.parent.stat(), turn_folders):
        return True
    if any(_is_one_of(folder.stat(), [home.private]) for folder in path.parents):
        return True
    return found.st_nlink > 1 and _is_one_of(found, list(_private_files(home, turn_folders)))


def _private_files(home: Home, turn_folders: Sequence[Path]) -> Iterator[Path]:
    yield from home.private.rglob("*")
    for folder in turn_folders:
        yield from folder.glob("*.json")


def _is_one_of(found: os.stat_result, paths: Sequence[Path]) -> bool:
    return any(path.exists() and os.path.samestat(found, path.stat()) for path in paths)
