"""Giving the CLI a run's prompt. It tries again if the session or a picture was to blame, and no work is done."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from bridge.agents.checkpoints.keeper import Checkpoints
from bridge.agents.clis.cli import Cli
from bridge.agents.clis.errors import is_providers
from bridge.agents.events import Prompt, SessionTooLong, StaleSession
from bridge.agents.failures import Failures, GuestsRefused
from bridge.agents.guest_tools import GuestTools
from bridge.agents.host import Host
from bridge.agents.memory import Session, StoredSession
from bridge.agents.new_guarded import NewGuardedFiles
from bridge.agents.pace import Pace
from bridge.agents.prompts import Prompts
from bridge.agents.run.phases import Cue, Duty, Phase
from bridge.agents.run.so_far import SoFar
from bridge.agents.workplace import Workplace
from bridge.basics.language import phrase
from bridge.basics.running import log
from bridge.basics.untrusted import one_line
from bridge.config.settings import Settings
from bridge.formats.turn import Trust
from bridge.port import Turns, Voice
from bridge.programs.process import HostFailed, ProviderRefused, TimedOut
from bridge.rules.trust import Access
from bridge.rules.values import Chat
from bridge.store.disk import Disk

SCHEDULED_TIMEOUTS = 4  # Nobody is watching a scheduled run, so it ends after this many however busy it is.

_ABOUT_PICTURES = re.compile(r"(?i)image|picture|vision|modal|media")


@dataclass(kw_only=True, repr=False, eq=False)
class Attempts:
    """Takes a run from PREPARING until its CLI has dealt with the prompt, or raises HostFailed."""

    so_far: SoFar
    chat: Chat
    place: Workplace
    settings: Settings  # as they were when the run began
    cli: Cli
    host: Host
    session: Session
    model: str
    takes_errands: bool
    count_run: Callable[[], None]
    prompts: Prompts
    pace: Pace
    checkpoints: Checkpoints | None
    new_guarded: NewGuardedFiles | None
    failures: Failures
    turns: Turns
    voice: Voice
    disk: Disk

    def __post_init__(self) -> None:
        self._guest_tools: GuestTools | None = None
        if offered := self.cli.tools_for_guest(self.place):
            self._guest_tools = GuestTools(
                chat_id=self.chat.id,
                offered=offered,
                has_human=self._has_human,
                is_wanted=lambda: self.so_far.duty_on(Cue.ANSWER) is Duty.SEND,
                voice=self.voice,
            )

    def _has_human(self) -> bool:
        return any(it["sender"]["kind"] == "human" for it in self.prompts.new_messages(self.so_far.records))

    async def make(self) -> None:
        had_session = self.session.stored is not None
        if self.place.settings.preset_guests:
            await self.prompts.read_documents(self.so_far.records, self.session.seen)
        try:
            await self._prompt_in_a_session_that_works()
        except GuestsRefused:
            raise
        except HostFailed as failure:
            had_pictures = bool(self.so_far.shown.pictures)
            blames_earlier_ones = self.session.has_pictures and _ABOUT_PICTURES.search(failure.detail)
            if not ((had_pictures or blames_earlier_ones) and self._may_repeat(failure)):
                raise
            log.info(
                "A run in %s failed, since %s. Trying without pictures.", self.chat.id, one_line(str(failure))
            )
            self.prompts.with_pictures = False
            if not (had_pictures and had_session and await self._works_now()):
                await self._prompt_in_a_new_session(self.session.stored if had_session else None)

    async def _prompt_in_a_session_that_works(self) -> None:
        had_session = self.session.stored is not None
        try:
            await self._prompt()
        except StaleSession:
            if self.so_far.has_acted:
                raise
            log.info("The CLI no longer knows the session of %s. Starting a new one.", self.chat.id)
            await self.disk.commit(self.session.put, None)
            await self._prompt()
        except SessionTooLong:
            await self.disk.commit(self.session.put, None)
            if not had_session or self.so_far.has_acted:
                raise
            await self.failures.report_new_session(self.chat.id)
            await self._prompt()

    async def _works_now(self) -> bool:
        try:
            await self._prompt_in_a_session_that_works()
        except HostFailed as failure:
            if not self._may_repeat(failure):
                raise
            return False
        return True

    async def _prompt_in_a_new_session(self, old: StoredSession | None) -> None:
        """Leaves a session that still holds the picture. If a new one fails too, the old was not to blame."""
        await self.disk.commit(self.session.put, None)
        try:
            await self._prompt()
        except HostFailed:
            if not self.so_far.has_acted:
                await self.disk.commit(self.session.put, old)
            raise
        if old:
            await self.failures.report_new_session(self.chat.id, blames_picture=True)

    def _may_repeat(self, failure: HostFailed) -> bool:
        is_beyond_us = isinstance(failure, TimedOut | ProviderRefused) or is_providers(failure.detail)
        return not (self.so_far.has_acted or is_beyond_us)

    # One attempt

    async def _prompt(self) -> None:
        so_far = self.so_far
        so_far.shown = self.prompts.build(so_far.records, self.session.seen)
        if not so_far.shown.text:
            return
        self._require_host()
        if so_far.phase is Phase.PREPARING:
            await self._prepare()
        if so_far.cue(Cue.PROMPT) is not Duty.GO_ON:
            return
        is_awaited = so_far.shown.addressed or self.place.has_tools
        self.voice.show_typing(self.chat, is_awaited and not so_far.records[0].is_scheduled)
        so_far.is_accepted = False
        self.session.prompted(so_far.shown.first_words, bool(so_far.shown.pictures))
        silence, in_all = self._time_limits()
        try:
            async with self.pace.time_limit(silence=silence, in_all=in_all):
                await self.host.prompt(self.place, self._prompt_for_the_cli())
        except TimedOut as timed_out:
            timed_out.detail = timed_out.detail or self.pace.trouble
            if so_far.cue(Cue.TIME_OUT) is Duty.INTERRUPT:
                await self.host.cancel()
            raise

    def _require_host(self) -> None:
        """Fails if its project is no longer listed, or if the preset cannot be trusted to withhold its tools."""
        place = self.place
        settings = place.settings
        if place.project and not self.settings.has_project(place.project):
            raise HostFailed(
                phrase(
                    "it belongs to the project {folder}, which .env no longer lists. "
                    "Put it back in CLAW_PROJECTS, or move on with /project",
                    folder=place.project,
                )
            )
        if settings.preset and not (place.has_tools or settings.preset_guests):
            raise GuestsRefused(settings.preset)
        if place.access is Access.ERRAND and not self.takes_errands:
            raise HostFailed(phrase("this preset takes no guest's errand"))

    async def _prepare(self) -> None:
        """Notes how the project stands, so that the run's end can tell what it has changed."""
        if self.checkpoints:
            self.place.prepare()
            await self.checkpoints.before_run(self.chat.id)
        if self.new_guarded:
            await self.new_guarded.before_run()
        self.count_run()

    def _prompt_for_the_cli(self) -> Prompt:
        records = self.so_far.records
        shown = self.so_far.shown
        stored = self.session.stored
        news = (
            self.checkpoints.news(self.chat.id)
            if self.checkpoints and self.place.access is Access.OWNER
            else ""
        )
        trust: Trust = "owner" if all(it.trust == "owner" for it in records) else "guest"
        return Prompt(
            text=f"{shown.text}\n\n{news}" if news else shown.text,
            turn_file=self.turns.path(records[-1].id),
            trust=trust,
            pictures=shown.pictures,
            rules=shown.rules,
            command=self.prompts.command_in(records[0]),
            session=stored.id if stored else None,
            model=self.model,
            earlier_model=stored.model if stored else "",
            guest_tools=self._guest_tools,
        )

    def _time_limits(self) -> tuple[float, float]:
        """Returns how long the CLI may be silent, and how long it may work in all."""
        seconds = self.place.settings.host_timeout
        if self.place.is_live:
            is_scheduled = self.so_far.records[0].is_scheduled
            return seconds, SCHEDULED_TIMEOUTS * seconds if is_scheduled else math.inf
        # A program that is started for one prompt has its own limit, which can quote what it printed.
        return math.inf, seconds if self.cli.uses_channel(self.place) else math.inf
