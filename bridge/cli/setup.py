"""The commands that set a home up: `pair` redeems a connect code, and `init` also chooses the CLI and the project."""

import codecs
import contextlib
import os
import re
import shlex
import shutil
import stat
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from pathlib import Path

from dotenv import dotenv_values, set_key

from bridge.agents import clis
from bridge.basics import terminal
from bridge.basics.faults import BadUsage, Fault, NeedsPerson
from bridge.basics.ids import folder_name
from bridge.basics.untrusted import one_line
from bridge.clawchat import connect_codes
from bridge.cli import doctor
from bridge.config import settings
from bridge.config.home import Home, default_home, find_home, here, named_home
from bridge.config.settings import PRESETS, Settings
from bridge.service import manager
from bridge.store import files
from bridge.store import pairing as pairings
from bridge.store.pairing import Pairing
from bridge.store.status import hold_lock, is_running, release_lock

# If the environment has these, later commands need them too, from any shell.
ADDRESSES = ("CLAW_BASE_URL", "CLAW_WS_URL", "CLAW_MEDIA_URL")


def configure_pair(parser: ArgumentParser) -> None:
    parser.add_argument("code", metavar="CODE", help="from the app; it lasts 45 minutes and works once")
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--same-agent", action="store_true", help="if paired: keep the agent and its history")
    again.add_argument("--new-agent", action="store_true", help="if paired: put those aside and start anew")


def locate_pair(options: Namespace) -> Home:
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

    device = pairings.device(home)
    user_id = current.user_id if current and same_agent else None
    attempt = home.private / f"redeeming-{folder_name(code)}"
    code = connect_codes.check(
        base_url, device, code, user_id, is_retry=attempt.exists(), is_new=new_agent, has_agent=bool(current)
    )
    attempt.write_text(base_url)  # also proves that the tokens can be saved, before the code is spent
    pairing = connect_codes.redeem(base_url, device, code, user_id)

    if current and current.user_id == pairing.user_id:
        kept = {key: getattr(current, key) for key in ("first_paired_at", "socket_device_id")}
        pairing = pairing._replace(**kept)
    elif earlier:
        print(f"The earlier agent's tokens, history, turns and requests are now in {pairings.retire(home)}.")
    pairings.save(home, pairing)
    attempt.unlink()
    home.status.unlink(missing_ok=True)  # it may say that the old pairing was revoked
    return pairing


def configure_init(parser: ArgumentParser) -> None:
    parser.add_argument("code", metavar="CODE", nargs="?", help="from the app; a paired home needs none")
    parser.add_argument("--preset", type=str.lower, choices=[*PRESETS, "none"], help="the CLI that answers")
    parser.add_argument("--acp-cmd", metavar="CMD", help="for the preset acp: the agent's command")
    parser.add_argument("--workdir", metavar="DIR", help="the project that it works in")
    parser.add_argument("--groups", action=BooleanOptionalAction, help="take part in group chats")


def locate_init(options: Namespace) -> Home:
    return named_home(options.home) or (here() if here().pairing.exists() else default_home())


def init(home: Home, options: Namespace) -> int:
    current = _settings_so_far(home, options)
    earlier = pairings.load(home)
    if earlier and options.code:
        _require_spent(home, earlier, current, options.code)
    if earlier and earlier.base_url != current.base_url:
        raise NeedsPerson(
            f"{home.root} is paired with {earlier.base_url}, not {current.base_url}, and init keeps a pairing. "
            "Give another --home, or replace that agent: "
            f"claw-bridge pair CODE --new-agent --home {shlex.quote(str(home.root))}"
        )
    if home.env_file.is_dir():
        raise BadUsage(
            f"{home.env_file} is a folder, so it cannot hold the settings. Rename it, or give --home."
        )
    code = "" if earlier else _code(options.code)
    chosen = _choose(home, current, options)
    # The code works only once, so all that can fail is tried before it is spent.
    wanted, _ = settings.load(home, dict(os.environ) | chosen)
    host = doctor.check_host(home, wanted)
    in_this_shell, _ = settings.load(home, chosen | dict(os.environ))
    if in_this_shell._replace(groups=wanted.groups) != wanted:  # This shell would run another host.
        host = doctor.check_host(home, in_this_shell)
    doctor.check_history(home)
    home.create()
    doctor.check_folders(home)
    _save(home, chosen)
    if code:
        print(f"Paired as {one_line(redeem(home, current.base_url, code).name)}.")
        release_lock(home)
    elif options.code:
        print("This home is already paired, and keeps its agent.")
    print(f"The settings are in {home.env_file}.\n")
    status = doctor.report(home, host=host)
    if not status:
        _say_what_is_next(home, wanted)
    return status


def _settings_so_far(home: Home, options: Namespace) -> Settings:
    """Returns the settings as they stand. A bad value does not count if a flag is about to replace it."""
    environment = dict(os.environ) | ({"CLAW_ACP_CMD": options.acp_cmd} if options.acp_cmd else {})
    flags = {"CLAW_PRESET": options.preset or options.acp_cmd, "CLAW_GROUPS": options.groups}
    replaced = [name for name, given in flags.items() if given is not None]
    for ignored in ([], *([name] for name in replaced)):
        with contextlib.suppress(BadUsage):
            return settings.load(home, environment | dict.fromkeys(ignored, ""))[0]
    return settings.load(home, environment | dict.fromkeys(replaced, ""))[0]


def _require_spent(home: Home, earlier: Pairing, current: Settings, code: str) -> None:
    """Lets the first `init` be repeated. A fresh code is meant for another agent, as are the flags beside it."""
    code = connect_codes.tidy_code(code)
    device = pairings.device(home)
    if earlier.base_url != current.base_url or not connect_codes.is_spent(current.base_url, device, code):
        raise BadUsage(
            f"{home.root} is already paired as {one_line(earlier.name)}, so nothing was changed and the code was "
            "not spent. For a second agent, add --home and a new folder. To set this one up again, give no code."
        )


def _code(given: str | None) -> str:
    code = given or terminal.ask("The connect code from the ClawChat app", "")
    if not code:
        raise BadUsage("Give the connect code from the ClawChat app, as in: claw-bridge init K3XW9PQ2")
    return connect_codes.tidy_code(code)


def _choose(home: Home, current: Settings, options: Namespace) -> dict[str, str]:
    """Returns the lines for `.env`. A flag answers its question, and what is set already is the default."""
    preset = options.preset or ("acp" if options.acp_cmd else _ask_preset(home, current))
    chosen = {"CLAW_PRESET": "" if preset == "none" else preset}
    if options.acp_cmd:
        if preset != "acp":
            raise BadUsage("--acp-cmd goes with --preset acp. Leave one of them out.")
        chosen["CLAW_ACP_CMD"] = options.acp_cmd
    if options.workdir or preset != "none":
        folder = _folder(options.workdir) if options.workdir else _ask_folder(home, current)
        chosen["CLAW_WORKDIR"] = home.portable(folder)
    groups = options.groups
    if groups is None:
        question = "Take part in group chats, where other people can wake the agent?"
        groups = terminal.ask_yes(question, current.groups)
    chosen["CLAW_GROUPS"] = "on" if groups else "off"
    return chosen | {name: os.environ[name] for name in ADDRESSES if os.environ.get(name)}


def _save(home: Home, chosen: dict[str, str]) -> None:
    """Writes the settings in `.env`, on the lines that have them already, whatever their case."""
    path = home.env_file.resolve()
    before = path.read_bytes() if path.exists() else b""
    encoding = "utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8"
    present = dotenv_values(path, interpolate=False, encoding=encoding)
    for name, value in chosen.items():
        for spelling in [it for it in present if it.upper() == name] or [name]:
            if present.get(spelling) != value:
                set_key(path, spelling, value, quote_mode="auto", encoding=encoding)
        if os.environ.get(name, value) != value:
            print(f"{name} is also set in this shell, where it wins over .env. Unset it.", file=sys.stderr)
    after = path.read_bytes() if before else b""
    if b"\r\n" in before and b"\r\n" not in after:  # The library drops Windows line ends.
        files.publish(path, after.replace(b"\n", b"\r\n"), path.parent, stat.S_IMODE(path.stat().st_mode))


def _ask_preset(home: Home, current: Settings) -> str:
    programs = {name: clis.named(name).program for name in PRESETS}
    found = [name for name in PRESETS if shutil.which(programs[name]) or name == current.preset]
    if not found:
        tried = ", ".join(filter(None, programs.values()))
        print(f"None of {tried} is on PATH, so turns are answered by {current.host_name}.")
        return "none"
    has_chosen = home.pairing.exists() or current.answer_cmd or current.wake_cmd
    default = current.preset or ("none" if has_chosen else found[0])
    if not (terminal.can_ask() or current.preset):
        print(f"The preset is {default}. To choose, add --preset and one of: {', '.join([*found, 'none'])}.")
    return terminal.ask_choice("Which CLI should answer?", [*found, "none"], default)


def _ask_folder(home: Home, current: Settings) -> Path:
    """Offers the working directory, unless the agent could then edit the whole account or the bridge itself."""
    default = current.workdir
    cwd = Path.cwd()
    is_too_wide = any(path.resolve().is_relative_to(cwd) for path in (Path.home(), home.root))
    is_our_clone = (cwd / "bridge/cli/setup.py").exists()
    has_chosen = current.preset and home.pairing.exists()
    if default == home.work and not (is_too_wide or is_our_clone or has_chosen):
        default = cwd
    while True:
        typed = terminal.ask("Which project folder should it work in?", str(default))
        try:
            return default if typed == str(default) else _folder(typed)
        except BadUsage as mistake:
            print(mistake)


def _folder(typed: str) -> Path:
    """Takes a path as it is, or with the quotes or backslashes that a terminal adds to a dragged folder."""
    spellings = [typed, typed.strip("'\""), re.sub(r"\\(.)", r"\1", typed)]
    folders = [Path(os.path.expanduser(spelling)).resolve() for spelling in spellings]
    if not (found := next(filter(Path.is_dir, folders), None)):
        raise BadUsage(f"{folders[1]} is not a folder. Check the name, or make it first.")
    return found


def _say_what_is_next(home: Home, current: Settings) -> None:
    is_found = home.root in (default_home().root, Path.cwd()) and find_home(None).root == home.root
    where = "" if is_found else f" --home {shlex.quote(str(home.root))}"
    print()
    service = manager.for_this_machine(home)
    if service.path.exists():  # It may have kept settings that override .env.
        print(f"Have the service take up the new settings: claw-bridge service --install{where}")
        return
    if is_running(home):
        print(f"Restart the bridge to use new settings: claw-bridge stop{where} && claw-bridge run{where}")
        return
    can_offer = terminal.can_ask() and shutil.which(service.program)
    if can_offer and terminal.ask_yes("Install it as a service, and start it?", True):
        try:
            print(f"{service.install(current)}\nThe agent will greet you in the app.")
            return
        except Fault as fault:
            print(fault, file=sys.stderr)
    print(f"Start the bridge, and the agent will greet you in the app: claw-bridge run{where}")
