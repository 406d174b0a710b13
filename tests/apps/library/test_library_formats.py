"""Dates, addresses, headers and catalogues as people write and save them."""

import csv
import io
import re
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support.libraries import BODY, make_library, save, transcript
from support.project import put

from rienda.apps.library.catalogue import COLUMNS, Catalogue, Entry
from rienda.apps.library.checking import check
from rienda.apps.library.dates import readings, spelled
from rienda.apps.library.facts import Facts, settle
from rienda.apps.library.reading import read
from rienda.apps.library.register import Register
from rienda.apps.library.sources import same_source_as, source_key
from rienda.apps.library.words import Damaged, flat

DATES = {
    "2025-03-03": "3 de marzo de 2025|lunes, 3 de Marzo del 2025|March 3rd, 2025|3 Mar 2025|03/03/2025|03-mar-25",
    "2024-09-01": "1 sept. 2024|1º de setiembre de 2024|1.º de septiembre de 2024|Sep 1, 2024|1st of September 2024",
    "2025-03-04": "20250304|2025-03-04T23:30:00-05:00|2025/3/4|2025.03.04|4 de marzo de 2025, 8:13p.m.",
    "2025-04-13": "13/04/2025|4/13/2025|13.4.25|13-04-2025 10:30",
    "2025-04-03 2025-03-04": "03/04/2025|3-4-25",
    "": "marzo de 2025|ayer|2025|3 de marzo|31/02/2025|2025-13-01|12:30|3 marcianos 2025|March 2025",
}


def test_dates():
    for expected, texts in DATES.items():
        assert {text: readings(text) for text in texts.split("|")} == dict.fromkeys(texts.split("|"), expected.split())


@settings(max_examples=40)
@given(st.dates(date(1900, 1, 1), date(2100, 1, 1)))
def test_a_day_in_words_reads_one_way_and_in_figures_is_never_taken_for_another(day):
    iso = day.isoformat()
    assert readings(iso) == readings(spelled(iso, "es")) == readings(spelled(iso, "en")) == [iso]
    assert iso in set(readings(f"{day:%d/%m/%Y}")) & set(readings(f"{day:%m/%d/%Y}"))


def test_forms_of_one_address_meet_and_others_stay_apart():
    sources = [
        "https://www.youtube.com/watch?v=Ab_-1&t=4s youtu.be/Ab_-1?si=x http://m.youtube.com/watch?list=L&v=Ab_-1 "
        "https://YouTube.com/shorts/Ab_-1 https://youtube.com/live/Ab_-1/ https://www.youtube-nocookie.com/embed/Ab_-1",
        "https://youtu.be/ab_-1",
        "https://youtube.com/playlist?list=A",
        "https://youtube.com/playlist?list=B",
        "https://example.com/año?a=1&b=2 HTTP://WWW.Example.com:80/a%C3%B1o/?b=2&utm_source=x&a=1&fbclid=y#parte",
        "https://example.com/Año?a=1&b=2",
        "https://open.spotify.com/episode/A?si=1 https://open.spotify.com/intl-es/episode/A?t=30",
        "https://podcasts.apple.com/p/id1?i=1",
        "https://podcasts.apple.com/p/id1?i=2",
        "https://example.com/#/1",
        "https://example.com/#/2",
    ]
    everyone = " ".join(sources).split()
    assert all(
        list(filter(same_source_as(url), everyone)) == forms.split() for forms in sources for url in forms.split()
    )
    keys = [set(map(source_key, forms.split())) for forms in sources]
    assert ([len(each) for each in keys], len(set().union(*keys))) == ([1] * len(sources), len(sources))


URL, TITLE = "https://example.com/a_(b)", "IA: una guía, episodio #12"
HEADERS = [
    f"Título: {TITLE}\nTipo: Pódcast\nFecha: 4 de marzo de 2025\nFuente: {URL}",
    f"---\ntitle: {TITLE}\ntype: podcast\ndate: 2025-03-04\nurl: '{URL}'\n---",
    f'---\ntitle: "{TITLE}"\nsource: "{URL}"\npublished: 2025-03-04\ncreated: 2026-01-01\ntype: podcast\n---\n# Otro',
    f"#\xa0{TITLE}\n\n- **TIPO:** podcast\n- **Fecha**: March 4, 2025\n- **Fuente:** Radio\n- Enlace: [aquí]({URL}).",
    f"titulo : {TITLE}\ntipo: podcast\nFecha de publicación: 04/03/2025\nPublicado: 4 mar 2025\n<{URL}>",
    f"# {TITLE}\n| Tipo | pódcast |\n|---|---|\n| Fecha | 2025-03-04 |\n| URL | {URL} |",
]


@pytest.mark.parametrize("header", HEADERS)
def test_headers(header):
    transcript = read(f"{header}\n\n{BODY}".encode())
    assert settle(transcript, Facts()) == (Facts(TITLE, "pódcast", "2025-03-04", URL), ())


def test_what_is_absent_unclear_or_only_spoken_is_a_question():
    header = "---\ntitle: No\npublished:\ncreated: 2025-03-04\ntype: conferencia\n---\nURL: a.es/1\nFuente: a.es/2\n"
    transcript = read(f"{header}\n{BODY * 3}Fecha: 2025-03-04\n".encode())
    known, gaps = settle(transcript, Facts())
    assert (known, [(gap.field, len(gap.options)) for gap in gaps]) == (
        Facts("No"),
        [("type", 4), ("date", 0), ("url", 2)],
    )
    _, gaps = settle(transcript, Facts("", "meeting", "03/04/2025", "javascript:alert(1)"))
    assert [(gap.field, gap.options) for gap in gaps] == [("date", ("2025-04-03", "2025-03-04")), ("url", ())]


def as_table(rows, delimiter=";"):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def split_by_semicolons(text):
    """What Spanish Excel makes of a file with commas."""
    rows = list(csv.reader(io.StringIO(text), delimiter=";"))
    return [row + [""] * (max(map(len, rows)) - len(row)) for row in rows]


def retyped(text):
    rows = list(csv.reader(io.StringIO(text)))
    return [rows[0], *(["7", *row[1:3], "04/03/2025", *row[4:]] for row in rows[1:])]


SAVED = {
    "semicolons": lambda text: as_table(retyped(text)).encode("cp1252"),
    "tabs": lambda text: as_table(retyped(text), "\t").encode("utf-16"),
    "month first": lambda text: text.replace("2025-03-04", "3/4/2025").encode(),
    "rows in one cell": lambda text: as_table([line] for line in text.splitlines()).encode("utf-8-sig"),
    "rows split at a title": lambda text: as_table(split_by_semicolons(text)).encode("cp1252"),
    "capitals": lambda text: f"sep=,\n\n{text}".replace("id,titulo", "ID, Título ").encode(),
    "backslashes": lambda text: text.replace("fichas/007/", "fichas\\007\\").encode(),
    "mío beside one cell": lambda text: as_table([line, "mío"] for line in text.splitlines()).encode(),
    "mío above, beside and below": lambda text: as_table(
        [["Lo mío"], *(["mío", *row[::-1], "=A1"] for row in retyped(text)), [], ["mío: pedirla a Eva"]]
    ).encode("cp1252"),
}


@pytest.mark.parametrize("how", SAVED)
async def test_a_catalogue_that_a_spreadsheet_saved_opens_and_keeps_what_was_added(home, how):
    library = make_library(home / "biblioteca")
    first = await save(library, "007.md", transcript('Año "uno"; pan, sal'))
    put(library.root, {"catalogo.csv": SAVED[how](library.text("catalogo.csv"))})
    assert library.entries() == [first.entry]
    theirs = re.findall("mío|=A1", library.text("catalogo.csv"))
    second = await save(library, "b.md", transcript("日本 🙂", url="https://example.com/b"))
    assert library.entries() == [first.entry, second.entry]
    assert re.findall("mío|=A1", library.text("catalogo.csv")) == theirs
    assert (check(library).faults, check(library).notes) == ([], [])


@settings(max_examples=60)
@given(st.text("=+-@'\",; añ1", min_size=1).map(flat).filter(bool), st.sampled_from(",;"))
def test_a_title_reads_back_and_is_no_formula_under_either_separator(title, delimiter):
    paths = {"card": "fichas/a/ficha.md", "original": "fichas/a/original.md"}
    entry = Entry(id="a", title="", type="vídeo", date="2025-03-04", source="https://a.es", topics=("t",), **paths)
    (catalogue := Catalogue(delimiter.join(COLUMNS))).put(entry := replace(entry, title=title))
    text = catalogue.encode().decode("utf-8-sig")
    assert Catalogue(text).entries() == [entry]
    cells = (cell for each in ",;" for row in csv.reader(io.StringIO(text), delimiter=each) for cell in row)
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_a_catalogue_that_cannot_be_read_names_the_cause():
    with pytest.raises(Damaged, match="lacks these columns: fuente"):
        Catalogue(",".join(COLUMNS).replace("fuente", "enlace"))
    with pytest.raises(Damaged, match="quote is open"):
        Catalogue(",".join(COLUMNS) + '\na,"sin cerrar\nb,otra')


@settings(max_examples=60)
@given(st.text("ab- .\n", max_size=20), st.text("ab- .", max_size=4).map(flat).filter(bool))
def test_a_register_in_prose_has_a_result_where_it_names_it_in_whole_words(prose, title):
    for text in (prose, f"{prose}{title}{prose}"):
        named = re.search(rf"(?<![\w-]){re.escape(title)}(?![\w-])", re.sub(" +", " ", text))
        assert Register(text.replace(" ", "\xa0")).has_result("", title) == bool(named)
