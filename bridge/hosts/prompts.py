"""The prompt of a run, and how many waiting turns it can cover."""

import bisect
import time
from datetime import datetime
from typing import NamedTuple

from bridge.basics.text import one_line
from bridge.config.live import LiveSettings
from bridge.formats import instructions, prompt
from bridge.formats.prompt import Reader, Rendered
from bridge.formats.turn import Turn
from bridge.hosts.host import HostFailed
from bridge.inbound.composer import Composer
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat
from bridge.store.history import History
from bridge.turns.records import TurnRecord
from bridge.turns.turns import Turns

# A run reads no more turn files than this, whatever else would fit.
MOST_TURNS = 200
MOST_BYTES = 4 << 20

# These are what reading or rendering raises if a person has edited a turn's file.
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, MemoryError)


class RunPrompt(NamedTuple):
    """The text of a prompt, which is empty if all its messages were recalled, and what it covers."""

    text: str
    addressed: bool
    message_ids: list[str]
    first_words: str


class Prompts:
    """Builds a prompt as the run starts, so that it covers every turn and what we have said since."""

    def __init__(
        self, settings: LiveSettings, is_live: bool, turns: Turns, composer: Composer, history: History
    ) -> None:
        self._settings = settings
        self._is_live = is_live
        self._turns = turns
        self._composer = composer
        self._history = history

    def that_fit(self, chat: Chat, records: list[TurnRecord], has_tools: bool) -> list[TurnRecord]:
        """Returns the oldest turns whose messages all fit in one prompt uncut, or else the oldest alone."""
        if len(records) == 1:
            return records
        turns = self._read_some(records)

        def is_too_many(count: int) -> bool:
            try:
                return not self._render(chat, records[:count], turns[:count], has_tools).is_whole
            except _UNREADABLE:
                return True

        if len(turns) > 1 and not is_too_many(len(turns)):
            return records[: len(turns)]
        return records[: 1 + bisect.bisect(range(2, len(turns)), False, key=is_too_many)]

    def build(
        self, chat: Chat, records: list[TurnRecord], has_tools: bool, is_steering: bool = False
    ) -> RunPrompt:
        settings = self._settings.now
        try:
            turns = [self._turns.read(record.id) for record in records]
            text = self._render(chat, records, turns, has_tools, is_steering).text
            message_ids = [line["id"] for turn in turns for line in turn["messages"]]
            addressed = any(turn["addressed"] for turn in turns)
            first_words = one_line(turns[0]["messages"][0]["text"], 80)
        except _UNREADABLE:
            raise HostFailed("a turn file was changed, or is too large, and cannot be read") from None
        if text and settings.preset and has_tools:
            now = (
                datetime.fromtimestamp(time.time())
                .astimezone(settings.timezone)
                .isoformat(timespec="minutes")
            )
            text += f"\n\nIt is now {now}. This turn's id is {records[-1].id}."
        return RunPrompt(text, addressed, message_ids, first_words)

    def all_recalled(self, message_ids: list[str]) -> bool:
        return all(self._history.reason(message_id) is Reason.RECALLED for message_id in message_ids)

    def _read_some(self, records: list[TurnRecord]) -> list[Turn]:
        """Reads turns from the oldest on, until they are surely more than one prompt holds."""
        turns: list[Turn] = []
        size = characters = 0
        for record in records[:MOST_TURNS]:
            try:
                size += self._turns.path(record.id).stat().st_size
                if size > MOST_BYTES or characters > prompt.LIMIT:
                    break
                turn = self._turns.read(record.id)
                characters += sum(len(line["text"]) for line in turn["messages"])
            except _UNREADABLE:
                break
            turns.append(turn)
        return turns

    def _render(
        self,
        chat: Chat,
        records: list[TurnRecord],
        turns: list[Turn],
        has_tools: bool,
        is_steering: bool = False,
    ) -> Rendered:
        settings = self._settings.now
        rules = instructions.GROUP_ANSWER_RULES if chat.is_group else ""
        if settings.preset and has_tools:
            tools = instructions.LIVE_RULES if self._is_live else instructions.SINGLE_RUN_RULES
            rules = f"{instructions.TOOL_RULES} {tools}"
        reader = Reader(settings.timezone, rules, has_tools or not settings.preset, is_steering)
        return self._composer.prompt_now(chat, turns, records[0].first_n, records[-1].last_n, reader)
