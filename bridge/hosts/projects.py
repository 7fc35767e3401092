"""The folder and the model that the owner has chosen for their direct chat."""

from pathlib import Path

from bridge.config.home import Home
from bridge.config.settings import Settings
from bridge.hosts.presets import recipe
from bridge.store.facts import Facts


class Choices:
    """Remembers what `/project` and `/model` have set, and falls back on the settings."""

    def __init__(self, home: Home, settings: Settings, facts: Facts) -> None:
        self._home = home
        self._settings = settings
        self._project = facts.project
        self._model = facts.model(settings.preset)
        self.projects = list(dict.fromkeys([settings.workdir, *settings.projects]))

    @property
    def project(self) -> Path:
        """The chosen project. One that has since left CLAW_PROJECTS no longer counts."""
        chosen = self._project.get() if self._settings.preset else None
        return next((it for it in self.projects if self._home.portable(it) == chosen), self._settings.workdir)

    @property
    def project_key(self) -> str:
        return self._home.portable(self.project)

    @property
    def model(self) -> str:
        return self._model.get() or self._settings.preset_model

    @property
    def model_in_use(self) -> str:
        """The model to tell the owner of, which CLAW_PRESET_ARGS can name too."""
        return recipe.value_of(self.preset_args, *recipe.MODEL_FLAGS) or self.model

    @property
    def preset_args(self) -> tuple[str, ...]:
        """CLAW_PRESET_ARGS, without any model that would overrule the one chosen with `/model`."""
        arguments = self._settings.preset_args
        return recipe.without(arguments, *recipe.MODEL_FLAGS) if self._model.get() else arguments

    def choose_project(self, folder: Path) -> None:
        self._project.put(None if folder == self._settings.workdir else self._home.portable(folder))

    def choose_model(self, name: str | None) -> None:
        self._model.put(name)
