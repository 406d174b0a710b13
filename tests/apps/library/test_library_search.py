"""Search and ask, on a library made by hand, with a model that knows a dozen words."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.finding import library_at, shelve, tiny_model, use_tiny_models
from support.servers import web_server

from rienda.apps.library.models import own_agents
from rienda.apps.library.reading import read
from rienda.core.errors import UsageError
from rienda.testing import ScriptedModel

HUB = {name: value for name, value in os.environ.items() if re.search("^HF_|_PROXY$|CERT|CA_BUNDLE", name.upper())}
HUB_CACHE = os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
BAKERY = "Ana: ¿Qué haces de noche?\nLuis: Amaso el pan. La tecnología llegó después, con los pedidos.\n"
PODCAST = """WEBVTT

00:01:03.500 --> 00:01:06.000
<v Eva>Un agente olvida el lunes

00:01:06.000 --> 00:01:09.000
<v Eva>lo que decidió el viernes.
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    use_tiny_models(tmp_path / "model", monkeypatch)
    library = library_at(tmp_path / "library")
    shelve(library, "horno", BAKERY, title="La panadería de Begoña")
    shelve(library, "lunes", PODCAST, type="pódcast", date="2024-12-31", url="https://youtu.be/aB3", topic="agentes")
    shelve(library, "budget", "We argued about the money, and the meetings ran late.", type="reunión")
    return library


def search(library, query, count=5, words_only=False, report=lambda *_: None, **filters):
    from rienda.apps.library.search import Filters, Finder

    return Finder(library, words_only=words_only, report=report).search(query, count, Filters(**filters))


def ids(*arguments, **options):
    return [hit.id for hit in search(*arguments, **options).hits]


def command(library, *arguments, **options):
    line = [sys.executable, "-m", "rienda", "library", *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(line, cwd=library.root, text=True, **pipes, **options)


def test_two_processes_answer_a_batch_alike_with_the_contracts_keys(library):
    running = [command(library, "search", "-", "--json", "-n", "1") for _ in range(2)]
    first, second = (process.communicate("\ufeffwhat do they forget\r\n\nhogaza\n") for process in running)
    assert first == second
    assert (first[1], running[0].returncode) == ("", 0)
    [hit], nothing, [other] = map(json.loads, first[0].splitlines())
    assert (nothing, other["id"]) == ([], "horno")
    assert hit | {"turns": None, "topics": None} == {
        "id": "lunes",
        "title": "Sin más",
        "idea": "La idea.",
        "quote": "Eva: Un agente olvida el lunes lo que decidió el viernes.",
        "url": "https://youtu.be/aB3",
        "card": "fichas/lunes/ficha.md",
        "original": "fichas/lunes/original.md",
        "type": "pódcast",
        "date": "2024-12-31",
        "speaker": "Eva",
        "time": "1:03",
        "link": "https://www.youtube.com/watch?v=aB3&t=63s",
        "line": 4,
        "start": 0,
        "end": 57,
        "topics": None,
        "turns": None,
    }


def test_words_match_without_accents_or_endings_in_either_language_and_on_the_card(library):
    queries = ["TECNOLOGIAS", "arguing meeting", "begona", "hogaza", "de la que", "¿?"]
    assert [ids(library, query, words_only=True) for query in queries] == [["horno"], ["budget"], ["horno"], [], [], []]


def test_without_the_model_it_searches_words_and_says_so(library, monkeypatch, capsys):
    from rienda.apps.library.search import commands

    monkeypatch.setenv("RIENDA_EMBEDDER", "/no/such/model")
    assert commands.search(library, "viernes") == 0
    out, err = capsys.readouterr()
    assert "> [1:03] Eva: Un agente olvida" in out
    assert "fichas/lunes/original.md:4" in out
    assert err.startswith("Solo se han buscado las palabras")
    assert "/no/such/model" in err


def test_the_first_search_tells_of_its_download_and_without_the_hub_asks_it_once(library, tmp_path):
    def hub(request):
        data = (tmp_path / "model" / request.path.rpartition("/")[2]).read_bytes()
        if len(server.requests) == 1:
            request.close_connection = True
        else:
            request.reply(data, etag=f'"{len(data)}"', x_repo_commit="a" * 40)

    with web_server(hub) as server:
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{server.port}", "RIENDA_EMBEDDER": "tiny/model"}
        env |= {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(tmp_path / "hub")}
        out, err = command(library, "search", "viernes hogaza", "--json", env=env).communicate()
        assert ([hit["id"] for hit in json.loads(out)], len(server.requests)) == (["lunes"], 1)
        assert (err.startswith("Solo se han buscado las palabras"), err.count("\n")) == (True, 1)
        out, err = command(library, "search", "hogaza", "--json", env=env).communicate()
    assert ([hit["id"] for hit in json.loads(out)], "970 MB" in err, "Solo se han" in err) == (["horno"], True, False)


def test_the_index_forgets_what_was_withdrawn_but_not_a_row_that_was_lost(library, home):
    from rienda.apps.library.curating import withdraw

    def indexed():
        search(library, "pan")
        return [len(list(home.rglob(f"{digest}.*"))) for digest in digests]

    digests = [library.card(entry).sha256 for entry in library.entries()]
    assert indexed() == [2, 2, 2]
    withdraw(library, "horno")
    catalogue = Path(library.root, "catalogo.csv")
    catalogue.write_bytes(b"".join(catalogue.read_bytes().splitlines(keepends=True)[:-1]))
    assert indexed() == [0, 2, 2]


def test_the_reranker_settles_a_close_call(library, monkeypatch):
    shelve(library, "one", "El dinero y el precio, el precio y el dinero del alquiler, alquiler.")
    shelve(library, "two", "El dinero y el precio, el precio y el dinero del alquiler, certeza.")
    assert ids(library, "cost alquiler", 2) == ["two", "one"]
    monkeypatch.setenv("RIENDA_RERANKER", "/no/such/model")
    results = search(library, "cost alquiler", 2)
    assert [hit.id for hit in results.hits] == ["one", "two"]
    assert "less exact" in results.notes[0].en


def test_filters_follow_the_card_and_refuse_what_they_do_not_understand(library):
    def found(**filters):
        return sorted(ids(library, "bread memory money", **filters))

    assert found(topic="AGENTES") == found(type="podcast") == found(until="2024") == ["lunes"]
    assert found(since="4 de marzo de 2025", until="2025-03") == ["budget", "horno"]
    card = Path(library.root, "fichas/horno/ficha.md")
    card.write_text(card.read_text().replace("2025-03-04", "2023-01-02").replace("oficios", "Negocio local"))
    library.files.append("taxonomia.md", b"- negocio-local\n")
    assert found(until="2023") == found(topic="negocio-local") == found(topic="Negocio Local") == ["horno"]
    for filters, cause in [
        ({"topic": "cocina"}, "oficios, agentes"),
        ({"type": "libro"}, "entrevista"),
        ({"since": "03/04/2025"}, "2025-04-03 o 2025-03-04"),
        ({"until": "ayer"}, "no es una fecha"),
    ]:
        with pytest.raises(UsageError, match=cause):
            found(**filters)
    with pytest.raises(UsageError, match="2000"):
        search(library, "a" * 2001)


def test_an_original_changed_after_indexing_gives_no_quote(library, capsys):
    from rienda.apps.library.search import Finder, commands

    finder = Finder(library)
    assert finder.search("bread money", 1).hits
    original = Path(library.root, "fichas/horno/original.md")
    before = original.stat()
    original.write_text(BAKERY.replace("Amaso", "Quemo"))
    os.utime(original, ns=(before.st_atime_ns, before.st_mtime_ns))
    results = finder.search("pan pedidos money", 1)
    assert [hit.id for hit in results.hits] == ["budget"]
    assert "fichas/horno/original.md has changed" in results.notes[0].en
    assert commands.search(library, "pedidos", as_json=True, words_only=True) == 3
    assert capsys.readouterr().out == "[]\n"


def test_only_what_is_new_or_lost_is_indexed_and_the_library_is_never_written(library, home):
    def indexed():
        reports = []
        hits = search(library, "loaf", report=lambda doing, _: reports.append(doing.en.rpartition(": ")[2])).hits
        return reports, hits[0].id

    files = sorted(Path(library.root).rglob("*"))
    assert indexed() == (["1 of 3", "2 of 3", "3 of 3"], "horno")
    assert indexed() == ([], "horno")
    assert sorted(Path(library.root).rglob("*")) == files
    shelve(library, "otra", "Nada nuevo.")
    assert indexed() == (["1 of 1"], "horno")
    for file in (cache := home / ".rienda/cache/library").glob("*/*"):
        data = file.read_bytes()
        assert b"Amaso" not in data
        file.write_bytes(data[: len(data) // 2])
    assert indexed() == (["1 of 4", "2 of 4", "3 of 4", "4 of 4"], "horno")
    shutil.rmtree(cache)
    cache.write_text("in the way, so that nothing can be kept")
    assert indexed()[1] == "horno"


KILLED = """
import os, sys
from rienda.cli import main
left, rename = int(sys.argv.pop()), os.rename
def dying(*paths):
    global left
    (left := left - 1) < 0 and os.kill(os.getpid(), 9)
    rename(*paths)
os.rename, sys.argv = dying, ["rienda", "library", "search", "loaf"]
main()
"""


@pytest.mark.parametrize("step", [pytest.param(n, marks=[pytest.mark.exhaustive] * (n != 2)) for n in range(9)])
def test_a_kill_at_any_write_of_the_index_spoils_nothing(library, step):
    assert subprocess.run([sys.executable, "-c", KILLED, str(step)], cwd=library.root).returncode == -9
    assert [ids(library, query) for query in ("loaf", "forget", "cost")] == [["horno"], ["lunes"], ["budget"]]


def test_passages_cover_any_text_in_order_within_the_limit():
    from rienda.apps.library.search.passages import passages, windows

    chance = random.Random(9)
    parts = ["hola ", "mundo ", "sí ", "Fin. ", "\n", "\n\n", "\nAna  0:03\n", "x" * 900, " " * 900]
    for _ in range(40):
        weights = [chance.random() ** 4 / len(part) for part in parts]
        transcript = read(("Inicio " * 30 + "".join(chance.choices(parts, weights, k=500))).encode())
        quotes = [transcript.text[start:end] for start, end in passages(transcript)]
        assert "".join("".join(quotes).split()) == "".join(transcript.text.split())
        assert all(quote.strip() and len(quote) <= 800 for quote in quotes)
        assert all(windows(transcript, span) for span in passages(transcript))


@pytest.mark.parametrize(
    ("source", "link"),
    [
        ("https://m.youtube.com/watch?v=aB3&t=9s", "https://www.youtube.com/watch?v=aB3&t=75s"),
        ("https://vimeo.com/123", "https://vimeo.com/123#t=75s"),
        ("https://open.spotify.com/episode/4x?si=a&t=2", "https://open.spotify.com/episode/4x?si=a&t=75"),
        ("https://example.com/12.mp3", "https://example.com/12.mp3#t=75"),
        ("https://example.com/talk", None),
        ("javascript:alert(1)//x.mp3", None),
    ],
)
def test_a_link_to_the_moment_is_given_where_the_site_has_one(source, link):
    from rienda.apps.library.search.hits import moment

    assert moment(source, 75.9) == link


def test_the_network_and_the_tokens_are_those_of_the_plain_formulas(tmp_path):
    import math

    import numpy as np
    from tokenizers import Tokenizer

    from rienda.apps.library.search.cache import Cache
    from rienda.apps.library.search.transformer import Transformer
    from rienda.apps.library.search.vocabulary import Vocabulary

    w, path = tiny_model(tmp_path / "model", noise=0.3), tmp_path / "model/tokenizer.json"
    texts = ["El PAN, la panza y la hogaza.", "ñ😀 memoria"]
    tokens = Vocabulary(path, Cache(tmp_path), "tiny").encode(texts)
    assert tokens == [Tokenizer.from_file(str(path)).encode(text).ids for text in texts]

    def dense(name, x):
        return x @ w[f"encoder.layer.0.{name}.weight"].T + w[f"encoder.layer.0.{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-2)
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    for each, states in zip(tokens, Transformer(tmp_path / "model", "classifier.dense").states(tokens), strict=True):
        rows = {"word": each, "position": range(len(each)), "token_type": [0]}
        x = norm(
            "embeddings", sum(w[f"embeddings.{name}_embeddings.weight"][at].astype(float) for name, at in rows.items())
        )
        heads = zip(*(np.split(dense(f"attention.self.{p}", x), 2, 1) for p in ("query", "key", "value")), strict=True)
        mixed = np.hstack([(e := np.exp(q @ k.T / 4)) / e.sum(1, keepdims=True) @ v for q, k, v in heads])
        x = norm("encoder.layer.0.attention.output", x + dense("attention.output.dense", mixed))
        hidden = np.vectorize(lambda h: h * (1 + math.erf(h / 2**0.5)) / 2)(dense("intermediate.dense", x))
        assert np.allclose(states, norm("encoder.layer.0.output", x + dense("output.dense", hidden)), atol=2e-3)


def claims(*pairs):
    return json.dumps({"claims": [{"passage": 7, "quote": quote, "statement": said} for quote, said in pairs]})


def asked(library, capsys, *steps, question="what do agents forget, and bread?", **options):
    from rienda.apps.library.search import commands

    model = ScriptedModel(*steps)
    assert commands.ask(library, question, agents=own_agents(library, model), **options) == 0
    return *capsys.readouterr(), model


def test_ask_keeps_only_the_claims_whose_quotes_are_in_an_original(library, capsys):
    reply = claims(
        ("olvida el Lunes, lo que decidió", "Olvida sus decisiones."),
        ("Un agente nunca olvida nada", "No olvida."),
        ("Amaso el pan.", "Luis dice «odio madrugar»."),
        ("el", "Lo que sea."),
    )
    out, err, model = asked(library, capsys, reply, reply, as_json=True)
    [claim] = json.loads(out)["claims"]
    assert claim["statement"] == "Olvida sus decisiones."
    assert [claim["evidence"][key] for key in ("quote", "speaker")] == ["olvida el lunes lo que decidió", "Eva"]
    assert "no está en el original: 3" in err
    assert model.requests[0].tools == []
    assert "- Un agente nunca olvida" in model.requests[1].messages[-2].text


def test_ask_says_when_there_is_not_enough_evidence(library, capsys):
    def tampering(_):
        Path(library.root, "fichas/horno/original.md").write_text(BAKERY + "Y más.")
        return claims(("Amaso el pan.", "Amasa."))

    nothing = "No hay evidencia suficiente en la biblioteca para responder a eso.\n"
    assert asked(library, capsys, claims())[0] == nothing
    assert asked(library, capsys, *["Pues olvida mucho."] * 3)[0] == nothing
    assert asked(library, capsys, tampering, claims())[0] == nothing
    assert asked(library, capsys, topic="agentes", type="reunión")[0] == nothing  # and no model was asked


@pytest.mark.exhaustive
@pytest.mark.timeout(1800)
def test_the_real_models_find_an_idea_in_other_words_and_the_other_language(library):
    shelve(library, "inicio", "Empecé por una tarea pequeña porque podía revisar el resultado en dos minutos.")
    shelve(library, "final", "Terminé con una tarea enorme, y tardé semanas en revisar el resultado.")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "RIENDA_EMB", "RIENDA_RE"))}
    process = command(library, "search", "-", "--json", env=env | HUB | {"HF_HOME": HUB_CACHE})
    out, err = process.communicate(
        "why begin with something modest\nla memoria de un asistente falla\ndiscutir por plata\n"
    )
    assert [json.loads(line)[0]["id"] for line in out.splitlines()] == ["inicio", "lunes", "budget"]
    assert "Solo se han buscado" not in err
    assert "menos fino" not in err


def test_a_long_turn_is_found_by_its_speaker_and_results_lead_to_different_places(library):
    def turn(name, *subjects):
        return f"{name}: " + "".join(f"{subject} {'relleno ' * 90}fin. " for subject in subjects) + "\n"

    shelve(library, "larga", turn("Olga", "dijo", "tejados") + turn("Iker", "dijo dijo", "tejados"))
    speakers = [search(library, f"qué dijo {name} de tejados", 1, True).hits[0] for name in ("Olga", "Iker")]
    assert [(hit.speaker, hit.quote.split()[0]) for hit in speakers] == [("Olga", "tejados"), ("Iker", "tejados")]
    shelve(library, "ronda", turn("Eva", "nada", "grúas", "grúas", *["nada"] * 6, "grúas", "nada"))
    first, second = (hit.start for hit in search(library, "grúas", 2, True).hits)
    assert abs(first - second) > 4000


def test_index_leaves_a_search_nothing_to_write_and_names_what_it_could_not_read(library, home, capsys):
    from rienda.apps.library.search import commands

    assert commands.index(library) == 0
    made = sorted(home.rglob("*"))
    assert (ids(library, "loaf"), sorted(home.rglob("*"))) == (["horno"], made)
    os.remove(shelve(library, "perdida", "Ya no está."))
    assert commands.index(library) == 3
    assert capsys.readouterr().err.count("No existe fichas/perdida/original.md") == 1
