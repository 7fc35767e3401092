"""The prompt of a run."""

from typing import NamedTuple

from bridge.formats import prompt
from bridge.hosts.host import HostFailed
from bridge.inbound.composer import Composer
from bridge.rules.values import Chat
from bridge.turns.records import TurnRecord
from bridge.turns.turns import Turns


class RunPrompt(NamedTuple):
    """The text of a prompt, which is empty if all its messages were recalled, and whether any addressed us."""

    text: str
    addressed: bool


class Prompts:
    """Builds a prompt as the run starts, so that it covers every turn and what we have said since."""

    def __init__(self, has_preset: bool, turns: Turns, composer: Composer) -> None:
        self._has_preset = has_preset
        self._turns = turns
        self._composer = composer

    def build(self, chat: Chat, records: list[TurnRecord], has_tools: bool) -> RunPrompt:
        tools = prompt.TOOL_RULES if self._has_preset and has_tools else ""
        try:
            turns = [self._turns.read(record.id) for record in records]
            text = self._composer.prompt_now(chat, turns, records[0].first_n, records[-1].last_n, tools)
            addressed = any(turn["addressed"] for turn in turns)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise HostFailed("a turn file was changed and can no longer be read") from None
        if text and tools:
            text += f"\n\nThis turn's id is {records[-1].id}."
        return RunPrompt(text, addressed)
