"""Results in the terminal."""

from wcwidth import wcswidth

from rienda.core.text import inert
from rienda.lab.outcome import Results
from rienda.lab.report import words


def render(results: Results) -> str:
    blocks = [words.headline(results), _aligned(words.summary(results))]
    if any(trial.checked for trial in results.trials):
        blocks.append(_aligned(words.diffs(results)))
    for title, comparisons in words.contests(results):
        blocks.append(f"{title}\n{_aligned(words.verdicts(comparisons))}")
    return inert("\n\n".join(filter(None, (*blocks, "\n".join(words.cautions(results))))))


def _aligned(rows: words.Rows) -> str:
    rows = [[" ".join(inert(cell).split()) for cell in row] for row in rows]
    widths = [max(map(wcswidth, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - wcswidth(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)
