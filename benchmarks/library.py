"""`rienda library check` and `add` at 100 and 1,000 transcripts: whole commands, taking turns, with a given card.

Each transcript has about 40,000 characters, three quarters of an hour of speech. One in four is WebVTT.
"""

import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from hashlib import sha256
from pathlib import Path

import msgspec

from rienda.apps.library import cards, register
from rienda.apps.library.facts import Facts
from rienda.apps.library.filing import fill_card, row_of
from rienda.apps.library.library import Library
from rienda.apps.library.scaffold import init
from rienda.apps.library.words import Words

ROUNDS, SIZES, LINES = 7, (100, 1000), 600
_chance = random.Random(0)
_WORDS = ["".join(_chance.choices("aeioumnprstlcdá", k=_chance.randint(2, 8))) for _ in range(5000)]


def transcript(number: int) -> tuple[str, bytes, cards.Draft]:
    """Its extension, its bytes, and a draft. In captions, the quotes cross cues."""
    lines = [" ".join(_chance.choices(_WORDS, k=11)) for _ in range(LINES)]
    header = f"Título: Charla {number}\nTipo: vídeo\nFecha: 2025-03-04\nFuente: {facts(number).url}\n"
    if number % 4:
        extension, text = "md", header + "".join(f"\n{line}\n" for line in lines)
        quotes = [lines[200], lines[500]]
    else:
        cues = (
            f"\n00:{n // 60:02}:{n % 60:02}.000 --> 00:{n // 60:02}:{n % 60:02}.900\n{line}\n"
            for n, line in enumerate(lines)
        )
        extension, text = "vtt", f"WEBVTT\n\nNOTE\n{header}{''.join(cues)}"
        quotes = [" ".join(lines[at : at + 2]) for at in (200, 500)]
    return extension, text.encode(), cards.Draft(["charlas"], lines[0], lines[1:4], quotes, lines[4])


def facts(number: int) -> Facts:
    return Facts(f"Charla {number}", "vídeo", "2025-03-04", f"https://www.youtube.com/watch?v=video{number:06}")


def fill(folder: Path, count: int) -> None:
    folder.mkdir()
    init(library := Library(folder), "es")
    library.files.append("taxonomia.md", b"- charlas\n")
    catalogue, lines = library.catalogue(), []
    for number in range(count):
        (extension, data, draft), id = transcript(number), f"charla-{number}"
        original, digest = f"fichas/{id}/original.{extension}", sha256(data).hexdigest()
        card = fill_card(library, facts(number), ("charlas",), draft, original, digest)
        (folder / original).parent.mkdir()
        (folder / original).write_bytes(data)
        (folder / catalogue.put(row_of(id, card)).card).write_text(cards.render(card))
        lines.append(register.line(library, register.PROCESSED, id, Words(f"{digest} {draft.dudas}", "")) + "\n")
    (folder / "catalogo.csv").write_bytes(catalogue.encode())
    library.files.append("registro.md", "".join(lines).encode())


def seconds(folder: Path, *arguments: str, stdin: str = "") -> tuple[float, float]:
    """By the clock, and of CPU."""
    command, env = [Path(sys.executable).with_name("rienda"), "library", *arguments], {"HOME": str(folder.parent)}
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, input=stdin.encode(), stdout=subprocess.DEVNULL, check=True)
    elapsed, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return elapsed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def add(folder: Path, number: int) -> tuple[float, float]:
    extension, data, draft = transcript(number)
    (folder / f"inbox/nueva-{number}.{extension}").write_bytes(data)
    return seconds(folder, "add", "--card", "-", stdin=msgspec.json.encode(draft).decode())


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, str(size)) for size in SIZES]
        for folder, size in zip(folders, SIZES, strict=True):
            fill(folder, size)
        for name, command in {"check": lambda folder, _: seconds(folder, "check"), "add": add}.items():
            rounds = [[command(folder, max(SIZES) + turn) for folder in folders] for turn in range(ROUNDS)]
            medians = [
                [statistics.median(each) for each in zip(*column, strict=True)] for column in zip(*rounds, strict=True)
            ]
            for size, (clock, cpu) in zip(SIZES, medians, strict=True):
                print(f"{name:<5} at {size:>5,}  {clock:5.2f} s  CPU {cpu:5.2f} s  {cpu / medians[0][1]:.2f}x")


if __name__ == "__main__":
    main()
