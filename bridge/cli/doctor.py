import os
import re
import shutil
import socket
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from urllib.parse import urlsplit

from bridge import __version__
from bridge.agents import clis
from bridge.basics.faults import Fault
from bridge.basics.terminal import Cell, print_table
from bridge.basics.untrusted import one_line
from bridge.clawchat import http
from bridge.clawchat.http import Call, Outage, Refusal, TokenRejected, exchange, route
from bridge.clawchat.rest import refresh_due_at
from bridge.cli import hosts
from bridge.config import projects, settings
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.service import variables
from bridge.store import database, files
from bridge.store import pairing as pairings
from bridge.store.status import is_running, read_status

LEAST_FREE = 20 << 20
SCRIPT = re.compile(r"[^-].*\.(py|sh|js|mjs|ts|rb|pl)")


def doctor(home: Home, options: Namespace) -> int:
    with variables.as_the_service(home) as has_service:
        return report(home, has_service=has_service)


def report(home: Home, *, has_service: bool = False, host: str = "") -> int:
    """Prints every check, and returns the exit status. `host` is the result of that check, if it has been made."""
    rows: list[tuple[Cell, ...]] = []
    failures: list[Fault] = []

    def check(subject: str, examine: Callable[[], str]) -> bool:
        try:
            rows.append((("ok", "green"), subject, examine()))
            return True
        except (Fault, OSError) as error:
            unexpected = Fault(f"{error}. Check that path and its permissions.")
            fault = error if isinstance(error, Fault) else unexpected
            rows.append((("FAIL", "red"), subject, str(fault)))
            failures.append(fault)
            return False

    readable = check("settings", lambda: " ".join(settings.load(home)[1]) or "Every setting is valid.")
    check("folders", lambda: check_folders(home))
    check("history", lambda: check_history(home))
    if has_service:
        renewing = "To renew them: claw-bridge service --install"
        check("service", lambda: f"The checks below use its variables. {renewing}")
    if readable:
        current, _ = settings.load(home)
        pairing = partial(pairings.require, home, current.base_url)
        is_paired = check("pairing", lambda: f"Paired as {one_line(pairing().name)}.")
        proxy = _proxy(current)
        if is_paired and (not proxy or check("proxy", lambda: _check_proxy(proxy, current.base_url))):
            check("server", lambda: _server(home, current, has_proxy=bool(proxy)))
        check("host", lambda: host or check_host(home, current))
        rows += ((("warn", "yellow"), "host", warning) for warning in _warnings(home, current))
        rows += ((("warn", "yellow"), "projects", warning) for warning in _missing_projects(current))
    check("bridge", lambda: _bridge(home))
    print_table(rows)
    return failures[0].status if failures else 0


def check_folders(home: Home) -> str:
    if not home.private.is_dir():
        return f"{home.root} is not a home yet."
    home.create()
    for folder in (home.inbox, home.outbox, home.receipts, home.private):
        if not os.access(folder, os.W_OK):
            raise Fault(f"{folder} is not writable. Fix its permissions.")
    files.require_one_file_system(home)
    if shutil.disk_usage(home.root).free < LEAST_FREE:
        raise Fault(f"The disk that holds {home.root} is nearly full. Free some space.")
    return f"{home.root} is writable."


def check_history(home: Home) -> str:
    if not home.database.exists():
        return "The first run will create the database."
    with closing(database.open_for_reading(home.database, thorough=True)):
        return "The database is sound."


def _proxy(current: Settings) -> str | ValueError | None:
    try:
        return http.proxy_for(current.base_url)
    except ValueError as error:
        return error


def _check_proxy(proxy: str | ValueError | None, base_url: str) -> str:
    """Connects to the proxy alone, so that a dead one is not taken for a dead server."""
    if not isinstance(proxy, str):
        raise Fault(f"In HTTPS_PROXY or ALL_PROXY, {proxy}.")
    address = urlsplit(proxy)
    name = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"  # This leaves out any login.
    try:
        socket.create_connection((address.hostname, address.port or 0), timeout=10).close()
    except OSError as error:
        advice = "Start it, or fix HTTPS_PROXY or ALL_PROXY."
        raise Fault(f"The proxy {name} does not answer: {error.strerror or error}. {advice}") from None
    return f"{name} answers, and is used for {base_url}."


def _server(home: Home, current: Settings, *, has_proxy: bool) -> str:
    """Makes one read over REST. A socket would displace a running bridge, and a refresh would spend its token."""
    pairing = pairings.require(home, current.base_url)
    call = Call("GET", route("agents", pairing.agent_id), seconds=10)
    try:
        exchange(current.base_url, call, pairings.device(home).device_id, pairing.access_token)
    except TokenRejected:
        if refresh_due_at(pairing.access_token) > time.time():
            raise Fault(
                "The server rejects the token. `claw-bridge run` tries to renew it; "
                "if it cannot: claw-bridge pair CODE --same-agent"
            ) from None
        return f"{current.base_url} answers. The token is old, and `run` will renew it."
    except (Outage, Refusal) as error:
        if has_proxy and re.search(r"(?i)\b407\b|authenticat|unauthorized", str(error)):
            raise Fault("The proxy refuses the login. Check the name and password in its address.") from None
        way = " behind the proxy" if has_proxy else ""
        raise Fault(f"{current.base_url} fails{way}: {error}. Check the network and SSL_CERT_FILE.") from None
    return f"{current.base_url} accepts the token."


def check_host(home: Home, current: Settings) -> str:
    if current.workdir != home.work and not current.workdir.is_dir():
        raise Fault(f"CLAW_WORKDIR is {current.workdir}, which is not a folder. Fix the name, or make it.")
    for name in (it for it in settings.TABLE if it.endswith("_CMD")):
        command = getattr(current, settings.field_of(name))
        # Only the transcriber finds our own command without PATH.
        is_ours = name == "CLAW_TRANSCRIBE_CMD" and command[:1] == ("claw-bridge",)
        if command and not is_ours and not shutil.which(command[0]):
            advice = "Install it, or fix the path."
            raise Fault(f"{name} runs {command[0]}, which is missing or not executable. {advice}")
        for script in filter(SCRIPT.fullmatch, command[1:2]):
            if not os.path.isabs(script) or not os.path.isfile(script):
                raise Fault(f"{name} names {script}, which is not there. A relative path starts at the home.")
    if current.transcribe_cmd[:2] == ("claw-bridge", "transcribe") and not find_spec("faster_whisper"):
        raise Fault("CLAW_TRANSCRIBE_CMD needs the voice extra. Install the bridge again, as '.[voice]'.")
    if current.preset:
        return clis.named(current.preset).check(current)
    answered_by = f"Turns are answered by {current.host_name}."
    if session := hosts.attached(home):
        return f"{answered_by} {session.name} is attached."
    return answered_by if current.runs_a_host else f"{answered_by} {hosts.how_to_attach(home)}"


def _warnings(home: Home, current: Settings) -> Iterator[str]:
    if home.root.is_relative_to(current.workdir):
        yield "The home is inside CLAW_WORKDIR, so the agent can read the tokens. Move one of them."
    if not current.runs_a_host and (unheard := hosts.unheard(home)):
        yield unheard
    if current.preset and current.groups and not current.preset_guests:
        unless = " unless CLAW_PRESET_GUESTS=on" if settings.PRESETS[current.preset] != "never" else ""
        yield f"Groups are on, but the {current.preset} preset will refuse them{unless}."


def _missing_projects(current: Settings) -> Iterator[str]:
    for folder in projects.missing(current.projects):
        yield f"CLAW_PROJECTS names {folder}, which is not a folder. Fix the name, or make it."


def _bridge(home: Home) -> str:
    status = read_status(home)
    if not is_running(home):
        last_stop = f". It last stopped with: {why}" if (why := status.get("stopped_because")) else ""
        return f"Not running. Start it with: claw-bridge run{last_stop}"
    if (version := status.get("version", "1.0.0")) != __version__:
        raise Fault(
            f"The running bridge is version {version}, and this is {__version__}. "
            "Restart it with `claw-bridge service --install`, or with `claw-bridge stop` and `claw-bridge run`."
        )
    if problems := status.get("problems"):
        raise Fault(" ".join(problems.values()))
    if not status.get("connected"):
        raise Fault("It is running but not connected. Its log says why.")
    return "Running and connected."
