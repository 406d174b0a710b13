"""The frame of every plot: labelled rows over one axis that starts at zero."""

import math
from collections.abc import Iterable, Sequence

from rienda.core.text import one_line
from rienda.lab.report.layout import html_text

_WIDTH, _LABELS, _MARGIN, _AXIS = 520, 140, 26, 22


class Axis:
    """Called with a value, it gives its place. `unit` is "%" for shares, "$" for money, or empty."""

    def __init__(self, highest: float, unit: str = "") -> None:
        self.ticks = [0, 0.25, 0.5, 0.75, 1] if unit == "%" else _ticks(highest)
        self._unit = unit

    def __call__(self, value: float) -> float:
        return round(_LABELS + (_WIDTH - _LABELS - _MARGIN) * value / self.ticks[-1], 1)

    def label(self, value: float) -> str:
        if self._unit == "%":
            return f"{value:.0%}"
        size, suffix = next((pair for pair in ((1e9, "G"), (1e6, "M")) if value >= pair[0]), (1, ""))
        return self._unit + f"{value / size:,.6f}".rstrip("0").rstrip(".") + suffix


def figure(caption: str, axis: Axis, rows: Sequence[tuple[str, Iterable[str]]], height: int) -> str:
    """Each row is a name, and the marks to draw in a band of that `height`."""
    bottom = height * len(rows)
    marks = [
        f'<path class="grid" d="M{axis(tick)} 0V{bottom}"/>'
        f'<text class="tick" x="{axis(tick)}" y="{bottom + 15}">{axis.label(tick)}</text>'
        for tick in axis.ticks
    ]
    for at, (name, drawn) in enumerate(rows):
        label = f"<title>{html_text(name)}</title>{html_text(_shortened(name))}"
        text = f'<text class="label" x="{_LABELS - 18}" y="{height / 2 + 4}">{label}</text>'
        marks += [f'<g transform="translate(0 {at * height})">', text, *drawn, "</g>"]
    said = html_text(caption)
    drawing = f'<svg viewBox="0 0 {_WIDTH} {bottom + _AXIS}" aria-label="{said}">{"".join(marks)}</svg>'
    return f"<figure><figcaption>{said}</figcaption>{drawing}</figure>"


def _shortened(name: str) -> str:
    """Ablations, models and paths differ at the end of their names."""
    return name if len(name) <= 19 else f"{one_line(name, 7)}{name[-12:]}"


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to at least `highest`."""
    power = 10.0 ** math.floor(math.log10((highest := highest or 1) / 4))
    step = next(power * size for size in (1, 2, 5, 10) if power * size * 4 >= highest)
    return [step * at for at in range(math.ceil(highest / step) + 1)]
