"""/project, /sessions, /resume, /handoff, /model and /revoke."""

import asyncio
import re
import shlex
from functools import partial

from bridge.basics.text import one_line
from bridge.hosts.commands import Given, Handler
from bridge.hosts.host import HostFailed
from bridge.hosts.kinds import Hosts
from bridge.hosts.presets.recipe import Listed
from bridge.hosts.presets.table import Preset
from bridge.hosts.projects import Choices
from bridge.hosts.runner import Runner
from bridge.hosts.sessions import Sessions
from bridge.store.disk import Disk
from bridge.store.facts import StoredSession
from bridge.store.grants import Grants
from bridge.store.history import History

MOST_LISTED = 10
LISTING_SECONDS = 30
BUSY = "The agent is at work in this chat. Wait for it to finish, or send /stop, and then try again."

_MODEL = re.compile(r"\w[\w.:/@\[\]-]{0,199}")  # It becomes an argument, so it must not pass for a flag.


class SessionCommands:
    """Carries out the commands about the owner's direct chat, wherever they are typed. Only a preset has them."""

    def __init__(
        self,
        owner_chat: str,
        preset: Preset,
        runner: Runner,
        hosts: Hosts,
        choices: Choices,
        sessions: Sessions,
        grants: Grants,
        history: History,
        disk: Disk,
    ) -> None:
        self._owner_chat = owner_chat
        self._preset = preset
        self._runner = runner
        self._hosts = hosts
        self._choices = choices
        self._sessions = sessions
        self._grants = grants
        self._history = history
        self._disk = disk
        self._listed: list[Listed] = []  # as the owner last saw them, so that a number means what it did
        self.handlers: dict[str, Handler] = {
            "/project": self.project,
            "/sessions": self.sessions,
            "/resume": self.resume,
            "/handoff": self.handoff,
            "/model": self.model,
            "/revoke": self.revoke,
        }

    async def _is_busy(self, given: Given) -> bool:
        """Commands skip the queue, so an earlier message that still waits must count too.

        It would otherwise be carried out in a project or a session that it was not meant for.
        """
        is_batched = bool(self._history.still_batched(self._owner_chat, given.n))
        return is_batched or await self._runner.has_work(self._owner_chat, given.n)

    async def project(self, given: Given) -> str:
        projects, wanted = self._choices.projects, given.argument
        matches = [it for it in projects if wanted in (it.name, str(it))]
        matches = matches or [it for it in projects if wanted.casefold() == it.name.casefold()]
        if len(matches) != 1:
            rows = [
                f"- {it.name}: {it}{' (current)' if it == self._choices.project else ''}" for it in projects
            ]
            problem = (
                "Several projects have that name. Give its whole path."
                if matches
                else "No project has that name."
            )
            hint = "Send /project NAME to move. CLAW_PROJECTS in .env adds more."
            return "\n".join([problem if wanted else "The projects:", *rows, hint])
        if await self._is_busy(given):
            return BUSY
        [folder] = matches
        if folder != projects[0] and not folder.is_dir():
            return f"{folder} is not there. Make it, or fix CLAW_PROJECTS."
        ended = await self._close() if folder != self._choices.project else ""
        await self._disk.commit(partial(self._choices.choose_project, folder))
        self._listed = []
        return f"Now working in {folder.name} ({folder}).{ended}"

    async def sessions(self, given: Given) -> str:
        if problem := await self._list():
            return problem
        current, titles = self._sessions.get(self._owner_chat), self._sessions.titles()
        rows = [
            f"{number}. {one_line(titles.get(it.id) or it.title, 80) or 'no title'}"
            + (" (current)" if current and current.id == it.id else "")
            for number, it in enumerate(self._listed, 1)
        ]
        return "\n".join(
            [f"Sessions in {self._choices.project.name}, newest first:", *rows, "Send /resume N to go on."]
        )

    async def resume(self, given: Given) -> str:
        if await self._is_busy(given):
            return BUSY
        if not self._listed and (problem := await self._list()):
            return problem
        numbered = {str(number): listed for number, listed in enumerate(self._listed, 1)}
        if not (chosen := numbered.get(given.argument.rstrip("."))):
            return f"Send /resume and a number from 1 to {len(numbered)}. /sessions lists them."
        ended = await self._close()
        await self._disk.commit(
            partial(self._sessions.put, self._owner_chat, StoredSession(chosen.id, model=""))
        )
        title = one_line(self._sessions.titles().get(chosen.id) or chosen.title, 80)
        return f'Your next message goes on with "{title}". Close it in the terminal first.{ended}'

    async def handoff(self, given: Given) -> str:
        if await self._is_busy(given):
            return BUSY
        if not (session := self._sessions.get(self._owner_chat)):
            return "This project has no session yet. /sessions lists earlier ones."
        ended = await self._close()
        command = (
            f"cd {shlex.quote(str(self._choices.project))} && {self._preset.resume_command} {session.id}"
        )
        return (
            f"To go on in a terminal:\n```\n{command}\n```\nQuit it there before you write here again.{ended}"
        )

    async def model(self, given: Given) -> str:
        name = given.argument
        if name and await self._is_busy(given):
            return BUSY
        if name and not _MODEL.fullmatch(name):
            return "A model's name is one word, as the CLI spells it."
        if name:
            await self._disk.commit(
                partial(self._choices.choose_model, None if name.lower() == "default" else name)
            )
        hint = await self._close() if name else " Send /model NAME to change it, or /model default."
        return f"The model is {self._choices.model_in_use or 'the default of the CLI'}.{hint}"

    async def revoke(self, given: Given) -> str:
        count = await self._disk.commit(self._grants.revoke_all)
        return f'Forgot {count} answer(s) of "always". Those tools will ask again.'

    async def _close(self) -> str:
        return " That ended its background work." if await self._hosts.close_live() else ""

    async def _list(self) -> str | None:
        """Asks the CLI for its sessions. Returns what to tell the owner if that gives none."""
        place = self._hosts.owners_place()._replace(lock_name="listing")
        try:
            place.prepare()
            async with asyncio.timeout(LISTING_SECONDS):
                self._listed = (await self._preset.sessions(place))[:MOST_LISTED]
        except (HostFailed, OSError) as error:
            cause = "it took too long" if isinstance(error, TimeoutError) else error
            return f"The CLI did not list its sessions: {cause}. Try `claw-bridge doctor`."
        return None if self._listed else f"There are no sessions in {place.folder.name} yet."
