"""Telling the owner what went wrong with the host: in their direct chat, and once for each cause."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from dotenv import dotenv_values

from bridge.basics.ids import folder_name
from bridge.basics.text import one_line, plain_lines
from bridge.config.live import LiveSettings
from bridge.directory.directory import Directory
from bridge.hosts.host import HostFailed, SessionTooLong
from bridge.hosts.presets.table import PRESETS
from bridge.rules.masking import masked_failure, secrets_in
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
        self,
        env_files: Sequence[Path],
        settings: LiveSettings,
        directory: Directory,
        facts: Facts,
        notices: Notices,
        database: Database,
    ) -> None:
        self._env_files = env_files  # where a host may find keys, besides the environment
        self._settings = settings
        self._directory = directory
        self._facts = facts
        self._notices = notices
        self._database = database

    def is_news(self, failure: HostFailed) -> bool:
        """Returns whether the owner is yet to hear of this cause, since a run last worked."""
        fact, cause = self._cause(failure)
        told = fact.get() or []
        return isinstance(failure, SessionTooLong) or (cause not in told and len(told) < MOST_CAUSES)

    def report(self, chat: Chat, failure: HostFailed) -> None:
        if not self.is_news(failure):
            return
        fact, cause = self._cause(failure)
        told, lines = [known for known in fact.get() or [] if known != cause], self._detail(failure)
        paragraphs = [f"The host did not answer in {self._directory.place(chat)}: {failure}."]
        if lines:
            paragraphs += ["```", *lines, "```"]
        paragraphs.append("The turn is kept in inbox/failed/. Send /retry to run it again.")
        # It can quote a guest, so it must never become context in the one chat that has tools.
        self._tell(fact, [*told, cause], "\n".join(paragraphs), is_context=False)

    def report_new_session(self, chat: Chat, cause: str) -> None:
        place = self._directory.place(chat)
        text = f"The session in {place} {cause}, so I started a new one. It remembers less."
        self._notices.add(text, is_context=False)

    def report_empty_answer(self) -> None:
        if self._settings.now.preset:  # A plain command stays silent by printing nothing.
            text = "The agent finished without saying anything. Ask again, or send /new for a new session."
            self._notices.add(text, is_context=False)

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

    def _cause(self, failure: HostFailed) -> tuple[Fact[list[str]], str]:
        """Returns the list of told causes that this failure belongs in, and its own entry."""
        # This has its own list, which a run that works does not clear.
        if isinstance(failure, GuestsRefused):
            return self._facts.told_guests_refused, self._settings.now.preset
        last_words = next(
            (line for line in reversed(self._detail(failure)) if re.search(r"[^\W\d]", line)), ""
        )
        return self._facts.told_failures, folder_name(f"{failure} {_SERIALS.sub('', last_words)}")

    def _detail(self, failure: HostFailed) -> list[str]:
        """Returns the end of what the host printed. Secrets are masked before the cut, or half of one would stay."""
        secrets = secrets_in(os.environ)
        for env_file in self._env_files:
            with contextlib.suppress(OSError, UnicodeError):
                secrets |= secrets_in(dotenv_values(env_file, interpolate=False, encoding="utf-8-sig"))
        text = masked_failure(_COLOURS.sub("", failure.detail).strip(), secrets)
        return plain_lines(text[-DETAIL_LIMIT:].replace("```", "'''"))

    def _tell(self, fact: Fact[T], told: T, text: str, *, is_context: bool) -> None:
        def record() -> None:
            fact.put(told)
            self._notices.add(text, is_context=is_context)

        self._database.commit(record)
