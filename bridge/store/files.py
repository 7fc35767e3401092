"""Files that are whole or absent, and renames that survive a power cut."""

import contextlib
import errno
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path

from bridge.basics.faults import NeedsPerson
from bridge.config.home import Home

_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)


def encode(document: object) -> bytes:
    return _ENCODER.encode(document).encode(errors="replace") + b"\n"


def sync(descriptor: int) -> None:
    """Saves a file to the drive. On macOS a plain fsync stops at the drive's cache, and not every disk can do more."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def write_synced(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Writes a file through to the disk. On ext4, XFS and Btrfs that also saves its name in its folder."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(content)
        file.flush()
        sync(file.fileno())


def sync_folder(folder: Path | str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def move(source: Path, target: Path) -> None:
    os.rename(source, target)
    sync_folder(target.parent)


def publish(path: Path, content: bytes, scratch: Path, mode: int = 0o666) -> None:
    """Writes a file under another name and renames it, so that it is never seen half written."""
    draft = scratch / f".{os.urandom(8).hex()}.tmp"
    try:
        write_synced(draft, content, mode)
        move(draft, path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def under(folder: Path, *, with_folders: bool = False) -> Iterator[tuple[Path, os.stat_result]]:
    """Yields each file below a folder, without following links. One that goes meanwhile is left out."""
    for parent, _, names in os.walk(folder):
        for name in ["", *names] if with_folders else names:
            with contextlib.suppress(OSError):
                yield (path := Path(parent, name)), path.lstat()


def delete(path: Path, top: Path) -> None:
    """Deletes a file, and its folder too if that is then empty and is not `top`."""
    path.unlink(missing_ok=True)
    if path.parent != top:
        with contextlib.suppress(OSError):
            path.parent.rmdir()


def require_one_file_system(home: Home) -> None:
    """Checks that files can be renamed between the folders. It tries, since two mounts can share a device."""
    for folder in (home.inbox, home.outbox):
        try:
            os.rename(home.scratch / "no-such-file", folder / "no-such-file")
        except OSError as error:
            if error.errno == errno.EXDEV or folder.stat().st_dev != home.scratch.stat().st_dev:
                raise NeedsPerson(
                    f"{folder} is not on the same mount as .claw/. Keep the whole home on one."
                ) from None
