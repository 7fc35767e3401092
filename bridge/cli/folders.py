"""The commands for a host that works the folders. Most drop a request in `outbox/`, and wait for its receipt."""

import codecs
import json
import os
import signal
import sys
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from bridge import client
from bridge.basics.faults import BadUsage, Fault, StillPending
from bridge.basics.terminal import print_json
from bridge.config.home import Home
from bridge.formats.receipt import Receipt
from bridge.store.status import is_running

MOST_INPUT = 2 << 20
DEFAULT_WAIT = 30


def configure_send(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", nargs="?", help="read from standard input if absent")
    parser.add_argument("--chat", metavar="ID", help="a conversation (default: the owner's direct chat)")
    parser.add_argument("--turn", metavar="ID", help="answer this turn, in its chat")
    parser.add_argument("--user", metavar="ID", help="a friend, whose direct chat is opened if need be")
    parser.add_argument("--mention", metavar="ID", action="append", help="a user id, or all; may be repeated")
    parser.add_argument("--reply-to", metavar="ID", help="quote this message")
    parser.add_argument("--file", metavar="PATH", action="append", help="attach a file; may be repeated")
    parser.add_argument("--at", metavar="TIME", help="send it later, as in 2030-01-31T09:00+01:00")
    parser.add_argument("--ask-first", action="store_true", help="show it to the owner, who must say yes")
    add_wait_option(parser)


def send(home: Home, options: Namespace) -> None:
    request = {
        "turn": options.turn,
        "chat_id": options.chat if (options.chat, options.turn, options.user) != (None,) * 3 else "owner",
        "user_id": options.user,
        "mentions": options.mention,
        "reply_to": options.reply_to,
        "at": options.at,
        "ask_first": options.ask_first or None,
    }
    given = {key: value for key, value in request.items() if value is not None}
    submit(home, given | content_of(options, home), options.wait)


def content_of(options: Namespace, home: Home) -> dict[str, object]:
    """Returns the keys of a `send` for the text and the files that a command was given."""
    content = {"text": _text(options), "files": [_locate(path, home) for path in options.file or ()] or None}
    return {key: value for key, value in content.items() if value is not None}


def _text(options: Namespace) -> str | None:
    """Returns the text that was given or piped in. Windows PowerShell writes UTF-16, which its mark gives away."""
    if options.text is not None:
        return str(options.text)
    if sys.stdin is not None and not sys.stdin.isatty():
        content = read_stdin()
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_wide else "utf-8-sig"
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            text = content.decode(encoding, "replace")
            cause = f"Some bytes of the input are not {'UTF-16' if is_wide else 'UTF-8'}, and were replaced."
            print(f"{cause} Convert it to UTF-8 first, as iconv does.", file=sys.stderr)
        return text.rstrip("\r\n")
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


def add_wait_option(parser: ArgumentParser) -> None:
    explanation = f"how long to wait for the receipt (default: {DEFAULT_WAIT})"
    parser.add_argument("--wait", type=seconds, metavar="SECONDS", help=explanation)


def read_stdin() -> bytes:
    content = sys.stdin.buffer.read(MOST_INPUT + 1)
    if len(content) > MOST_INPUT:
        raise BadUsage("The input is over 2 MiB. Save it in a file, and send that with --file.")
    return content


def submit(home: Home, request: dict[str, Any], wait: float | None) -> int:
    """Drops the request and prints its receipt. Returns the command's exit status, or raises the fault that has it."""
    name = client.drop(home, request)
    patience = DEFAULT_WAIT if wait is None else wait

    def none_is_coming() -> bool:
        is_absent = wait is None and not is_running(home)
        return is_absent or client.is_distant(home, name, request, patience)

    receipt = client.await_receipt(home, name, patience, none_is_coming)
    if receipt is None:
        raise StillPending(f"{_hold_up(home, name, request)} The receipt will be {home.receipts / name}")
    print_json(receipt)
    client.mark_reported(home, name, receipt)
    if receipt["status"].startswith("pending"):
        raise StillPending(f"The owner was asked. Do not ask again: {home.receipts / name} will say.")
    if request.get("action") == "ask":
        return _status_of_answer(request, receipt)
    if receipt["status"] == "failed":
        raise Fault(receipt["error"]["message"])
    return 0


def _status_of_answer(question: dict[str, Any], receipt: Receipt) -> int:
    """Returns 1 for a no to a yes-or-no question. A choice or a free text is an answer, whatever it says."""
    if receipt["status"] == "failed":
        raise (StillPending if receipt["error"]["code"] == "expired" else Fault)(receipt["error"]["message"])
    is_plain = not (question.get("choices") or question.get("free_text"))
    return 1 if is_plain and receipt["result"] != {"answer": "yes"} else 0


def _hold_up(home: Home, name: str, request: dict[str, Any]) -> str:
    if not is_running(home):
        return f"No bridge is running in {home.root}. The request is queued until `claw-bridge run`."
    if request.get("at") and (home.outbox / name).exists():
        return f"It is queued for {request['at']}. To cancel it, delete {home.outbox / name}."
    return "The request is queued, and the bridge will still send it, so do not repeat it."


def configure_do(parser: ArgumentParser) -> None:
    parser.add_argument("action", metavar="ACTION", help="one of those below")
    parser.add_argument("keys", metavar="JSON", nargs="?", default="{}", help="its keys, or - for stdin")
    add_wait_option(parser)
    # The table of actions takes time to import, so only --help pays for it.
    plain_help = parser.format_help
    parser.format_help = lambda: f"{plain_help()}\n{_listing()}"  # type: ignore[method-assign]


def do(home: Home, options: Namespace) -> int:
    try:
        keys = json.loads(read_stdin() if options.keys == "-" else options.keys)
    except (ValueError, RecursionError) as error:
        raise BadUsage(f"The keys are not valid JSON: {error}. Put the object in single quotes.") from None
    if not isinstance(keys, dict) or keys.get("action", options.action) != options.action:
        raise BadUsage("""The keys must be one JSON object for that action, as in '{"chat_id": "owner"}'.""")
    return submit(home, keys | {"action": options.action}, options.wait)


def _listing() -> str:
    from bridge.formats.requests import ACTIONS, signature

    lines = ["actions ([optional]; DESTINATION is turn, chat_id or user_id):"]
    for name, action in ACTIONS.items():
        lines.append(f"  {name:33}{action.summary()}")
        if keys := signature(action):
            lines.append(f"      {keys}")
    closing = '"ask_first": true has the owner asked. `claw-bridge schema request` gives each key\'s type.'
    return "\n".join([*lines, "", closing, ""])


def configure_ask(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="the question; without a flag it takes yes or no")
    parser.add_argument("--choice", metavar="TEXT", action="append", help="one of 2 to 9 possible answers")
    parser.add_argument("--free-text", action="store_true", help="take any text as the answer")
    parser.add_argument("--chat", metavar="ID", help="a work room (default: the owner's direct chat)")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="until it lapses (default: 3600)")
    parser.description = f"{parser.description} It exits with 0 for an answer, 1 for a no, and 4 for none."


def ask(home: Home, options: Namespace) -> int:
    client.require_home(home)
    deadline = time.monotonic() + client.GRACE
    while not is_running(home):
        if time.monotonic() > deadline:
            advice = "Start it: claw-bridge run"
            raise StillPending(f"No bridge is running in {home.root}, so nothing was asked. {advice}")
        time.sleep(client.LOOK_EVERY)
    # Each leaves through the `finally` in `client.ask`. A script's background job would otherwise ignore the first.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    keys = {key: getattr(options, key) for key in ("text", "free_text", "timeout")}
    keys |= {"choices": options.choice, "chat_id": options.chat}
    name, receipt = client.ask(home, keys)
    if receipt is None:
        raise StillPending("The bridge has stopped, so the question is withdrawn. Start it, and ask again.")
    print_json(receipt)
    client.mark_reported(home, name, receipt)
    return _status_of_answer(keys, receipt)


def configure_wait(parser: ArgumentParser) -> None:
    parser.add_argument("--timeout", type=seconds, default="inf", metavar="SECONDS", help="then exit with 4")
    parser.add_argument("--owner-only", action="store_true", help="only turns in which just the owner spoke")


def wait(home: Home, options: Namespace) -> None:
    trusted = ("owner",) if options.owner_only else ("owner", "guest")
    turn = client.await_turn(home, lambda it: it.get("trust") in trusted, options.timeout)
    if turn is None:
        absent = "" if is_running(home) else f" No bridge is running in {home.root}."
        raise StillPending(f"No turn came in {options.timeout:g} s.{absent}")
    print_json(turn)


def configure_schema(parser: ArgumentParser) -> None:
    parser.add_argument("format", choices=("turn", "request", "receipt"))


def schema(home: Home, options: Namespace) -> None:
    from bridge.formats import schemas  # The commands beside this one must not pay for the table of actions.

    print(json.dumps(schemas.schema(options.format), indent=2, ensure_ascii=False))
