"""The identity and tokens of this home's agent. They live outside the database, so as to outlast it."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple, TypeVar

from bridge.basics.faults import NeedsPerson
from bridge.config.home import Home
from bridge.store import files

FORMAT = 1


class Device(NamedTuple):
    """The two random ids by which the server knows this installation."""

    device_id: str
    install_id: str


class Pairing(NamedTuple):
    """What a connect code gave us, as it is stored in `pairing.json`."""

    id: str
    base_url: str
    agent_id: str
    user_id: str
    owner_id: str
    owner_chat: str
    name: str
    behavior: str
    first_paired_at: float
    access_token: str
    refresh_token: str
    socket_device_id: str
    refresh_sent_at: float | None = None  # set while the answer to a refresh is not on disk


Record = TypeVar("Record", Device, Pairing)


def device(home: Home) -> Device:
    """Returns the device ids. They are stored before their first use, because the tokens are bound to them."""
    known = _load(home.device, Device)
    if known is None:
        known = Device(f"claw-bridge-{os.urandom(16).hex()}", os.urandom(16).hex())
        _save(home, home.device, known)
    return known


def load(home: Home) -> Pairing | None:
    return _load(home.pairing, Pairing)


def save(home: Home, pairing: Pairing) -> None:
    _save(home, home.pairing, pairing)


def require(home: Home, base_url: str) -> Pairing:
    pairing = load(home)
    if pairing is None:
        raise NeedsPerson(
            f"{home.root} is not paired. Get a connect code in the ClawChat app, then: claw-bridge init CODE"
        )
    if pairing.base_url != base_url:
        raise NeedsPerson(
            f"{home.root} is paired with {pairing.base_url}, not {base_url}. "
            "Set CLAW_BASE_URL back, or pair with the new server: claw-bridge pair CODE --new-agent"
        )
    return pairing


def retire(home: Home) -> Path:
    """Puts an earlier agent's things aside, so that a new agent neither reads nor answers them."""
    retired = home.private / "retired" / f"{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}"
    retired.mkdir(parents=True)
    database = sorted(home.private.glob(f"{home.database.name}*"))
    for path in (*database, home.staged, home.claims, home.inbox, home.outbox, home.pairing):
        if path.exists():
            files.move(path, retired / path.name)
    home.repair()
    return retired


def _load(path: Path, kind: type[Record]) -> Record | None:
    try:
        fields = dict(json.loads(path.read_bytes()))
        if fields.pop("format") > FORMAT:
            raise NeedsPerson(f"{path} is from a newer claw-bridge. Upgrade this one.")
        return kind(**fields)
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError):
        raise NeedsPerson(f"{path} is damaged. Restore it, or move it away and pair again.") from None


def _save(home: Home, path: Path, record: Device | Pairing) -> None:
    files.publish(path, files.encode({"format": FORMAT} | record._asdict()), home.scratch, 0o600)
