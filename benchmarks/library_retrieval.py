"""How often `rienda library search` puts the right passage first, or among the first five.

    python benchmarks/library_retrieval.py FOLDER [--words-only]

FOLDER has NAME.docs.jsonl (id, text) and NAME.questions-*.jsonl (question, doc_id, spans, and perhaps answer). A span
is a pair of offsets into the text. A hit is a quote of at most 800 characters that contains a span or, for questions
without an `answer`, overlaps one. Each NAME becomes a library whose cards say nothing, so only the text can be found.
The weights of the ranking were chosen on the odd lines of the questions; the even lines are held out.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def library(folder, *arguments, input=None):
    command = [sys.executable, "-m", "rienda", "library", *arguments]
    return subprocess.run(command, cwd=folder, input=input, stdout=subprocess.PIPE, text=True, check=True).stdout


def rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def fill(folder, documents):
    library(folder, "init")
    (folder / "taxonomia.md").write_text("- general\n")
    for number, document in enumerate(documents):
        (file := folder / "inbox" / f"{document['id']}.md").write_text(document["text"], "utf-8")
        quote = " ".join(document["text"].split()[:8])
        card = {"temas": ["general"], "idea": "Zzz.", "ideas": ["Zzz.", "Zzzz."], "fragmentos": [quote], "dudas": ""}
        (draft := folder.parent / "card.json").write_text(json.dumps(card))
        facts = [
            "--title",
            "Zzz",
            "--type",
            "reunión",
            "--date",
            "2025-01-01",
            "--url",
            f"https://example.com/{number}",
        ]
        library(folder, "add", str(file), "--card", str(draft), *facts)


def is_hit(result, question, texts):
    if result["id"] != question["doc_id"] or len(result["quote"]) > 800:
        return False
    start = texts[result["id"]].index(result["quote"])
    end = start + len(result["quote"])
    if "answer" in question:
        return any(start <= low and high <= end for low, high in question["spans"])
    return any(start < high and low < end for low, high in question["spans"])


def rates(marks):
    return " / ".join(f"{100 * sum(any(each[:depth]) for each in marks) / len(marks):.1f}" for depth in (1, 5))


def main(data, *flags):
    print(f"{'hit@1 / hit@5, %':28}{'queries':>8}{'all':>16}{'tuning half':>16}{'held-out half':>16}")
    for path in sorted(Path(data).glob("*.docs.jsonl"), reverse=True):
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "library")).mkdir()
            fill(folder, documents := rows(path))
            texts = {document["id"]: document["text"] for document in documents}
            for asked in sorted(path.parent.glob(path.name.replace(".docs.", ".questions-*.")), reverse=True):
                questions = rows(asked)
                queries = "".join(" ".join(each["question"].split()) + "\n" for each in questions)
                lists = library(folder, "search", "-", "--json", "-n", "5", *flags, input=queries).split("\n")[:-1]
                marks = [
                    [is_hit(result, question, texts) for result in json.loads(results)]
                    for question, results in zip(questions, lists, strict=True)
                ]
                figures = "".join(f"{rates(part):>16}" for part in (marks, marks[::2], marks[1::2]))
                print(f"{asked.stem:28}{len(marks):>8}{figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
