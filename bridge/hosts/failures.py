"""Telling the owner what went wrong with the host: in their direct chat, and once for each cause."""

import re
from collections.abc import Iterable
from typing import TypeVar

from bridge.basics.ids import folder_name
from bridge.basics.text import one_line, plain_lines
from bridge.config.live import LiveSettings
from bridge.directory.directory import Directory
from bridge.hosts.host import HostFailed
from bridge.hosts.presets import PRESETS
from bridge.rules.values import Chat
from bridge.store.database import Database
from bridge.store.facts import Fact, Facts, ToldRefusals
from bridge.store.notices import Notices

DETAIL_LIMIT = 700
MOST_CAUSES = 10  # A guest who can vary the error must not be able to flood the owner.

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SERIALS = re.compile(r"[\w-]{8,}(?<=\d)[\w-]*|\d+")  # A new id, time or pid does not make a new cause.

T = TypeVar("T")


class GuestsRefused(HostFailed):
    """The preset is set to answer only the owner's direct chat."""


class Failures:
    """Writes the notices about failed runs and refused tools, and remembers which have been given."""

    def __init__(
        self, settings: LiveSettings, directory: Directory, facts: Facts, notices: Notices, database: Database
    ) -> None:
        self._settings = settings
        self._directory = directory
        self._facts = facts
        self._notices = notices
        self._database = database

    def report(self, chat: Chat, failure: HostFailed) -> None:
        """Tells the owner of a failure, unless they have been told of its cause since a run last worked."""
        lines = plain_lines(_COLOURS.sub("", failure.detail).strip()[-DETAIL_LIMIT:].replace("```", "'''"))
        if isinstance(
            failure, GuestsRefused
        ):  # This has its own list, which a run that works does not clear.
            fact, cause = self._facts.told_guests_refused, self._settings.now.preset
        else:
            last_words = next((line for line in reversed(lines) if re.search(r"[^\W\d]", line)), "")
            fact, cause = self._facts.told_failures, folder_name(f"{failure} {_SERIALS.sub('', last_words)}")
        told = fact.get() or []
        if cause in told or len(told) >= MOST_CAUSES:
            return
        paragraphs = [f"The host did not answer in {self._directory.place(chat)}: {failure}."]
        if lines:
            paragraphs += ["```", *lines, "```"]
        paragraphs.append("The turn is kept in inbox/failed/. Send /retry to run it again.")
        # It can quote a guest, so it must never become context in the one chat that has tools.
        self._tell(fact, [*told, cause], "\n".join(paragraphs), is_context=False)

    def report_refusals(self, tools: Iterable[str]) -> None:
        """Tells the owner how to allow each refused tool: once, and again if they change what is allowed."""
        settings = self._settings.now
        allowed = [settings.preset, settings.preset_access, *settings.preset_args]
        earlier = self._facts.told_refusals.get()
        told = earlier.tools if earlier and earlier.settings == allowed else []
        if news := sorted({one_line(tool, 40) for tool in tools} - set(told)):
            text = f"This was refused: {', '.join(news)}. "
            if settings.preset_access == "read":
                text += "CLAW_PRESET_ACCESS=edit allows edits. "
            text += f"To allow more, {PRESETS[settings.preset].how_to_allow}, then restart the bridge."
            self._tell(self._facts.told_refusals, ToldRefusals(allowed, told + news), text, is_context=True)

    def forget(self) -> None:
        """Makes the next failure news again. It is called after each run that works."""
        self._facts.told_failures.put(None)

    def _tell(self, fact: Fact[T], told: T, text: str, *, is_context: bool) -> None:
        def record() -> None:
            fact.put(told)
            self._notices.add(text, is_context=is_context)

        self._database.commit(record)
