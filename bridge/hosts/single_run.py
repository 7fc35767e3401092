"""The simplest kind of host: a program that is started for each prompt."""

import asyncio
from collections.abc import Awaitable, Callable

from bridge.hosts.host import ANSWER_LIMIT, Answer, Events, Prompt
from bridge.hosts.workplace import Workplace, failed

# How to start one program on a prompt, and read what it prints.
Recipe = Callable[[Workplace, Prompt, Events], Awaitable[None]]


class SingleRun:
    """A host that follows a recipe once for each prompt, and keeps no process in between."""

    is_live = False

    def __init__(self, workplace: Workplace, recipe: Recipe) -> None:
        self._workplace = workplace
        self._recipe = recipe
        self._work: asyncio.Future[None] | None = None

    async def prompt(self, prompt: Prompt, events: Events) -> None:
        self._workplace.prepare()
        self._work = asyncio.ensure_future(self._recipe(self._workplace.during(prompt), prompt, events))
        await self._work

    def steer(self, prompt: Prompt) -> bool:
        return False

    async def cancel(self) -> None:
        if self._work and self._work.cancel():
            await asyncio.wait([self._work])

    async def close(self) -> None:
        await self.cancel()


async def answer_by_command(workplace: Workplace, prompt: Prompt, events: Events) -> None:
    """Follows the recipe of CLAW_ANSWER_CMD: the prompt is its input, and its output is the answer."""
    ended = await workplace.run(workplace.settings.answer_cmd, stdin=prompt.text, output_limit=ANSWER_LIMIT)
    if ended.status:
        raise failed(ended, "" if ended.stderr.strip() else ended.stdout)
    events.answer(Answer(ended.stdout))
