"""Requests that have left `outbox/` and are not finished.

A claim is a folder, `.claw/claims/ID/`, that holds the request under its own name and a journal of the
steps that must not be repeated. Message ids follow from ID, so every retry reuses them.

A power cut must not give a message that has gone out new ids, so a claim is synced before it is carried out. Only a
plain send need not wait for that. Its folder is `ID.SEED`, and its ids follow from SEED, which is made from its file.
"""

import contextlib
import json
import os
import shutil
import stat
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bridge.basics.ids import new_id
from bridge.basics.untrusted import Json, object_at
from bridge.config.home import Home
from bridge.formats.receipt import Receipt
from bridge.store import files

JOURNAL = ".journal"  # no request's name starts with a dot


class CallNote(NamedTuple):
    """How far one REST call has got. With no stage, the call is still to be made."""

    stage: Literal["calling", "pending", "done"] | None = None
    result: object = None  # the server's data, once done
    attempt: int = 0  # differs each time that the owner's approval asks for the call again
    request_id: str = ""  # the approval card, while pending
    lapses_at: float = 0
    seen: int = 0  # the last verdict that was stored before the call was made


class Claim:
    """One request that the bridge has taken over, with its journal."""

    __slots__ = ("_home", "folder", "id", "journal", "name", "seed")

    def __init__(self, home: Home, folder_name: str, name: str, journal: dict[str, Any]) -> None:
        self._home = home
        self.folder = f"{home.claims}/{folder_name}"
        self.id, _, self.seed = folder_name.partition(".")
        self.name = name
        self.journal = journal

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def has_called(self) -> bool:
        """Whether the server has been asked. If so, the request goes on to its end, whatever has changed."""
        return any(key.startswith("call ") for key in self.journal)

    @property
    def is_approved(self) -> bool:
        """Whether the owner was shown the request, and said yes."""
        return "approved" in self.journal

    @property
    def shown_files(self) -> list[str] | None:
        """The checksums of the request's files as they were when the owner was asked."""
        return self.journal.get("shown_files")

    @property
    def has_final_receipt(self) -> bool:
        receipt = {} if self.journal.get("superseded") else object_at(self._home.receipts / self.name)
        return receipt.get("status") in ("sent", "silent", "done", "failed")

    def note(self, key: str, value: object) -> None:
        journal = self.journal | {"name": self.name, key: value}
        files.publish(Path(self.folder, JOURNAL), json.dumps(journal).encode(), self._home.scratch)
        self.journal = journal

    def sync(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # It has ended meanwhile.
            files.sync_folder(self.folder)

    def write_receipt(self, receipt: Receipt) -> None:
        """Writes the receipt, unless a newer request has taken this name."""
        if not self.journal.get("superseded"):
            content = files.encode({"format": 1, **receipt})
            files.publish(self._home.receipts / self.name, content, self._home.scratch)


class Claims:
    """Moves requests out of `outbox/`, and ends each with a receipt."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._last_id = ""
        self._newest: dict[str, Claim] = {}  # by name
        # Two files can look alike within one tick of the disk's clock, and only the first may have that seed.
        self._recent_seeds: deque[str] = deque(maxlen=256)

    def recover(self) -> list[Claim]:
        """Returns the claims that a crash or a stop left, oldest first."""
        unfinished = []
        for folder_name in sorted(name for name in os.listdir(self._home.claims) if name[0] != "."):
            folder = self._home.claims / folder_name
            names = os.listdir(folder)
            journal = json.loads((folder / JOURNAL).read_bytes()) if JOURNAL in names else {}
            name = next((name for name in names if name != JOURNAL), journal.get("name", ""))
            claim = Claim(self._home, folder_name, name, journal)
            self._last_id = claim.id
            if "failure" in journal:
                self.fail(claim, journal["failure"])
            elif name in names:
                self._newest[name] = claim
                unfinished.append(claim)
            else:
                shutil.rmtree(folder)
        for claim in unfinished:
            if shared := claim.journal.get("shared"):
                self.end(claim, shared["receipt"], [it for it in unfinished if it.id in shared["with"]])
        return [claim for claim in unfinished if os.path.exists(claim.folder)]

    def named(self, name: str) -> Claim | None:
        """Returns the newest unfinished claim of that name."""
        return self._newest.get(name)

    def take(self, name: str, seed: str = "") -> Claim | None:
        """Claims a file in `outbox/`. Returns None if the host took it back first."""
        if older := self._newest.get(name):
            older.note("superseded", True)
        self._clear_receipt(name)
        self._last_id = folder_name = new_id(self._last_id)
        if seed and seed not in self._recent_seeds:
            self._recent_seeds.append(seed)
            folder_name += f".{seed}"
        claim = Claim(self._home, folder_name, name, {})
        os.mkdir(claim.folder)
        try:
            os.rename(f"{self._home.outbox}/{name}", claim.path)
        except OSError as error:
            os.rmdir(claim.folder)
            if isinstance(error, FileNotFoundError):
                return None
            raise
        self._newest[name] = claim
        return claim

    def end(self, claim: Claim, receipt: Receipt, copies: Sequence[Claim]) -> None:
        """Gives one receipt to a claim and its copies. The claim notes them and goes last, so none is left to send."""
        if copies and "shared" not in claim.journal and os.path.exists(claim.folder):
            claim.note("shared", {"receipt": receipt, "with": [it.id for it in copies]})
        end_one = self.fail if receipt["status"] == "failed" else self.finish
        for it in (*copies, claim):
            end_one(it, receipt)

    def finish(self, claim: Claim, receipt: Receipt) -> None:
        claim.write_receipt(receipt)
        Path(claim.path).unlink(missing_ok=True)  # Without its journal, the request would start again.
        self._drop(claim)

    def hand_back(self, claim: Claim, more: Json) -> None:
        """Returns a request to `outbox/` with more keys. It moves by a rename, so it is never in both places."""
        if os.path.exists(claim.path):
            written = os.stat(claim.path)
            request = json.loads(Path(claim.path).read_bytes()) | more
            files.publish(Path(claim.path), files.encode(request), self._home.scratch)
            os.utime(claim.path, ns=(written.st_atime_ns, written.st_mtime_ns))
            is_taken = claim.journal.get("superseded") or os.path.lexists(self._home.outbox / claim.name)
            if not claim.journal.get("superseded"):
                self._clear_receipt(claim.name)
            files.move(Path(claim.path), self._home.outbox / (f"{claim.id}.json" if is_taken else claim.name))
        self._drop(claim)

    def _drop(self, claim: Claim) -> None:
        with contextlib.suppress(FileNotFoundError):
            if claim.journal:
                Path(claim.folder, JOURNAL).unlink(missing_ok=True)
            os.rmdir(claim.folder)
        if self._newest.get(claim.name) is claim:
            del self._newest[claim.name]

    def fail(self, claim: Claim, receipt: Receipt) -> None:
        """Moves a request to `failed/`. The failure is noted first, so that a restart does not send it."""
        if os.path.exists(claim.folder) and "failure" not in claim.journal:
            claim.note("failure", receipt)
        if os.path.lexists(claim.path):
            kept = self._home.failed_requests / claim.name
            if os.path.lexists(kept):
                kept = kept.with_name(f"{claim.name[:-5][:50]}.{claim.id}.json")
            self._keep_code(kept.name, receipt)
            files.move(Path(claim.path), kept)
        self.finish(claim, receipt)

    def _keep_code(self, name: str, receipt: Receipt) -> None:
        """Notes why a request failed. Its receipt expires, or gives way to a namesake's, while the request stays."""
        self._home.failure_codes.mkdir(exist_ok=True)
        content = files.encode({"code": receipt["error"]["code"]})
        files.publish(self._home.failure_codes / name, content, self._home.scratch)

    def _clear_receipt(self, name: str) -> None:
        receipt = f"{self._home.receipts}/{name}"
        if os.path.lexists(receipt):
            is_folder = stat.S_ISDIR(os.lstat(receipt).st_mode)
            shutil.rmtree(receipt) if is_folder else os.unlink(receipt)
