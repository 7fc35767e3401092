"""The prompt of a run, and how many waiting turns it can cover."""

import bisect
import itertools
import time
import zlib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from bridge.basics.text import one_line
from bridge.config.live import LiveSettings
from bridge.formats import instructions, prompt
from bridge.formats.prompt import Reader, Rendered
from bridge.formats.turn import Turn
from bridge.hosts.host import HostFailed
from bridge.hosts.pictures import Picture, newest_in
from bridge.inbound.composer import Composer
from bridge.rules.reasons import Reason
from bridge.rules.values import Chat
from bridge.store.facts import Seen
from bridge.store.history import History
from bridge.turns.records import TurnRecord
from bridge.turns.turns import Turns

# A run reads no more turn files than this, whatever else would fit.
MOST_TURNS = 200
MOST_BYTES = 4 << 20

# Not every CLI says when it compacts a session, so the standing text is sent again this often.
PROMPTS_TO_REMEMBER = 20

# These are what reading or rendering raises if a person has edited a turn's file.
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, MemoryError)


class RunPrompt(NamedTuple):
    """The text of a prompt, which is empty if all its messages were recalled, and what it covers."""

    text: str
    addressed: bool
    message_ids: list[str]
    first_words: str
    rules: str = ""
    pictures: Sequence[Picture] = ()
    seen: Seen = Seen()  # what its session will have been sent

    def steered_by(self, added: "RunPrompt") -> "RunPrompt":
        return self._replace(
            message_ids=[*self.message_ids, *added.message_ids],
            pictures=[*self.pictures, *added.pictures],
            seen=self.seen._replace(through=added.seen.through),
        )


class Prompts:
    """Builds a prompt as the run starts, so that it covers every turn and what we have said since."""

    def __init__(
        self,
        downloads: Path,
        settings: LiveSettings,
        is_live: bool,
        turns: Turns,
        composer: Composer,
        history: History,
    ) -> None:
        self._downloads = downloads
        self._settings = settings
        self._is_live = is_live
        self._turns = turns
        self._composer = composer
        self._history = history

    def that_fit(self, chat: Chat, records: list[TurnRecord], has_tools: bool) -> list[TurnRecord]:
        """Returns the oldest turns whose messages all fit in one prompt uncut, or else the oldest alone."""
        # A scheduled turn runs alone.
        records = list(itertools.takewhile(lambda record: not record.is_scheduled, records)) or records[:1]
        if len(records) == 1:
            return records
        turns, reader = self._read_some(records), self._reader(chat, has_tools)

        def is_too_many(count: int) -> bool:
            try:
                return not self._render(chat, records[:count], turns[:count], reader, Seen()).is_whole
            except _UNREADABLE:
                return True

        if len(turns) > 1 and not is_too_many(len(turns)):
            return records[: len(turns)]
        return records[: 1 + bisect.bisect(range(2, len(turns)), False, key=is_too_many)]

    def build(
        self,
        chat: Chat,
        records: list[TurnRecord],
        has_tools: bool,
        seen: Seen,
        *,
        with_pictures: bool,
        is_steering: bool = False,
    ) -> RunPrompt:
        """Returns the prompt for a session that has been sent `seen`."""
        settings, reader = self._settings.now, self._reader(chat, has_tools)._replace(is_steering=is_steering)
        standing = zlib.crc32(self._composer.standing_text(chat, reader.host_rules).encode(errors="replace"))
        if remembers := seen.standing == standing and seen.prompts < PROMPTS_TO_REMEMBER:
            tools = f" {instructions.TOOL_REMINDER}" if has_tools else ""
            reader = reader._replace(reminder=instructions.REMINDER + tools)
        try:
            turns = [self._turns.read(record.id) for record in records]
            found = newest_in(self._composer.new_messages(turns), self._downloads) if settings.preset else []
            paths = [picture.path for picture in found]
            reader = (
                reader._replace(pictures=paths) if with_pictures else reader._replace(refused_pictures=paths)
            )
            text = self._render(chat, records, turns, reader, seen).text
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
        through = max(seen.through, records[-1].last_n)
        seen = Seen(through, self._history.last_n(), standing, seen.prompts + 1 if remembers else 0)
        rules = prompt.fixed_rules(chat.is_group, reader.host_rules)
        return RunPrompt(
            text, addressed, message_ids, first_words, rules, found if with_pictures else (), seen
        )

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
        self, chat: Chat, records: list[TurnRecord], turns: list[Turn], reader: Reader, seen: Seen
    ) -> Rendered:
        return self._composer.prompt_now(chat, turns, records[0].first_n, records[-1].last_n, reader, seen)

    def _reader(self, chat: Chat, has_tools: bool) -> Reader:
        settings = self._settings.now
        rules = instructions.GROUP_ANSWER_RULES if chat.is_group else ""
        if settings.preset and has_tools:
            tools = instructions.LIVE_RULES if self._is_live else instructions.SINGLE_RUN_RULES
            rules = f"{instructions.TOOL_RULES} {tools}"
        return Reader(settings.timezone, rules, has_tools or not settings.preset)
