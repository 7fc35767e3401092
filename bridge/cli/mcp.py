import argparse
import os

from bridge.config.home import Home
from bridge.mcp.server import Audience, Server


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--guests", action="store_true", help="show other chats' turns and history too")
    # A preset passes these, for the server that it hands to a session.
    parser.add_argument("--session", nargs=2, metavar=("CHAT", "PROJECT"), help=argparse.SUPPRESS)


def run(home: Home, options: argparse.Namespace) -> None:
    session = options.session
    # The owner's own server is started inside a session too, and must be no way round the session's rules.
    if not session and os.environ.get("CLAW_PROJECT") and os.environ.get("CLAW_HOME") == str(home.root):
        session = os.environ.get("CLAW_CHAT_ID", "owner"), os.environ["CLAW_PROJECT"]
    Server(home, Audience(True, *session) if session else Audience(options.guests)).serve()
