"""The public `bare_agent` and `shared_model`: the user's own model, and nothing else of their surroundings."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from rienda.harness.agent import Agent
from rienda.harness.folders import Folders
from rienda.harness.layers import combine, read_layer, validated
from rienda.harness.roles import opened_model
from rienda.harness.settings import FILE_NAME, Settings
from rienda.models.contract import Model
from rienda.models.prices import Price, Tariff
from rienda.state.standing import standing

ABOUT_MODELS = ("roles", "models", "providers", "fallback")


@contextlib.asynccontextmanager
async def bare_agent(
    model: str | Model | None = None,
    *,
    instructions: str = "",
    settings: Mapping[str, Any] | None = None,
    durable: bool = True,
    tracked: bool = True,
    **arguments: Any,
) -> AsyncIterator[Agent]:
    """Of its surroundings it takes the user's saved keys, and those of their settings that describe models.

    `arguments` are those of `Agent`. It starts with the whole of `limits.usd`, whatever a run in its journal has spent.
    Unless it is `durable`, a run does not hold up the event loop to wait for the disk: a power cut may lose its end.
    Unless it is `tracked`, it takes no snapshots and reports no changes: that is for a workspace that is thrown away.
    """
    combined = _with_users_models(settings)
    own = {name: table for name, table in (settings or {}).items() if name not in ABOUT_MODELS}
    own["providers"] = msgspec.to_builtins(combined.providers)  # so that their keys are withheld
    async with (
        opened_model(model, combined) as opened,
        Agent(opened, instructions=instructions, settings=own, **arguments) as agent,
    ):
        setup = agent._parts
        usd = setup.limits.usd and setup.limits.usd + standing(setup.session.journal, None).spent
        agent._setup = replace(setup, limits=replace(setup.limits, usd=usd), durable=durable, tracked=tracked)
        yield agent


@contextlib.asynccontextmanager
async def shared_model(
    model: str | Model | None = None, *, settings: Mapping[str, Any] | None = None, unknown_price: Price | None = None
) -> AsyncIterator[Model]:
    """The model that `bare_agent` would open, for many agents at once. They share its connections, and leave it open.

    While its price is unknown, it is taken to be `unknown_price`, so that a spend limit can be kept.
    """
    about_models = {name: table for name, table in (settings or {}).items() if name in ABOUT_MODELS}
    async with opened_model(model, _with_users_models(about_models)) as opened:
        yield _Lent(opened, Tariff.flat(unknown_price) if unknown_price else None)


class _Lent:
    def __init__(self, model: Model, assumed: Tariff | None) -> None:
        self._model, self._assumed = model, assumed

    def __getattr__(self, name: str) -> Any:
        """Looked up each time, since a chain of fallbacks changes its name and its price."""
        return self._model.tariff or self._assumed if name == "tariff" else getattr(self._model, name)

    async def close(self) -> None:
        pass


def _with_users_models(settings: Mapping[str, Any] | None) -> Settings:
    users = read_layer(os.path.join(Folders.of_user().config, FILE_NAME))
    about_models = {name: users[name] for name in ABOUT_MODELS if name in users}
    return combine([about_models, validated(settings or {}, "settings")])
