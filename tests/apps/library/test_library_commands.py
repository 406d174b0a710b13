"""The library as a person meets it: through the command line."""

import csv
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from support.libraries import QUOTE, URL, contents, draft, make_library, transcript
from support.project import Finished, put, rienda_here
from support.provider import Fail
from support.terminal import Terminal


@pytest.fixture
def folder(home):
    return Path(make_library(home / "biblioteca").root)


@pytest.fixture
def run(folder, monkeypatch, capsys):
    """A command in this process, where a second one would show nothing more."""
    from rienda.cli.library import main

    def command(*arguments):
        code = main(list(arguments))
        return Finished(code, *capsys.readouterr())

    monkeypatch.chdir(folder)
    return command


def rows(folder):
    with open(folder / "catalogo.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_six_trials_of_a_library(home, provider):
    assert rienda_here(home, "library", "init", "biblioteca").code == 0
    folder = home / "biblioteca"
    made = "AGENTS.md CLAUDE.md catalogo.csv fichas harness.toml inbox registro.md taxonomia.md"
    assert sorted(path.name for path in folder.iterdir()) == made.split()
    assert (folder / "CLAUDE.md").read_text() == "@AGENTS.md\n"
    put(folder, {"taxonomia.md": "- automatización: tareas repetidas\n- negocio-local\n"})

    valid = transcript().replace("\n", "\r\n").encode("cp1252")
    put(folder, {"inbox/obrador.md": valid})
    provider.play(draft())
    assert rienda_here(folder, "library", "add", "inbox/obrador.md").code == 0
    assert "tools" not in json.loads(provider.requests[0].raw)
    assert (folder / "fichas/obrador/original.md").read_bytes() == valid
    assert (folder / "fichas/obrador/ficha.md").read_text() == (
        f"# El obrador\n\n- Tipo: entrevista\n- Fuente: {URL}\n- Fecha: 2025-03-04\n- Temas: automatización\n"
        f"- Original: fichas/obrador/original.md\n- Estado: procesada\n"
        f"- SHA-256: {hashlib.sha256(valid).hexdigest()}\n\n"
        "## Idea principal\n\nSe automatiza lo que se puede revisar.\n\n"
        "## Ideas recuperables\n\n- Conviene empezar por poco.\n- El resultado debe poder revisarse.\n\n"
        f"## Fragmentos verificables\n\n> {QUOTE}\n\n## Límites o dudas\n\nNo da cifras.\n"
    )
    catalogue = (
        "id,titulo,tipo,fecha,fuente,temas,ficha,original,estado\n"
        f"obrador,El obrador,entrevista,2025-03-04,{URL},automatización,"
        "fichas/obrador/ficha.md,fichas/obrador/original.md,procesada\n"
    )
    assert (folder / "catalogo.csv").read_text("utf-8-sig") == catalogue

    pending = {
        "1-sin-url.md": transcript(url=None),
        "2-repetida.md": transcript("Otra", url="https://youtu.be/Abc123xyz_0?si=x&t=9"),
        "3-estrellas.md": transcript("Estrellas", url="https://example.com/estrellas"),
    }
    put(folder / "inbox", pending)
    provider.play(draft(temas=["Astronomía"]))
    refused = rienda_here(folder, "library", "add")
    assert (refused.code, len(provider.requests)) == (3, 1)
    register = (folder / "registro.md").read_text()
    for cause in ("Falta la URL", "duplicada: «El obrador»", "no están en taxonomia.md: astronomía"):
        assert cause in refused.stderr
        assert cause in register
    assert {path.name: path.read_text() for path in (folder / "inbox").iterdir()} == pending
    assert [path.name for path in (folder / "fichas").iterdir()] == ["obrador"]
    assert (folder / "catalogo.csv").read_text("utf-8-sig") == catalogue
    assert "astronom" not in (folder / "taxonomia.md").read_text()

    (hit, *_) = json.loads(rienda_here(folder, "library", "search", "empezar con tareas pequeñas", "--json").stdout)
    assert (hit["id"], hit["url"], hit["original"]) == ("obrador", URL, "fichas/obrador/original.md")
    assert QUOTE in hit["quote"]

    assert rienda_here(folder, "library", "check").code == 0
    put(folder, {"fichas/obrador/original.md": valid + b" "})
    checked = rienda_here(folder, "library", "check")
    assert checked.code == 3
    assert "fichas/obrador/original.md ha cambiado: su hash SHA-256 no coincide" in checked.stdout


def test_a_person_answers_on_the_spot(home, provider):
    library = make_library(home / "biblioteca", topics=())
    put(library.root, {"inbox/obrador.md": transcript(date="03/04/2025", url=None)})
    provider.play(draft(temas=["Pan de pueblo", "harinas"]))
    terminal = Terminal(library.root, "library", "add")
    for question, answer in [
        ("2. 4 de marzo de 2025", "2"),
        ("Falta la URL", "no lo sé"),
        ("«no lo sé» no sirve", "example.com/obrador"),
        ("«pan-de-pueblo» no está", "s"),
        ("«harinas» no está", "no"),
    ]:
        terminal.see(question)
        terminal.press(f"{answer}\r")
    terminal.see("está guardada")
    assert terminal.wait() == 0
    terminal.close()
    (entry,) = library.entries()
    assert (entry.date, entry.source, entry.topics) == ("2025-03-04", "https://example.com/obrador", ("pan-de-pueblo",))
    assert (list(library.topics()), len(provider.requests)) == (["pan-de-pueblo"], 1)
    theirs = "aportados por la persona: la fecha: 2025-03-04; la URL de la fuente: https://example.com/obrador."
    assert theirs in library.text("registro.md")


def test_flags_and_a_card_need_no_model_and_a_file_from_elsewhere_is_copied(run, folder, home):
    captions = f"WEBVTT\n\n00:01.000 --> 00:03.000\n{QUOTE[:21]}\n\n00:03.000 --> 00:05.000\n{QUOTE[21:]}\n"
    put(home, {"Descargas/transcript.VTT": captions, "card.json": draft(), "bad.json": draft(fragmentos=["Inventado"])})
    source, card = str(home / "Descargas/transcript.VTT"), ("--card", str(home / "card.json"))
    facts = ("--title", "=1+1", "--type", "video", "--date", "March 4th, 2025", "--url", URL)
    (missing,) = json.loads(run("add", source, *card, "--json").stdout)
    assert (missing["status"], [gap["field"] for gap in missing["gaps"]]) == (
        "missing",
        ["title", "type", "date", "url"],
    )
    assert run("add", source, "--title", "A b").stderr.endswith("--title 'A b' --type … --date … --url …\n")
    invented = run("add", source, *facts, "--card", str(home / "bad.json"))
    assert (invented.code, "no aparece en el original: «Inventado»" in invented.stderr) == (3, True)
    assert run("add", source, *facts, *card).code == 0
    (row,) = rows(folder)
    assert (row["titulo"], row["tipo"], row["original"]) == ("'=1+1", "vídeo", "fichas/transcript/original.vtt")
    assert Path(source).read_text() == captions
    assert json.loads(run("list", "--json").stdout)["pending"] == []
    assert json.loads(run("check", "--json").stdout) == {"ok": True, "entries": 1, "faults": [], "notes": []}


def test_a_proposed_topic_is_approved_later_with_no_second_draft(run, folder, provider):
    put(folder, {"inbox/obrador.md": transcript(url=None)})
    provider.play(draft(temas=["pan"]))
    assert "rienda library topics approve pan" in run("add", "--url", URL).stderr
    assert json.loads(run("topics", "--json").stdout)["proposed"] == {"obrador.md": ["pan"]}
    assert run("topics", "approve", "Pan: masas y hornos").code == 0
    assert run("add").code == 0
    assert (rows(folder)[0]["temas"], len(provider.requests)) == ("pan", 1)
    assert (folder / "taxonomia.md").read_text().endswith("- negocio-local\n- pan: masas y hornos\n")

    provider.play(draft(idea="Otra idea."))
    assert run("redo", "obrador").code == 0
    assert "Otra idea." in (folder / "fichas/obrador/ficha.md").read_text()
    assert run("withdraw", "obrador").code == 0
    assert (rows(folder), run("check").code, run("withdraw", "obrador").code) == ([], 0, 3)


def test_a_flag_for_the_whole_inbox_only_fills_gaps(run, folder, provider):
    put(folder, {"inbox/a.md": transcript(), "inbox/b.md": transcript(date=None, url="https://example.com/b")})
    provider.play(draft(), draft())
    assert "Guardadas: 2 de 2." in run("add", "--date", "2020-01-31").stdout
    assert [row["fecha"] for row in rows(folder)] == ["2025-03-04", "2020-01-31"]


def test_wrong_usage_and_a_failing_model_change_nothing(run, folder, home, monkeypatch, request):
    from rienda import RiendaError, UsageError
    from rienda.apps.library.library import Library

    put(folder, {"inbox/a.md": transcript(), "inbox/b.md": transcript(url="https://example.com/b"), "c.json": "[1]"})
    before = contents(Library(folder))
    with pytest.raises(UsageError, match="una sola transcripción"):
        run("add", "--url", URL)
    monkeypatch.setattr("rienda.models.embedded.is_installed", lambda: False)
    for command in (["add"], ["ask", "¿Qué?"]):
        with pytest.raises(UsageError, match="Hace falta un modelo de IA"):
            run(*command)
    request.getfixturevalue("provider").play(Fail(401))
    with pytest.raises(RiendaError, match=r"^El servicio del modelo no acepta la clave.*scripted failure"):
        run("add")
    assert "no acepta la clave" in (folder / "registro.md").read_text()
    assert "c.json no es un borrador" in run("add", "a.md", "--card", "c.json").stderr
    assert "No existe" in run("add", "inbox/z.md").stderr
    assert "no he cambiado nada" in run("init").stdout
    assert contents(Library(folder)) == before
    monkeypatch.chdir(home)
    with pytest.raises(UsageError, match="no es una biblioteca"):
        run("check")
    with pytest.raises(UsageError, match="carpeta propia"):
        run("init")


def test_an_english_library_speaks_english(run, home, monkeypatch):
    assert "The library is ready" in run("init", str(home / "library"), "--language", "en").stdout
    monkeypatch.chdir(home / "library/inbox")
    put(".", {"talk.md": transcript(date=None)})
    assert "The date is missing." in run("add", "talk.md").stderr


def test_the_example_library_is_sound(run, home, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[3] / "examples/library", home / "example"))
    assert json.loads(run("check", "--json").stdout) == {"ok": True, "entries": 3, "faults": [], "notes": []}
    put(home, {"card.json": draft(fragmentos=["Las quejas las contesto yo desde cero"])})
    assert run("add", "--card", str(home / "card.json")).code == 0
    request.getfixturevalue("provider").play(*['{"claims": []}'] * 3)
    assert json.loads(run("ask", "¿Quién contesta las quejas?", "--json").stdout) == {"enough": False, "claims": []}
    assert "No había ninguna fila" in run("sync").stdout
    for name in ("AGENTS.md", "harness.toml"):
        assert (home / "example" / name).read_text() == (home / "biblioteca" / name).read_text()
