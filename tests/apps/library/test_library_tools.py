"""The library inside rienda: its tools on the host, its policy and its check in the sandbox."""

import os
from pathlib import Path

import pytest
from support.libraries import QUOTE, URL, contents, draft, make_library, save, transcript
from support.project import git, play_project, put, rienda, rienda_here
from support.provider import Call

from rienda import Agent
from rienda.apps.library.extension import library as extension
from rienda.testing import ScriptedModel, call


@pytest.fixture
def library(home, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"])  # the extension may add to it
    return make_library(home / "biblioteca")


def play(library, *steps, answers=None, **options):
    """With `answers`, a person gives them in turn."""
    questioner = answers and (lambda _: answers.pop(0))
    return play_project(library.root, *steps, extensions=[extension], questioner=questioner, **options)


UNCHECKED = {"settings": {"checks": [{"name": "library", "run": "true"}]}}


def test_asking_to_save_a_transcript_just_works(library, provider):
    put(library.root, {"inbox/obrador.md": transcript()})
    adding, finding = Call("library_add", {"path": "inbox/obrador.md"}), Call("library_search", {"query": "pedidos"})
    provider.play(adding, draft(), finding, "Guardada.")
    run = rienda(library.root, "--mode", "json", "Guarda esta transcripción", env=os.environ | {"PATH": os.defpath})
    assert (run.code, run.end["status"], run.end["denied"]) == (0, "verified", [])
    assert "nueve condiciones: 1" in run.end["checks"][0]["output"]
    assert "trust" not in run.stdout
    assert run.end["usage"]["input"] == 400  # the draft is spent within the run
    assert b'"tools"' not in provider.requests[1].raw
    assert "Cada año copiaba" in [event["text"] for event in run.events if event["type"] == "tool_result"][-1]


@pytest.mark.parametrize("place", ["made by hand", "in a repository"])
def test_a_library_whose_settings_are_not_read_has_the_usual_policy_and_check(home, provider, place):
    library = make_library(home / "notas/mi biblioteca")
    if place == "made by hand":
        os.remove(f"{library.root}/harness.toml")
    else:
        git(home / "notas", "init")
    put(library.root, {"inbox/obrador.md": transcript()})
    meddling = "for f in fichas/obrador/original.md taxonomia.md; do echo intruso >> $f; done"
    provider.play(Call("library_add", {}), draft(), Call("bash", {"command": meddling}), "Guardada.")
    run = rienda_here(library.root, "--mode", "json", "Guarda esta transcripción")
    assert (run.end["status"], "nueve condiciones: 1" in run.end["checks"][0]["output"]) == ("verified", True)
    assert not any(b"intruso" in data for data in contents(library).values())


async def test_the_model_may_correct_a_card_with_leave_and_nothing_else_even_after_an_add(library):
    put(library.root, {"inbox/obrador.md": transcript(), "inbox/sin-url.md": transcript("Otra", url=None)})
    others = "fichas/obrador/original.md fichas/obrador/ficha.md inbox/sin-url.md catalogo.csv registro.md taxonomia.md"
    asked = []
    played = await play(
        library,
        call("bash", command="ls"),
        call("library_add", path="inbox/obrador.md"),
        draft(),
        call("library_add", path="inbox/sin-url.md", url="https://example.com/inventada"),
        call("write", path="inbox/nueva.md", content="x"),
        call("write", file_path="inbox/../fichas/obrador/original.md", content="intruso"),
        call("bash", command=f"for f in {others} AGENTS.md; do sed -i '$a intruso' $f; echo intruso | tee -a $f; done"),
        call("edit", path="fichas/obrador/ficha.md", edits=[{"old": "pequeña", "new": "grande"}]),
        settings={"limits": {"check_rounds": 1}},
        approver=lambda request: not asked.append(request.reason),
    )
    assert asked == ["fichas/obrador/ficha.md is protected"]
    assert "unknown field `url`" in played.texts[2]
    assert not any(b"intruso" in data for data in contents(library, register=True).values())
    assert library.pending() == ["sin-url.md"]
    assert (played.result.status, "no aparece en" in played.result.checks[0].output) == ("failed", True)


async def test_facts_and_topics_are_asked_of_the_person(library):
    put(library.root, {"inbox/obrador.md": transcript(url=None)})
    alone = await play(library, call("library_add"), **UNCHECKED)
    assert (alone.results[0].error, "Falta la URL" in alone.texts[0]) == (True, True)
    answers = [URL, "No", "negocio-local"]
    await play(library, call("library_add"), draft(temas=["pan"]), answers=answers, **UNCHECKED)
    assert [(entry.source, entry.topics) for entry in library.entries()] == [(URL, ("negocio-local",))]
    assert "pan" not in library.topics()


async def test_pasted_text_is_cut_from_the_persons_own_message(library):
    pasted = transcript().replace("Título: ", "# ")
    invented = call("library_add", pasted_from="Fecha: 2020", pasted_to="a mano.")
    model = ScriptedModel(invented, call("library_add", pasted_from="El obrador", pasted_to="a mano"), draft(), "Ya.")
    async with Agent.from_project(library.root, model=model, extensions=[extension], **UNCHECKED) as agent:
        await agent.run(f"Guarda esto:\n{pasted}\nGracias.")
    assert "No message of the user" in model.requests[1].results[0].text
    assert library.files.read("fichas/el-obrador/original.md") == pasted.encode()


async def test_a_file_that_the_model_could_have_written_or_may_not_read_is_not_taken(library, home):
    os.remove(f"{library.root}/harness.toml")  # so that the model can write to inbox/
    put(home, {"private.md": transcript(), "biblioteca/.env": transcript()})
    os.symlink(home / "private.md", f"{library.root}/link.md")
    written = [call("write", path=path, content=transcript()) for path in ("inbox/mía.md", "mía.md")]
    paths = ["inbox/mía.md", "inbox", "mía.md", "~/private.md", "link.md", ".env"]
    played = await play(library, written, *(call("library_add", path=path) for path in paths))
    assert ["not confirmed" in text for text in played.texts[2:]] == [True] * 3 + [False] * 3
    assert all(result.error for result in played.results[2:])
    assert (library.entries(), library.pending()) == ([], ["mía.md"])

    steps = call("library_add", path="~/private.md"), draft()
    await play(library, *steps, answers=["Sí"], approver=lambda _: True)
    assert ([entry.id for entry in library.entries()], Path(home, "private.md").exists()) == (["private"], True)


async def test_the_gate_holds_for_both_tools(library):
    await save(library)
    put(library.root, {"inbox/otra.md": transcript(url="https://example.com/otra")})
    before, steps = contents(library), (call("library_add"), call("library_search", query="tarea pequeña"))
    played = await play(library, *steps, settings={"policy": {"mode": "read-only"}})
    assert ("read-only" in played.texts[0], QUOTE in played.texts[1], contents(library)) == (True, True, before)
    played = await play(library, *steps, settings={"policy": {"deny": ["library_add", "read(fichas/obrador)"]}})
    assert ("denied" in played.texts[0], QUOTE in played.texts[1], contents(library)) == (True, False, before)
