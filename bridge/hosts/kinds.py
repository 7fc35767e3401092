"""Which kind of host answers a chat."""

from bridge.basics.tasks import Tasks
from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.hosts.failures import GuestsRefused
from bridge.hosts.host import Events, Host, Prompt
from bridge.hosts.live import once
from bridge.hosts.live.host import LiveHost
from bridge.hosts.presets.table import PRESETS
from bridge.hosts.projects import Choices
from bridge.hosts.single_run import SingleRun, answer_by_command
from bridge.hosts.workplace import Workplace


class Hosts:
    """Gives a run the host that the settings call for. Only the owner's direct chat can have a live one."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        owner_chat: str,
        choices: Choices,
        between_runs: Events,
        tasks: Tasks,
    ) -> None:
        self._home = home
        self._settings = settings
        self._owner_chat = owner_chat
        self._choices = choices
        self._tasks = tasks
        preset = PRESETS.get(settings.preset)
        self.forgets_unanswered_prompt = bool(preset and preset.forgets_unanswered_prompt)
        self.live: LiveHost | None = None
        if preset and preset.runs_live(settings):
            self.live = LiveHost(
                preset.channel, lambda: self.owners_place()._replace(lock_name="live"), between_runs, tasks
            )

    def owners_place(self) -> Workplace:
        settings = self._settings._replace(preset_args=self._choices.preset_args)
        return Workplace(self._home, settings, self._owner_chat, self._choices.project)

    def model_for(self, has_tools: bool) -> str:
        return self._choices.model if has_tools else self._settings.preset_model

    def for_chat(self, chat_id: str, has_tools: bool) -> Host:
        settings = self._settings
        place = self.owners_place() if has_tools else Workplace(self._home, settings, chat_id)
        if not settings.preset:
            return SingleRun(place, answer_by_command)
        if not (has_tools or settings.preset_guests):
            raise GuestsRefused(
                f"the {settings.preset} preset answers only your direct chat. "
                "CLAW_PRESET_GUESTS=on changes that; read the page on security first"
            )
        return self.live if has_tools and self.live else SingleRun(place, self._answer_once)

    def takes_pictures(self, has_tools: bool) -> bool:
        preset = PRESETS.get(self._settings.preset)
        if preset and has_tools and preset.pictures_need_channel:
            return not preset.channel.cannot_honour(self._settings.preset_args)
        return preset is not None

    async def _answer_once(self, place: Workplace, prompt: Prompt, events: Events) -> None:
        preset = PRESETS[self._settings.preset]
        if prompt.pictures and preset.pictures_need_channel:
            await once.answer(preset.channel, self._tasks, place, prompt, events)
        else:
            await preset.answer(place, prompt, events)

    async def close_live(self) -> bool:
        """Closes the owner's CLI, and returns whether that ended any background work."""
        if not self.live:
            return False
        was_busy = await self.live.is_busy()
        await self.live.close()
        return was_busy
