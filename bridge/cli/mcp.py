import argparse

from bridge.config.home import Home
from bridge.mcp.server import Server


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--guests", action="store_true", help="show other chats' turns and history too")


def run(home: Home, options: argparse.Namespace) -> None:
    Server(home, options.guests).serve()
