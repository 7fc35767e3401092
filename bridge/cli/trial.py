"""The commands for trying the bridge against the local server, with no account."""

import os
import shlex
import signal
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bridge.basics.faults import BadUsage, Fault
from bridge.config import settings
from bridge.config.home import Home
from bridge.demo.console import Console
from bridge.demo.rig import running_bridge, scripted_agent
from bridge.demo.tour import Tour
from bridge.sandbox.server import Sandbox


def configure_demo(parser: ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--tour", action="store_true", help="play the script, even on a terminal")
    mode.add_argument(
        "--preset",
        nargs="?",
        const="",
        choices=("", *settings.PRESETS),
        metavar="NAME",
        help="chat with a real CLI agent, at its usual cost: the one named, or your own CLAW_PRESET",
    )


def demo(home: Home, options: Namespace) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the bridge is stopped too
    preset = {} if options.preset is None else _preset_settings(home, options.preset)
    with tempfile.TemporaryDirectory(prefix="claw-demo-") as folder, Sandbox() as sandbox:
        throwaway = Home(Path(folder).resolve() / "home")
        tour = Tour(sandbox, throwaway)
        if not preset and (options.tour or not (sys.stdin.isatty() and sys.stdout.isatty())):
            tour.show_the_folders()
            with running_bridge(sandbox, throwaway, scripted_agent(throwaway)):
                tour.show_the_agent()
            print("\nNext: `claw-bridge demo` on a terminal to chat, or `claw-bridge init CODE` for real.")
            return

        agent = preset.get("CLAW_PRESET", "a scripted agent")
        print(f"A sandbox with a bridge and {agent}, in {throwaway.root}\n")
        with running_bridge(sandbox, throwaway, preset or scripted_agent(throwaway)):
            if not preset:
                tour.show_the_agent()
                print("\nNow it is your turn. `claw-bridge demo --tour` also shows the files behind this.")
            Console(sandbox, throwaway).run()


def _preset_settings(home: Home, named: str) -> dict[str, str]:
    own, _ = settings.load(home)
    if not (named or own.preset):
        raise BadUsage(f"CLAW_PRESET is not set in {home.root}. Name one: claw-bridge demo --preset claude")
    if named and named != own.preset:
        return {"CLAW_PRESET": named}
    return {
        "CLAW_PRESET": own.preset,
        "CLAW_ACP_CMD": shlex.join(own.acp_cmd),
        "CLAW_PRESET_ACCESS": own.preset_access,
        "CLAW_PRESET_ARGS": shlex.join(own.preset_args),
        "CLAW_PRESET_MODEL": own.preset_model,
        "CLAW_PRESET_LIVE": "on" if own.preset_live else "off",
        "CLAW_PRESET_GUESTS": "on" if own.preset_guests else "off",
        "CLAW_GUEST_TOOLS": "on" if own.guest_tools else "off",
        "CLAW_GUEST_SEARCH": "on" if own.guest_search else "off",
    }


def configure_sandbox(parser: ArgumentParser) -> None:
    parser.description = f"{parser.description} Without --home, the trial agent gets a temporary one."
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    parser.add_argument(
        "--locale", metavar="TAG", default="", help="what the owner's app reports, as in zh-CN"
    )


def sandbox(home: Home, options: Namespace) -> None:
    if not 0 <= options.port <= 65535:
        raise BadUsage("--port is a number from 0 to 65535.")
    try:
        sandbox = Sandbox(options.port)
    except OSError as error:
        raise Fault(f"Cannot listen on port {options.port}: {error.strerror}. Choose another.") from None
    sandbox.world.locale = options.locale
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with sandbox, tempfile.TemporaryDirectory(prefix="claw-sandbox-", ignore_cleanup_errors=True) as folder:
        # Pairing with the sandbox in a real agent's home would put that agent aside.
        trial = home if options.home else Home(Path(folder).resolve())
        print("A local ClawChat server is running. In another terminal:\n")
        print(f"  export CLAW_BASE_URL={sandbox.url} CLAW_HOME={shlex.quote(str(trial.root))}")
        print(f"  claw-bridge pair {sandbox.world.code} && claw-bridge run\n")
        print("To have a CLI agent answer, write `init` in place of `pair`.")
        if not options.home:
            print(f"That home is temporary. Put settings in {trial.env_file}, or give sandbox a --home.\n")
        Console(sandbox, trial).run()
        if os.path.samestat(os.fstat(0), os.stat(os.devnull)):  # started as a server, with nobody to type
            signal.pause()
