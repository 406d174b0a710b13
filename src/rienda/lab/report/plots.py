"""Every run as a dot that links to its trial, over the variant's mean and its interval."""

import math
from collections.abc import Iterator
from html import escape
from statistics import fmean

from rienda.lab.outcome import Metric, Outcome, Results
from rienda.lab.report import words
from rienda.lab.report.figures import Axis, figure

_ROW = 46
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread any number of dots evenly


def plot(results: Results, metric: Metric) -> str:
    """Empty if no trial has this measure."""
    rows = {name: [t for t in results.judged(name) if getattr(t, metric) is not None] for name in results.variants}
    if not (values := [getattr(trial, metric) for trials in rows.values() for trial in trials]):
        return ""
    reach = max((interval[1] for trials in rows.values() if (interval := words.interval(trials, metric))), default=0)
    axis = Axis(max(reach, *values), {"passed": "%", "cost": "$"}.get(metric, ""))
    return figure(metric, axis, [(name, _row(trials, metric, axis)) for name, trials in rows.items()], _ROW)


def _row(trials: list[Outcome], metric: Metric, scale: Axis) -> Iterator[str]:
    if units := words.units(trials, metric):
        mean, said = fmean(units), f"mean {words.amount(metric, fmean(units))}"
        if interval := words.interval(trials, metric):
            low, high = interval
            said += f", 95% interval {words.amount(metric, low)} to {words.amount(metric, high)}"
            box = f'x="{scale(low)}" y="7" width="{scale(high) - scale(low):.1f}" height="{_ROW - 14}"'
            yield f'<rect class="interval" {box} rx="3"><title>{said}</title></rect>'
        yield f'<path class="mean" d="M{scale(mean)} 5V{_ROW - 5}"><title>{said}</title></path>'
    few = len(trials) <= 5
    for at, trial in enumerate(trials):
        value, height = getattr(trial, metric), (at + 0.5) / len(trials) if few else at * _GOLDEN % 1
        sideways = 0 if few or metric != "passed" else (at / len(trials) - 0.5) * 22
        place = f'cx="{scale(value) + sideways:.1f}" cy="{9 + (_ROW - 18) * height:.1f}" r="{4 if few else 2.6}"'
        title = escape(f"{trial.task}, run {trial.repeat}: {words.amount(metric, value)}")
        kind = "passed" if trial.passed else "failed"
        yield f'<a href="#{escape(trial.id)}"><circle class="{kind}" {place}><title>{title}</title></circle></a>'
