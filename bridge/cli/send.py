"""`send`, and what `do` shares with it: dropping a request in `outbox/`, and waiting for its receipt."""

import argparse
import os
import sys
from typing import Any

from bridge import client
from bridge.basics.faults import BadUsage, Fault, StillPending
from bridge.basics.terminal import print_json
from bridge.config.home import Home
from bridge.store import lock

MOST_INPUT = 2 << 20
DEFAULT_WAIT = 30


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


def seconds(text: str) -> float:
    value = float(text)
    if not value >= 0:
        raise ValueError(text)
    return value


def add_wait_option(parser: argparse.ArgumentParser) -> None:
    explanation = f"how long to wait for the receipt (default: {DEFAULT_WAIT})"
    parser.add_argument("--wait", type=seconds, metavar="SECONDS", help=explanation)


def read_stdin() -> bytes:
    content = sys.stdin.buffer.read(MOST_INPUT + 1)
    if len(content) > MOST_INPUT:
        raise BadUsage("The input is over 2 MiB. Save it in a file, and send that with --file.")
    return content


def submit(home: Home, request: dict[str, Any], wait: float | None) -> None:
    """Drops the request and prints its receipt. Raises the fault that gives the command its exit status."""
    name = client.drop(home, request)
    patience = DEFAULT_WAIT if wait is None else wait

    def none_is_coming() -> bool:
        is_absent = wait is None and not lock.is_running(home)
        return is_absent or client.is_distant(home, name, request, patience)

    receipt = client.await_receipt(home, name, patience, none_is_coming)
    if receipt is None:
        raise StillPending(f"{_hold_up(home, name, request)} The receipt will be {home.receipts / name}")
    print_json(receipt)
    client.mark_reported(home, name, receipt)
    if receipt["status"].startswith("pending"):
        raise StillPending(f"The owner was asked. Do not ask again: {home.receipts / name} will say.")
    if receipt["status"] == "failed":
        raise Fault(receipt["error"]["message"])


def _hold_up(home: Home, name: str, request: dict[str, Any]) -> str:
    if not lock.is_running(home):
        return f"No bridge is running in {home.root}. The request is queued until `claw-bridge run`."
    if request.get("at") and (home.outbox / name).exists():
        return f"It is queued for {request['at']}. To cancel it, delete {home.outbox / name}."
    return "The request is queued, and the bridge will still send it, so do not repeat it."
