"""The commands that other programs run. Each imports only what it needs, as a hook runs after every tool."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from bridge.basics.faults import BadUsage
from bridge.config.home import Home, find_home


def configure_mcp(parser: ArgumentParser) -> None:
    parser.add_argument("--guests", action="store_true", help="show other chats' turns and history too")
    # A preset passes these, for the server that it hands to a session.
    parser.add_argument("--session", nargs=2, metavar=("CHAT", "PROJECT"), help=SUPPRESS)


def mcp(home: Home, options: Namespace) -> None:
    from bridge.mcp.audience import Audience
    from bridge.mcp.server import Server

    session = options.session
    # The owner's own server is started inside a session too, and must be no way round the session's rules.
    if not session and os.environ.get("CLAW_PROJECT") and os.environ.get("CLAW_HOME") == str(home.root):
        session = os.environ.get("CLAW_CHAT_ID", "owner"), os.environ["CLAW_PROJECT"]
    Server(home, Audience(True, *session) if session else Audience(options.guests)).serve()


def configure_desk(parser: ArgumentParser) -> None:
    parser.add_argument("step", type=str.lower, choices=("on", "off", "hook"), help="hook is for Claude Code")


def locate_desk(options: Namespace) -> Home:
    if options.home:
        return find_home(options.home)
    from bridge.cli import whereabouts

    return whereabouts.locate(options)


def desk(home: Home, options: Namespace) -> None:
    if options.step == "hook":  # This runs after every tool, so it loads no more than it needs.
        from bridge.desk import hook

        hook.run(home)
    else:
        from bridge.desk import installing

        print(installing.turn_on(home) if options.step == "on" else installing.turn_off())


def configure_transcribe(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a recording of up to 10 minutes")
    parser.add_argument(
        "--model", metavar="NAME_OR_FOLDER", default="base", help="a faster-whisper model (default: base)"
    )


def transcribe(home: Home, options: Namespace) -> None:
    try:
        from bridge import speech
    except ModuleNotFoundError:
        raise BadUsage(
            "This needs the voice extra. Install the bridge again from its clone, as '.[voice]'."
        ) from None
    print(speech.words_in(speech.read_audio(options.file), options.model))
