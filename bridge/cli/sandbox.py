import argparse
import os
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from bridge.basics.faults import BadUsage, Fault
from bridge.config.home import Home
from bridge.demo.console import Console
from bridge.sandbox.server import Sandbox

HOME_HELP = "the folder for the trial agent (default: a temporary one)"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")


def run(home: Home, options: argparse.Namespace) -> None:
    if not 0 <= options.port <= 65535:
        raise BadUsage("--port is a number from 0 to 65535.")
    try:
        sandbox = Sandbox(options.port)
    except OSError as error:
        raise Fault(f"Cannot listen on port {options.port}: {error.strerror}. Choose another.") from None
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
