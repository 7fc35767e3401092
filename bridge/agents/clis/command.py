"""CLAW_ANSWER_CMD: the prompt is its input, and its output is the answer."""

from bridge.agents.clis.base import Cli
from bridge.agents.events import ANSWER_LIMIT, Events, Prompt
from bridge.agents.workplace import Workplace
from bridge.config.settings import Settings


class AnswerCommand(Cli):
    """Starts the owner's command for each prompt. It has no session and takes no pictures."""

    def can_be_live(self, settings: Settings) -> bool:
        return False

    def takes_pictures(self, place: Workplace) -> bool:
        return False

    async def run_once(self, place: Workplace, prompt: Prompt, events: Events) -> None:
        ended = await place.run(place.settings.answer_cmd, stdin=prompt.text, limit=ANSWER_LIMIT)
        if ended.status:
            raise ended.failure("" if ended.stderr.strip() else ended.stdout)
        events.answer(ended.stdout)


CLI = AnswerCommand()
