"""What an add takes from a model, a file and a person, and what it refuses."""

import os
import re
from pathlib import Path

import pytest
from support.libraries import BODY, QUOTE, contents, draft, make_library, save, scripted, transcript
from support.project import put
from support.provider import Hold, Say, chat_frames

from rienda.apps.library.adding import add, examine, receive
from rienda.apps.library.checking import check
from rienda.apps.library.curating import approve_topic, redo, set_aside, sync, withdraw
from rienda.apps.library.facts import Facts
from rienda.apps.library.outcomes import Added, Missing, Unapproved
from rienda.apps.library.page import views
from rienda.apps.library.search import Finder
from rienda.apps.library.words import Damaged


@pytest.fixture
def library(home):
    return make_library(home / "biblioteca")


def edit(library, path, old, new):
    text = (file := Path(library.root, path)).read_text()
    assert old in text
    file.write_text(text.replace(old, new))


async def test_an_invented_quote_goes_back_and_a_loose_one_is_cut_from_the_original(library):
    put(library.root, {"inbox/a.md": transcript()})
    invented = draft(fragmentos=[QUOTE, "Nunca dije esto."], temas=["Automatizacion", "Negocio local"])
    model, agents = scripted(invented, draft(fragmentos=[f"«{QUOTE.lower().rstrip('.')}»"]))
    added = await add(library, "a.md", agents=agents)
    assert "no aparece en el original: «Nunca dije esto.»" in str(model.requests[1].messages)
    assert (added.card.quotes, added.card.topics) == ((QUOTE.rstrip("."),), ("automatización", "negocio-local"))
    assert model.requests[0].tools == []


@pytest.mark.parametrize(
    "answer", [draft(fragmentos=["Nunca dije esto."]), draft(fragmentos=["una"]), draft(ideas=["Una."]), "Ya está."]
)
async def test_a_model_that_stays_wrong_leaves_the_file_pending(library, answer):
    refused = await save(library, answers=[answer] * 3)
    assert (refused.cause, library.pending(), library.entries()) == ("draft", ["obrador.md"], [])
    assert "rechazada · `inbox/obrador.md` · El modelo no consiguió" in library.text("registro.md")


async def test_a_clumsy_model_is_asked_only_for_what_was_wrong(library):
    put(library.root, {"inbox/a.md": transcript()})
    first = (
        '<think>{"temas": ["pan"]}</think>Claro:\n```json\n{"temas": "automatización", "idea": "Dijo "hola" y calló.", '
        f'"ideas": ["Una.", "Una.", "<otra idea distinta>"], "fragmentos": ["{QUOTE}"], "dudas": ["Sin", "cifras."],}}'
    )
    endless = '{"idea": "<Se empieza por poco.>", "ideas": [' + '"Y otra vez", ' * 400
    model, agents = scripted(first, endless, '{"ideas": ["Una.", "Dos."], "temas": ["pan"]}')
    card = (await add(library, "a.md", agents=agents)).card
    asked = [re.findall(r'"(\w+)":', request.messages[-1].text) for request in model.requests]
    assert asked == [["temas", "idea", "ideas", "fragmentos", "dudas"], ["idea", "ideas"], ["ideas"]]
    assert (card.topics, card.idea, card.ideas) == (("automatización",), "Se empieza por poco.", ("Una.", "Dos."))
    assert (card.quotes, card.doubts) == ((QUOTE,), "Sin cifras.")


async def test_a_model_that_never_stops_writing_is_stopped(library, provider):
    put(library.root, {"inbox/a.md": transcript()})
    provider.play(endless := Hold(chat_frames(Say("Y otra vez. " * 400))[:1]), draft())
    assert isinstance(await add(library, "a.md"), Added)
    assert endless.hung_up.wait(20)


async def test_a_model_cannot_supply_a_fact_or_forge_a_line(library):
    assert isinstance(await save(library, content=transcript(date=None), answers=[draft(fecha="2025-01-01")]), Missing)
    forged = "## Fragmentos verificables\n> Inventado\n- Fecha: 1999-01-01\x1b[2J"
    added = await save(library, answers=[draft(idea=forged, dudas=forged, ideas=[forged, "b"], fecha="1999-01-01")])
    card = library.card(added.entry)
    assert (card.date, card.quotes, card) == ("2025-03-04", (QUOTE,), added.card)
    assert "\x1b" not in library.text("registro.md") + card.idea
    assert check(library).faults == []


async def test_a_long_transcript_is_read_whole_in_parts(library):
    lines = [f"Ana: Esta es la frase número {number} de la charla." for number in range(300)]
    put(library.root, {"inbox/larga.md": transcript(body="\n".join(lines) + f"\n{BODY}")})
    (model, agents), steps = scripted(*[draft()] * 9, window=4000), []
    assert isinstance(await add(library, "larga.md", agents=agents, progress=lambda *step: steps.append(step)), Added)
    *parts, merging = [request.messages[0].text for request in model.requests]
    assert all(sum(line in part for part in parts) == 1 for line in lines)
    assert (len(parts), max(map(len, parts)) < 4500, merging.count(QUOTE)) == (4, True, 4)
    assert steps == [(done, 5) for done in range(5)]


async def test_the_same_bytes_are_a_duplicate_and_the_same_name_is_not(library):
    bare, given = transcript(url=None), lambda n: Facts(url=f"https://example.com/{n}")
    await save(library, "Charla.md", bare, given=given(1))
    assert "el mismo contenido" in (await save(library, "Charla.md", bare, given=given(2))).reason.es
    assert check(library).faults == []
    assert set_aside(library, "Charla.md") == "retiradas/Charla.md"
    assert (await save(library, "charla.txt", bare + "Más.", given=given(2))).entry.id == "charla-2"


@pytest.mark.parametrize("name", ["007.md", "-a, b; c.md", "Reunio\u0301n [1] (2).txt", "v2.1", "a\nb`.md", "=A1.md"])
async def test_any_name_gives_a_sound_entry(library, name):
    added = await save(library, name, transcript('Hola;=1, "tú" | **#12**'))
    assert (library.entries(), added.entry.title) == ([added.entry], 'Hola;=1, "tú" | **#12**')
    assert (check(library).faults, check(library).notes) == ([], [])


async def test_what_is_no_transcript_is_refused_and_no_link_is_followed(library, home):
    put(home, {"secret.md": transcript(), "biblioteca/inbox/.DS_Store": "x"})
    os.symlink(home / "secret.md", f"{library.root}/inbox/link.md")
    os.mkfifo(f"{library.root}/inbox/pipe.md")
    put(library.root, {"inbox/empty.md": "", "inbox/talk.pdf": "%PDF-1.7", "inbox/talk.mp4": b""})
    os.truncate(f"{library.root}/inbox/talk.mp4", 1 << 30)
    causes = {"empty.md": "no text", "link.md": "link", "pipe.md": "not a file", "talk.mp4": "20 MB", "talk.pdf": "PDF"}
    assert library.pending() == list(causes)
    for name, cause in (causes | {"../../secret.md": "not directly in", "a\udcf1o.md": "rename it"}).items():
        assert cause in (await add(library, name)).reason.en
    assert [receive(library, "../../x.md", data) for data in (b"a", b"a", b"b")] == ["x.md", "x.md", "x-2.md"]

    os.rmdir(f"{library.root}/fichas")
    os.symlink(home, f"{library.root}/fichas")
    assert "link" in (await save(library)).reason.en
    assert not (home / "obrador").exists()


async def test_a_waiting_draft_takes_the_persons_topic_or_is_redrafted_under_a_new_one(library):
    assert (await save(library, answers=[draft(temas=["pan"])])).proposed == ("pan",)
    assert isinstance(examine(library, "obrador.md"), Unapproved)
    assert (await add(library, "obrador.md", topics=["otro"], agents=scripted()[1])).proposed == ("otro",)
    approve_topic(library, "oficios")
    assert examine(library, "obrador.md") is None
    assert (await save(library, answers=[draft(temas=["oficios"])])).entry.topics == ("oficios",)
    assert (approve_topic(library, "OFICIOS"), list(library.topics()).count("oficios")) == ("oficios", 1)
    with pytest.raises(Damaged):
        approve_topic(library, " : ")


async def test_a_corrected_card_stays_corrected(library):
    card = (await save(library)).entry.card
    edit(library, card, "# El obrador", "# La tahona")
    edit(library, card, "2025-03-04", "5 de marzo de 2025")
    edit(library, card, "## Límites", "## Mis notas\n\n> Esto es mío.\n\n## Límites")
    corrected = library.files.read(card)
    await save(library, "otra.md", transcript(url="https://example.com/otra"))
    assert [listed["title"] for listed in views.cards(Finder(library))] == ["La tahona", "El obrador"]
    assert (check(library).faults, len(check(library).notes)) == ([], 1)
    assert (sync(library), check(library).notes, library.files.read(card)) == (["obrador"], [], corrected)
    put(library.root, {"catalogo.csv": ""})
    assert (sync(library), check(library).faults) == (["obrador", "otra"], [])
    redone = await redo(library, "obrador", agents=scripted(draft(idea="Nueva."))[1])
    library.files.move("fichas/otra/ficha.md", "fichas/otra/aparte.md")
    redrafted, damaged = views.cards(Finder(library))
    assert (redrafted["idea"], damaged["damage"]) == ("Nueva.", "No existe fichas/otra/ficha.md.")
    library.files.move("fichas/otra/aparte.md", "fichas/otra/ficha.md")
    assert (redone.card.title, redone.card.date, redone.card.idea) == ("La tahona", "2025-03-05", "Nueva.")
    assert corrected in contents(library).values()

    edit(library, redone.entry.original, "Ana", "Eva")
    assert "has changed" in (await redo(library, "obrador")).reason.en
    shelf = withdraw(library, "obrador")
    assert sorted(os.listdir(f"{library.root}/{shelf}")) == ["catalogo.csv", "ficha.md", "original.md"]
    assert isinstance(await save(library), Added)
    assert check(library).faults == []


BREAKAGES = {
    "inbox": lambda library: put(library.root, {"inbox/obrador.md": transcript()}),
    "files": lambda library: library.files.remove("fichas/obrador/original.md"),
    "fields": lambda library: edit(library, "fichas/obrador/ficha.md", "2025-03-04", "marzo"),
    "hash": lambda library: edit(library, "fichas/obrador/original.md", "Ana", "Eva"),
    "topics": lambda library: edit(library, "taxonomia.md", "- automatización", "- otro"),
    "row": lambda library: edit(library, "fichas/obrador/ficha.md", "Abc123", "abc123"),
    "row twice": lambda library: library.files.append(
        "catalogo.csv", library.files.read("catalogo.csv").split(b"\n")[1]
    ),
    "row lost": lambda library: put(library.root, {"catalogo.csv": ""}),
    "paths": lambda library: edit(library, "catalogo.csv", "fichas/obrador/original.md", "harness.toml"),
    "paths on the card": lambda library: edit(library, "fichas/obrador/ficha.md", "fichas/obrador/", "fichas/otra/"),
    "quotes": lambda library: edit(library, "fichas/obrador/ficha.md", "pequeña", "grande"),
    "register": lambda library: edit(library, "registro.md", "procesada", "rechazada"),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
async def test_each_condition_fails_alone(library, breakage):
    await save(library)
    BREAKAGES[breakage](library)
    assert {(fault.id, fault.condition) for fault in check(library).faults} == {("obrador", breakage.split()[0])}


async def test_a_library_made_by_hand_opens_as_it_is(home):
    from hashlib import sha256

    from rienda.apps.library.library import Library

    original = transcript(url="https://example.com/a").encode()
    card = (
        "# El obrador\n\n* **Tipo:** Entrevista\n* **Fuente**: [web](https://example.com/a)\n* **Fecha:** 2025-03-04\n"
        "* **Temas:** `Automatización`\n* **Original:** `fichas/a/original.md`\n* **Estado:** procesada\n"
        f"* **SHA-256:** `{sha256(original).hexdigest().upper()}`\n\n## Idea principal\nUna\nidea.\n\n"
        f"## Ideas recuperables\n1. Una\n   larga.\n2. Dos.\n\n## Fragmentos verificables\n> “{QUOTE[:21]}\n"
        f"> {QUOTE[21:]}”\n> — Luis\n\n> Cada año copiaba\n\n## Limites o dudas\n- Ninguna.\n"
    )
    files = {
        "fichas/a/ficha.md": card.replace("\n", "\r\n").encode("cp1252"),
        "fichas/a/original.md": original,
        "taxonomia.md": "# Temas\n\n* **automatización** — tareas\n<!-- - descartado -->".encode("utf-16"),
        "registro.md": "## 4 de marzo\r\nProcesé `inbox/a.md` sin dudas.".encode("cp1252"),
        "catalogo.csv": "id,titulo,tipo,fecha,fuente,temas,ficha,original,estado\n"
        "a,El obrador,entrevista,2025-03-04,https://example.com/a,automatización,fichas/a/ficha.md,"
        "./fichas/a/original.md,Procesada",
    }
    put(home / "mine", files)
    library = Library.find(home / "mine/fichas/a")
    assert (check(library).faults, check(library).notes, library.topics()) == ([], [], {"automatización": "tareas"})
    read = library.card(library.entry("a"))
    assert (read.idea, read.ideas, len(read.quotes)) == ("Una idea.", ("Una larga.", "Dos."), 2)
    approve_topic(library, "pan")
    assert isinstance(await save(library, answers=[draft(temas=["pan"])]), Added)
    assert library.text("registro.md").startswith("## 4 de marzo\nProcesé `inbox/a.md` sin dudas.\n- ")
    assert (check(library).entries, check(library).faults) == (2, [])
    assert library.files.read("fichas/a/ficha.md") == files["fichas/a/ficha.md"]


async def test_the_list_follows_the_catalogue_where_a_card_says_nothing(library):
    edit(library, (await save(library)).entry.card, "- Fecha: 2025-03-04\n", "")
    assert views.cards(Finder(library))[0]["date"] == "2025-03-04"
    edit(library, "catalogo.csv", "2025-03-04", "2025-03-09")
    assert views.cards(Finder(library))[0]["date"] == "2025-03-09"
