import argparse

from bridge.config.home import Home


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "step", type=str.lower, choices=("on", "off", "hook"), help="only Claude Code runs hook"
    )


def run(home: Home, options: argparse.Namespace) -> None:
    if options.step == "hook":  # This runs after every tool, so it loads no more than it needs.
        from bridge.desk import hook

        hook.run(home)
    else:
        from bridge.desk import installing

        print(installing.turn_on(home) if options.step == "on" else installing.turn_off())
