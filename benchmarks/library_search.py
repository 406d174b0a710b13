"""A cold `rienda library search`, a new process each time, at 100 and at 1,000 transcripts of about an hour each.

It uses the real models, and downloads them if need be. Embedding a thousand transcripts would take hours, so four are
embedded and the others, which differ in their title, borrow their vectors. The copies tie, so the reranker reads as
many passages as it ever does: this is the slowest case.
"""

import os
import random
import re
import shutil
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

from shared import RIENDA, ROOT, medians, timed
from support.finding import library_at, shelve

ROUNDS, DISTINCT, CHARACTERS = 7, 4, 55_000
QUERY = "¿qué pasa cuando un comando del sandbox intenta llegar a la red sin permiso?"


def talk(seed):
    """Sentences of the manual, as turns. Every other talk is captions."""
    manual = " ".join(" ".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md"))).split())
    sentences = [each for each in re.split(r"(?<=\.) ", manual) if re.fullmatch(r"[\w ,.;']{40,200}", each)]
    said = random.Random(seed).choices(sentences, k=CHARACTERS * len(sentences) // sum(map(len, sentences)))
    turns = [f"{('Ana', 'Luis')[at // 4 % 2]}: {sentence}" for at, sentence in enumerate(said)]
    if seed % 2:
        times = (f"{at * 5 // 60:02}:{at * 5 % 60:02}.000" for at in range(len(turns)))
        turns = [f"{at} --> {at}\n{turn}" for at, turn in zip(times, turns, strict=True)]
    return "\n\n".join(turns)


def run(folder, *arguments):
    """Seconds on the clock, and of CPU."""
    wall, cpu, done = timed([RIENDA, "library", *arguments], cwd=folder)
    if "Solo se han" in done.stderr or "menos fino" in done.stderr:
        sys.exit(done.stderr)
    return wall, cpu


def main(scratch):
    os.environ["RIENDA_HOME"] = str(scratch / "home")
    library, talks, vectors = library_at(scratch / "library"), list(map(talk, range(DISTINCT))), []
    for number in range(1000):
        text = f"# Charla {number}\n\n{talks[number % DISTINCT]}"
        shelve(library, f"charla-{number}", text, title=f"Charla {number}")
        digest = sha256(text.encode()).hexdigest()
        if number < DISTINCT:
            run(library.root, "index")
            vectors += scratch.glob(f"home/cache/library/*/{digest}.*.vectors")
        else:
            lent = vectors[number % DISTINCT]
            shutil.copy(lent, lent.with_name(digest + lent.name[len(digest) :]))
        if number + 1 in (100, 1000):
            first, _ = run(library.root, "search", QUERY)
            print(f"{number + 1} transcripts: the first search, which indexes the new ones' words, took {first:.1f} s")
            for name, flags in (("search", ()), ("search --words-only", ("--words-only",))):
                rounds = [run(library.root, "search", QUERY, "--json", *flags) for _ in range(ROUNDS)]
                wall, cpu = medians(rounds)
                print(f"  {name:22}{wall:5.2f} s, {cpu:.2f} s of CPU", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
