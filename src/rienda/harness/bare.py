"""The public `bare_agent`: an agent with no tools and no workspace, on the user's own model."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec

from rienda.harness.agent import Agent
from rienda.harness.folders import Folders
from rienda.harness.roles import Roles
from rienda.harness.settings import FILE_NAME, combine, read_layer, validated
from rienda.models.contract import Model

ABOUT_MODELS = ("roles", "models", "providers", "fallback")


@contextlib.asynccontextmanager
async def bare_agent(
    model: str | Model | None = None, *, instructions: str = "", settings: Mapping[str, Any] | None = None
) -> AsyncIterator[Agent]:
    """Of its surroundings it takes the user's saved keys, and those of their settings that describe models."""
    folders = Folders.of_user()
    own = read_layer(os.path.join(folders.config, FILE_NAME))
    layers = [{name: own[name] for name in ABOUT_MODELS if name in own}, validated(settings or {}, "settings")]
    roles = Roles(combined := combine(layers), folders)
    kept = {name: msgspec.to_builtins(getattr(combined, name)) for name in ("providers", "limits")}
    try:
        async with Agent(await roles.open(model), instructions=instructions, settings=kept) as agent:
            yield agent
    finally:
        await roles.close()
