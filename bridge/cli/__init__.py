"""The command line.

Each command is one module with a `run`, and a `configure` if it takes arguments. A module is imported only when
its command runs, because agents call some of them in loops. A command that finds its home in its own way has a
`locate` or a `HOME_HELP`.
"""

import argparse
import contextlib
import io
import os
import sys
from importlib import import_module
from typing import NamedTuple

from bridge import __version__
from bridge.basics.faults import Fault
from bridge.config.home import find_home


class Command(NamedTuple):
    summary: str
    example: str


COMMANDS = {
    "init": Command("Set up an agent: choose a CLI and a project, pair, and check", "init K3XW9PQ2"),
    "demo": Command(
        "Try it all with no account: a local server, a bridge and a scripted agent", "demo --tour"
    ),
    "sandbox": Command("Run the local server alone, to try your own host against it", "sandbox"),
    "pair": Command("Redeem a connect code from the ClawChat app", "pair K3XW9PQ2"),
    "run": Command("Run the bridge in the foreground", "run --home ~/agents/scout"),
    "stop": Command("Stop this home's bridge, and wait until it has ended", "stop"),
    "send": Command("Send a message and print its receipt", 'send "Deployed." --file report.pdf'),
    "do": Command("Do any action and print its receipt", """do list_members '{"chat_id": "owner"}'"""),
    "ask": Command("Ask the owner, and wait for the answer", 'ask "Deploy?" && make deploy'),
    "wait": Command("Wait for a turn and print it", "wait --timeout 600 --owner-only"),
    "mcp": Command(
        "Serve MCP tools on stdio, for an agent that is already running", "mcp --home ~/agents/scout"
    ),
    "guide": Command("Print instructions for an agent that works the folders itself", "guide >> AGENTS.md"),
    "schema": Command("Print the JSON Schema of a file format", "schema request"),
    "status": Command("Show whether it runs, its queues, and what needs a person", "status --json"),
    "why": Command("Explain what became of recent messages", "why --chat owner"),
    "usage": Command("Show the host's runs, tokens and cost for each chat and day", "usage --json"),
    "transcribe": Command("Print the words of a voice note; needs the voice extra", "transcribe note.m4a"),
    "desk": Command("Have prompts that wait in a Claude Code terminal come to the phone", "desk on"),
    "doctor": Command("Check the settings, folders, pairing, server and host", "doctor"),
    "service": Command("Print, install or remove a systemd unit or a launchd plist", "service --install"),
}

HOME_HELP = (
    "the agent's folder (default: CLAW_HOME, else this folder if it is a home, else the one from init)"
)
STATUSES = "exit status: 0 done, 1 failed, 2 bad usage or setting, 3 a person must act, 4 still pending"


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    chosen = _top_parser().parse_args(argv)
    name, *arguments = chosen.words
    command, module = COMMANDS[name], import_module(f"bridge.cli.{name}")
    parser = argparse.ArgumentParser(
        prog=f"claw-bridge {name}",
        description=f"{command.summary}.",
        epilog=f"example:\n  claw-bridge {command.example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--home", metavar="DIR", default=chosen.home, help=getattr(module, "HOME_HELP", HOME_HELP)
    )
    if hasattr(module, "configure"):
        module.configure(parser)
    options = parser.parse_args(arguments) if "--" in arguments else parser.parse_intermixed_args(arguments)
    try:
        home = module.locate(options) if hasattr(module, "locate") else find_home(options.home)
        status = module.run(home, options) or 0
        sys.stdout.flush()
    except Fault as fault:
        _complain(str(fault))
        return fault.status
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        _complain(f"{error}. Check that path, its permissions and the free space.")
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        _flush_stderr()
    return status


def _complain(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"claw-bridge: {message}", file=sys.stderr)


def _flush_stderr() -> None:
    """Discards the log if its reader has gone. Python would otherwise change our exit status to 120."""
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _top_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:12}{command.summary}" for name, command in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="claw-bridge",
        usage="%(prog)s [--home DIR] COMMAND ...",
        description=f"Talk to a CLI agent from ClawChat.\n\ncommands:\n{listing}",
        epilog=f"{STATUSES}\n\nexample:\n  claw-bridge init K3XW9PQ2 && claw-bridge run",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--home", metavar="DIR", help=HOME_HELP)
    parser.add_argument("--version", action="version", version=f"claw-bridge {__version__}")
    parser.add_argument(
        "words", metavar="COMMAND", nargs=argparse.PARSER, choices=COMMANDS, help=argparse.SUPPRESS
    )
    return parser
