"""Where the library's agents come from. None has a tool or a workspace."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

import msgspec

import rienda
from rienda.apps.library.library import Library
from rienda.apps.library.words import Words

if TYPE_CHECKING:
    from rienda.models.contract import Model

Agents = Callable[[str], AbstractAsyncContextManager["rienda.Agent"]]  # from its instructions to a fresh agent

NO_MODEL = Words(
    "Hace falta un modelo de IA, y no hay ninguno preparado. Si tienes una clave de Anthropic, OpenAI, Google u otro "
    "proveedor, guárdala con `rienda login`. Si no, instala y abre Ollama o LM Studio, que son gratuitos y funcionan "
    "en tu ordenador: rienda los encuentra solo. Buscar y comprobar no necesitan modelo.",
    "This needs an AI model, and none is set up. If you have a key from Anthropic, OpenAI, Google or another provider, "
    "save it with `rienda login`. If not, install and open Ollama or LM Studio, which are free and run on your "
    "computer: rienda finds them by itself. Searching and checking need no model.",
)


def own_agents(library: Library, model: str | Model | None = None) -> Agents:
    """On the model, and within the limits, that `rienda` would have in this folder. Entering one may raise NoModel."""

    def agent(instructions: str) -> AbstractAsyncContextManager[rienda.Agent]:
        from rienda.harness.bare import ABOUT_MODELS
        from rienda.harness.project import Project

        here = Project.find(library.root).settings
        settings = {name: msgspec.to_builtins(getattr(here, name)) for name in (*ABOUT_MODELS, "limits")}
        return rienda.bare_agent(model, instructions=instructions, settings=settings)

    return agent
