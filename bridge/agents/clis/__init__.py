"""The CLIs that the bridge can drive: one module for each name in the table `PRESETS` of the settings.

Each module has a `CLI`, whose class in `base` lists all that a CLI can say about itself. Most of a module is its
`channel`, which speaks that CLI's protocol. Those that use the Agent Client Protocol share `acp`, which also drives
any other such agent. `command` is CLAW_ANSWER_CMD.

A conversation without tools gets a recipe with no tools and nothing of the owner's. A CLI that rejects a recipe
fails the turn: there is never a second try with fewer flags.
"""

from importlib import import_module

from bridge.agents.clis.base import Cli


def named(preset: str) -> Cli:
    cli: Cli = import_module(f"{__name__}.{preset or 'command'}").CLI
    return cli
