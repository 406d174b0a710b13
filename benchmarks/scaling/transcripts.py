"""A library of talks of 5,000 characters, five minutes of speech, in real sentences. One in four is WebVTT.

Search is by words here: embedding this many would take hours. library_search.py times it with the models.
"""

import json
import os
import random
import re
from hashlib import sha256
from http.client import HTTPConnection
from pydoc_data.topics import topics
from unittest import mock
from urllib.parse import urlsplit

import msgspec
from support.project import put

from rienda.apps.library import cards, register
from rienda.apps.library.facts import Facts
from rienda.apps.library.filing import fill_card, row_of
from rienda.apps.library.library import Library
from rienda.apps.library.scaffold import init
from rienda.apps.library.words import Words

UNIT, SIZES = "transcripts", (10, 1_000, 10_000)
SENTENCES = sorted({*re.findall(r"(?<=\. )[A-Z][a-z ,]{50,150}\.", " ".join(" ".join(topics.values()).split()))})
LINES = 50


def facts(number):
    return Facts(f"Charla {number}", "vídeo", "2025-03-04", f"https://www.youtube.com/watch?v=video{number:06}")


def transcript(number, count=LINES):
    """Its extension, its bytes, and a draft. In captions, the quotes cross cues."""
    lines, quoted = random.Random(number).choices(SENTENCES, k=count), (count // 3, count * 5 // 6)
    header = f"Título: Charla {number}\nTipo: vídeo\nFecha: 2025-03-04\nFuente: {facts(number).url}\n"
    if number % 4:
        extension, text = "md", header + "".join(f"\n{line}\n" for line in lines)
        quotes = [lines[at] for at in quoted]
    else:
        times = (f"00:{n // 60:02}:{n % 60:02}" for n in range(count))
        cues = (f"\n{time}.000 --> {time}.900\n{line}\n" for time, line in zip(times, lines, strict=True))
        extension, text = "vtt", f"WEBVTT\n\nNOTE\n{header}{''.join(cues)}"
        quotes = [" ".join(lines[at : at + 2]) for at in quoted]
    return extension, text.encode(), cards.Draft(["charlas"], lines[0], lines[1:4], quotes, lines[4])


def fill(folder, count, lines=LINES):
    init(library := Library(folder), "es")
    library.files.append("taxonomia.md", b"- charlas\n")
    catalogue, entries, log = library.catalogue(), [], []
    for number in range(count):
        (extension, data, draft), id = transcript(number, lines), f"charla-{number}"
        original, digest = f"fichas/{id}/original.{extension}", sha256(data).hexdigest()
        card = fill_card(library, facts(number), ("charlas",), draft, original, digest)
        entries.append(row_of(id, card))
        put(folder, {original: data, entries[-1].card: cards.render(card)})
        log.append(register.line(library, register.PROCESSED, id, Words(f"{digest} {draft.dudas}", "")) + "\n")
    catalogue.put_all(entries)
    (folder / "catalogo.csv").write_bytes(catalogue.encode())
    library.files.append("registro.md", "".join(log).encode())


def drop(folder, number, lines=LINES):
    """Puts a transcript in the inbox, and gives its draft as JSON."""
    extension, data, draft = transcript(number, lines)
    put(folder, {f"inbox/nueva-{number}.{extension}": data})
    return msgspec.json.encode(draft).decode()


def ask_page(link, name):
    address = urlsplit(link)
    connection = HTTPConnection(address.netloc)
    connection.request("GET", f"/api/{name}", headers={"Authorization": f"Bearer {address.fragment}"})
    return json.load(connection.getresponse())


def rows(stage, count):
    def library(*arguments, **options):
        return stage.run("library", *arguments, **options)

    fill(stage.work, count)
    search = ("search", "--words-only", "which exception is raised when an attribute is missing")
    yield "check", library("check")
    (stage.work / "registro.md").write_text("".join(f"Hoy he procesado Charla {n}.\n" for n in range(count)))
    yield "check, with a register in prose", library("check")
    yield "list", library("list", says=f"charla-{count - 1}")
    yield "a first search, which indexes", library(*search, says="charla-")
    yield "search", library(*search, says="charla-")
    yield "add", library("add", "--card", "-", stdin=drop(stage.work, count))
    yield "search, after that", library(*search, says="charla-")
    (stage.work / "catalogo.csv").write_text("")
    yield "sync, with every row lost", library("sync", says=f"charla-{count - 1}")
    yield "withdraw", library("withdraw", "charla-1")
    with mock.patch.dict(os.environ, HF_HUB_OFFLINE="1"), stage.started("library", "serve", "--no-open") as peer:
        link = peer.line_with("http://")
        assert len(ask_page(link, "cards")) == count
        in_browser = stage.open_page(link, "Charla 0", "/cards")
    yield "serve", stage.cost
    yield "its page in Chromium", in_browser
