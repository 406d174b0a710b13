"""Where the library's agents come from. None has a tool or a workspace."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

import msgspec

import rienda
from rienda.apps.library.library import Library
from rienda.apps.library.words import Words
from rienda.core.errors import RiendaError

if TYPE_CHECKING:
    from rienda import Model

Agents = Callable[[str], AbstractAsyncContextManager["rienda.Agent"]]  # from its instructions to a fresh agent

_NO_MODEL = Words(
    "Hace falta un modelo de IA, y no hay ninguno preparado. Si tienes una clave de Anthropic, OpenAI, Google u otro "
    "proveedor, guárdala con `rienda login`. Si no, instala y abre Ollama o LM Studio, que son gratuitos y funcionan "
    "en tu ordenador: rienda los encuentra solo. Buscar y comprobar no necesitan modelo.",
    "This needs an AI model, and none is set up. If you have a key from Anthropic, OpenAI, Google or another provider, "
    "save it with `rienda login`. If not, install and open Ollama or LM Studio, which are free and run on your "
    "computer: rienda finds them by itself. Searching and checking need no model.",
)
# What a person can do about a failure, by the first sign that its message has.
_CAUSES = {
    r"HTTP 40[13]|\(check ": Words(
        "El servicio del modelo no acepta la clave. Comprueba que está entera y vigente.",
        "The model's service does not accept the key. Check that it is whole and still valid.",
    ),
    r"HTTP 402|quota|balance|credit": Words(
        "La cuenta del servicio del modelo no tiene saldo o ha agotado su cupo.",
        "The account at the model's service has no credit, or has used up its quota.",
    ),
    r"HTTP 404": Words("El servicio no tiene ese modelo.", "The service does not have that model."),
    r"HTTP (?:429|5\d\d)": Words(
        "El servicio del modelo está saturado o averiado. Prueba de nuevo en unos minutos.",
        "The model's service is busy or down. Try again in a few minutes.",
    ),
    r"cannot connect": Words(
        "No hay conexión con el modelo. Comprueba la red o, si está en tu ordenador, que su programa está abierto.",
        "The model cannot be reached. Check the network or, if it is on your computer, that its program is open.",
    ),
    "": Words("El modelo no responde.", "The model does not answer."),
}


def failure(error: RiendaError) -> Words:
    """Why a model could not be used. The provider's own words, which are in English, follow as the detail."""
    from rienda.models.select import NoModel

    if isinstance(error, NoModel):
        return _NO_MODEL
    detail = error.result.reason if isinstance(error, rienda.RunFailed) else str(error)
    cause = next(words for sign, words in _CAUSES.items() if re.search(sign, detail))
    return cause.then(Words(f"Detalle técnico: {detail}", f"Technical detail: {detail}"))


async def model_name(agents: Agents) -> str:
    """Opens an agent and asks it nothing, which is free."""
    async with agents("") as agent:
        return agent.state.model


def own_agents(library: Library, model: str | Model | None = None) -> Agents:
    """On the model, and within the limits, that `rienda` would have in this folder. Entering one may raise NoModel."""

    def agent(instructions: str) -> AbstractAsyncContextManager[rienda.Agent]:
        from rienda.harness.bare import ABOUT_MODELS
        from rienda.harness.project import Project

        here = Project.find(library.root).settings
        settings = {name: msgspec.to_builtins(getattr(here, name)) for name in (*ABOUT_MODELS, "limits")}
        return rienda.bare_agent(model, instructions=instructions, settings=settings)

    return agent
