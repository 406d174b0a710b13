"""Results in the terminal."""

from rienda.core.text import inert
from rienda.lab.outcome import Results
from rienda.lab.report import words
from rienda.lab.report.layout import aligned


def render(results: Results) -> str:
    blocks = [words.headline(results), aligned(words.summary(results))]
    if any(trial.checked for trial in results.trials):
        blocks.append(aligned(words.diffs(results)))
    for title, comparisons in words.contests(results):
        blocks.append(f"{title}\n{aligned(words.verdicts(comparisons))}")
    return inert("\n\n".join(filter(None, (*blocks, "\n".join(words.cautions(results))))))
