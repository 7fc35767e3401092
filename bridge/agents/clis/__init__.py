"""The CLIs that the bridge can drive: one module for each name in the table `PRESETS` of the settings.

Each module has a `CLI`, whose class in `cli` lists all that a CLI can say about itself. Most of a module is its
`Channel`, which speaks that CLI's protocol and turns it into `events`. Those that use the Agent Client Protocol share
`acp`, which also drives any other such agent. With no preset, `AnswerCommand` takes a CLI's place.

They build on `channel` and `rpc`, and share the helps in `calls`, `errors`, `flags`, `guests`, `guest_server` and
`sessions`.

A conversation outside a project gets a recipe with nothing of the owner's, and no tools but a guest's. A CLI that
rejects a recipe fails the turn: there is never a second try with fewer flags.
"""

from importlib import import_module

from bridge.agents.clis.cli import Cli
from bridge.agents.events import ANSWER_LIMIT, Answered, Listener, Prompt
from bridge.agents.workplace import Workplace
from bridge.config.settings import Settings


class AnswerCommand(Cli):
    """Starts CLAW_ANSWER_CMD for each prompt, and takes its output as the answer. It has no session or pictures."""

    def can_be_live(self, settings: Settings) -> bool:
        return False

    async def run_once(self, place: Workplace, prompt: Prompt, listener: Listener) -> None:
        ended = await place.run(place.settings.answer_cmd, stdin=prompt.text, limit=ANSWER_LIMIT)
        if ended.status:
            raise ended.failure("" if ended.stderr.strip() else ended.stdout)
        listener.hear(Answered(ended.stdout))


def named(preset: str) -> Cli:
    cli: Cli = import_module(f"{__name__}.{preset}").CLI if preset else AnswerCommand()
    return cli
