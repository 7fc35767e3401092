import argparse
import os
import sys

from bridge.basics.faults import BadUsage
from bridge.cli.submitting import add_wait_option, read_stdin, submit
from bridge.config.home import Home


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", nargs="?", help="read from standard input if absent")
    parser.add_argument("--chat", metavar="ID", help="a conversation (default: the owner's direct chat)")
    parser.add_argument("--turn", metavar="ID", help="answer this turn, in its chat")
    parser.add_argument("--user", metavar="ID", help="a friend, whose direct chat is opened if need be")
    parser.add_argument("--mention", metavar="ID", action="append", help="a user id, or all; may be repeated")
    parser.add_argument("--reply-to", metavar="ID", help="quote this message")
    parser.add_argument("--file", metavar="PATH", action="append", help="attach a file; may be repeated")
    parser.add_argument("--at", metavar="TIME", help="send it later, as in 2030-01-31T09:00+01:00")
    parser.add_argument(
        "--ask-first", action="store_true", help="show it to the owner, and send it on their yes"
    )
    add_wait_option(parser)


def run(home: Home, options: argparse.Namespace) -> None:
    request = {
        "turn": options.turn,
        "chat_id": options.chat if (options.chat, options.turn, options.user) != (None,) * 3 else "owner",
        "user_id": options.user,
        "text": _text(options),
        "mentions": options.mention,
        "reply_to": options.reply_to,
        "files": [_locate(path, home) for path in options.file] if options.file else None,
        "at": options.at,
        "ask_first": options.ask_first or None,
    }
    submit(home, {key: value for key, value in request.items() if value is not None}, options.wait)


def _text(options: argparse.Namespace) -> str | None:
    if options.text is not None:
        return str(options.text)
    if sys.stdin is not None and not sys.stdin.isatty():
        return read_stdin().decode("utf-8-sig", "replace").rstrip("\r\n")
    if options.file:
        return None
    raise BadUsage('Give some text, as in: claw-bridge send "hello". Or pipe it in.')


def _locate(path: str, home: Home) -> str:
    """Makes a path absolute, since in a shell it starts at the working directory and in a request at the home."""
    return os.path.abspath(path) if os.path.lexists(path) or not os.path.lexists(home.root / path) else path
