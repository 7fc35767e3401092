import contextlib
import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from bridge.basics.faults import BadUsage, Fault, NeedsPerson
from bridge.basics.ids import folder_name
from bridge.basics.untrusted import one_line
from bridge.clawchat import connect_codes
from bridge.config import settings
from bridge.config.home import Home, default_home, find_home, here, named_home
from bridge.store import files
from bridge.store import pairing as pairings
from bridge.store.pairing import Pairing
from bridge.store.status import hold_lock


def configure_pair(parser: ArgumentParser) -> None:
    parser.add_argument("code", metavar="CODE", help="from the app; it lasts 45 minutes and works once")
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--same-agent", action="store_true", help="if paired: keep the agent and its history")
    again.add_argument("--new-agent", action="store_true", help="if paired: put those aside and start anew")


def locate(options: Namespace) -> Home:
    """A first pairing makes a home of the working directory, as it would with no default home."""
    is_first = not (options.same_agent or options.new_agent)
    return named_home(options.home) or (here() if is_first else find_home(None))


def pair(home: Home, options: Namespace) -> None:
    current, warnings = settings.load(home)
    for warning in warnings:
        print(warning, file=sys.stderr)
    code = connect_codes.tidy_code(options.code)
    hides_default = not named_home(options.home) and default_home().pairing.exists()
    with _undone_if_refused(home) if hides_default else contextlib.nullcontext():
        pairing = redeem(home, current.base_url, code, options.same_agent, options.new_agent)
    where = f" --home {home.root}" if options.home else ""
    print(f"Paired as {one_line(pairing.name)}. Start the bridge with: claw-bridge run{where}")


@contextlib.contextmanager
def _undone_if_refused(home: Home) -> Iterator[None]:
    """Removes the folders made for a code that was never spent, since they would hide the default home here."""
    made = [folder for folder in (home.private, home.inbox, home.outbox) if not os.path.lexists(folder)]
    try:
        yield
    except Fault:
        if not (home.pairing.exists() or any(home.private.glob("redeeming-*"))):
            for folder in made:
                shutil.rmtree(folder, ignore_errors=True)
        raise


def redeem(
    home: Home, base_url: str, code: str, same_agent: bool = False, new_agent: bool = False
) -> Pairing:
    """Spends the code and saves the pairing. It takes the home's lock, so that no bridge runs meanwhile."""
    earlier = pairings.load(home)
    current = earlier if earlier and earlier.base_url == base_url else None
    if current and not (same_agent or new_agent):
        raise NeedsPerson(
            f"{home.root} is already paired as {one_line(current.name)}, so the code was not spent. "
            "Add --same-agent to renew that pairing, or --new-agent to replace it."
        )
    if earlier and not (current or same_agent or new_agent):
        raise NeedsPerson(
            f"{home.root} is paired as {one_line(earlier.name)} with {earlier.base_url}, not {base_url}, so the "
            "code was not spent. Add --new-agent to replace that agent, or give another --home."
        )
    if same_agent and not current:
        raise BadUsage(f"{home.root} has no agent on {base_url} to keep. Leave out --same-agent.")
    home.create()
    hold_lock(home)
    files.require_one_file_system(home)

    device, user_id = pairings.device(home), current.user_id if current and same_agent else None
    attempt = home.private / f"redeeming-{folder_name(code)}"
    code = connect_codes.check(base_url, device, code, user_id, attempt.exists(), new_agent)
    attempt.write_text(base_url)  # also proves that the tokens can be saved, before the code is spent
    pairing = connect_codes.redeem(base_url, device, code, user_id)

    if current and current.user_id == pairing.user_id:
        pairing = pairing._replace(
            first_paired_at=current.first_paired_at, socket_device_id=current.socket_device_id
        )
    elif earlier:
        print(f"The earlier agent's tokens, history, turns and requests are now in {pairings.retire(home)}.")
    pairings.save(home, pairing)
    attempt.unlink()
    home.status.unlink(missing_ok=True)  # it may say that the old pairing was revoked
    return pairing
