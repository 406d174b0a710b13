"""A transcript library on disk, with transcripts and drafts to put in it."""

import json
from pathlib import Path

from rienda import Agent
from rienda.testing import ScriptedModel
from support.project import put

QUOTE = "Empecé por una tarea pequeña porque podía revisar el resultado."
BODY = f"Ana: ¿Por dónde empezaste?\n\nLuis: {QUOTE}\n\nLuis: Cada año copiaba los pedidos a mano.\n"
URL = "https://www.youtube.com/watch?v=Abc123xyz_0"


def transcript(title="El obrador", type="entrevista", date="4 de marzo de 2025", url=URL, body=BODY):
    """A fact that is None is left out."""
    facts = {"Título": title, "Tipo": type, "Fecha": date, "Fuente": url}
    return "".join(f"{label}: {value}\n" for label, value in facts.items() if value) + f"\n{body}"


def draft(**changes):
    """As JSON, for a model to answer or `--card` to take."""
    ideas = ["Conviene empezar por poco.", "El resultado debe poder revisarse."]
    fields = {"temas": ["automatización"], "idea": "Se automatiza lo que se puede revisar.", "ideas": ideas}
    return json.dumps(fields | {"fragmentos": [QUOTE], "dudas": "No da cifras."} | changes)


def make_library(folder, language="es", topics=("automatización: tareas repetidas", "negocio-local")):
    from rienda.apps.library.library import Library
    from rienda.apps.library.scaffold import init

    folder.mkdir(parents=True, exist_ok=True)
    init(Library(folder), language)
    with open(folder / "taxonomia.md", "a") as file:
        file.writelines(f"- {topic}\n" for topic in topics)
    return Library(folder)


def scripted(*answers, window=None):
    """The model, and what makes the library's agents with it."""
    model = ScriptedModel(*answers)
    model.context = window
    return model, lambda instructions: Agent(model, instructions=instructions)


async def save(library, name="obrador.md", content=None, answers=None, **choices):
    from rienda.apps.library.adding import add

    put(library.root, {f"inbox/{name}": transcript() if content is None else content})
    return await add(library, name, agents=scripted(*answers or [draft()])[1], **choices)


def contents(library, *, register=False):
    """Every file that is the library's truth, with its bytes."""
    files = {str(path.relative_to(library.root)): path for path in Path(library.root).rglob("*") if path.is_file()}
    left_out = (".rienda", *(() if register else ("registro.md",)))
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith(left_out)}
