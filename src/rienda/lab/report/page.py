"""Results as one page that loads nothing and runs nothing."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import msgspec

from rienda.core.private import write_private
from rienda.core.text import to_json
from rienda.lab.notebook import REPORT, read_record
from rienda.lab.outcome import METRICS, Outcome, Results
from rienda.lab.report import words
from rienda.lab.report.layout import html_table, html_text, report_page
from rienda.lab.report.plots import plot

_RECORDS = {"changes.diff": "Diff", "check.txt": "Check", "transcript.txt": "Transcript"}
_ROOM, _LEAST, _MOST = 20_000_000, 500, 60_000  # characters: for all records, and for one


def write_page(results: Results, folder: Path) -> Path:
    """`folder` holds the trials' records. The page has the start of each, and links to the whole."""
    first, *others = results.variants
    title = f"{first} against {', '.join(others)}" if 0 < len(others) < 4 else "Experiment"
    page = report_page(title, _body(results, folder))
    write_private(str(folder / REPORT), page.encode())
    return folder / REPORT


def _body(results: Results, folder: Path) -> Iterator[str]:
    yield f'<p class="faint">{html_text(words.headline(results))}</p>'
    yield from (f'<p class="caution">{html_text(caution)}</p>' for caution in words.cautions(results))
    yield html_table(words.summary(results))
    yield "<h2>Every run</h2>"
    yield '<p class="faint">A filled dot passed, and a ring failed. Each links to its trial. The line is the mean, and '
    yield "the band its 95% interval, over tasks if there are several.</p>"
    yield f'<div class="plots">{"".join(plot(results, metric) for metric in METRICS)}</div>'
    for title, comparisons in words.contests(results):
        yield f"<h2>{html_text(title)}</h2>{html_table(words.verdicts(comparisons))}"
        yield '<p class="faint">Verdicts are corrected for the number of comparisons, and intervals are not. '
        yield "Inconclusive does not mean equal.</p>"
    if any(trial.checked for trial in results.trials):
        yield f"<h2>In the diffs</h2>{html_table(words.diffs(results))}"
    yield "<h2>Trials</h2>"
    room = max(_LEAST, min(_MOST, _ROOM // len(_RECORDS) // max(1, len(results.trials))))
    for trial in sorted(results.trials, key=lambda t: (t.task, results.variants.index(t.variant), t.repeat)):
        yield "".join(_trial(trial, folder, room))
    record = {"rienda": results.rienda, "date": results.date, **results.experiment, "settings": results.settings}
    recorded = html_text(msgspec.json.format(to_json(record)).decode())
    yield f"<h2>Record</h2><details><summary>The experiment and its settings</summary><pre>{recorded}</pre></details>"


def _trial(trial: Outcome, folder: Path, room: int) -> Iterator[str]:
    ending = "error" if trial.error else "passed" if trial.passed else "failed"
    measures = [f"{m} {words.amount(m, value)}" for m in METRICS[1:] if (value := getattr(trial, m)) is not None]
    name = html_text(f"{trial.task} · {trial.variant} · run {trial.repeat}")
    yield f'<details><summary><b class="{ending}">{ending}</b> {name} '
    # A link to what a closed <details> holds opens it.
    yield f'<span class="faint">· {", ".join(measures)}</span></summary><div id="{html_text(trial.id)}"><dl>'
    facts = {
        "Error": trial.error,
        "The agent ended as": trial.status,
        "Changed": ", ".join(trial.changed),
        "Out of scope": ", ".join(trial.out_of_scope),
        "Left out by the judge": ", ".join(trial.tests_changed),
        "Patterns": ", ".join(trial.patterns),
        "Tone": trial.tone and f"{trial.tone:g} of 5",
        "Calls": ", ".join(f"{tool} {count}" for tool, count in trial.tools.items()),
        "Cached tokens": trial.cached and f"{trial.cached:,}",
    }
    yield from (f"<dt>{label}</dt><dd>{html_text(fact)}</dd>" for label, fact in facts.items() if fact)
    yield "</dl>"
    for file, label in _RECORDS.items():
        if text := read_record(folder, trial, file).strip("\n"):
            shown = html_text(text[:room]) + "\n[The rest is in the file.]" * (len(text) > room)
            yield f'<h3>{label} <a href="trials/{quote(os.path.basename(trial.id))}/{file}">{file}</a></h3>'
            yield f"<pre>{_coloured(shown) if file == 'changes.diff' else shown}</pre>"
    yield "</div></details>"


def _coloured(diff: str) -> str:
    tags = {"+": "ins", "-": "del", "@": "i"}
    return "\n".join(f"<{tag}>{line}</{tag}>" if (tag := tags.get(line[:1])) else line for line in diff.split("\n"))
