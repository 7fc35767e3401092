"""Telling the owner what went wrong with the host: in one of their own chats, and once for each cause."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bridge.agents.events import SessionTooLong
from bridge.agents.memory import Memory
from bridge.basics.ids import folder_name
from bridge.basics.language import listed, local, phrase, sentences, tr
from bridge.basics.untrusted import one_line, plain_text
from bridge.config.settings import PRESETS, LiveSettings
from bridge.port import Move, Port, TurnRecord, Turns, Voice
from bridge.programs.process import HostFailed, UsageLimit
from bridge.rules.showing import time_in_words
from bridge.store.disk import Disk
from bridge.store.facts import Fact
from bridge.store.projects import Projects, name_of

DETAIL_LIMIT = 700
MOST_CAUSES = 10  # A guest who can vary the error must not be able to flood the owner.

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SERIALS = re.compile(r"[\w-]{8,}(?<=\d)[\w-]*|\d+")  # A new id, time or pid does not make a new cause.


class GuestsRefused(HostFailed):
    """The preset is set to answer only the owner's direct chat."""

    def __init__(self, preset: str) -> None:
        if PRESETS[preset] == "never":
            cause = phrase("the {preset} preset answers only your direct chat", preset=preset)
        else:
            cause = phrase(
                "the {preset} preset answers only your direct chat. "
                "CLAW_PRESET_GUESTS=on changes that; read the page on security first",
                preset=preset,
            )
        super().__init__(cause)


@dataclass(kw_only=True, repr=False, eq=False)
class Failures:
    """Writes the notices about failed runs and refused tools, and remembers which have been given.

    Each report is a part of the commit that ends its run, so a crash neither loses a notice nor repeats one.
    """

    settings: LiveSettings
    port: Port
    memory: Memory
    voice: Voice
    turns: Turns
    projects: Projects
    disk: Disk

    async def fail(self, records: Sequence[TurnRecord], report: Callable[[], None]) -> None:
        """Moves a run's turns to `failed/`. Earlier failures are abandoned if that work has moved on since."""
        turns = self.turns
        chat_id = records[0].chat_id
        project = records[0].project if records[0].trust == "owner" else None
        earlier = [it.id for it in turns.retryable() if (it.chat_id, it.project) == (chat_id, project)]

        def record() -> None:
            report()
            if project and self.memory.of(chat_id).succeeded_in.mark(project, False):
                for turn_id in earlier:
                    turns.move_in_commit(turn_id, Move.ABANDON)

        await turns.move([it.id for it in records], Move.RUN_FAILS, record)

    def is_news(self, turn: TurnRecord, failure: HostFailed, *, has_acted: bool = False) -> bool:
        """Returns whether the owner is yet to hear of this cause, since a run last worked. Half-done work is news."""
        fact, cause = self._cause(failure)
        told = fact.get() or []
        is_in_project = bool(turn.project)  # Guests can write all day, so they cause one notice between them.
        is_always_told = isinstance(failure, SessionTooLong) or (
            is_in_project and (has_acted or isinstance(failure, UsageLimit))
        )
        return is_always_told or (cause not in told and len(told) < MOST_CAUSES)

    def report(self, turn: TurnRecord, failure: HostFailed, *, has_acted: bool = False) -> None:
        """Tells of a failure. That can quote a guest, so it never becomes context in the chat that has tools."""
        if turn.errand is None and not self.is_news(turn, failure, has_acted=has_acted):
            return
        (fact, cause) = self._cause(failure)
        lines = self._lines(local(failure.detail))
        fact.put([*(known for known in fact.get() or [] if known != cause), cause])
        is_limit = isinstance(failure, UsageLimit)
        why = self._in_words(failure)
        if turn.errand:
            opening = tr("The agent did not answer the errand: {cause}.", cause=why)
        else:
            place = self.port.name_of(turn.chat_id, turn.chat_id)
            opening = tr("The agent did not answer in {place}: {cause}.", place=place, cause=why)
        paragraphs = [self.projects.heading(turn.chat_id, turn.project) + opening]
        if lines and not is_limit:
            paragraphs += ["```", *lines, "```"]
        if has_acted or is_limit:
            paragraphs.append(
                tr("The work was partly done.") if has_acted else tr("None of the work was done.")
            )
        advice = (
            tr("A guest's errand runs only once.")
            if turn.is_guests_errand
            else tr("Send /retry to try again.")
        )
        self.voice.notice("\n".join([*paragraphs, advice]), turn.chat_id, interrupts=True)

    def report_lost_follow_up(self, chat_id: str, project: str, failure: HostFailed) -> None:
        detail = ["```", *lines, "```"] if (lines := self._lines(local(failure.detail))) else []
        opening = tr(
            "The agent could not report on its background work in {project}: {cause}.",
            project=name_of(project),
            cause=self._in_words(failure),
        )
        self.voice.notice(
            "\n".join([opening, *detail, tr("Ask it how that went.")]), chat_id, interrupts=True
        )

    def report_lost_background(self, chat_id: str, project: str, cause: str) -> None:
        """Says that background work has ended, if any was under way. `cause` is a phrase."""
        if self.memory.of(chat_id).background_in.mark(project, False):
            text = tr(
                "{cause}, which ended the agent's background work in {project}. No word of it will come.",
                cause=cause,
                project=name_of(project),
            )
            self.voice.notice(text, chat_id, interrupts=True)

    async def report_new_session(self, chat_id: str, *, blames_picture: bool = False) -> None:
        place = self.port.name_of(chat_id, chat_id)
        if blames_picture:
            text = tr(
                "The session in {place} held a picture that the model refuses, so I started a new one. "
                "It remembers less.",
                place=place,
            )
        else:
            text = tr(
                "The session in {place} had outgrown the model, so I started a new one. It remembers less.",
                place=place,
            )
        await self.disk.commit(self.voice.notice, text, chat_id)

    def report_empty_answer(self, chat_id: str, *, was_refused: bool) -> None:
        if was_refused:  # Some agents end their turn there.
            self.voice.notice(
                tr("The agent stopped at that refusal. Tell it how to go on."), chat_id, interrupts=True
            )
        elif self.settings.now.preset:  # A plain command stays silent by printing nothing.
            text = tr(
                "The agent finished without saying anything. Ask again, or send /new for a new session."
            )
            self.voice.notice(text, chat_id, interrupts=True)

    def report_refusals(self, chat_id: str, tools: Iterable[str], how_to_allow: str) -> None:
        """Tells the owner how to allow each refused tool: once, and again if they change what is allowed."""
        settings = self.settings.now
        allowed = [settings.preset, settings.preset_access, *settings.preset_args]
        then_allowed, tools_told = self.memory.told_refusals.get() or ([], [])
        told = tools_told if then_allowed == allowed else []
        shown = {one_line(tool, 40): one_line(local(tool), 40) for tool in tools}  # by its English name
        if news := sorted(shown.keys() - set(told)):
            self.memory.told_refusals.put([allowed, told + news])
            text = sentences(
                tr("This was refused: {tools}.", tools=listed([shown[it] for it in news])),
                tr("CLAW_PRESET_ACCESS=edit allows edits.") if settings.preset_access == "read" else "",
                tr("To allow more, {how}, then restart the bridge.", how=how_to_allow),
            )
            self.voice.notice(text, chat_id, is_context=True)

    def forget(self) -> None:
        """Makes the next failure news again. It is called after each run that works."""
        self.memory.told_failures.put(None)

    def _in_words(self, failure: HostFailed) -> str:
        if not isinstance(failure, UsageLimit):
            return local(failure.cause)
        time = time_in_words(failure.ends_at, self.settings.now.timezone)
        return tr("its usage limit is reached until {time}", time=time)

    def _cause(self, failure: HostFailed) -> tuple[Fact[list[str]], str]:
        """Returns the list of told causes that this failure belongs in, and its own entry, the same in any language."""
        # This has its own list, which a run that works does not clear.
        if isinstance(failure, GuestsRefused):
            return self.memory.told_guests_refused, self.settings.now.preset
        worded = (line for line in reversed(self._lines(failure.detail)) if re.search(r"[^\W\d]", line))
        last_words = next(worded, "")
        return self.memory.told_failures, folder_name(f"{failure} {_SERIALS.sub('', last_words)}")

    def _lines(self, detail: str) -> list[str]:
        """Returns the end of what the host printed. Secrets are masked before the cut, or half of one would stay."""
        text = self.voice.masked_failure(_COLOURS.sub("", detail).strip())
        return plain_text(text[-DETAIL_LIMIT:].replace("```", "'''")).splitlines()
