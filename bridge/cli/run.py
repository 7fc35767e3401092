import logging
import signal
import sqlite3
import sys
import time
from argparse import ArgumentParser, Namespace

from bridge import __version__
from bridge.basics.faults import Fault
from bridge.basics.running import log
from bridge.basics.terminal import paint
from bridge.config import settings
from bridge.config.home import Home
from bridge.store import files
from bridge.store import pairing as pairings
from bridge.store.database import is_disk_fault
from bridge.store.status import Status, hold_lock


class LineFormatter(logging.Formatter):
    """Stamps every line of a record, since one record can hold a whole burst of decisions."""

    def format(self, record: logging.LogRecord) -> str:
        stamp = paint(time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created)), "dim", sys.stderr)
        if record.levelno >= logging.WARNING:
            colour = "yellow" if record.levelno == logging.WARNING else "red"
            stamp += " " + paint(f"{record.levelname.lower()}:", colour, sys.stderr)
        return f"{stamp} " + record.getMessage().replace("\n", f"\n{stamp} ")


def configure_run(parser: ArgumentParser) -> None:
    parser.add_argument("--service", action="store_true", help="take the variables that the service keeps")


def run(home: Home, options: Namespace) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # until the event loop takes them over
        signal.signal(number, lambda *_: sys.exit(0))
    for number in (signal.SIGTTIN, signal.SIGTTOU):  # inherited, so a host that prompts fails, not freezes
        signal.signal(number, signal.SIG_IGN)
    if options.service:
        from bridge.service import variables

        variables.take_up(home)
    _start_logging()

    current, warnings = settings.load(home)
    for warning in warnings:
        log.warning("%s", warning)
    pairings.require(home, current.base_url)
    home.create()
    hold_lock(home)
    files.require_one_file_system(home)
    pairing = pairings.require(home, current.base_url)  # a bridge that just left may have refreshed it
    status = Status(home)
    status.update(groups=current.groups, host=current.host_name, runs_a_host=current.runs_a_host)
    groups = "on" if current.groups else "off"
    log.info("claw-bridge %s in %s. Groups are %s.", __version__, home.root, groups)

    from bridge.daemon import lifetime

    try:
        lifetime.run(home, current, pairing, status)
    except sqlite3.OperationalError as error:
        if not is_disk_fault(error):
            raise
        raise Fault(f"Cannot open {home.database}: {error}. Check its permissions and the disk.") from None
    except Fault as fault:
        status.update(stopped_because=str(fault))
        raise


def _start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter())
    logging.raiseExceptions = False  # a full disk or a closed pipe must not add tracebacks to the trouble
    logging.getLogger().addHandler(handler)
    logging.getLogger("bridge").setLevel(logging.INFO)
    # These log what the other side sent, and we report their faults in our own words.
    for library in ("websockets", "urllib3", "watchfiles", "dotenv"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
