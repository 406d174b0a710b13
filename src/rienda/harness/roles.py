"""The models of a session, by name or by role."""

from rienda.core.errors import UsageError
from rienda.harness.folders import Folders
from rienda.harness.settings import Settings
from rienda.models.contract import Model
from rienda.models.providers import Thinking
from rienda.models.select import open_model


class Roles:
    """It closes every model that it has opened. With `folders`, it uses the user's cache."""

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
            self._opened[name, thinking] = await open_model(name, thinking, self._settings.models, cache)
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
