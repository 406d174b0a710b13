"""The models of a session, by name or by role."""

from rienda.core.errors import UsageError
from rienda.harness.folders import Folders
from rienda.harness.keys import known_providers
from rienda.harness.settings import Settings
from rienda.models.contract import Model
from rienda.models.providers import Thinking
from rienda.models.select import discover, open_model


async def default_model(settings: Settings) -> str:
    """The name of the model that a project's agent takes when none is named. Raises NoModel."""
    return settings.roles.get("default") or await discover(known_providers(settings, Folders.of_user()))


class Roles:
    """It closes every model that it has opened. With `folders`, it uses the user's cache and saved keys."""

    def __init__(self, settings: Settings, folders: Folders | None) -> None:
        self._settings, self._folders = settings, folders
        self._opened: dict[tuple[str | None, Thinking | None], Model] = {}

    async def open(self, choice: str | Model | None, thinking: Thinking | None = None) -> Model:
        """`choice` is a role, a model's name, a model, or None for the default."""
        if choice is not None and not isinstance(choice, str):
            return self._require_priced(self._opened.setdefault((choice.name, None), choice))
        roles = self._settings.roles
        name = roles.get(choice or "default") or (None if choice == "default" else choice)
        if (name, thinking) not in self._opened:
            cache = f"{self._folders.cache}/models" if self._folders else None
            providers = known_providers(self._settings, self._folders)  # read now: a key may have been saved since
            self._opened[name, thinking] = await open_model(name, thinking, self._settings.models, cache, providers)
        return self._require_priced(self._opened[name, thinking])

    async def configured(self, role: str) -> Model | None:
        """The model of a role that the settings name."""
        return await self.open(role) if role in self._settings.roles else None

    def _require_priced(self, model: Model) -> Model:
        if self._settings.limits.usd is not None and model.tariff is None:
            raise UsageError(
                f"a spend limit cannot be kept, because the price of {model.name} is unknown. Add to harness.toml:\n"
                f'[models."{model.name}"]\nprice = {{ input = 1.0, output = 4.0 }}  # USD per million tokens'
            )
        return model

    async def close(self) -> None:
        while self._opened:
            await self._opened.popitem()[1].close()
