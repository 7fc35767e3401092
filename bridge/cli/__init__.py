"""The command line.

Each command is a function of its name, with a `configure_NAME` if it takes arguments. A module is imported only when
one of its commands runs, because agents call some of them in loops. One that finds the home in its own way has a
`locate_NAME`.
"""

import contextlib
import io
import os
import sys
from argparse import PARSER, SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from importlib import import_module

from bridge import __version__
from bridge.basics.faults import Fault
from bridge.config.home import find_home

# Each has its module, its summary and an example.
COMMANDS = {
    "init": ("setup", "Set up an agent: choose a CLI and a project, pair, and check", "init K3XW9PQ2"),
    "demo": (
        "trial",
        "Try it all with no account: a local server, a bridge and a scripted agent",
        "demo --tour",
    ),
    "sandbox": ("trial", "Run the local server alone, to try your own host against it", "sandbox"),
    "pair": ("setup", "Redeem a connect code from the ClawChat app", "pair K3XW9PQ2"),
    "run": ("run", "Run the bridge in the foreground", "run --home ~/agents/scout"),
    "stop": ("managing", "Stop this home's bridge, and wait until it has ended", "stop"),
    "send": ("folders", "Send a message and print its receipt", 'send "Deployed." --file report.pdf'),
    "do": ("folders", "Do any action and print its receipt", """do list_members '{"chat_id": "owner"}'"""),
    "ask": ("folders", "Ask the owner, and wait for the answer", 'ask "Deploy?" && make deploy'),
    "wait": ("folders", "Wait for a turn and print it", "wait --timeout 600 --owner-only"),
    "attach": ("attaching", "Have the open agent that runs this answer the phone", "attach"),
    "listen": ("listening", "For the attached agent: answer a turn, and wait for the next", "listen"),
    "detach": ("attaching", "Let the attached agent go", "detach"),
    "mcp": (
        "helpers",
        "Serve MCP tools on stdio, for an agent that is already running",
        "mcp --home ~/scout",
    ),
    "guide": (
        "briefing",
        "Print instructions for an agent that works the folders itself",
        "guide >> AGENTS.md",
    ),
    "schema": ("folders", "Print the JSON Schema of a file format", "schema request"),
    "status": ("reports", "Show whether it runs, its queues, and what needs a person", "status --json"),
    "why": ("reports", "Explain what became of recent messages", "why --chat owner"),
    "usage": ("reports", "Show the host's runs, tokens and cost for each chat and day", "usage --json"),
    "transcribe": (
        "helpers",
        "Print the words of a voice note; needs the voice extra",
        "transcribe note.m4a",
    ),
    "desk": ("helpers", "Have prompts that wait in a Claude Code terminal come to the phone", "desk on"),
    "doctor": ("doctor", "Check the settings, folders, pairing, server and host", "doctor"),
    "service": (
        "managing",
        "Print, install or remove a systemd unit or a launchd plist",
        "service --install",
    ),
}

HOME_HELP = (
    "the agent's folder (default: CLAW_HOME, else this folder if it is a home, else the one from init)"
)
STATUSES = "exit status: 0 done, 1 failed, 2 bad usage or setting, 3 a person must act, 4 still pending"


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    # requests loads chardet whenever it can, though only the documents' own process needs it. None makes that fail.
    sys.modules.setdefault("chardet", None)  # type: ignore[arg-type]
    chosen = _top_parser().parse_args(argv)
    name, *arguments = chosen.words
    module_name, summary, example = COMMANDS[name]
    module = import_module(f"bridge.cli.{module_name}")
    parser = _parser(f"claw-bridge {name}", f"{summary}.", "", example)
    parser.set_defaults(home=chosen.home)
    if configure := getattr(module, f"configure_{name}", None):
        configure(parser)
    options = parser.parse_args(arguments) if "--" in arguments else parser.parse_intermixed_args(arguments)
    try:
        locate = getattr(module, f"locate_{name}", None)
        home = locate(options) if locate else find_home(options.home)
        status = getattr(module, name)(home, options) or 0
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


def _top_parser() -> ArgumentParser:
    listing = "\n".join(f"  {name:12}{summary}" for name, (_, summary, _) in COMMANDS.items())
    description = f"Talk to a CLI agent from ClawChat.\n\ncommands:\n{listing}"
    parser = _parser("claw-bridge", description, f"{STATUSES}\n\n", "init K3XW9PQ2 && claw-bridge run")
    parser.usage = "%(prog)s [--home DIR] COMMAND ..."
    parser.add_argument("--version", action="version", version=f"claw-bridge {__version__}")
    parser.add_argument("words", metavar="COMMAND", nargs=PARSER, choices=COMMANDS, help=SUPPRESS)
    return parser


def _parser(program: str, description: str, closing: str, example: str) -> ArgumentParser:
    epilog = f"{closing}example:\n  claw-bridge {example}"
    parser = ArgumentParser(program, None, description, epilog, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--home", metavar="DIR", help=HOME_HELP)
    return parser
