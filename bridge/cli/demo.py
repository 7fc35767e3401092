import argparse
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from bridge.basics.faults import BadUsage
from bridge.config import settings
from bridge.config.home import Home
from bridge.demo.rig import running_bridge, scripted_agent
from bridge.demo.tour import Tour
from bridge.sandbox.server import Sandbox


def configure(parser: argparse.ArgumentParser) -> None:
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


def run(home: Home, options: argparse.Namespace) -> None:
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

        from bridge.demo.console import Console

        print(
            f"A sandbox with a bridge and {preset.get('CLAW_PRESET', 'a scripted agent')}, in {throwaway.root}\n"
        )
        with running_bridge(sandbox, throwaway, preset or scripted_agent(throwaway)):
            if not preset:
                tour.show_the_agent()
                print(
                    "\nNow it is your turn. `claw-bridge demo --tour` also shows the files behind all this."
                )
            Console(sandbox, throwaway).run()


def _preset_settings(home: Home, named: str) -> dict[str, str]:
    own, _ = settings.load(home)
    if not (named or own.preset):
        raise BadUsage(
            f"CLAW_PRESET is not set in {home.root}. Name one, as in: claw-bridge demo --preset claude"
        )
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
    }
