"""Every run as a dot that links to its trial, over the variant's mean and its interval."""

import math
from collections.abc import Iterator
from html import escape
from statistics import fmean

from rienda.core.text import one_line
from rienda.lab.outcome import Metric, Outcome, Results
from rienda.lab.report import words

_WIDTH, _LABELS, _MARGIN, _ROW, _AXIS = 520, 140, 26, 46, 22
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread any number of dots evenly


def plot(results: Results, metric: Metric) -> str:
    """Empty if no trial has this measure."""
    rows = {name: [t for t in results.judged(name) if getattr(t, metric) is not None] for name in results.variants}
    if not (values := [getattr(trial, metric) for trials in rows.values() for trial in trials]):
        return ""
    reach = max((interval[1] for trials in rows.values() if (interval := words.interval(trials, metric))), default=0)
    ticks = [0, 0.25, 0.5, 0.75, 1] if metric == "passed" else _ticks(max(reach, *values))
    scale, bottom = _Scale(metric, ticks[-1]), _ROW * len(rows)
    marks = [
        f'<path class="grid" d="M{scale(tick)} 0V{bottom}"/>'
        f'<text class="tick" x="{scale(tick)}" y="{bottom + 15}">{_tick(metric, tick)}</text>'
        for tick in ticks
    ]
    for at, (name, trials) in enumerate(rows.items()):
        marks += [f'<g transform="translate(0 {at * _ROW})">', *_row(name, trials, scale), "</g>"]
    drawing = f'<svg viewBox="0 0 {_WIDTH} {bottom + _AXIS}" aria-label="{metric}, by variant">{"".join(marks)}</svg>'
    return f"<figure><figcaption>{metric}</figcaption>{drawing}</figure>"


class _Scale:
    def __init__(self, metric: Metric, top: float) -> None:
        self.metric, self._top = metric, top

    def __call__(self, value: float) -> float:
        return round(_LABELS + (_WIDTH - _LABELS - _MARGIN) * value / self._top, 1)


def _row(name: str, trials: list[Outcome], scale: _Scale) -> Iterator[str]:
    metric, label = scale.metric, f"<title>{escape(name)}</title>{escape(_shortened(name))}"
    yield f'<text class="label" x="{_LABELS - 18}" y="{_ROW / 2 + 4}">{label}</text>'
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


def _shortened(name: str) -> str:
    """Ablations differ at the end of their names."""
    return name if len(name) <= 19 else f"{one_line(name, 7)}{name[-12:]}"


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to at least `highest`."""
    power = 10.0 ** math.floor(math.log10((highest := highest or 1) / 4))
    step = next(power * size for size in (1, 2, 5, 10) if power * size * 4 >= highest)
    return [step * at for at in range(math.ceil(highest / step) + 1)]


def _tick(metric: Metric, value: float) -> str:
    return f"{value:.0%}" if metric == "passed" else "$" * (metric == "cost") + f"{value:,.6f}".rstrip("0").rstrip(".")
