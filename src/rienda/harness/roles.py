"""The models of a session, by name or by role."""

import contextlib
from collections.abc import AsyncIterator

from rienda.core.choices import Thinking
from rienda.core.errors import UsageError, did_you_mean
from rienda.harness.folders import Folders
from rienda.harness.keys import known_providers
from rienda.harness.settings import Settings
from rienda.models.contract import Model
from rienda.models.providers import Provider
from rienda.models.select import NoModel, discover, open_model, provider_of, split_thinking


async def default_model(settings: Settings) -> str:
    """The name of the model that a project's agent takes when none is named. Raises NoModel."""
    return settings.roles.get("default") or await discover(known_providers(settings, Folders.of_user()))


@contextlib.asynccontextmanager
async def opened_model(choice: str | Model | None, settings: Settings) -> AsyncIterator[Model]:
    """One model on the user's saved keys, for as long as the block lasts. `choice` is as for `Roles.open`."""
    roles = Roles(settings, Folders.of_user())
    try:
        yield await roles.open(choice)
    finally:
        await roles.close()


class Roles:
    """It closes every model that it has opened. With `folders`, it uses the user's cache and saved keys."""

    def __init__(self, settings: Settings, folders: Folders | None) -> None:
        self._settings, self._folders = settings, folders
        self._opened: dict[tuple[str | None, Thinking | None], Model] = {}

    async def open(self, choice: str | Model | None, thinking: Thinking | None = None) -> Model:
        """`choice` is a role, a model's name, a model, or None for the default. It comes with its fallback chain."""
        if choice is not None and not isinstance(choice, str):
            return self._require_priced(self._opened.setdefault((f"object {id(choice)}", None), choice))
        model = await self._open_alone(choice := choice or "default", thinking)
        if not (self._settings.fallback and (chain := await self._chain(choice, model))):
            return model
        from rienda.models.fallback import Fallback

        return Fallback(model, chain, lambda name: self._open_alone(name, self.level_in(name) or thinking))

    def level_in(self, choice: str | Model | None) -> Thinking | None:
        """The thinking level that ends a model's name, or that of a role's model."""
        name = self._name(choice or "default") if choice is None or isinstance(choice, str) else None
        return split_thinking(name or "")[1]

    async def _open_alone(self, choice: str, thinking: Thinking | None) -> Model:
        name = self._name(choice)
        if (name, thinking) not in self._opened:
            cache = f"{self._folders.cache}/models" if self._folders else None
            self._opened[name, thinking] = await open_model(
                name, thinking, self._settings.models, cache, self._providers(), self._opened.values()
            )
        return self._require_priced(self._opened[name, thinking])

    def _name(self, choice: str) -> str | None:
        return self._settings.roles.get(choice) or (None if choice == "default" else choice)

    def _providers(self) -> dict[str, Provider]:
        """Read each time, because a key may have been saved since."""
        return known_providers(self._settings, self._folders)

    async def _chain(self, choice: str, model: Model) -> list[str]:
        """That of the role or the model; else that of a role with this model, since a resume knows only the name."""
        chains, providers = self._settings.fallback, self._providers()
        roles = dict.fromkeys(("default", *self._settings.roles))
        for key in chains:
            if key not in roles and "/" not in key and key not in (*providers, "local"):
                raise UsageError(f"fallback.{key} names no role or model; {did_you_mean(key, roles)}")
        key = next((key for key in (choice, model.name) if key in chains), "")
        for role in roles:
            if not key and role in chains and await self._stands_for(role, model):
                key = role
        for name in filter(None, map(self._name, chains.get(key, ()))):
            try:  # a mistake should show now, not in the middle of an outage
                provider_of(split_thinking(name)[0], providers)
            except UsageError as error:
                raise UsageError(f"fallback.{key}: {error}") from None
        return [name for name in chains.get(key, ()) if self._name(name) != model.name]

    async def _stands_for(self, role: str, model: Model) -> bool:
        try:
            name, _ = split_thinking(self._name(role) or await discover(self._providers()))
        except NoModel:
            return False
        provider = self._providers().get(name)
        return model.name == (f"{name}/{provider.default_model}" if provider else name)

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
