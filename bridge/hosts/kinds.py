"""Which kind of host answers a chat."""

from bridge.config.home import Home
from bridge.config.live import LiveSettings
from bridge.hosts.failures import GuestsRefused
from bridge.hosts.host import Host
from bridge.hosts.presets import PRESETS
from bridge.hosts.single_run import SingleRun, answer_by_command
from bridge.hosts.workplace import Workplace


class Hosts:
    """Gives a run the host that the settings call for."""

    def __init__(self, home: Home, settings: LiveSettings) -> None:
        self._home = home
        self._settings = settings

    def model_for(self, has_tools: bool) -> str:
        return self._settings.now.preset_model

    def for_chat(self, chat_id: str, has_tools: bool) -> Host:
        settings = self._settings.now
        workplace = Workplace(self._home, settings, chat_id, has_tools)
        if not settings.preset:
            return SingleRun(workplace, answer_by_command)
        if not (has_tools or settings.preset_guests):
            raise GuestsRefused(
                f"the {settings.preset} preset answers only your direct chat. "
                "CLAW_PRESET_GUESTS=on changes that; read the page on security first"
            )
        return SingleRun(workplace, PRESETS[settings.preset].answer)
