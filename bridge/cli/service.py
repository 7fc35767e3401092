import argparse
import sys

from bridge.config import settings
from bridge.config.home import Home
from bridge.service import manager
from bridge.service.manager import Launchd, Systemd


def configure(parser: argparse.ArgumentParser) -> None:
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--systemd", action="store_false", dest="launchd", help="a user unit (the default on Linux)"
    )
    kind.add_argument("--launchd", action="store_true", help="a plist (the default on macOS)")
    parser.set_defaults(launchd=sys.platform == "darwin")
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--install", action="store_true", help="write it and start it; again, to restart it")
    step.add_argument("--uninstall", action="store_true", help="stop it and remove it")


def run(home: Home, options: argparse.Namespace) -> None:
    service = Launchd(home) if options.launchd else Systemd(home)
    if options.uninstall:
        print(service.uninstall())
        return
    current, _ = settings.load(home)
    if options.install:
        print(service.install(current))
    else:
        manager.warn_of_gaps(current)
        print(service.text(), end="")
